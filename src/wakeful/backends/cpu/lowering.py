"""Each graph node as native ops. The order of values, attributes and weights is the order in
which the op's constructor in `native/ops` reads them."""

from collections import Counter
from dataclasses import dataclass, replace
from itertools import pairwise
from math import prod
from typing import get_args

from wakeful.backends.cpu import packing
from wakeful.backends.cpu.packing import Pack
from wakeful.backends.cpu.techniques import Format, Techniques, is_shallow
from wakeful.formats import bfp16, operands
from wakeful.graph import ops
from wakeful.graph.structure import Graph, Node, Value

_MAX_EXPANDED_DEPTH = 16


@dataclass(frozen=True)
class NativeOp:
    name: str
    inputs: tuple[Value | ops.CacheSpec | None, ...]
    outputs: tuple[Value, ...]
    attributes: tuple[float, ...] = ()
    packs: tuple[Pack, ...] = ()


def _matrices(format: Format, *parts: ops.Dense) -> tuple[Pack, ...]:
    return (Pack(packing.matrices, (parts, format, None)),)


def _floats(*tensors: ops.Tensor) -> tuple[Pack, ...]:
    return tuple(Pack(packing.floats, (tensor,)) for tensor in tensors)


def _linear(
    op: ops.Linear, inputs: tuple[Value | None, ...], outputs: tuple[Value, ...], format: Format
) -> NativeOp:
    activation = get_args(ops.Activation).index(op.activation)
    return NativeOp("linear", inputs, outputs, (format, activation), _matrices(format, *op.parts))


def _unfold(op: ops.Conv1d, node: Node) -> NativeOp:
    _, channels, taps = op.dense.weight.shape
    (out,) = node.outputs
    unfolded = Value(f"{out.name}.taps", out.axis, channels * taps)
    return NativeOp("unfold", node.inputs, (unfolded,), (taps, op.stride, op.padding))


def _convolution(op: ops.Conv1d, node: Node, format: Format) -> list[NativeOp]:
    unfold, linear = _unfold(op, node), ops.Linear((op.dense,), op.activation)
    return [unfold, _linear(linear, (*unfold.outputs, None), node.outputs, format)]


def _line_conv(op: ops.LineConv, node: Node, format: Format) -> NativeOp:
    x, sources, other = node.inputs
    outputs, depth = op.dense.weight.shape
    is_paired = format is not Format.F32
    shape = sources.width if sources else 0, op.runs, op.padding, op.stride, op.positions
    attributes = *shape, depth, outputs, get_args(ops.Ending).index(op.ending), is_paired
    pack = Pack(packing.filters, (op.dense, is_paired))
    inputs = node.inputs if sources else (x, other)
    return NativeOp("line_conv", inputs, node.outputs, attributes, (pack,))


def _operand(op: ops.Operand, node: Node) -> list[NativeOp]:
    """Natively its result is plain bytes that are written in place, as a cache is."""
    before = [_unfold(op.of, node)] if isinstance(op.of, ops.Conv1d) else []
    x = before[0].outputs if before else node.inputs
    attributes = list(operands.GROUP_BYTES).index(op.format), op.terms, op.sub_rows
    packs = (Pack(packing.block_order, (ops.matrices_of(op.of),)),) if op.format == "bfp16" else ()
    return [*before, NativeOp("operand", (*node.outputs, *x), (), attributes, packs)]


def _epilogue(op: ops.ProductOp, node: Node) -> NativeOp:
    parts, activations = ops.matrices_of(op), get_args(ops.Activation)
    packs, inputs = [Pack(packing.biases, (parts,))], node.inputs
    if isinstance(op, ops.GatedLinear):
        activation = len(activations) + op.sigmoid  # the two gates follow the activations
    elif isinstance(op, ops.StaticLinear):
        activation = activations.index("none")
        packs.append(Pack(packing.static_scales, (parts, op.step)))
    else:
        activation = activations.index(op.activation)
    if isinstance(op, ops.StaticLinear | ops.Conv1d):
        inputs += (None,) * len(parts)  # no residuals
    attributes = activation, isinstance(op, ops.StaticLinear)
    return NativeOp("epilogue", inputs, node.outputs, attributes, tuple(packs))


