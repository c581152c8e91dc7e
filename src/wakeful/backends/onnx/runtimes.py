"""The vendors' runtimes. None may move work to the CPU unnoticed, or report home."""

import ctypes
import io
import json
import os
import platform
import tempfile
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from functools import cache
from importlib import import_module
from pathlib import Path
from threading import Lock
from typing import Any, Protocol

import numpy as np
import xxhash

from wakeful.errors import DeviceError, warn
from wakeful.graph.structure import Arrays
from wakeful.weights.packed import cache_folder

OnnxSession = Callable[[Arrays], Arrays]

# Qualcomm's compiler only warns of a name that it does not know.
SNAPDRAGONS = {"SC8380XP": "X Elite", "SM8650": "8 Gen 3", "SM8750": "8 Elite"}
SIMULATED_SNAPDRAGON = "SC8380XP"


class Runtime(Protocol):
    chip: str
    version: str
    is_simulator: bool
    static_input: type[np.generic]  # how a static product's levels go in: see `static.py`

    def compile(self, model: bytes) -> bytes:
        """What is kept on disk for this chip."""

    def load(self, compiled: bytes) -> OnnxSession: ...


def require(module: str, fix: str) -> Any:
    # Both runtimes read these when they are imported, and may report at that moment.
    os.environ["ORT_DISABLE_TELEMETRY"] = os.environ["OPENVINO_TELEMETRY_OPTOUT"] = "1"
    try:
        return import_module(module)
    except (ImportError, OSError) as error:
        raise DeviceError(f"{module} cannot be loaded ({error}); {fix}") from error


class OnnxRuntime(ABC):
    """ONNX Runtime, on the execution provider that a subclass opens."""

    is_simulator = False
    static_input: type[np.generic] = np.float32

    def __init__(self, fix: str) -> None:
        self._ort = require("onnxruntime", fix)
        self._ort.disable_telemetry_events()
        self._ort.set_default_logger_severity(3)
        self.chip, self.version = platform.machine(), str(self._ort.__version__)

    def _options(self) -> Any:
        options = self._ort.SessionOptions()
        options.intra_op_num_threads = 1  # or each of a model's graphs would start a pool
        return options

    @abstractmethod
    def _open(self, model: bytes) -> Any: ...

    def compile(self, model: bytes) -> bytes:
        return model

    def load(self, compiled: bytes) -> OnnxSession:
        session = self._open(compiled)
        inputs = [port.name for port in session.get_inputs()]
        outputs = [port.name for port in session.get_outputs()]

        def run(feeds: Arrays) -> Arrays:
            results = session.run(outputs, {name: feeds[name] for name in inputs})
            return dict(zip(outputs, results, strict=True))

        return run


_QNN_FIX = "install it with: pip install 'wakeful[qnn]'"


@cache
def _qnn_devices() -> list[Any]:
    ort, qnn = require("onnxruntime", _QNN_FIX), require("onnxruntime_qnn", _QNN_FIX)
    ort.register_execution_provider_library(qnn.get_ep_name(), qnn.get_library_path())
    return [device for device in ort.get_ep_devices() if device.ep_name == qnn.get_ep_name()]


class Qnn(OnnxRuntime):
    """This machine's Hexagon NPU or, given a Snapdragon's name, Qualcomm's simulator of that."""

    static_input = np.uint16

    def __init__(self, simulated: str | None = None) -> None:
        super().__init__(_QNN_FIX)
        qnn = require("onnxruntime_qnn", _QNN_FIX)
        self.is_simulator, self.version = bool(simulated), f"{self.version} {qnn.__version__}"
        self._settings = {"backend_path": qnn.get_qnn_htp_path()}
        self._devices = _qnn_devices()
        if simulated:
            if simulated not in SNAPDRAGONS:
                raise DeviceError(f"{simulated!r} is none of: {', '.join(SNAPDRAGONS)}")
            if (platform.system(), platform.machine()) != ("Linux", "x86_64") or not self._devices:
                raise DeviceError("Qualcomm's simulator runs only on x86-64 Linux")
            self.chip = self._settings["soc_model"] = simulated
            self._start_quietly()
            return
        self._devices = [found for found in self._devices if found.device.type.name == "NPU"]
        if not self._devices:
            raise DeviceError(
                "no Snapdragon NPU was found; on one, install its NPU driver and an Arm build of "
                "Python, and elsewhere try the simulator, qnn-sim"
            )
        self.chip = f"{platform.processor()} {self._devices[0].device.device_id}"
        self._settings["htp_performance_mode"] = "high_performance"

    def _start_quietly(self) -> None:
        """The simulator greets on standard output, where a transcript or an answer is to go."""
        require("onnx", _QNN_FIX)
        from wakeful.backends.onnx.writer import OnnxWriter

        graph = OnnxWriter(17)
        graph.output(graph.op("Relu", graph.input("x", 1, 1)), "y", 1, 1)
        with Path(os.devnull).open("wb") as nowhere:
            kept = os.dup(1)
            os.dup2(nowhere.fileno(), 1)
            try:
                self._open(graph.finish())
            finally:
                ctypes.CDLL(None).fflush(None)  # or the C library would hold the greeting till exit
                os.dup2(kept, 1)
                os.close(kept)

    def _open(self, model: bytes, entries: Mapping[str, str] | None = None) -> Any:
        options = self._options()
        options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
        for key, value in (entries or {}).items():
            options.add_session_config_entry(key, value)
        options.add_provider_for_devices(self._devices, self._settings)
        return self._ort.InferenceSession(model, options, enable_fallback=0)

    def compile(self, model: bytes) -> bytes:
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder) / "context.onnx"
            entries = {"enable": "1", "embed_mode": "1", "file_path": str(path)}
            self._open(model, {f"ep.context_{key}": value for key, value in entries.items()})
            return path.read_bytes()


