"""Compiles designs on the user's machine, once each."""

import logging
import os
import shutil
import subprocess
import sys
import tempfile
from dataclasses import replace
from importlib import metadata
from pathlib import Path

import numpy as np

from wakeful.backends.xdna import iron
from wakeful.backends.xdna.old_design import Bytes, Design, kernel_sources
from wakeful.errors import DeviceError
from wakeful.weights.packed import Group, load_or_pack

# Its interface changes between minor releases, and each release needs its own Peano.
PINNED = {"mlir_aie": "1.4.1", "llvm-aie": "21.0.0.2026080301+c9c5ecb7"}
_RELEASES = {
    "mlir_aie": "https://github.com/Xilinx/mlir-aie/releases/expanded_assets/v1.4.1",
    "llvm-aie": "https://github.com/Xilinx/llvm-aie/releases/expanded_assets/nightly",
}
_COMPILE_SECONDS = 1800

logger = logging.getLogger(__name__)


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


def _build(design: Design) -> Group:
    logger.info("Compiling %s for the NPU; this can take minutes, and is done once", design.name)
    peano = str(metadata.distribution("llvm-aie").locate_file("llvm-aie"))
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-P", "-m", iron.__name__, design.name, folder]
        try:
            done = subprocess.run(
                command,
                env={"PEANO_INSTALL_DIR": peano, **os.environ},
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                timeout=_COMPILE_SECONDS,
            )
        except subprocess.TimeoutExpired:
            raise DeviceError(f"{design.name} did not compile in {_COMPILE_SECONDS} s") from None
        paths = [Path(folder, name) for name in (iron.XCLBIN, iron.INSTRUCTIONS)]
        if done.returncode or not all(path.is_file() for path in paths):
            said = " ".join(done.stdout.decode(errors="replace").split())[-800:]
            raise DeviceError(f"{design.name} did not compile: {said}")
        return [np.fromfile(path, np.uint8) for path in paths]


def compiled(design: Design) -> tuple[Bytes, Bytes]:
    """The xclbin and the instruction stream."""
    check()
    kernels = [(k.symbol, k.source, k.constants) for k in design.kernels.values()]
    sources = [Path(iron.__file__).read_text(), *kernel_sources()]
    ((xclbin, instructions),) = load_or_pack(
        label=design.name,
        identity="xclbin",
        key=f"{installed_versions()} {replace(design, kernels={})} {kernels} {sources}",
        pack=lambda: [_build(design)],
    )
    return xclbin, instructions
