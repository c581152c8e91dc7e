"""The devices by name: how each is opened, and which of them `auto` may use."""

import logging
import platform
from collections.abc import Callable
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Protocol

from wakeful.errors import DeviceError, OptionError, warn
from wakeful.graph.protocols import Backend

CPU_PRECISIONS = ("int8", "int4", "f32", "bf16", "bfp16")
_TORCH_PRECISIONS = ("f16", "bf16", "f32")

logger = logging.getLogger(__name__)


class Timed(Backend, Protocol):
    slowness: float  # measured time divided by modelled time; its estimates are multiplied by it


class Npu(Timed, Protocol):
    is_simulator: bool

    @property
    def decoder(self) -> Timed | None:
        """A back end on this device that keeps KV caches there, or None if it has none."""

    @property
    def exact(self) -> Backend | None:
        """A back end on this device whose matmuls are as accurate as f32's, or None."""


Opener = Callable[[str, str | None], Npu]  # from the device's name and the precision


@dataclass(frozen=True)
class Accelerator:
    description: str
    open: Opener
    # Whether `auto` should try it. This loads nothing, so that other machines start as quickly.
    may_be_here: Callable[[], bool] = lambda: False
    floats: tuple[str, ...] = ("f16",)  # the precisions in which it runs speech
    for_text: tuple[str, ...] = ("int8", "int4")
    # It accepts every op, so it needs no static scales and can have the CPU's role beside an NPU.
    takes_whole_models: bool = False


def _onnx(runtime: str, simulated: bool = False) -> Opener:
    def open_backend(name: str, _: str | None) -> Npu:
        from wakeful.backends.onnx import runtimes

        opened = getattr(runtimes, runtime)(*([runtimes.SIMULATED_SNAPDRAGON] if simulated else []))
        runtimes.require("onnx", "install it with: pip install onnx")
        from wakeful.backends.onnx.backend import OnnxBackend

        return OnnxBackend(name, opened)

    return open_backend


def _open_vitis_ai(name: str, precision: str | None) -> Npu:
    backend = _onnx("VitisAi")(name, precision)
    if precision == "f16":
        warn(f"{name} has no f16, and runs floats in bf16")
    return backend


def _first_host() -> Backend:
    """The CPU back end that xdna works with until a model supplies its own. It is in f32, so that
    it adds no error to the device's self-test."""
    return open_host("cpu", "f32", threads=1)


def simulate_xdna(name: str, precision: str | None, chip: str, pessimistic: bool = False) -> Npu:
    from wakeful.backends.xdna import backend, chips, simulator

    if chip not in chips.CHIPS:
        raise OptionError(f"there is no chip {chip!r}; choose from: {', '.join(chips.CHIPS)}")
    found = chips.CHIPS[chip].pessimistic() if pessimistic else chips.CHIPS[chip]
    npu = backend.XdnaBackend(name, found, simulator.SimulatedArray(), precision, _first_host())
    npu.copies = int(pessimistic)
    return npu


def xdna_chip(npu: Npu) -> str | None:
    from wakeful.backends.xdna.backend import XdnaBackend

    return npu.chip.name if isinstance(npu, XdnaBackend) else None


def _xdna(description: str, simulated: str | None = None) -> Accelerator:
    def open_backend(name: str, precision: str | None) -> Npu:
        if simulated:
            return simulate_xdna(name, precision, simulated)
        from wakeful.backends.xdna import backend, system

        return backend.XdnaBackend(name, *system.open_array(), precision, _first_host())

    def may_be_here() -> bool:
        return not simulated and _may_have_x86_npu() and bool(find_spec("mlir_aie"))

    return Accelerator(description, open_backend, may_be_here, ("bf16", "bfp16"))


def _open_torch(name: str, precision: str | None) -> Npu:
    if not find_spec("torch"):
        raise DeviceError(
            "PyTorch is not installed; install the build for your GPU, or wakeful[gpu]"
        )
    from wakeful.backends.torch.backend import TorchBackend

    return TorchBackend(name, precision)


