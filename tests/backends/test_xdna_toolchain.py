"""The IRON generator and the checks of what it builds, against the toolchain's stand-in."""

import subprocess
from pathlib import Path

import numpy as np
import pytest

from wakeful import DeviceError
from wakeful.backends.xdna import catalogue, elf, iron, simulator, toolchain
from wakeful.backends.xdna.chips import NPU1
from wakeful.backends.xdna.matmul import Matmul

INT8 = Matmul(NPU1, "int8")


@pytest.fixture(autouse=True)
def empty_cache(machine, monkeypatch):
    monkeypatch.setenv("WAKEFUL_CACHE", str(machine.root / "cache"))


def recorded(xclbin, instructions):
    from aie.iron import stream_from

    return stream_from(bytes(xclbin), bytes(instructions))


def outline(stream):
    """All that the chip is told, without the order of its parts or the names of its kernels."""
    design = stream.design
    fifos = {
        n: (f.object, f.producer, {*f.consumers}, f.walk, f.depth) for n, f in design.fifos.items()
    }
    cores = {(core.tile, core.stack_bytes, core.memory, core.parameters) for core in design.cores}
    return fifos, set(design.links), cores, stream.buffers, len(stream.instructions)


@pytest.mark.parametrize("stream", [*catalogue.all_streams()], ids=lambda stream: stream.name)
def test_the_generator_gives_iron_every_design_whole(stream, tmp_path):
    for output in (iron.XCLBIN, iron.INSTRUCTIONS):
        iron.compile_stream(stream, tmp_path, output)
    found = recorded(*((tmp_path / name).read_bytes() for name in (iron.XCLBIN, iron.INSTRUCTIONS)))
    assert outline(found) == outline(stream)
    if "multiply" in stream.design.kernels:
        assert (found.design.cores, found.instructions) == (
            stream.design.cores,
            stream.instructions,
        )
        assert (
            found.design.kernels["multiply"].constants
            == stream.design.kernels["multiply"].constants
        )


def test_one_xclbin_is_built_and_serves_another_shape(monkeypatch):
    built, run = [], subprocess.run

    def noting(command, **options):
        built.append(command[-1])
        return run(command, **options)

    monkeypatch.setattr(subprocess, "run", noting)
    xclbin, _ = toolchain.compiled(INT8.stream(1, 1, 1))
    stream = INT8.stream(300, 200, 300)
    _, instructions = toolchain.compiled(stream)
    toolchain.compiled(stream)
    assert built == [iron.XCLBIN, iron.INSTRUCTIONS, iron.INSTRUCTIONS]
    x = np.random.default_rng(0).integers(-128, 128, (300, 200))
    result = np.zeros(stream.buffers[2].bytes, np.uint8)
    buffers = INT8.encode_input(x), INT8.encode_weights(x[::-1]), result
    simulator.run(recorded(xclbin, instructions), buffers, {})
    assert np.array_equal(INT8.decode_result(result, 300, 300), x @ x[::-1].T)


@pytest.mark.parametrize(
    ("program", "fault"),
    [
        ("16385 0 64", "16,385 bytes of program memory, and has 16,384"),
        ("4096 0 7000 169", "8,193 bytes of stack, and has 8,192"),
        ("4096 8157 64", "65,537 bytes of data memory, and has 65,536"),
        ("4096 0", "no record of its stack frames"),
    ],
)
def test_a_program_that_does_not_fit_its_core_is_refused(program, fault, monkeypatch):
    monkeypatch.setenv("STAND_IN_PROGRAM", program)
    with pytest.raises(DeviceError, match=f"npu1-int8 does not fit: .*{fault}"):
        toolchain.compiled(INT8.stream(1, 1, 1))


def test_a_program_that_just_fits_is_taken(monkeypatch):
    monkeypatch.setenv("STAND_IN_PROGRAM", "16384 8156 7000 168")
    assert all(map(len, toolchain.compiled(INT8.stream(1, 1, 1))))


@pytest.mark.parametrize(
    ("data", "fault"), [(b"\x7fELF\2\1" + bytes(58), "32-bit"), (b"\x7fELF\1\1\1", "cut short")]
)
def test_a_program_that_cannot_be_read_is_refused(data, fault):
    with pytest.raises(DeviceError, match=fault):
        elf.footprint(data)


def test_the_workflow_installs_the_pinned_toolchain():
    workflow = (Path(__file__).parents[2] / ".github/workflows/xdna.yml").read_text()
    assert all(f" {name}=={version} " in workflow for name, version in toolchain.PINNED.items())
