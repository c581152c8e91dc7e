"""A core's data memory, as MLIR-AIE's sequential allocator lays it out (AIEAssignBuffers.cpp)."""

from dataclasses import replace

import pytest

from wakeful import DeviceError
from wakeful.backends.xdna import limits
from wakeful.backends.xdna.chips import NPU1, NPU2
from wakeful.backends.xdna.design import Block
from wakeful.backends.xdna.matmul import Matmul


def with_memory(chip, size):
    """The int8 matmul: a stack of 8,192 bytes, two objects of 16,384 and four of 4,096."""
    design = Matmul(chip, "int8").design
    first, *others = design.cores
    return replace(design, cores=(first._replace(memory=Block("int8", size)), *others))


@pytest.mark.parametrize(("size", "padded"), [(64, 64), (68, 96), (4100, 4128)])
def test_padding_and_the_fifos_counters_are_counted(size, padded):
    design = with_memory(NPU1, size)
    # Three counters take 12 bytes, and the parameter begins at the next multiple of 32.
    assert limits.data_bytes(design, design.cores[0]) == 57_344 + padded + 32 + 4


def test_a_core_with_room_for_its_parameter_but_not_the_counters_is_refused():
    limits.check(with_memory(NPU1, 8128))
    with pytest.raises(DeviceError, match="needs 65,540 bytes"):
        limits.check(with_memory(NPU1, 8160))


def test_a_buffer_that_misaligns_the_next_is_refused_on_npu2_only():
    limits.check(with_memory(NPU1, 4128))
    with pytest.raises(DeviceError, match="at byte 45,088, and npu2's loads need a multiple of 64"):
        limits.check(with_memory(NPU2, 4128))


@pytest.mark.parametrize("size", [32, 4132], ids=["after the objects", "padded to 64"])
def test_an_odd_size_that_misaligns_nothing_is_taken(size):
    limits.check(with_memory(NPU2, size))