def _output_layer(op: ops.TopTokens | ops.Logits, node: Node, techniques: Techniques) -> NativeOp:
    format = techniques.format(op)
    packs: tuple[Pack, ...] = (Pack(packing.vocabulary, (op.table,)),)
    if format is Format.F32:
        packs = _matrices(format, ops.Dense(op.table))
    if isinstance(op, ops.Logits):
        if format is not Format.F32:
            packs += (Pack(packing.mean_row, (op.table,)),)
        return NativeOp("logits", node.inputs, node.outputs, (format,), packs)
    if screened := techniques.screened(op):
        packs += (Pack(packing.screen, (op.table, screened)),)
    attributes = (op.table.shape[0], op.candidates, format, screened, op.needs_mass)
    return NativeOp("top_tokens", node.inputs, node.outputs, attributes, packs)


def _transducer(op: ops.Transducer, node: Node, format: Format) -> NativeOp:
    sizes = op.embedding.shape[0], op.blank, op.max_symbols, len(op.lstm), len(op.durations)
    packs = [Pack(packing.floats, (op.embedding,), is_sparse=True)]
    packs += [pack for dense in ops.matrices_of(op) for pack in _matrices(format, dense)]
    attributes = format, *sizes, *op.durations
    return NativeOp("transducer", node.inputs, node.outputs, attributes, tuple(packs))


