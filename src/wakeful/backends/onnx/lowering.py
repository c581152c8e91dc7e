"""Float ops as ONNX nodes, which an NPU runs in f16 or bf16.

A graph has more rows than a step. Padding is kept out of attention and of convolutions by inputs
that `floats.py` fills. Those inputs are named here, with the position of the node that reads them.
One that stands for an input of integers has that input's name.
"""

from collections.abc import Mapping
from typing import assert_never

import numpy as np
from onnx import TensorProto

from wakeful.backends.onnx.writer import OnnxWriter
from wakeful.graph import ops
from wakeful.graph.protocols import Weights
from wakeful.graph.structure import Graph, Node, Value

VERSION = 3  # raise it whenever the graphs that this package writes change
_OPSET = 17  # the one that AMD recommends
FLOAT_OPS = (
    ops.LayerNorm,
    ops.Linear,
    ops.GatedLinear,
    ops.Conv1d,
    ops.DepthwiseConv,
    ops.Attention,
    ops.RelativeAttention,
    ops.CacheOp,
)


def port_names(piece: Graph) -> dict[Value, str]:
    """Name a piece's inputs and outputs, since some runtimes cannot take our own names."""
    names = {value: f"input_{at}" for at, value in enumerate(piece.inputs)}
    return names | {value: f"output_{at}" for at, value in enumerate(piece.outputs)}


def writer_before(piece: Graph, index: int) -> Node | None:
    """The node of this piece that adds to the cache layer which node `index` reads."""
    reader = piece.nodes[index].op
    assert isinstance(reader, ops.CacheOp)
    wanted = ops.CacheWrite(reader.cache, reader.layer)
    return next((node for node in piece.nodes[:index] if node.op == wanted), None)


