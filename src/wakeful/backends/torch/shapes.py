"""Pads a step to one of a few shapes, so that a captured CUDA graph can be replayed for it.

Nothing else on the host depends on the step's values.
"""

from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from wakeful.graph import ops
from wakeful.graph.structure import Arrays, Graph, Node

_DECODED_ROWS, _ENCODED_ROWS = 16, 64  # to a multiple of which a larger step is padded, at least
_MIN_KEYS, _MIN_BIASES = 512, 1024
_BIASES_PER_ROW = 128  # enough for the tokens that Whisper suppresses


class Attending(NamedTuple):
    """The rows of a step that read one cache."""

    slots: NDArray[Any]
    counts: NDArray[Any]  # of keys
    keys: int  # one of a few numbers, which no count exceeds
    rows: int  # with the padding
    is_padded: bool


Seat = Callable[[Attending], tuple[Hashable, Arrays]]
"""Decides how attention will take the rows. The arrays become inputs of the step."""


class Shape(NamedTuple):
    rows: tuple[tuple[str, int], ...] = ()  # by axis
    seatings: tuple[tuple[str, Any], ...] = ()
    draws: bool = False
    wants_only_the_best: bool = False  # token of each range


def power_of_two(count: int) -> int:
    return count and 1 << (count - 1).bit_length()


def _rounded_up(count: int, least_step: int) -> int:
    """To one of four sizes for each doubling, where that makes steps of at least `least_step`."""
    return count + -count % max(least_step, power_of_two(count) // 8)


def seating_name(node: Node) -> str:
    return " ".join(value.name for value in node.inputs[1:] if value)


def padded(array: Any, count: int) -> Any:
    """Pad by repeating the last row, whose copies write the same cache entry as it does. Rows
    that are already on the device are encoded and not decoded, and get zeros."""
    if len(array) == count:
        return array
    if isinstance(array, Tensor):
        return functional.pad(array, (0, 0, 0, count - len(array)))
    return array[np.minimum(np.arange(count), len(array) - 1)]


def _padded_windows(numbers: NDArray[Any], count: int) -> NDArray[Any]:
    """Each added row is a window of its own."""
    added = numbers[-1] + np.arange(1, 1 + count - len(numbers), dtype=np.int32)
    return np.concatenate([numbers, added[:, None]])


class Shaper:
    def __init__(self, segment: Graph, seat: Seat) -> None:
        self._segment, self._seat = segment, seat
        kinds = ops.CachedAttention, ops.AttentionWeights
        self._attending = {seating_name(n): n for n in segment.nodes if isinstance(n.op, kinds)}
        relative = (n for n in segment.nodes if isinstance(n.op, ops.RelativeAttention))
        self._windows = {windows.name for node in relative if (windows := node.inputs[3])}

    def fixed(
        self, given: dict[str, Any], pads: bool, ahead: int = 0
    ) -> tuple[Shape, dict[str, Any]]:
        """The step's shape and its inputs. `ahead` is how many keys each row will add."""
        rows = {value.axis: len(given[value.name]) for value in self._segment.inputs}
        inputs = dict(given)
        if pads:
            rows = self._padded_rows(rows)
            for value in self._segment.inputs:
                pad = _padded_windows if value.name in self._windows else padded
                inputs[value.name] = pad(given[value.name], rows[value.axis])
        seatings = {}
        for name, node in self._attending.items():
            _, slots, counts = node.inputs
            assert slots and counts and isinstance(node.op, ops.CacheOp)
            if rows[slots.axis]:
                own = given[slots.name][:, 0], given[counts.name][:, 0]
                keys = max(_MIN_KEYS, power_of_two(int(own[1].max()) + ahead))
                attending = Attending(
                    *own, min(keys, node.op.cache.capacity), rows[slots.axis], pads
                )
                seatings[name], arrays = self._seat(attending)
                inputs |= {f"{name} {kind}": array for kind, array in arrays.items()}
        draws = "sampling" in given and bool(given["sampling"][:, 0].any())
        is_greedy = (
            "requests" in given and not draws and bool((given["requests"][:, -3] == 1).all())
        )
        return Shape(tuple(rows.items()), tuple(seatings.items()), draws, is_greedy), inputs

    def _padded_rows(self, rows: dict[str, int]) -> dict[str, int]:
        if self._windows:
            return {axis: _rounded_up(count, _ENCODED_ROWS) for axis, count in rows.items()}
        count = rows.get("rows", 0)
        batch = min(power_of_two(count), _rounded_up(count, _DECODED_ROWS))

        def size(axis: str, count: int) -> int:
            # Indices count on from the convolution's history, which therefore keeps its length.
            if not count or axis == "history":
                return count
            usual = max(_MIN_BIASES, _BIASES_PER_ROW * batch) if axis == "biases" else batch
            is_far_fewer = axis != "biases" and count * _DECODED_ROWS <= batch
            return power_of_two(count) if count > usual or is_far_fewer else usual

        return {axis: size(axis, count) for axis, count in rows.items()}
