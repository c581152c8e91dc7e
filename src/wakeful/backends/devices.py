"""The devices by name: how each is opened, and which of them `auto` may use."""

import logging
import platform
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from importlib.util import find_spec
from typing import TYPE_CHECKING

from wakeful.errors import DeviceError, WakefulWarning
from wakeful.graph.protocols import Backend

if TYPE_CHECKING:
    from wakeful.backends.onnx.backend import OnnxBackend
    from wakeful.backends.onnx.runtimes import Runtime

CPU_PRECISIONS = ("int8", "int4", "f32")

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Accelerator:
    description: str
    open_runtime: Callable[[], "Runtime"]
    # Whether `auto` should try it. This loads nothing, so that other machines start as quickly.
    may_be_here: Callable[[], bool] = lambda: False


def _runtime(name: str, simulated: bool = False) -> Callable[[], "Runtime"]:
    def open_runtime() -> "Runtime":
        from wakeful.backends.onnx import runtimes

        arguments = [runtimes.SIMULATED_SNAPDRAGON] if simulated else []
        runtime: Runtime = getattr(runtimes, name)(*arguments)
        return runtime

    return open_runtime


def _is_arm() -> bool:
    return platform.machine().lower() in ("arm64", "aarch64")


def _may_have_x86_npu() -> bool:
    from pathlib import Path

    return not _is_arm() and (platform.system() == "Windows" or Path("/dev/accel").exists())


ACCELERATORS = {
    "qnn": Accelerator(
        "a Snapdragon's NPU",
        _runtime("Qnn"),
        lambda: _is_arm() and bool(find_spec("onnxruntime_qnn")),
    ),
    "openvino": Accelerator(
        "Intel's NPU",
        _runtime("OpenVino"),
        lambda: _may_have_x86_npu() and bool(find_spec("openvino")),
    ),
    "vitisai": Accelerator(
        "AMD's NPU, through Ryzen AI Software",
        _runtime("VitisAi"),
        lambda: _may_have_x86_npu() and bool(find_spec("voe")),
    ),
    "qnn-sim": Accelerator("Qualcomm's simulator of a Snapdragon X Elite", _runtime("Qnn", True)),
}


def check_name(device: str) -> None:
    names = ["auto", "cpu", "reference", *ACCELERATORS]
    if device not in names:
        raise DeviceError(
            f"device {device!r} is not available; this version runs on: {', '.join(names)}"
        )


def open_host(device: str, precision: str | None, threads: int | None) -> Backend:
    """The back end that accepts every op."""
    if device == "reference":
        from wakeful.backends.reference import ReferenceBackend

        return ReferenceBackend()
    from wakeful.backends.cpu.backend import CpuBackend

    return CpuBackend(precision if precision in CPU_PRECISIONS else "int8", threads)


def open_accelerator(device: str) -> "OnnxBackend":
    from wakeful.backends.onnx.runtimes import require

    try:
        runtime = ACCELERATORS[device].open_runtime()
        require("onnx", "install it with: pip install onnx")
    except DeviceError as error:
        raise DeviceError(f"{device} cannot be used: {error}") from error
    except Exception as error:  # each runtime has its own
        raise DeviceError(f"{device} did not start: {error}; check its driver") from error
    from wakeful.backends.onnx.backend import OnnxBackend

    return OnnxBackend(device, runtime)


def find_accelerator() -> Backend | None:
    """The first real one that passes its self-test, with its rate measured for the planner."""
    for name, accelerator in ACCELERATORS.items():
        if not accelerator.may_be_here():
            continue
        from wakeful.backends.self_test import measure_rate, self_test

        try:
            backend = open_accelerator(name)
        except DeviceError as error:
            logger.debug("%s", error)  # its package is here, and the chip is not
            continue
        try:
            if not backend.runtime.is_simulator:
                self_test(backend)
                backend.operations_per_second = measure_rate(backend)
                return backend
        except DeviceError as error:
            warnings.warn(f"{name} is not used: {error}", WakefulWarning, stacklevel=2)
    return None
