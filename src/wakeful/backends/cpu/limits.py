"""The least time in which the processor could run a node: its arithmetic or its reading."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from wakeful.backends.cpu.techniques import Format, Techniques
from wakeful.graph import ops
from wakeful.graph.cost import operations
from wakeful.graph.structure import Node, Step, window_slices


class PeakRates(NamedTuple):
    """Measured rates per second, on all the threads."""

    f32_operations: float
    int8_operations: float
    bytes_read: float


def least_seconds(
    node: Node, rows: Mapping[str, int], step: Step, techniques: Techniques, peaks: PeakRates
) -> float:
    """Weights and caches are taken to come from memory, and activations from the caches."""
    op, mean_keys = node.op, None
    if not node.outputs or not rows[node.outputs[0].axis]:
        return 0.0
    size = techniques.bytes_read(op)
    if isinstance(op, ops.CachedAttention):
        slots, counts = (step[value.name] for value in node.inputs[1:] if value)
        mean_keys = float(counts.mean())
        keys = sum(int(counts[slots == slot].max()) for slot in np.unique(slots))
        size = 2 * keys * op.cache.width * techniques.entry_bytes(op.cache)
    elif isinstance(op, ops.RelativeAttention):
        lengths = np.array([own.stop - own.start for own in window_slices(step["windows"])])
        mean_keys = float(np.square(lengths).sum() / lengths.sum())
    rate = peaks.f32_operations if techniques.format(op) is Format.F32 else peaks.int8_operations
    return max(operations(node, rows, mean_keys) / rate, size / peaks.bytes_read)
