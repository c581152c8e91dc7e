"""A `StaticLinear` as one integer matmul, with integers in and out.

Qualcomm's compiler keeps a matmul in integers only if its output is as wide as its input, and an
8-bit output would drown it. So the levels go in as the high bytes of 16-bit values. It is also
less accurate when it converts to or from floats itself, so the host does that.
"""

import numpy as np
from onnx import TensorProto

from wakeful.backends.interpreter import NodeRunner
from wakeful.backends.onnx.runtimes import OnnxSession
from wakeful.backends.onnx.writer import OnnxWriter
from wakeful.formats import static
from wakeful.graph import ops
from wakeful.graph.protocols import State, Weights
from wakeful.graph.structure import Floats
from wakeful.weights.dense import read_bias, read_matrix, split_outputs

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


def runner(
    op: ops.StaticLinear, session: OnnxSession, rows: int, units: Floats, bias: Floats
) -> NodeRunner:
    """Runs the graph on padded chunks of the `rows` that it was compiled for."""

    def run(_: State, levels: Floats) -> list[Floats]:
        result = np.empty((len(levels), len(units)), np.float32)
        for start in range(0, len(levels), rows):
            chunk = levels[start : start + rows]
            codes = np.full((rows, levels.shape[1]), _ZERO, np.uint16)
            codes[: len(chunk)] = chunk * 256 + _ZERO
            result[start : start + rows] = session({"levels": codes})["product"][: len(chunk)]
        result -= _ZERO
        result *= units * np.float32(op.step)
        result += bias
        return split_outputs(result, op.parts)

    return run
