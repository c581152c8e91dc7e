"""PyTorch's attention over a cache, read where it lies."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from torch.nn.attention.bias import causal_lower_right

from wakeful.backends.torch.attention import fused_attention
from wakeful.backends.torch.cache import TorchCache
from wakeful.backends.torch.shapes import Attending, padded, power_of_two
from wakeful.graph.structure import Arrays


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


def seat(attending: Attending) -> tuple[Seating, Arrays]:
    numbers, counts = attending.slots.tolist(), attending.counts
    low, high = min(numbers), max(numbers)
    in_order = np.arange(len(numbers), dtype=np.int32)
    if not attending.is_padded and low == high and (np.diff(counts) == 1).all() and counts[0] > 0:
        seating = Seating(low, 1, len(numbers), int(counts[-1]), True, is_causal=True)
        return seating, {"rows": in_order, "seats": in_order}
    first = low if low == high else 0
    taken = [0] * (high + 1)
    ranks = []
    for slot in numbers:
        ranks.append(taken[slot])
        taken[slot] += 1
    each, used = power_of_two(max(taken)), high + 1 - first
    seats = [(slot - first) * each + rank for slot, rank in zip(numbers, ranks, strict=True)]
    rows = np.zeros(used * each, np.int32)
    rows[seats] = in_order
    is_in_order = seats == list(range(len(rows))) and attending.rows == len(seats)
    arrays = {"rows": rows, "seats": padded(np.array(seats, np.int32), attending.rows)}
    return Seating(first, used, each, attending.keys, is_in_order), arrays


@dataclass
class Seated:
    """A step's rows in their seats, which all its layers share."""

    cache: TorchCache
    seating: Seating
    rows: Tensor  # per seat; an empty one repeats any row
    seats: Tensor  # per row
    counts: Tensor  # per row: the keys that it sees

    def attend(self, layer: int, q: Tensor) -> Tensor:
        if self.seating.is_causal and not self.cache.has_biases:
            return self._attend_causally(layer, q)
        queries, keys, values, mask = self._operands(layer, q)
        mixed = fused_attention(queries, keys, values, mask)
        by_seat: Tensor = mixed.unflatten(2, (self.seating.seats, -1)).transpose(1, 2)
        return self._by_row(by_seat.reshape(-1, q.shape[1]))

    def weights(self, layer: int, heads: tuple[int, ...], q: Tensor) -> Tensor:
        spec, (queries, keys, _, mask) = self.cache.spec, self._operands(layer, q)
        every = queries @ keys.mT  # one product for all heads is quicker than one for each wanted
        scores = torch.stack([every[:, head] for head in heads], dim=1).float()
        found = torch.add(mask, scores, alpha=spec.head_size**-0.5).softmax(dim=3)
        whole = functional.pad(found.transpose(1, 2), (0, spec.capacity - keys.shape[2]))
        return self._by_row(whole.flatten(0, 1).flatten(1))

    def _by_seat(self, by_row: Tensor) -> Tensor:
        return by_row if self.seating.is_in_order else by_row[self.rows]

    def _by_row(self, by_seat: Tensor) -> Tensor:
        return by_seat if self.seating.is_in_order else by_seat[self.seats]

    @cached_property
    def _mask(self) -> Tensor:
        """`[slots, 1, seats, keys]`, to be added to the scores."""
        counts = self._by_seat(self.counts).view(self.seating.slots, 1, self.seating.seats, 1)
        is_seen = torch.arange(self.seating.keys, device=counts.device) < counts
        return torch.where(is_seen, 0.0, -math.inf).to(self.cache.dtype)

    def _operands(self, layer: int, q: Tensor) -> list[Tensor]:
        """Queries `[slots, heads, seats * group, size]`, keys, values and the mask."""
        cache, (first, slots, seats, keys, *_) = self.cache, self.seating
        q = self._by_seat(q.to(cache.dtype))
        q = q.reshape(slots, seats, cache.spec.heads, -1, cache.spec.head_size)
        used, mask = (layer, slice(first, first + slots)), self._mask
        if cache.has_biases:
            mask = mask + cache.biases[used][:, None, None, :keys]
        mask = mask[:, :, :, None].expand(-1, -1, -1, q.shape[3], -1).flatten(2, 3)
        held = (array[used][:, :, :keys] for array in (cache.keys, cache.values))
        return [q.transpose(1, 2).flatten(2, 3), *held, mask]

    def _attend_causally(self, layer: int, q: Tensor) -> Tensor:
        """With no mask to read, PyTorch may choose FlashAttention."""
        cache, seating = self.cache, self.seating
        queries = q.to(cache.dtype).unflatten(1, (-1, cache.spec.head_size)).transpose(0, 1)
        group = len(queries) // cache.spec.heads
        held = (a[layer, seating.first_slot, :, : seating.keys] for a in (cache.keys, cache.values))
        keys, values = (array.repeat_interleave(group, dim=0)[None] for array in held)
        causal = causal_lower_right(len(q), seating.keys)
        return fused_attention(queries[None], keys, values, causal)[0].transpose(0, 1).flatten(1)
