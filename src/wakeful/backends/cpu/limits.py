"""The least time in which the processor could run a node: its arithmetic or its reading."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from wakeful.backends.cpu.lowering import Techniques
from wakeful.graph import ops
from wakeful.graph.cost import operations, weight_count
from wakeful.graph.structure import Node, Step


class Peaks(NamedTuple):
    """Measured rates per second, on all the threads."""

    f32_operations: float
    int8_operations: float
    bytes_read: float


def least_seconds(
    node: Node, rows: Mapping[str, int], step: Step, techniques: Techniques, peaks: Peaks
) -> float:
    """Weights and caches are taken to come from memory, and activations from the caches."""
    op, mean_keys = node.op, None
    integer = techniques.multiplies_integers(op)
    size = weight_count(op) * (1.0 if integer else 4.0)
    if isinstance(op, ops.TopTokens) and integer and techniques.vocabulary_screen:
        size -= op.screenable * op.table.shape[1] / 2
    if isinstance(op, ops.CachedAttention):
        slots, counts = (step[value.name] for value in node.inputs[1:] if value)
        mean_keys = float(counts.mean())
        keys = sum(int(counts[slots == slot].max()) for slot in np.unique(slots))
        size = 2 * keys * node.outputs[0].width * (1 if techniques.quantizes(op.cache) else 4)
    rate = peaks.int8_operations if integer else peaks.f32_operations
    return max(operations(node, rows, mean_keys) / rate, size / peaks.bytes_read)
