"""The matmul's designs and streams, their limits, and the simulator."""

from dataclasses import replace

import numpy as np
import pytest

from support.op_table import normal, relative_error
from wakeful import DeviceError
from wakeful.backends.xdna import catalogue, limits
from wakeful.backends.xdna.chips import CHIPS, NPU1, NPU2
from wakeful.backends.xdna.design import (
    ArrayJob,
    Block,
    FinishGroup,
    Parameter,
    Repeat,
    Tile,
    Transfer,
    WriteParameter,
    linear,
)
from wakeful.backends.xdna.matmul import MAX_DEPTH, MAX_ROWS, Matmul
from wakeful.backends.xdna.simulator import SimulatedArray
from wakeful.formats import bf16, bfp16

MATMULS = [matmul for chip in CHIPS.values() for matmul in catalogue.matmuls(chip)]
SMALL = Matmul(NPU1, "bf16")
STREAM = SMALL.stream(512, 128, 256)
every_matmul = pytest.mark.parametrize("matmul", MATMULS, ids=lambda matmul: matmul.design.name)


def operands(rows, depth, outputs):
    """Whole numbers, which every format holds exactly."""
    rng = np.random.default_rng(0)
    return [rng.integers(-32, 32, (count, depth)).astype("f4") for count in (rows, outputs)]


def multiply(matmul, x, weights, stream=None, is_declared=True):
    array, stream = SimulatedArray(), stream or matmul.stream(*x.shape, len(weights))
    a, b = (array.allocate(block.bytes) for block in stream.buffers[:2])
    c = array.allocate(stream.buffers[2].bytes, is_result=True)
    a.bytes[:], b.bytes[:] = matmul.encode_input(x), matmul.encode_weights(weights)
    a.changed(0, None if is_declared else 0)
    b.changed()
    array.run([ArrayJob(stream, (a, b, c))])
    return matmul.decode_result(c.bytes, len(x), len(weights))


@every_matmul
@pytest.mark.parametrize("shape", [(1, 1, 1), (513, 129, 513), (255, 1100, 255)])
def test_one_design_multiplies_every_shape_exactly(matmul, shape):
    x, weights = operands(*shape)
    assert matmul.stream(*shape).design is matmul.design
    assert np.array_equal(multiply(matmul, x, weights), x @ weights.T)


@every_matmul
def test_the_quick_replay_equals_calling_each_kernel(matmul):
    x, weights = operands(200, 128, 300)
    stream, kernels = matmul.stream(*x.shape, len(weights)), dict(matmul.design.kernels)
    kernels["multiply"] = replace(kernels["multiply"], simulate_all=None)
    plain = replace(stream, design=replace(matmul.design, kernels=kernels))
    assert np.array_equal(multiply(matmul, x, weights, plain), multiply(matmul, x, weights))


@every_matmul
def test_the_largest_shape_is_one_stream_and_a_larger_is_refused(matmul):
    largest = MAX_ROWS, MAX_DEPTH, matmul.max_outputs
    limits.check_stream(matmul.stream(*largest))
    for index, name in enumerate(("rows", "depth", "outputs")):
        for size in (0, largest[index] + 1):
            with pytest.raises(DeviceError, match=f"{name} must be from 1 to"):
                matmul.stream(*largest[:index], size, *largest[index + 1 :])


def test_int8_sums_are_exact_past_what_a_float_holds():
    x = np.full((1, 2049), -127)
    assert multiply(Matmul(NPU1, "int8"), x, x).item() == 2049 * 127**2


@pytest.mark.parametrize(
    ("matmul", "rounded"),
    [
        (Matmul(NPU2, "bf16"), lambda x: bf16.decode(bf16.encode(x))),
        (Matmul(NPU2, "bfp16"), bfp16.rounded),
        (Matmul(NPU2, "bf16", True), lambda x: bfp16.rounded(bf16.decode(bf16.encode(x)))),
    ],
)
def test_only_the_operands_are_rounded(matmul, rounded):
    rng = np.random.default_rng(0)
    x, weights = normal(rng, 8, 2048), normal(rng, 64, 2048)
    assert relative_error(multiply(matmul, x, weights), rounded(x) @ rounded(weights).T) < 1e-5


def test_npu1_has_no_bfp16():
    for arguments in (("bfp16",), ("bf16", True)):
        with pytest.raises(DeviceError, match="npu1 cannot multiply"):
            Matmul(NPU1, *arguments)


def test_a_change_that_was_not_declared_does_not_reach_the_array():
    assert not multiply(SMALL, *operands(8, 8, 8), is_declared=False).any()


