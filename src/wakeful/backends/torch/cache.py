"""A cache on the device, and attention that reads it where it lies."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional
from torch.nn.attention.bias import causal_lower_right

from wakeful.backends.torch.attention import fused_attention
from wakeful.graph.ops import CacheSpec

FIRST_LENGTH = 2048


class Seating(NamedTuple):
    """How a step's queries are arranged as a padded batch `[slots, seats]`.

    A seat is one query's place among those of its cache slot. One fused attention call then serves
    all the rows, and no keys are copied.
    """

    first_slot: int
    slots: int
    seats: int  # of each slot
    keys: int
    is_in_order: bool  # whether each row's seat is its own number, and none is empty
    is_causal: bool = False  # whether the rows are the last of one slot's keys, in order


@dataclass
class Seated:
    """A step's rows in their seats, which all its layers share."""

    seating: Seating
    rows: Tensor  # per seat; an empty one repeats any row
    seats: Tensor  # per row
    counts: Tensor  # per row: the keys that it sees
    dtype: torch.dtype

    def by_seat(self, by_row: Tensor) -> Tensor:
        return by_row if self.seating.is_in_order else by_row[self.rows]

    def by_row(self, by_seat: Tensor) -> Tensor:
        return by_seat if self.seating.is_in_order else by_seat[self.seats]

    @cached_property
    def mask(self) -> Tensor:
        """`[slots, 1, seats, keys]`, to be added to the scores."""
        counts = self.by_seat(self.counts).view(self.seating.slots, 1, self.seating.seats, 1)
        is_seen = torch.arange(self.seating.keys, device=counts.device) < counts
        return torch.where(is_seen, 0.0, -math.inf).to(self.dtype)


class TorchCache:
    def __init__(
        self, spec: CacheSpec, slots: int, device: torch.device, dtype: torch.dtype
    ) -> None:
        self._spec, self.dtype, self.has_biases = spec, dtype, False
        self.length = min(spec.capacity, FIRST_LENGTH)  # the positions that have memory so far
        shape = spec.layers, slots, spec.heads, self.length, spec.head_size
        self.keys, self.values = (torch.zeros(shape, device=device, dtype=dtype) for _ in "kv")
        self.biases = torch.zeros((*shape[:2], self.length), device=device, dtype=dtype)

    def reserve(self, count: int) -> None:
        """Grow by doubling, until there are so many positions. That moves the entries."""
        length = min(self._spec.capacity, 1 << (count - 1).bit_length())
        if (added := length - self.length) > 0:
            grown = [functional.pad(a, (0, 0, 0, added)) for a in (self.keys, self.values)]
            self.biases = functional.pad(self.biases, (0, added))
            (self.keys, self.values), self.length = grown, length

    def copy_slot(self, source: int, target: int, count: int) -> None:
        for array in (self.keys, self.values, self.biases[:, :, None]):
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
            by_head = new.unflatten(1, (self._spec.heads, -1))
            array[layer][slots, :, positions] = by_head.to(self.dtype)
        self.has_biases |= bias is not None
        if self.has_biases:
            biases = torch.zeros_like(slots) if bias is None else bias[:, 0]
            self.biases[layer][slots, positions] = biases.to(self.dtype)

    def _operands(self, layer: int, q: Tensor, seated: Seated) -> list[Tensor]:
        """Queries `[slots, heads, seats * group, size]`, keys, values and the mask."""
        first, slots, seats, keys, *_ = seated.seating
        q = seated.by_seat(q.to(self.dtype))
        q = q.reshape(slots, seats, self._spec.heads, -1, self._spec.head_size)
        used, mask = (layer, slice(first, first + slots)), seated.mask
        if self.has_biases:
            mask = mask + self.biases[used][:, None, None, :keys]
        mask = mask[:, :, :, None].expand(-1, -1, -1, q.shape[3], -1).flatten(2, 3)
        held = (array[used][:, :, :keys] for array in (self.keys, self.values))
        return [q.transpose(1, 2).flatten(2, 3), *held, mask]

    def attend(self, layer: int, q: Tensor, seated: Seated) -> Tensor:
        if seated.seating.is_causal and not self.has_biases:
            return self._attend_causally(layer, q, seated.seating)
        queries, keys, values, mask = self._operands(layer, q, seated)
        mixed = fused_attention(queries, keys, values, mask, has_few_shapes=True)
        by_seat: Tensor = mixed.unflatten(2, (seated.seating.seats, -1)).transpose(1, 2)
        return seated.by_row(by_seat.reshape(-1, q.shape[1]))

    def _attend_causally(self, layer: int, q: Tensor, seating: Seating) -> Tensor:
        """With no mask to read, PyTorch may choose FlashAttention."""
        queries = q.to(self.dtype).unflatten(1, (-1, self._spec.head_size)).transpose(0, 1)
        group = len(queries) // self._spec.heads
        held = (a[layer, seating.first_slot, :, : seating.keys] for a in (self.keys, self.values))
        keys, values = (array.repeat_interleave(group, dim=0)[None] for array in held)
        causal = causal_lower_right(len(q), seating.keys)
        mixed = fused_attention(queries[None], keys, values, causal)
        return mixed[0].transpose(0, 1).flatten(1)

    def weights(self, layer: int, heads: tuple[int, ...], q: Tensor, seated: Seated) -> Tensor:
        queries, keys, _, mask = self._operands(layer, q, seated)
        every = queries @ keys.mT  # one product for all heads is quicker than one for each wanted
        scores = torch.stack([every[:, head] for head in heads], dim=1).float()
        found = torch.add(mask, scores, alpha=self._spec.head_size**-0.5).softmax(dim=3)
        whole = functional.pad(found.transpose(1, 2), (0, self._spec.capacity - keys.shape[2]))
        return seated.by_row(whole.flatten(0, 1).flatten(1))
