"""Compiles designs and streams on the user's machine, once each."""

import logging
import os
import pickle
import shutil
import subprocess
import sys
import tempfile
from dataclasses import replace
from importlib import metadata
from pathlib import Path
from typing import NamedTuple

import numpy as np

from wakeful.backends.xdna import elf, iron, limits
from wakeful.backends.xdna.design import Bytes, Design, InstructionStream, kernel_sources
from wakeful.errors import DeviceError
from wakeful.weights.packed import Group, load_or_pack

# Its interface changes between minor releases, and each release needs its own Peano.
PINNED = {"mlir_aie": "1.4.1", "llvm-aie": "21.0.0.2026080301+c9c5ecb7"}
_RELEASES = {
    "mlir_aie": "https://github.com/Xilinx/mlir-aie/releases/expanded_assets/v1.4.1",
    "llvm-aie": "https://github.com/Xilinx/llvm-aie/releases/expanded_assets/nightly",
}
_COMPILE_SECONDS = 1800
# The toolchain's own kernels take no flags, so Clang is given this one through its environment.
_RECORD_FRAMES = {"CCC_OVERRIDE_OPTIONS": "#+-fstack-size-section"}

logger = logging.getLogger(__name__)


class CompiledStream(NamedTuple):
    xclbin: Bytes  # the design's, which all of its streams share
    instructions: Bytes


def installed_versions() -> dict[str, str | None]:
    def version(name: str) -> str | None:
        try:
            return metadata.version(name)
        except metadata.PackageNotFoundError:
            return None

    return {name: version(name) for name in PINNED}


def check() -> None:
    for name, found in installed_versions().items():
        if found != PINNED[name] and not (found and os.environ.get("WAKEFUL_XDNA_ANY_VERSION")):
            state = f"is {found}" if found else "is not installed"
            fix = f"pip install {name}=={PINNED[name]} -f {_RELEASES[name]}"
            raise DeviceError(f"{name} {state}; run: {fix}")
    if not shutil.which("xclbinutil"):
        raise DeviceError("xclbinutil is not on the PATH; install XRT's libxrt-utils")


def _not_simulated(*objects: Bytes) -> None:
    raise DeviceError("this copy of the kernel is for the compiler")


def _as_data(design: Design) -> Design:
    """The design without the simulator's functions, so that it can be pickled."""
    kernels = {
        name: replace(kernel, simulate=_not_simulated, simulate_all=None)
        for name, kernel in design.kernels.items()
    }
    return replace(design, kernels=kernels)


def _check_programs(design: Design, folder: Path) -> None:
    for core in design.cores:
        found = folder.rglob(f"*core_{core.tile.column}_{core.tile.row}.elf")
        programs = [path for path in found if path.is_file()]
        if not programs:
            raise DeviceError(f"{design.name} was compiled, but left no program for {core.tile}")
        for path in programs:
            limits.check_program(design, core, elf.footprint(path.read_bytes()))


def _build(stream: InstructionStream, output: str) -> Group:
    name = stream.design.name if output == iron.XCLBIN else stream.name
    logger.info("Compiling %s for the NPU; this is done once, and a design can take minutes", name)
    peano = str(metadata.distribution("llvm-aie").locate_file("llvm-aie"))
    with tempfile.TemporaryDirectory() as folder:
        data = replace(stream, design=_as_data(stream.design))
        Path(folder, iron.STREAM).write_bytes(pickle.dumps(data))
        try:
            done = subprocess.run(
                [sys.executable, "-P", "-m", iron.__name__, folder, output],
                env={"PEANO_INSTALL_DIR": peano, **os.environ, **_RECORD_FRAMES},
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                timeout=_COMPILE_SECONDS,
            )
        except subprocess.TimeoutExpired:
            raise DeviceError(f"{name} did not compile in {_COMPILE_SECONDS} s") from None
        if done.returncode or not Path(folder, output).is_file():
            said = " ".join(done.stdout.decode(errors="replace").split())[-800:]
            raise DeviceError(f"{name} did not compile: {said}")
        if output == iron.XCLBIN:
            _check_programs(stream.design, Path(folder))
        return [np.fromfile(Path(folder, output), np.uint8)]


def compiled(stream: InstructionStream) -> CompiledStream:
    """From the cache of packed weights, where each part is put when it is first compiled."""
    check()
    design = stream.design
    kernels = [(k.symbol, k.source, k.constants, k.flags) for k in design.kernels.values()]
    sources = [Path(iron.__file__).read_text(), *kernel_sources()]
    layout = design.chip.name, design.fifos, design.links, design.cores
    key = f"{installed_versions()} {layout} {kernels} {sources}"
    ((xclbin,),) = load_or_pack(design.name, "xclbin", key, lambda: [_build(stream, iron.XCLBIN)])
    ((instructions,),) = load_or_pack(
        label=stream.name,
        identity="instructions",
        key=f"{key} {stream.buffers} {stream.instructions}",
        pack=lambda: [_build(stream, iron.INSTRUCTIONS)],
    )
    return CompiledStream(xclbin, instructions)
