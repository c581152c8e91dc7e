"""The CPU's modelled time, from the rates that were measured for each kind of work."""

from collections.abc import Mapping
from typing import NamedTuple

from wakeful.backends.cpu.techniques import Format, Techniques
from wakeful.backends.measured import host_rates
from wakeful.graph import ops
from wakeful.graph.cost import operations, typical_keys
from wakeful.graph.structure import Node

# Guesses for the tiers that have never been timed. They are low, so an NPU is not passed over.
_UNTIMED_MATMULS = {"int8 matmul": 1.5e11, "int4 matmul": 1.3e11, "f32 matmul": 7e10}
_TIMED_AS = dict.fromkeys(["avx512_vnni", "avx512_zen", "amx"], "avx512_vnni")
_TIMED_AS |= dict.fromkeys(["avx512", "avx_vnni", "avx2"], "avx2")
_SHALLOW_DEPTH = 384  # below it, a matmul's time goes mostly to its inputs and outputs
# The shares of a chunk's inputs that overflow int8, as `python -m benchmarks.outliers` found them.
_OUTLYING_VALUES, _OUTLYING_CHANNELS = 0.002, 0.097
_VECTOR_FLOATS = 16  # an outlier's weights are added by the vector, and the inputs scanned singly
_MAX_SEQUENCES = 8  # in a step: more rows than this share their caches


class NodeWork(NamedTuple):
    kind: str
    amount: float  # operations, or for an op that has no matmul the values read and written
    bytes_read: float  # of weights, caches and an NPU's sums


def thread_rates(tier: str) -> Mapping[str, float]:
    """The amount of each kind of work that one thread does in a second."""
    tiers = host_rates().per_second
    return tiers[_TIMED_AS[tier]] if tier in _TIMED_AS else tiers["avx2"] | _UNTIMED_MATMULS


def speed_up(kind: str, threads: int) -> float:
    """Each thread after the first is taken to add what the second was measured to."""
    host, is_pass = host_rates(), kind.endswith(("values", "operand", "epilogue", "outliers"))
    of_two = host.two_threads_pass_speed_up if is_pass else host.two_threads_speed_up
    return 1 + (threads - 1) * (of_two - 1)


def work_of(
    node: Node, rows: Mapping[str, int], techniques: Techniques, mean_keys: float | None = None
) -> NodeWork:
    op, size = node.op, techniques.bytes_read(node.op)
    if isinstance(op, ops.CachedAttention):
        mean_keys = mean_keys or typical_keys(op.cache)
        sequences = min(rows[node.outputs[0].axis], _MAX_SEQUENCES)
        size = 2 * sequences * mean_keys * op.cache.width * techniques.entry_bytes(op.cache)
    if isinstance(op, ops.Operand | ops.Epilogue | ops.OutlierLinear):
        return _work_beside_npu(op, rows[node.outputs[0].axis])
    if amount := operations(node, rows, mean_keys):
        return NodeWork(_kind(node, techniques.format(op)), amount, size)
    if node.outputs and not rows[node.outputs[0].axis]:
        return NodeWork("values", 0, 0)
    values = (value for value in (*node.inputs, *node.outputs) if value)
    return NodeWork("values", sum(rows.get(value.axis, 0) * value.width for value in values), 0)


def _work_beside_npu(op: ops.Operand | ops.Epilogue | ops.OutlierLinear, rows: int) -> NodeWork:
    if isinstance(op, ops.OutlierLinear):
        depth, outputs = op.parts[0].shape[1], sum(part.shape[0] for part in op.parts)
        amount = rows * (depth + outputs + _OUTLYING_VALUES * depth * outputs / _VECTOR_FLOATS)
        return NodeWork("shadow outliers", amount, 2 * _OUTLYING_CHANNELS * depth * outputs)
    depth, outputs = ops.product_shape(op.of)
    if isinstance(op, ops.Operand):
        return NodeWork(f"{op.format} operand", rows * depth * op.terms, 0)
    is_plain = getattr(op.of, "activation", None) == "none" or isinstance(op.of, ops.StaticLinear)
    return NodeWork(
        "epilogue" if is_plain else "activated epilogue", rows * outputs, 4 * rows * outputs
    )


def _kind(node: Node, format: Format) -> str:
    match node.op:
        case ops.CachedAttention():
            return "cached attention"
        case ops.DepthwiseConv():
            return "depthwise convolution"
        case ops.LineConv():  # its int16 is at most twice as quick, and has no rate of its own
            return "f32 matmul"
        case ops.Transducer():
            return "transducer"
        case ops.Attention() if format is Format.INT8:
            return "attention"
        case ops.RelativeAttention() if format is Format.INT8:
            return "relative attention"
        case ops.Linear(parts=(first, *_)) if format in (Format.INT8, Format.INT7):
            return "shallow matmul" if first.weight.shape[1] < _SHALLOW_DEPTH else "int8 matmul"
    return "int8 matmul" if format is Format.INT7 else f"{format.name.lower()} matmul"


def seconds(work: NodeWork, rates: Mapping[str, float], threads: int) -> float:
    """Its arithmetic or its reading, whichever is longer. Two threads take all the bandwidth."""
    bandwidth = host_rates().bytes_per_second[min(threads, 2) - 1]
    computing = work.amount / (rates[work.kind] * speed_up(work.kind, threads))
    return max(computing, work.bytes_read / bandwidth)