class VitisAi(OnnxRuntime):
    """AMD's provider, which keeps its compiled graphs in a folder of its own.

    It runs floats in bf16, on Strix and later. It splits a graph between the NPU and the CPU by
    itself, so its report of that is read.
    """

    _REPORT = "vitisai_ep_report.json"
    _PROVIDER = "VitisAIExecutionProvider"
    _FIX = "install AMD's Ryzen AI Software, and run Wakeful in its environment"

    def __init__(self) -> None:
        os.environ["XLNX_ONNX_EP_REPORT_FILE"] = self._REPORT
        super().__init__(self._FIX)
        if self._PROVIDER not in self._ort.get_available_providers():
            raise DeviceError(f"this onnxruntime has no {self._PROVIDER}; {self._FIX}")
        self.chip = platform.processor()

    def _open(self, model: bytes) -> Any:
        folder = cache_folder() / "vitisai"
        key = xxhash.xxh3_128_hexdigest(
            f"{self.chip} {self.version} {self._REPORT}".encode() + model
        )
        settings = {"cache_dir": str(folder), "cache_key": key, "enable_cache_file_io_in_mem": "0"}
        session = self._ort.InferenceSession(
            model, self._options(), [self._PROVIDER], [settings], enable_fallback=0
        )
        if self._PROVIDER not in session.get_providers():  # it would only have warned
            raise DeviceError(f"onnxruntime did not start {self._PROVIDER}; {self._FIX}")
        self._check_split(folder / key / self._REPORT)
        return session

    @staticmethod
    def _check_split(report: Path) -> None:
        try:
            devices = {row["name"]: row for row in json.loads(report.read_bytes())["deviceStat"]}
            on_npu = devices.pop("NPU", {"nodeNum": 0})["nodeNum"]
            del devices["all"]
            left = {op.strip(":") for row in devices.values() for op in row["supportedOpType"]}
        except (OSError, ValueError, LookupError, TypeError):
            warn("vitisai did not report where its ops run, so some may be on the CPU")
            return
        if not on_npu:
            raise DeviceError("it left a whole graph on the CPU; floats need Strix or a later chip")
        if left:
            warn(f"vitisai runs some ops on the CPU: {', '.join(sorted(left))}")


class OpenVino:
    """One of OpenVINO's devices, by name. Only its AUTO and HETERO would fall back."""

    is_simulator = False
    static_input: type[np.generic] = np.uint8

    def __init__(self, device: str = "NPU", **settings: str) -> None:
        openvino = require("openvino", "install it with: pip install 'wakeful[openvino]'")
        self._core, self._device, self._settings = openvino.Core(), device, settings
        if device not in self._core.available_devices:
            raise DeviceError(
                f"OpenVINO finds no {device}; on a Core Ultra, install Intel's NPU driver and, "
                "on Linux, its compiler, and join the group that owns /dev/accel/accel0"
            )
        self.chip = str(self._core.get_property(device, "FULL_DEVICE_NAME"))
        self.version = f"{openvino.__version__} {settings}"
        if device == "NPU":  # a compiled graph belongs to one driver
            self.version += f" {self._core.get_property(device, 'NPU_DRIVER_VERSION')}"

    def compile(self, model: bytes) -> bytes:
        network, blob = self._core.read_model(model), io.BytesIO()
        self._core.compile_model(network, self._device, self._settings).export_model(blob)
        return blob.getvalue()

    def load(self, compiled: bytes) -> OnnxSession:
        network = self._core.import_model(io.BytesIO(compiled), self._device, self._settings)
        request, lock = network.create_infer_request(), Lock()

        def run(feeds: Arrays) -> Arrays:
            with lock:
                results = request.infer({port: feeds[port.any_name] for port in network.inputs})
            return {name: results[port] for port in network.outputs for name in port.names}

        return run
