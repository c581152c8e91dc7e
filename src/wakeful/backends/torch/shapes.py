"""Rounds a step up to one of a few shapes. This is all that the host works out from its values."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from wakeful.backends.torch.cache import Seating
from wakeful.graph import ops
from wakeful.graph.structure import Arrays, Graph, Node, Step

_MIN_KEYS, _MIN_BIASES = 512, 1024


class Shape(NamedTuple):
    rows: tuple[tuple[str, int], ...]  # by axis
    seatings: tuple[tuple[str, Seating], ...]
    draws: bool


def _power_of_two(count: int) -> int:
    return count and 1 << (count - 1).bit_length()


def seating_name(node: Node) -> str:
    return " ".join(value.name for value in node.inputs[1:] if value)


def _padded(array: NDArray[Any], count: int) -> NDArray[Any]:
    """The last row again: it writes to a cache just what that row writes, where that row does."""
    return array[np.minimum(np.arange(count), len(array) - 1)]


def _seat(
    slots: NDArray[Any], counts: NDArray[Any], capacity: int, pads: bool
) -> tuple[Seating, NDArray[Any], NDArray[Any]]:
    low, high = int(slots.min()), int(slots.max())
    keys = int(counts.max())
    if not pads and low == high and (np.diff(counts) == 1).all() and counts[0] > 0:
        in_order = np.arange(len(slots), dtype=np.int32)
        return Seating(low, 1, len(slots), keys, is_causal=True), in_order, in_order
    first = low if low == high else 0
    ranks = np.tril(slots[:, None] == slots, -1).sum(axis=1)
    length = min(capacity, max(_MIN_KEYS, _power_of_two(keys)))
    seating = Seating(first, high + 1 - first, _power_of_two(int(ranks.max()) + 1), length)
    seats = ((slots - first) * seating.seats + ranks).astype(np.int32)
    rows = np.zeros(seating.slots * seating.seats, np.int32)
    rows[seats] = np.arange(len(slots))
    return seating, rows, seats


def fix_shape(segment: Graph, step: Step, pads: bool) -> tuple[Shape, Arrays]:
    arrays = {value.name: value.as_array(step[value.name]) for value in segment.inputs}
    rows = {value.axis: len(arrays[value.name]) for value in segment.inputs}
    if pads:
        batch = _power_of_two(rows.get("rows", 0))
        for axis, count in rows.items():
            # Indices count on from the convolution's history, which therefore keeps its length.
            if count and axis != "history":
                rows[axis] = max(_power_of_two(count), _MIN_BIASES if axis == "biases" else batch)
    seatings, extra = {}, Arrays()
    for node in segment.nodes:
        if isinstance(node.op, ops.CachedAttention | ops.AttentionWeights):
            _, slots, counts = node.inputs
            assert slots and counts
            name = seating_name(node)
            if name not in seatings and rows[slots.axis]:
                seatings[name], seated, seats = _seat(
                    arrays[slots.name][:, 0],
                    arrays[counts.name][:, 0],
                    node.op.cache.capacity,
                    pads,
                )
                extra |= {f"{name} rows": seated, f"{name} seats": _padded(seats, rows[slots.axis])}
    draws = "sampling" in arrays and bool(arrays["sampling"][:, 0].any())
    if pads:
        arrays = {v.name: _padded(arrays[v.name], rows[v.axis]) for v in segment.inputs}
    return Shape(tuple(rows.items()), tuple(seatings.items()), draws), arrays | extra
