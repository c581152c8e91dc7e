"""A cache on the device, and attention that reads it where it lies."""

import math
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional
from torch.nn.attention.bias import causal_lower_right

from wakeful.graph.ops import CacheSpec
from wakeful.graph.structure import Floats

_FIRST_LENGTH = 2048


class Seating(NamedTuple):
    """Rows are seated by their slot, so that one fused call serves them all and no keys move."""

    first_slot: int
    slots: int
    seats: int  # of each slot
    keys: int
    # Whether the rows are the last of one slot's keys, in order, and fill the seats.
    is_causal: bool = False


class Seated(NamedTuple):
    seating: Seating
    rows: Tensor  # per seat; an empty one repeats any row
    seats: Tensor  # per row


class TorchCache:
    def __init__(
        self, spec: CacheSpec, slots: int, device: torch.device, dtype: torch.dtype
    ) -> None:
        self._spec, self._has_biases = spec, False
        self.length = min(spec.capacity, _FIRST_LENGTH)  # the positions that have memory so far
        shape = spec.layers, slots, spec.heads, self.length, spec.head_size
        self._keys, self._values = (torch.zeros(shape, device=device, dtype=dtype) for _ in "kv")
        self._biases = torch.zeros((*shape[:2], self.length), device=device, dtype=dtype)

    def reserve(self, count: int) -> None:
        """Grow by doubling, until there are so many positions. That moves the entries."""
        length = min(self._spec.capacity, 1 << (count - 1).bit_length())
        if (added := length - self.length) > 0:
            grown = [functional.pad(a, (0, 0, 0, added)) for a in (self._keys, self._values)]
            self._biases = functional.pad(self._biases, (0, added))
            (self._keys, self._values), self.length = grown, length

    def read(self, slot: int, layer: int, count: int) -> tuple[Floats, Floats, Floats]:
        entries = (
            a[layer, slot, :, :count].transpose(0, 1).flatten(1) for a in (self._keys, self._values)
        )
        keys, values, biases = (
            t.float().cpu().numpy() for t in (*entries, self._biases[layer, slot, :count])
        )
        return keys, values, biases

    def copy_slot(self, source: int, target: int, count: int) -> None:
        for array in (self._keys, self._values, self._biases[:, :, None]):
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
        slots, positions, dtype = slots[:, 0], positions[:, 0], self._keys.dtype
        for array, new in ((self._keys, k), (self._values, v)):
            array[layer][slots, :, positions] = new.unflatten(1, (self._spec.heads, -1)).to(dtype)
        self._has_biases |= bias is not None
        biases = torch.zeros_like(slots, dtype=dtype) if bias is None else bias[:, 0].to(dtype)
        self._biases[layer][slots, positions] = biases

    def _operands(self, layer: int, q: Tensor, counts: Tensor, seated: Seated) -> list[Tensor]:
        """Queries `[slots, heads, seats * group, size]`, keys, values and the mask."""
        first, slots, seats, keys, _ = seated.seating
        q = q.to(self._keys.dtype)[seated.rows]
        q = q.reshape(slots, seats, self._spec.heads, -1, self._spec.head_size)
        is_seen = torch.arange(keys, device=q.device) < counts[seated.rows].view(slots, 1, seats, 1)
        used = layer, slice(first, first + slots)
        mask = torch.where(is_seen, self._biases[used][:, None, None, :keys], -math.inf)
        mask = mask[:, :, :, None].expand(-1, -1, -1, q.shape[3], -1).flatten(2, 3)
        held = (array[used][:, :, :keys] for array in (self._keys, self._values))
        return [q.transpose(1, 2).flatten(2, 3), *held, mask]

    def attend(self, layer: int, q: Tensor, counts: Tensor, seated: Seated) -> Tensor:
        if seated.seating.is_causal and not self._has_biases:
            return self._attend_causally(layer, q, seated.seating)
        queries, keys, values, mask = self._operands(layer, q, counts, seated)
        mixed = functional.scaled_dot_product_attention(queries, keys, values, mask)
        by_seat: Tensor = mixed.unflatten(2, (seated.seating.seats, -1)).transpose(1, 2)
        return by_seat.reshape(-1, q.shape[1])[seated.seats]

    def _attend_causally(self, layer: int, q: Tensor, seating: Seating) -> Tensor:
        """With no mask to read, PyTorch may choose FlashAttention."""
        queries = q.to(self._keys.dtype).unflatten(1, (-1, self._spec.head_size)).transpose(0, 1)
        group = len(queries) // self._spec.heads
        keys, values = (
            array[layer, seating.first_slot, :, : seating.keys].repeat_interleave(group, dim=0)[
                None
            ]
            for array in (self._keys, self._values)
        )
        causal = causal_lower_right(len(q), seating.keys)
        mixed = functional.scaled_dot_product_attention(queries[None], keys, values, causal)
        return mixed[0].transpose(0, 1).flatten(1)

    def weights(
        self, layer: int, heads: tuple[int, ...], q: Tensor, counts: Tensor, seated: Seated
    ) -> Tensor:
        queries, keys, _, mask = self._operands(layer, q, counts, seated)
        scores = torch.stack([queries[:, head] @ keys[:, head].mT for head in heads], dim=1).float()
        found = (scores * self._spec.head_size**-0.5 + mask).softmax(dim=3).transpose(1, 2)
        whole = functional.pad(found, (0, self._spec.capacity - seated.seating.keys))
        return whole.flatten(0, 1).flatten(1)[seated.seats]