def _cache_op(op: ops.CacheOp, node: Node, techniques: Techniques) -> NativeOp:
    cache = op.cache
    shape = (cache.layers, cache.heads, cache.head_size, cache.capacity)
    name, attributes = "cache_write", [*shape, techniques.entry_bytes(cache), op.layer]
    if isinstance(op, ops.CachedAttention):
        name = "cached_attention"
        attributes.append(node.outputs[0].width // cache.width)
    elif isinstance(op, ops.AttentionWeights):
        name = "attention_weights"
        attributes += [1, len(op.heads), *op.heads]
    return NativeOp(name, (cache, *node.inputs), node.outputs, tuple(attributes))


def _per_output(name: str, node: Node, step: float, packs: list[Pack]) -> list[NativeOp]:
    pairs = zip(node.outputs, packs, strict=True)
    return [NativeOp(name, node.inputs, (out,), (step,), (pack,)) for out, pack in pairs]


def lower(segment: Graph, techniques: Techniques) -> list[list[NativeOp]]:
    """Each node's native ops."""
    lowered = [_with_narrowing(node, techniques) for node in segment.nodes]
    readers = Counter([*segment.outputs, *(v for node in segment.nodes for v in node.inputs)])
    for at, (first, second) in enumerate(pairwise(segment.nodes)):
        if _only_expands_for(first, second) and readers[first.outputs[0]] == 1:
            (unfold, linear), (mixing,) = lowered[at : at + 2]
            inputs, attributes = (*unfold.outputs, mixing.inputs[1]), (*mixing.attributes[:2], True)
            packs = mixing.packs + linear.packs
            fused = NativeOp(mixing.name, inputs, mixing.outputs, attributes, packs)
            lowered[at : at + 2] = [unfold], [fused]
    return lowered


def _only_expands_for(first: Node, second: Node) -> bool:
    """Whether the first node makes rows from so little that the second can make them as it goes."""
    match first.op, second.op:
        case ops.Conv1d(dense=dense, activation="relu"), ops.DepthwiseConv(activation="none"):
            is_cheap = prod(dense.weight.shape[1:]) <= _MAX_EXPANDED_DEPTH
            is_whole = dense.outputs % packing.STRIP == 0
            return is_cheap and is_whole and second.inputs[0] == first.outputs[0]
    return False


def _with_narrowing(node: Node, techniques: Techniques) -> list[NativeOp]:
    *before, last = _lower(node, techniques)
    is_matmul = last.name in ("linear", "gated_linear") and not is_shallow(node.op)
    if not techniques.narrowing or not is_matmul:
        return [*before, last]
    (x, *others), (pack,) = last.inputs, last.packs
    assert isinstance(x, Value)
    narrow = replace(x, name=f"{last.outputs[0].name}.narrow")
    is_bfp16 = techniques.narrowing == "bfp16"
    orders = (Pack(packing.block_order, pack.arguments[:1]),) if is_bfp16 else ()
    terms = bfp16.input_terms(sum(out.width for out in last.outputs), x.width) if orders else 0
    rounding = NativeOp("narrow", (x,), (narrow,), (terms,), orders)
    pack = replace(pack, arguments=(*pack.arguments[:-1], techniques.narrowing))
    return [*before, rounding, replace(last, inputs=(narrow, *others), packs=(pack,))]


def _lower(node: Node, techniques: Techniques) -> list[NativeOp]:
    op, format = node.op, techniques.format(node.op)

    def one(name: str, *attributes: float, packs: tuple[Pack, ...] = ()) -> list[NativeOp]:
        return [NativeOp(name, node.inputs, node.outputs, attributes, packs)]

    match op:
        case ops.Embed(table):
            halved = techniques.layers is not Format.F32
            pack = Pack(packing.halves if halved else packing.floats, (table,), is_sparse=True)
            return one("embed", table.shape[0], halved, packs=(pack,))
        case ops.AddPositions(table):
            return one("add_positions", table.shape[0], packs=_floats(table))
        case ops.TakeRows():
            return one("take_rows")
        case ops.MergeRows():
            return one("merge_rows")
        case ops.LayerNorm():
            return one("layer_norm", op.epsilon, packs=_floats(op.weight, op.bias))
        case ops.RmsNorm():
            return one("rms_norm", op.weight.shape[0], op.epsilon, packs=_floats(op.weight))
        case ops.Rectify():
            return one("rectify", op.slope, packs=_floats(op.scale, op.shift))
        case ops.InstanceNorm(then):
            terms = _floats(then.scale, then.shift)
            return one("instance_norm", op.epsilon, then.slope, packs=terms)
        case ops.Moments():
            return one("moments", op.with_deviations)
        case ops.Peaks():
            return one("peaks", op.groups)
        case ops.Rope():
            return one("rope")
        case ops.Magnitude():
            return one("magnitude", op.squared)
        case ops.Linear():
            return [_linear(op, node.inputs, node.outputs, format)]
        case ops.GatedLinear():
            return one("gated_linear", format, op.sigmoid, packs=_matrices(format, op.gate, op.up))
        case ops.ShortConv():
            return one("short_conv", packs=(Pack(packing.taps, (op.dense,)),))
        case ops.Conv1d():
            return _convolution(op, node, format)
        case ops.Lstm():
            return one("lstm", op.rectified, packs=_matrices(Format.F32, op.recurrent))
        case ops.Attention():
            size = node.outputs[0].width // op.heads
            signs = () if format is Format.F32 else (Pack(packing.signs, (size,)),)
            return one("attention", op.heads, size, format, packs=signs)
        case ops.DepthwiseConv():
            activation = get_args(ops.Activation).index(op.activation)
            taps = Pack(packing.taps, (op.dense,))
            return one("depthwise_conv", op.dense.weight.shape[2], activation, False, packs=(taps,))
        case ops.LineConv():
            return [_line_conv(op, node, format)]
        case ops.BiLstm():
            both = _matrices(format, op.forward) + _matrices(format, op.backward)
            return one("bi_lstm", format, packs=both)
        case ops.RelativeAttention():
            size = node.outputs[0].width // op.heads
            layout = packing.float_distances if format is Format.F32 else packing.int8_distances
            pack = Pack(layout, (op.table, op.bias))
            return one("relative_attention", op.heads, size, op.max_rows, format, packs=(pack,))
        case ops.LocalAttention():
            return one("local_attention", op.head_size, op.window)
        case ops.Draw(table):
            return one("draw", packs=(Pack(packing.floats, (table,), is_sparse=True),))
        case ops.Transducer():
            return [_transducer(op, node, format)]
        case ops.TopTokens() | ops.Logits():
            return [_output_layer(op, node, techniques)]
        case ops.Quantize():
            return one("quantize", op.step)
        case ops.StaticLinear():
            packs = [Pack(packing.static_matrix, (part,)) for part in op.parts]
            return _per_output("static_linear", node, op.step, packs)
        case ops.OutlierLinear():
            packs = [Pack(packing.by_channel, (part, op.frequent), True) for part in op.parts]
            return _per_output("outlier_linear", node, op.step, packs)
        case ops.Join():
            return one("join", op.gated)
        case ops.Operand():
            return _operand(op, node)
        case ops.Epilogue():
            return [_epilogue(op.of, node)]
        case ops.CacheOp():
            return [_cache_op(op, node, techniques)]


def distinct_packs(lowered: list[list[NativeOp]]) -> list[Pack]:
    return list(dict.fromkeys(pack for node in lowered for op in node for pack in op.packs))
