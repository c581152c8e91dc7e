"""How much arithmetic a node does, and what a device's model says that it costs."""

from collections.abc import Iterable, Mapping
from dataclasses import astuple, dataclass
from math import prod

from wakeful.graph import ops
from wakeful.graph.structure import Node

_TOKENS_PER_ROW = 0.4  # emitted by a transducer, assuming five per second of speech
PROMPT_TOKENS = 1024  # of the prompt, or the conversation, that estimates are for


@dataclass(frozen=True)
class Cost:
    operations: float = 0
    bytes_moved: float = 0  # between memory and the device
    dispatches: int = 0
    seconds: float = 0
    switches: int = 0  # from one of the device's programs to another
    overhead_seconds: float = 0  # the part of `seconds` that goes to handing work over


def total(costs: Iterable[Cost]) -> Cost:
    return Cost(*map(sum, zip(*map(astuple, costs), strict=True)))


def weight_count(op: ops.Op) -> int:
    """The matrix entries that each row is multiplied by."""
    return sum(prod(matrix.weight.shape) for matrix in ops.matrices_of(op))


def npu_weight_bytes(op: ops.Op) -> int:
    return weight_count(op) * (1 if isinstance(op, ops.StaticLinear) else 2)


def typical_keys(cache: ops.CacheSpec) -> int:
    """The mean number of keys that a row attends to. A cache that grows is half full on average."""
    return cache.capacity if cache.name == "cross" else min(cache.capacity, PROMPT_TOKENS) // 2


def operations(node: Node, rows: Mapping[str, int], mean_keys: float | None = None) -> float:
    """Multiplications and additions in matmuls; the rest is small beside them.

    `mean_keys` is the mean number of keys that a row attends to: all, by default.
    """
    if not node.outputs:
        return 0.0
    out = node.outputs[0]
    match node.op:
        case ops.Attention():
            return 4.0 * rows[out.axis] ** 2 * out.width
        case ops.RelativeAttention(max_rows=max_rows):
            return 6.0 * rows[out.axis] * (mean_keys or min(rows[out.axis], max_rows)) * out.width
        case ops.LocalAttention(window=window):
            return 4.0 * rows[out.axis] * window * out.width
        case ops.DepthwiseConv(dense=taps):
            return 2.0 * rows[out.axis] * prod(taps.weight.shape)
        case ops.LineConv(positions=positions):
            return 2.0 * rows[out.axis] * positions * weight_count(node.op)
        case ops.Transducer():
            return 2.0 * _TOKENS_PER_ROW * rows[out.axis] * weight_count(node.op)
        case ops.CachedAttention(cache=cache):
            return 4.0 * rows[out.axis] * (mean_keys or cache.capacity) * out.width
    return 2.0 * rows[out.axis] * weight_count(node.op)
