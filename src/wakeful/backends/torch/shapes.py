"""Pads a step to one of a few shapes, so that a captured CUDA graph can be replayed for it.

Nothing else on the host depends on the step's values.
"""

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
    """Pad by repeating the last row, whose copies write the same cache entry as it does."""
    if len(array) == count:
        return array
    return array[np.minimum(np.arange(count), len(array) - 1)]


def _seat(
    slots: NDArray[Any], counts: NDArray[Any], capacity: int, pads: bool, padded: int
) -> tuple[Seating, NDArray[Any], NDArray[Any]]:
    numbers = slots.tolist()
    low, high, keys = min(numbers), max(numbers), int(counts.max())
    in_order = np.arange(len(slots), dtype=np.int32)
    if not pads and low == high and (np.diff(counts) == 1).all() and counts[0] > 0:
        return Seating(low, 1, len(slots), keys, True, is_causal=True), in_order, in_order
    first = low if low == high else 0
    taken = [0] * (high + 1)
    ranks = []
    for slot in numbers:
        ranks.append(taken[slot])
        taken[slot] += 1
    each, used = _power_of_two(max(taken)), high + 1 - first
    seats = [(slot - first) * each + rank for slot, rank in zip(numbers, ranks, strict=True)]
    rows = np.zeros(used * each, np.int32)
    rows[seats] = in_order
    length = min(capacity, max(_MIN_KEYS, _power_of_two(keys)))
    is_in_order = seats == list(range(len(rows))) and padded == len(seats)
    seating = Seating(first, used, each, length, is_in_order)
    return seating, rows, _padded(np.array(seats, np.int32), padded)


def attending_nodes(segment: Graph) -> dict[str, Node]:
    """One node for each seating."""
    kinds = ops.CachedAttention, ops.AttentionWeights
    return {seating_name(node): node for node in segment.nodes if isinstance(node.op, kinds)}


def fix_shape(
    segment: Graph, attending: dict[str, Node], step: Step, pads: bool
) -> tuple[Shape, Arrays]:
    arrays = {value.name: value.as_array(step[value.name]) for value in segment.inputs}
    rows = {value.axis: len(arrays[value.name]) for value in segment.inputs}
    if pads:
        batch = _power_of_two(rows.get("rows", 0))
        for axis, count in rows.items():
            # Indices count on from the convolution's history, which therefore keeps its length.
            if count and axis != "history":
                rows[axis] = max(_power_of_two(count), _MIN_BIASES if axis == "biases" else batch)
    seatings, extra = {}, Arrays()
    for name, node in attending.items():
        _, slots, counts = node.inputs
        assert slots and counts and isinstance(node.op, ops.CacheOp)
        if padded := rows[slots.axis]:
            given = arrays[slots.name][:, 0], arrays[counts.name][:, 0]
            seated = _seat(*given, node.op.cache.capacity, pads, padded)
            seatings[name], extra[f"{name} rows"], extra[f"{name} seats"] = seated
    draws = "sampling" in arrays and bool(arrays["sampling"][:, 0].any())
    if pads:
        arrays = {v.name: _padded(arrays[v.name], rows[v.axis]) for v in segment.inputs}
    return Shape(tuple(rows.items()), tuple(seatings.items()), draws), arrays | extra
