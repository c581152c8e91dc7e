"""A cache of keys and values on the device."""

import torch
from torch import Tensor
from torch.nn import functional

from wakeful.backends.torch.shapes import power_of_two
from wakeful.graph.ops import CacheSpec

FIRST_LENGTH = 2048


class TorchCache:
    def __init__(
        self, spec: CacheSpec, slots: int, device: torch.device, dtype: torch.dtype
    ) -> None:
        self.spec, self.dtype, self.has_biases = spec, dtype, False
        self.length = min(spec.capacity, FIRST_LENGTH)  # the positions that have memory so far
        shape = spec.layers, slots, spec.heads, self.length, spec.head_size
        self.keys, self.values = (torch.zeros(shape, device=device, dtype=dtype) for _ in "kv")
        # Each slot's biases are aligned, so that they can be read as vectors.
        shape_of_biases = spec.layers, slots, spec.capacity + -spec.capacity % 16
        self.biases = torch.zeros(shape_of_biases, device=device, dtype=dtype)

    def reserve(self, count: int) -> None:
        """Grow by doubling, until there are so many positions. That moves the entries."""
        length = min(self.spec.capacity, power_of_two(count))
        if (added := length - self.length) > 0:
            grown = [functional.pad(a, (0, 0, 0, added)) for a in (self.keys, self.values)]
            (self.keys, self.values), self.length = grown, length

    def copy_slot(self, source: int, target: int, count: int) -> None:
        for array in (self.keys, self.values, self.biases[:, :, None])[: 2 + self.has_biases]:
            array[:, target, :, :count] = array[:, source, :, :count]

    def write(
        self,
        layer: int,
        k: Tensor,
        v: Tensor,
        slots: Tensor,
        positions: Tensor,
        bias: Tensor | None,
    ) -> None:
        slots, positions = slots[:, 0], positions[:, 0]
        for array, new in ((self.keys, k), (self.values, v)):
            by_head = new.unflatten(1, (self.spec.heads, -1))
            array[layer][slots, :, positions] = by_head.to(self.dtype)
        self.has_biases |= bias is not None
        if self.has_biases:
            biases = torch.zeros_like(slots) if bias is None else bias[:, 0]
            self.biases[layer][slots, positions] = biases.to(self.dtype)
