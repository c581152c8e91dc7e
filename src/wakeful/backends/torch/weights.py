"""A checkpoint's tensors on the device. Each goes there once, however many segments use it."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from wakeful.graph import ops
from wakeful.graph.protocols import Weights
from wakeful.weights.dense import read_bias

Held = dict[tuple[object, ...], Tensor]


class DeviceWeights:
    def __init__(
        self, source: Weights, device: torch.device, dtype: torch.dtype, held: Held
    ) -> None:
        self.source, self.device, self.dtype, self._held = source, device, dtype, held

    def tensor(self, *parts: ops.Tensor, dtype: torch.dtype | None = None) -> Tensor:
        """The parts, one below another."""
        key = self.source.identity, self.source.fingerprint, parts, dtype or self.dtype
        if key not in self._held:
            joined = np.concatenate([self.source.read(part) for part in parts])
            self._held[key] = torch.from_numpy(joined).to(self.device, dtype or self.dtype)
        return self._held[key]

    def floats(self, tensor: ops.Tensor) -> Tensor:
        return self.tensor(tensor, dtype=torch.float32)

    def table(self, tensor: ops.Tensor) -> Tensor:
        """A vocabulary's table. It is never in bf16, whose logits would be a tenth apart."""
        return self.tensor(tensor, dtype=torch.float16 if self.dtype == torch.bfloat16 else None)

    def matmul(self, *parts: ops.Dense) -> Callable[[Tensor], Tensor]:
        matrix, bias = self.tensor(*(part.weight for part in parts)), self.bias(*parts)
        return lambda x: functional.linear(x.to(matrix.dtype), matrix, bias)

    def bias(self, *parts: ops.Dense) -> Tensor | None:
        if not any(part.bias for part in parts):
            return None
        return torch.from_numpy(read_bias(self.source, *parts)).to(self.device, self.dtype)