def test_a_result_is_read_only_and_a_short_buffer_is_refused():
    array = SimulatedArray()
    given, result = array.allocate(64), array.allocate(64, is_result=True)
    assert not result.bytes.flags.writeable
    with pytest.raises(DeviceError, match="takes buffers of"):
        array.run([ArrayJob(STREAM, (given, given, result))])
    with pytest.raises(DeviceError, match="must be a result"):
        array.run([ArrayJob(STREAM, (given, given, given))])


def with_fifo(name, **fields):
    fifos = SMALL.design.fifos
    return replace(SMALL.design, fifos={**fifos, name: replace(fifos[name], **fields)})


def with_core(**fields):
    first, *others = SMALL.design.cores
    return replace(SMALL.design, cores=(first._replace(**fields), *others))


@pytest.mark.parametrize(
    ("design", "fault"),
    [
        (with_fifo("c0_0", depth=2), "needs 73,764 bytes"),
        (with_core(stack_bytes=16384), "needs 65,572 bytes"),
        (with_core(memory=Block("int32", 2048)), "needs 65,572 bytes"),
        (with_fifo("c0_out", depth=8), "needs 557,056 bytes"),
        (with_fifo("c0_out", walk=((16, 256), (4, 4), (16, 12), (4, 1))), "do not cover"),
        (with_fifo("b0", consumers=(Tile(4, 2),)), "which npu1 lacks"),
    ],
)
def test_a_design_past_a_limit_is_refused(design, fault):
    with pytest.raises(DeviceError, match=fault):
        limits.check(design)


def with_steps(*steps):
    return replace(STREAM, instructions=steps)


def with_first(fifo, **fields):
    """The stream, with another first transfer to one FIFO."""
    first = next(transfer for transfer in STREAM.transfers if transfer.fifo == fifo)
    return with_steps(*(first._replace(**fields) if s is first else s for s in STREAM.instructions))


ONE = Transfer("a0_in", 0, 0, linear(4096))


@pytest.mark.parametrize(
    ("stream", "fault"),
    [
        (with_first("a0_in", offset=1), "within a word"),
        (with_first("a0_in", offset=512 * 128 - 2), "leave its buffer"),
        (with_first("a0_in", walk=linear(4096, 65)), "64 is the most"),
        (with_first("a0_in", walk=linear(100)), "part of an object"),
        (with_first("a0_in", walk=((2, 0), (64, 64), (64, 1))), "stride 0"),
        (with_first("a0_in", walk=((2, 4096), (2048, 1))), "innermost run is too long"),
        (with_first("a0_in", buffer=2), "the wrong way"),
        (with_steps(*[ONE] * 5, FinishGroup()), "too many transfers"),
        (with_steps(ONE), "never finished"),
        (with_steps(WriteParameter(Tile(0, 2), 1, 0)), "no such parameter"),
    ],
)
def test_a_stream_past_a_limit_is_refused(stream, fault):
    with pytest.raises(DeviceError, match=fault):
        limits.check_stream(stream)


def with_depth_parameter(value):
    steps = STREAM.instructions
    return with_steps(*(s._replace(value=value) if s in WRITES else s for s in steps))


WRITES = [step for step in STREAM.instructions if isinstance(step, WriteParameter)]
OTHERS = STREAM.instructions[len(WRITES) :]
READS_FIRST = with_core(steps=(Repeat(Parameter(0), ()), *SMALL.design.cores[0].steps))


@pytest.mark.parametrize(
    ("stream", "fault"),
    [
        (with_first("a0_in", walk=linear(4096)), "deadlocks"),
        (with_depth_parameter(2), "deadlocks"),
        (with_depth_parameter(0), "frees the descriptor|leaves objects"),
        (with_steps(*STREAM.instructions, ONE._replace(group=9), FinishGroup(9)), "frees the"),
        (with_steps(*OTHERS[:-2], *WRITES, *OTHERS[-2:]), "before it is written"),
        (replace(STREAM, design=READS_FIRST), "before it is written"),
        (with_first("b0_in", walk=linear(8192, 2)), "leaves objects in b0|frees the descriptor"),
    ],
)
def test_a_legal_stream_that_would_hang_or_spoil_the_next_is_caught(stream, fault):
    limits.check_stream(stream)
    with pytest.raises(DeviceError, match=fault):
        multiply(SMALL, *operands(512, 128, 256), stream)


def test_the_quick_replay_follows_the_stream_and_not_the_shape():
    x, weights = operands(512, 128, 256)
    found = multiply(SMALL, x, weights, with_first("a0_in", offset=64 * 128))
    assert np.array_equal(found, np.concatenate([x[64:128], x[64:]]) @ weights.T)
