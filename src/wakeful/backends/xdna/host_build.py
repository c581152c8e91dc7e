"""A tile kernel's own source, built with the host's compiler for the simulator."""

import ctypes
import os
import platform
import shlex
import subprocess
import tempfile
from collections.abc import Callable, Mapping
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from wakeful.backends.xdna.design import KERNELS, Bytes, kernel_sources
from wakeful.errors import DeviceError
from wakeful.weights.packed import Group, load_or_pack

FLAGS = "-std=c++17", "-O3", "-Wno-psabi", "-shared", "-fPIC", "-DWAKEFUL_HOST"


def _build(command: list[str]) -> Group:
    with tempfile.TemporaryDirectory() as folder:
        library = Path(folder, "kernel.so")
        try:
            subprocess.run([*command, "-o", library], capture_output=True, check=True, text=True)
        except (OSError, subprocess.CalledProcessError) as error:
            said = " ".join(str(getattr(error, "stderr", error)).split())[-800:]
            raise DeviceError(f"decoding on the simulator needs a C++ compiler: {said}") from None
        return [np.fromfile(library, np.uint8)]


@cache
def built_function(symbol: str, source: str, defines: tuple[str, ...]) -> Any:
    command = [*shlex.split(os.environ.get("CXX", "c++")), *FLAGS, *defines, str(KERNELS / source)]
    key = f"{command} {platform.machine()} {kernel_sources()}"
    ((library,),) = load_or_pack(symbol, "host build", key, lambda: [_build(command)])
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        path = Path(folder, "kernel.so")
        library.tofile(path)
        function = ctypes.CDLL(str(path))[symbol]
    function.restype = None
    return function


def host_function(
    symbol: str, source: str, constants: Mapping[str, int | str]
) -> Callable[..., None]:
    """A kernel as a function of its arguments' bytes, which is built when first called."""
    defines = tuple(f"-D{name}={value}" for name, value in constants.items())

    def call(*arguments: Bytes) -> None:
        built_function(symbol, source, defines)(
            *(ctypes.c_void_p(a.ctypes.data) for a in arguments)
        )

    return call
