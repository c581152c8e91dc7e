"""One back end for NVIDIA's, AMD's and Apple's GPUs. It accepts every op."""

import os
from math import inf, prod

import torch

from wakeful.backends.torch.cache import TorchCache
from wakeful.backends.torch.kernels import Kernels
from wakeful.backends.torch.program import TorchProgram, clear_memory_errors, selected
from wakeful.backends.torch.weights import DeviceWeights, Held
from wakeful.errors import DeviceError, warn
from wakeful.graph.cost import operations
from wakeful.graph.ops import CacheSpec, Epilogue, MergeRows, Operand, SpeakerOp
from wakeful.graph.protocols import Weights
from wakeful.graph.structure import Graph, Node
from wakeful.weights.packed import cache_folder

_DTYPES = {"f16": torch.float16, "bf16": torch.bfloat16, "f32": torch.float32}
# Assumed of a modest GPU, for the order of the scheduler's tasks alone.
_OPERATIONS_PER_SECOND, _BYTES_PER_SECOND = 1e13, 2e11


def _cause(error: Exception) -> str:
    return str(error).partition("\n")[0][:200]


def _device(name: str) -> torch.device:
    if name == "gpu":
        found = torch.accelerator.current_accelerator(check_available=True)
        if found is None:
            raise DeviceError(
                f"PyTorch {torch.__version__} finds no GPU; check its build and the driver"
            )
        name = found.type
    try:
        return torch.zeros(1, device=name.removeprefix("torch:")).device
    except (RuntimeError, AssertionError, ImportError) as error:
        raise DeviceError(f"PyTorch {torch.__version__} cannot use it: {_cause(error)}") from error


def _kernels(device: torch.device) -> Kernels:
    """Ours have run only on Triton's interpreter, so they must be asked for."""
    if os.environ.get("WAKEFUL_TRITON") != "1":
        return Kernels()
    os.environ.setdefault("TRITON_CACHE_DIR", str(cache_folder() / "triton"))
    try:
        from wakeful.backends.torch.fused.kernels import FusedKernels

        with selected(device):
            return FusedKernels(device)
    except Exception as error:  # it may be missing, or lack a C compiler, or not know the GPU
        warn(f"Triton cannot be used ({_cause(error)}), so {device} runs PyTorch's slower kernels")
        return Kernels()


class TorchBackend:
    timeout_seconds = inf
    slowness = 1.0
    is_simulator = False
    exact = None

    def __init__(self, name: str, precision: str | None) -> None:
        self.name, self.device = name, _device(name)
        self.precision = precision or ("f32" if self.device.type == "cpu" else "f16")
        self._dtype = _DTYPES[self.precision]
        self._held: Held = {}
        self._kernels = _kernels(self.device)

    @property
    def decoder(self) -> "TorchBackend":
        return self

    def declines(self, node: Node) -> str | None:
        if isinstance(node.op, MergeRows):
            return "choosing the rows is serial work, for the CPU's models alone"
        if isinstance(node.op, SpeakerOp):
            return "the speaker networks run on the CPU"
        is_npus = isinstance(node.op, Operand | Epilogue)
        return "only the CPU shares an NPU's buffers" if is_npus else None

    def estimate(self, segment: Graph) -> float:
        work = sum(operations(node, segment.typical_rows) for node in segment.nodes)
        return max(work / _OPERATIONS_PER_SECOND, self.footprint(segment) / _BYTES_PER_SECOND)

    def footprint(self, held: Graph | CacheSpec) -> int:
        if isinstance(held, CacheSpec):
            return held.values_per_slot * self._dtype.itemsize
        return sum(prod(tensor.shape) for tensor in held.tensors) * self._dtype.itemsize

    def free_memory(self) -> int | None:
        if self.device.type != "cuda":
            return None
        cached = torch.cuda.memory_reserved(self.device) - torch.cuda.memory_allocated(self.device)
        return torch.cuda.mem_get_info(self.device)[0] + cached

    def allocate(self, spec: CacheSpec, slots: int) -> TorchCache:
        with clear_memory_errors(self.device, f"for the {spec.name} cache"):
            return TorchCache(spec, slots, self.device, self._dtype)

    def compile(self, segment: Graph, weights: Weights) -> TorchProgram:
        dtype = torch.float32 if segment.exact else self._dtype
        with clear_memory_errors(self.device, "for the weights"):
            held = DeviceWeights(weights, self.device, dtype, self._held)
            return TorchProgram(segment, held, self._kernels)