def _is_arm() -> bool:
    return platform.machine().lower() in ("arm64", "aarch64")


def _may_have_x86_npu() -> bool:
    return not _is_arm() and (platform.system() == "Windows" or Path("/dev/accel").exists())


ACCELERATORS = {
    "xdna": _xdna("AMD's NPU, on the open toolchain"),
    "qnn": Accelerator(
        "a Snapdragon's NPU",
        _onnx("Qnn"),
        lambda: _is_arm() and bool(find_spec("onnxruntime_qnn")),
    ),
    "openvino": Accelerator(
        "Intel's NPU",
        _onnx("OpenVino"),
        lambda: _may_have_x86_npu() and bool(find_spec("openvino")),
    ),
    "vitisai": Accelerator(
        "AMD's NPU, through Ryzen AI Software",
        _open_vitis_ai,
        lambda: _may_have_x86_npu() and bool(find_spec("voe")),
        floats=("bf16", "f16"),
    ),
    "gpu": Accelerator(
        "the first GPU, through PyTorch",
        _open_torch,
        floats=_TORCH_PRECISIONS,
        for_text=_TORCH_PRECISIONS,
        takes_whole_models=True,
    ),
    "qnn-sim": Accelerator("Qualcomm's simulator of a Snapdragon X Elite", _onnx("Qnn", True)),
    "xdna-sim": _xdna("our simulator of AMD's npu2 (Strix)", "npu2"),
    "xdna-sim:npu1": _xdna("our simulator of AMD's npu1 (Phoenix)", "npu1"),
}


def is_torch(device: str | None) -> bool:
    return device == "gpu" or (device or "").startswith("torch:")


def accelerator_named(device: str | None) -> Accelerator | None:
    return ACCELERATORS.get("gpu" if is_torch(device) else device or "")


def takes_whole_models(device: str | None) -> bool:
    accelerator = accelerator_named(device)
    return accelerator is not None and accelerator.takes_whole_models


def check_name(device: str) -> None:
    names = ["auto", "cpu", "reference", *ACCELERATORS, "torch:DEVICE"]
    if not isinstance(device, str) or not (device in names or is_torch(device)):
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


def open_accelerator(device: str, precision: str | None = None) -> Npu:
    try:
        return ACCELERATORS["gpu" if is_torch(device) else device].open(device, precision)
    except OptionError:
        raise
    except DeviceError as error:
        raise DeviceError(f"{device} cannot be used: {error}") from error
    except Exception as error:  # each runtime has its own
        raise DeviceError(f"{device} did not start: {error}; check its driver") from error


def trust_decoder(npu: Npu) -> None:
    """Check a real device's decoder against the reference, and time it for the planner."""
    if npu.decoder and not (npu.is_simulator or takes_whole_models(npu.name)):
        from wakeful.backends.self_test import check_decoder

        npu.decoder.slowness = 1
        npu.decoder.slowness = check_decoder(npu.decoder)


def decodes_sooner(decoder: Backend, host: Backend) -> bool:
    """Time the same decoder layer on both."""
    from wakeful.backends.self_test import time_decoder

    return time_decoder(decoder) < time_decoder(host)


def find_accelerator(
    suits: Callable[[Accelerator], bool], precision: str | None, for_text: bool
) -> Npu | None:
    """The first real accelerator that passes its self-test, with its speed measured."""
    for name, accelerator in ACCELERATORS.items():
        if not (suits(accelerator) and accelerator.may_be_here()):
            continue
        from wakeful.backends.self_test import measure_slowness, self_test

        try:
            backend = open_accelerator(name, precision)
        except (DeviceError, OptionError) as error:
            logger.debug("%s", error)  # its package is here, and the chip is not
            continue
        try:
            if not backend.is_simulator:
                self_test(backend, for_text)
                backend.slowness = measure_slowness(backend)
                return backend
        except DeviceError as error:
            warn(f"{name} is not used: {error}")
    return None
