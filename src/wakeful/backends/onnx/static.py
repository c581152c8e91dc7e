"""A `StaticLinear` as one integer product, with integers in and out.

Qualcomm's compiler keeps a product in integers only if its output is as wide as its input, and an
8-bit output would drown it. So the levels go in as the high bytes of 16-bit values. It is also
less accurate when it converts to or from floats itself, so the host does that.
"""

from collections.abc import Callable
from itertools import accumulate

import numpy as np
from onnx import TensorProto

from wakeful.backends.onnx.floats import Values
from wakeful.backends.onnx.runtimes import Session
from wakeful.backends.onnx.writer import OnnxWriter
from wakeful.formats import static
from wakeful.graph import ops
from wakeful.graph.protocols import State, Weights
from wakeful.graph.structure import Floats, Graph
from wakeful.weights.dense import read_bias, read_matrix

_OPSET = 21  # the first with 16-bit quantisation
_ZERO = 32768


def lower(op: ops.StaticLinear, rows: int, weights: Weights) -> tuple[bytes, Floats, Floats]:
    """The graph, what a unit of each output is worth at a step of 1, and the biases."""
    levels, gains, units = static.quantize(read_matrix(weights, *op.parts))
    graph, scale = OnnxWriter(_OPSET), (1 / _ZERO, np.array(_ZERO, np.uint16))
    x = graph.input("levels", rows, levels.shape[1], type=TensorProto.UINT16)
    no_offset = np.zeros(len(levels), np.int8)
    matrix = graph.op("DequantizeLinear", levels.T, gains / 256, no_offset, axis=1)
    product = graph.op("MatMul", graph.op("DequantizeLinear", x, *scale), matrix)
    y = graph.op("QuantizeLinear", product, *scale)
    graph.output(y, "product", rows, len(levels), type=TensorProto.UINT16)
    return graph.finish(), units, read_bias(weights, *op.parts)


class StaticPiece:
    """Compiled for one chunk's rows, and for no other number."""

    def __init__(
        self, piece: Graph, compile: Callable[[int], tuple[Session, Floats, Floats]]
    ) -> None:
        self.segment, (self._node,) = piece, piece.nodes
        assert isinstance(self._node.op, ops.StaticLinear)
        self._rows = piece.typical_rows[piece.inputs[0].axis]
        self._session, units, self._bias = compile(self._rows)
        self._units = units * np.float32(self._node.op.step)

    def run(self, values: Values, state: State) -> Values:
        levels = values[self.segment.inputs[0]]
        result = np.empty((len(levels), len(self._units)), np.float32)
        for start in range(0, len(levels), self._rows):
            some = levels[start : start + self._rows]
            codes = np.full((self._rows, levels.shape[1]), _ZERO, np.uint16)
            codes[: len(some)] = some * 256 + _ZERO
            result[start : start + len(some)] = self._session({"levels": codes})["product"][
                : len(some)
            ]
        result -= _ZERO
        result *= self._units
        result += self._bias
        edges = list(accumulate(out.width for out in self._node.outputs))
        return dict(zip(self._node.outputs, np.split(result, edges[:-1], axis=1), strict=True))
