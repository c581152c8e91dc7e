"""Each graph node as native ops. The order of values, attributes and weights is the order in
which the op's constructor in `native/ops` reads them."""

from collections.abc import Callable
from dataclasses import dataclass
from math import prod
from typing import get_args

import numpy as np

from wakeful.backends.cpu import packing
from wakeful.formats import int8
from wakeful.graph import ops
from wakeful.graph.protocols import Weights
from wakeful.graph.structure import Floats, Node, Value
from wakeful.weights.packed import Group

# A product this shallow is a small part of any model, and its few inputs leave the rotation
# little to average over.
_MIN_INT8_CONVOLUTION_DEPTH = 512


@dataclass(frozen=True)
class Techniques:
    """What the int8 precision consists of. f32 is all of them off."""

    int8_weights: bool = True
    integer_attention: bool = True
    int8_cross_cache: bool = True
    int8_self_cache: bool = True
    vocabulary_screen: bool = True

    def quantizes(self, cache: ops.CacheSpec) -> bool:
        return self.int8_cross_cache if cache.name == "cross" else self.int8_self_cache

    def multiplies_integers(self, op: ops.Op) -> bool:
        match op:
            case ops.Attention():
                return self.integer_attention
            case ops.Conv1d(dense=dense):
                deep = prod(dense.weight.shape[1:]) >= _MIN_INT8_CONVOLUTION_DEPTH
                return self.int8_weights and deep
        return self.int8_weights and isinstance(op, ops.Linear | ops.TopTokens)


@dataclass(frozen=True)
class NativeOp:
    name: str
    inputs: tuple[Value | ops.CacheSpec | None, ...]
    outputs: tuple[Value, ...]
    attributes: tuple[float, ...] = ()
    pack: Callable[[Weights], Group] = lambda _: []


def _matrix(dense: ops.Dense, weights: Weights, quantized: bool) -> Group:
    matrix = weights.read(dense.weight)
    if matrix.ndim == 3:  # `unfold` lays a convolution's input out tap by tap
        matrix = matrix.swapaxes(1, 2).reshape(dense.outputs, -1)
    return packing.pack_matrix(matrix, weights.read(dense.bias) if dense.bias else None, quantized)


def _linear(
    op: ops.Linear, inputs: tuple[Value | None, ...], outputs: tuple[Value, ...], quantized: bool
) -> NativeOp:
    def pack(weights: Weights) -> Group:
        width = prod(op.parts[0].weight.shape[1:])
        arrays = [array for part in op.parts for array in _matrix(part, weights, quantized)]
        return [packing.input_scales(width), *arrays] if quantized else arrays

    activation = get_args(ops.Activation).index(op.activation)
    return NativeOp("linear", inputs, outputs, (quantized, activation), pack)


def _convolution(op: ops.Conv1d, node: Node, quantized: bool) -> list[NativeOp]:
    _, channels, taps = op.dense.weight.shape
    (out,) = node.outputs
    unfolded = Value(f"{out.name}.taps", out.axis, channels * taps)
    return [
        NativeOp("unfold", node.inputs, (unfolded,), (taps, op.stride, op.padding)),
        _linear(ops.Linear((op.dense,), op.activation), (unfolded, None), (out,), quantized),
    ]


def _top_tokens(op: ops.TopTokens, node: Node, techniques: Techniques) -> NativeOp:
    quantized = techniques.int8_weights
    screens = quantized and techniques.vocabulary_screen
    screened = op.screenable // packing.STRIP * packing.STRIP if screens else 0

    def pack(weights: Weights) -> Group:
        if quantized:
            return packing.pack_vocabulary(weights.read(op.table), screened)
        return packing.pack_matrix(weights.read(op.table), None, quantized=False)

    attributes = (op.table.shape[0], op.candidates, quantized, screened)
    return NativeOp("top_tokens", node.inputs, node.outputs, attributes, pack)


def _cache_op(op: ops.CacheOp, node: Node, techniques: Techniques) -> NativeOp:
    cache = op.cache
    shape = (cache.layers, cache.heads, cache.head_size, cache.capacity)
    attributes: tuple[float, ...] = (*shape, techniques.quantizes(cache), op.layer)
    name = "cache_write" if isinstance(op, ops.CacheWrite) else "cached_attention"
    if isinstance(op, ops.AttentionWeights):
        name, attributes = "attention_weights", (*attributes, len(op.heads), *op.heads)
    return NativeOp(name, (cache, *node.inputs), node.outputs, attributes)


def _halves(table: Floats) -> Group:
    largest = np.finfo(np.float16).max
    return [np.clip(table, -largest, largest, out=np.empty(table.shape, np.float16))]


def lower(node: Node, techniques: Techniques) -> list[NativeOp]:
    op, quantized = node.op, techniques.multiplies_integers(node.op)

    def one(
        name: str, *attributes: float, pack: Callable[[Weights], Group] = lambda _: []
    ) -> list[NativeOp]:
        return [NativeOp(name, node.inputs, node.outputs, attributes, pack)]

    match op:
        case ops.Embed(table=table):
            if techniques.int8_weights:
                return one("embed", table.shape[0], True, pack=lambda w: _halves(w.read(table)))
            return one("embed", table.shape[0], False, pack=lambda w: [w.read(table)])
        case ops.AddPositions(table=table):
            return one("add_positions", table.shape[0], pack=lambda w: [w.read(table)])
        case ops.TakeRows():
            return one("take_rows")
        case ops.LayerNorm(weight=weight, bias=bias):
            return one("layer_norm", op.epsilon, pack=lambda w: [w.read(weight), w.read(bias)])
        case ops.Magnitude():
            return one("magnitude", op.squared)
        case ops.Linear():
            return [_linear(op, node.inputs, node.outputs, quantized)]
        case ops.Conv1d():
            return _convolution(op, node, quantized)
        case ops.Lstm(recurrent=recurrent):
            return one("lstm", op.rectified, pack=lambda w: _matrix(recurrent, w, quantized=False))
        case ops.Attention():
            size = node.outputs[0].width // op.heads
            signs: Group = [int8.signs(int8.padded_depth(size))] if quantized else []
            return one("attention", op.heads, size, quantized, pack=lambda _: signs)
        case ops.TopTokens():
            return [_top_tokens(op, node, techniques)]
        case ops.CacheOp():
            return [_cache_op(op, node, techniques)]