class FloatLowering:
    def __init__(self, piece: Graph, rows: Mapping[str, int], weights: Weights) -> None:
        self._piece, self._rows, self._read = piece, rows, weights.read
        self._graph, self._ports = OnnxWriter(_OPSET), port_names(piece)
        self._made: dict[Value, str] = {}

    def finish(self) -> bytes:
        for index, node in enumerate(self._piece.nodes):
            self._made |= zip(node.outputs, self._lower(index, node), strict=True)
        for value in self._piece.outputs:
            self._graph.output(self._made[value], self._ports[value], *self._shape(value))
        return self._graph.finish()

    def _shape(self, value: Value) -> tuple[int, int]:
        return self._rows[value.axis], value.width

    def _get(self, value: Value | None) -> str:
        assert value is not None
        return self._made.get(value) or self._graph.input(self._ports[value], *self._shape(value))

    def _lower(self, index: int, node: Node) -> list[str]:
        graph, (first, *others) = self._graph, node.inputs
        assert first is not None
        match op := node.op:
            case ops.LayerNorm():
                scale, bias = self._read(op.weight), self._read(op.bias)
                x = self._get(first)
                return [graph.op("LayerNormalization", x, scale, bias, epsilon=op.epsilon, axis=-1)]
            case ops.Linear():
                pairs = zip(op.parts, others, strict=True)
                return [self._linear(first, part, op.activation, added) for part, added in pairs]
            case ops.GatedLinear():
                gate = self._linear(first, op.gate, "none" if op.sigmoid else "silu", None)
                gate = graph.op("Sigmoid", gate) if op.sigmoid else gate
                return [graph.op("Mul", gate, self._linear(first, op.up, "none", None))]
            case ops.DepthwiseConv():
                return [self._depthwise(op, first, others[0])]
            case ops.RelativeAttention():
                return [self._relative_attention(op, first, *others)]
            case ops.Conv1d():
                return [self._convolution(index, op, first)]
            case ops.Attention():
                return [self._attention(index, op.heads, first, *others)]
            case ops.CachedAttention() | ops.AttentionWeights():
                return [self._cached(index, op, first)]
        return []  # a cache's new entries leave as outputs

    def _activate(self, x: str, activation: ops.Activation) -> str:
        match activation:
            case "none":
                return x
            case "gelu":
                return self._gelu(x)
            case "relu":
                return self._graph.op("Relu", x)
            case "silu":
                return self._graph.op("Mul", x, self._graph.op("Sigmoid", x))
        assert_never(activation)

    def _gelu(self, x: str) -> str:
        """Qualcomm's own f16 GELU is coarse. This is x * sigmoid(an odd polynomial), to 3e-5."""
        op = self._graph.op
        clipped = op("Clip", x, -6.0, 6.0)
        square = op("Mul", clipped, clipped)
        inner = op("Add", op("Mul", square, -7.0303358e-4), 7.4011292e-2)
        logit = op("Mul", op("Add", op("Mul", inner, square), 1.5950158), clipped)
        return op("Mul", x, op("Sigmoid", logit))

    def _linear(
        self, x: Value, dense: ops.Dense, activation: ops.Activation, residual: Value | None
    ) -> str:
        y = self._graph.op("MatMul", self._get(x), self._read(dense.weight).T)
        if dense.bias:
            y = self._graph.op("Add", y, self._read(dense.bias))
        y = self._activate(y, activation)
        return self._graph.op("Add", y, self._get(residual)) if residual else y

    def _convolution(self, index: int, op: ops.Conv1d, source: Value) -> str:
        graph, (rows, width) = self._graph, self._shape(source)
        x = self._get(source)
        if source in self._made:  # its padding is no longer zero
            x = graph.op("Mul", x, graph.input(f"is_real_{index}", rows, 1))
        image = graph.reshape(graph.transpose(x, 1, 0), 1, width, 1, rows)
        bias = [self._read(op.dense.bias)] if op.dense.bias else []
        kernel = self._read(op.dense.weight)[:, :, None]
        shape = {"strides": (1, op.stride), "pads": (0, op.padding) * 2}
        y = graph.op("Conv", image, kernel, *bias, kernel_shape=kernel.shape[2:], **shape)
        y = graph.transpose(graph.reshape(y, op.dense.outputs, op.output_rows(rows)), 1, 0)
        return self._activate(y, op.activation)

    def _depthwise(self, op: ops.DepthwiseConv, x: Value, sources: Value | None) -> str:
        """The sources come as `[taps, rows]`, and padding reads a row of zeros after the last."""
        assert sources is not None
        graph, (rows, taps) = self._graph, self._shape(sources)
        indices = graph.input(self._ports[sources], taps, rows, type=TensorProto.INT32)
        padded = graph.op("Concat", self._get(x), np.zeros((1, x.width), np.float32), axis=0)
        kernel = self._read(op.dense.weight).transpose(2, 1, 0)
        products = graph.op("Mul", graph.op("Gather", padded, indices, axis=0), kernel)
        y = graph.op("ReduceSum", products, np.zeros(1, np.int64), keepdims=0)
        if op.dense.bias:
            y = graph.op("Add", y, self._read(op.dense.bias))
        return self._activate(y, op.activation)

    def _by_head(self, value: Value | None, heads: int, order: tuple[int, ...] = (1, 0, 2)) -> str:
        assert value is not None
        rows, width = self._shape(value)
        split = self._graph.reshape(self._get(value), rows, heads, width // heads)
        return self._graph.transpose(split, *order)

    def _softmax(self, queries: Value, heads: int, keys: str, bias: str) -> str:
        """`keys` are `[heads, size, keys]`. The queries are scaled first, to stay within f16."""
        op = self._graph.op
        scaled = op("Mul", self._by_head(queries, heads), (queries.width // heads) ** -0.5)
        return op("Softmax", op("Add", op("MatMul", scaled, keys), bias), axis=-1)

    def _by_row(self, x: str, rows: int, width: int) -> str:
        return self._graph.reshape(self._graph.transpose(x, 1, 0, 2), rows, width)

    def _attention(self, index: int, heads: int, q: Value, *others: Value | None) -> str:
        (k, v, key_bias), graph, rows = others, self._graph, self._rows[q.axis]
        bias = graph.input(f"mask_{index}", 1, 1, rows)
        if key_bias:
            bias = graph.op("Add", bias, graph.reshape(self._get(key_bias), 1, 1, rows))
        weights = self._softmax(q, heads, self._by_head(k, heads, (1, 2, 0)), bias)
        return self._by_row(graph.op("MatMul", weights, self._by_head(v, heads)), rows, q.width)

    def _relative_attention(
        self, op: ops.RelativeAttention, q: Value, *others: Value | None
    ) -> str:
        """The windows come as a mask `[1, rows, rows]`, which hides all that the table lacks."""
        (k, v, windows), graph, rows, heads = others, self._graph, self._rows[q.axis], op.heads
        assert windows is not None
        scale = np.float32((q.width // heads) ** -0.5)
        near = np.arange(-rows, rows) + op.max_rows - 1
        table, bias = (self._read(t).take(near, 0, mode="clip").T for t in (op.table, op.bias))
        table = table.reshape(heads, -1, 2 * rows) * scale
        scores = graph.op("MatMul", self._by_head(q, heads), table)
        scores = graph.op("Add", scores, bias[:, None] * scale)
        # Query i wants the columns from rows - i on. Read as rows one shorter, they line up.
        scores = graph.slice(graph.reshape(scores, heads, 2 * rows, rows), 1, 1, 2 * rows)
        scores = graph.slice(graph.reshape(scores, heads, rows, 2 * rows - 1), 2, 0, rows)
        masked = graph.op("Add", scores, graph.input(self._ports[windows], 1, rows, rows))
        weights = self._softmax(q, heads, self._by_head(k, heads, (1, 2, 0)), masked)
        return self._by_row(graph.op("MatMul", weights, self._by_head(v, heads)), rows, q.width)

    def _cached(self, index: int, op: ops.CacheOp, q: Value) -> str:
        """The keys are the whole of one slot's layer, and then this step's own."""
        graph, rows, new = self._graph, self._rows[q.axis], writer_before(self._piece, index)
        heads, size, capacity = op.cache.heads, op.cache.head_size, op.cache.capacity
        keys = graph.input(f"keys_{index}", heads, size, capacity)
        if new:
            keys = graph.op("Concat", keys, self._by_head(new.inputs[0], heads, (1, 2, 0)), axis=2)
        mask = graph.input(f"mask_{index}", 1, rows, capacity + (rows if new else 0))
        weights = self._softmax(q, heads, keys, mask)
        if isinstance(op, ops.AttentionWeights):
            chosen = graph.op("Gather", weights, np.array(op.heads, np.int32), axis=0)
            return self._by_row(chosen, rows, len(op.heads) * capacity)
        values = graph.input(f"values_{index}", heads, capacity, size)
        if new:
            values = graph.op("Concat", values, self._by_head(new.inputs[1], heads), axis=1)
        return self._by_row(graph.op("MatMul", weights, values), rows, q.width)
