"""A checkpoint's tensors on the device. Each goes there once, however many segments use it."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from wakeful.graph import ops
from wakeful.graph.protocols import Weights
from wakeful.weights.dense import read_bias

Held = dict[tuple[object, ...], Tensor]

_ALIGNMENT = 8  # of a product's outputs; cuBLAS has only its old, slow kernels for other numbers


class DeviceMatrix(NamedTuple):
    matrix: Tensor  # with rows of zeros after the first `outputs`
    bias: Tensor | None
    outputs: int

    def __call__(self, x: Tensor) -> Tensor:
        y = functional.linear(x.to(self.matrix.dtype), self.matrix, self.bias)
        return y if y.shape[-1] == self.outputs else y[..., : self.outputs]


class DeviceWeights:
    def __init__(
        self, source: Weights, device: torch.device, dtype: torch.dtype, held: Held
    ) -> None:
        self.source, self.device, self.dtype, self._held = source, device, dtype, held

    def floats(self, tensor: ops.Tensor) -> Tensor:
        return self._rows((tensor,), torch.float32)[: tensor.shape[0]]

    def tensor(self, tensor: ops.Tensor) -> Tensor:
        return self._rows((tensor,), self.dtype)[: tensor.shape[0]]

    def vocabulary(self, table: ops.Tensor) -> DeviceMatrix:
        """It is never in bf16, whose logits would be a tenth apart."""
        dtype = torch.float16 if self.dtype == torch.bfloat16 else self.dtype
        return DeviceMatrix(self._rows((table,), dtype), None, table.shape[0])

    def matmul(self, *parts: ops.Dense) -> DeviceMatrix:
        """A convolution's reads rows of its input that lie side by side."""
        matrix = self._rows(tuple(part.weight for part in parts), self.dtype)
        outputs, bias = sum(part.outputs for part in parts), self.bias(*parts)
        padded = None if bias is None else functional.pad(bias, (0, len(matrix) - outputs))
        return DeviceMatrix(matrix.flatten(1), padded, outputs)

    def taps(self, dense: ops.Dense) -> Tensor:
        """`[taps, channels]`, of a convolution per channel."""
        return self.floats(dense.weight)[:, :, 0].T.contiguous()

    def bias(self, *parts: ops.Dense) -> Tensor | None:
        if not any(part.bias for part in parts):
            return None
        return torch.from_numpy(read_bias(self.source, *parts)).to(self.device, self.dtype)

    def _rows(self, parts: tuple[ops.Tensor, ...], dtype: torch.dtype) -> Tensor:
        """The parts, one below another, and then zeros. Taps come before channels."""
        key = self.source.identity, self.source.fingerprint, parts, dtype
        if key not in self._held:
            arrays = [self.source.read(part) for part in parts]
            spare = -sum(map(len, arrays)) % _ALIGNMENT
            joined = np.concatenate([*arrays, np.zeros((spare, *arrays[0].shape[1:]), np.float32)])
            held = torch.from_numpy(joined).to(self.device, dtype)
            self._held[key] = held.mT.contiguous() if held.ndim == 3 else held
        return self._held[key]
