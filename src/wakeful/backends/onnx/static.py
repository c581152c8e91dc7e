"""A `StaticLinear` as one matmul, in the form that each vendor's NPU takes.

- uint16: Qualcomm's compiler keeps a matmul in integers only if its output is as wide as its input,
  and an 8-bit output would drown it. So the levels go in as the high bytes of 16-bit values. It is
  also less accurate when it converts to or from floats itself, so the host does that.
- uint8: Intel's NPU has only 8-bit quantisation, which it may mix with an f16 result.
- float32: AMD's compiler makes a float graph bf16, which holds every level exactly.
"""

import numpy as np
from onnx import TensorProto
from onnx.helper import np_dtype_to_tensor_dtype

from wakeful.backends.interpreter import NodeRunner
from wakeful.backends.onnx.runtimes import OnnxSession
from wakeful.backends.onnx.writer import OnnxWriter
from wakeful.formats import static
from wakeful.graph import ops
from wakeful.graph.protocols import State, Weights
from wakeful.graph.structure import Floats
from wakeful.weights.dense import read_bias, read_matrix, split_outputs

_OPSET, _OPSET_WITH_UINT16 = 17, 21
# A level's code is level * gain + zero.
_CODES: dict[type, tuple[int, int]] = {
    np.uint16: (256, 32768),
    np.uint8: (1, 128),
    np.float32: (1, 0),
}

InputType = type[np.generic]


def lower(
    op: ops.StaticLinear, rows: int, weights: Weights, input_type: InputType
) -> tuple[bytes, Floats, Floats]:
    """The graph, what a unit of each output is worth at a step of 1, and the biases."""
    levels, gains, units = static.quantize(read_matrix(weights, *op.parts))
    is_wide, (gain, zero) = input_type is np.uint16, _CODES[input_type]
    graph = OnnxWriter(_OPSET_WITH_UINT16 if is_wide else _OPSET)
    element = np_dtype_to_tensor_dtype(np.dtype(input_type))
    x = graph.input("levels", rows, levels.shape[1], type=element)
    if input_type is np.float32:
        y = graph.op("MatMul", x, levels.T * gains)
    else:
        scale = 1 / zero if is_wide else 1.0, np.array(zero, input_type)
        no_offset = np.zeros(len(levels), np.int8)
        matrix = graph.op("DequantizeLinear", levels.T, gains / gain, no_offset, axis=1)
        y = graph.op("MatMul", graph.op("DequantizeLinear", x, *scale), matrix)
        y = graph.op("QuantizeLinear", y, *scale) if is_wide else y
    graph.output(y, "product", rows, len(levels), type=element if is_wide else TensorProto.FLOAT)
    return graph.finish(), units, read_bias(weights, *op.parts)


def runner(
    op: ops.StaticLinear,
    session: OnnxSession,
    rows: int,
    input_type: InputType,
    units: Floats,
    bias: Floats,
) -> NodeRunner:
    """Runs the graph on padded chunks of the `rows` that it was compiled for."""
    gain, zero = _CODES[input_type]

    def run(_: State, levels: Floats) -> list[Floats]:
        result = np.empty((len(levels), len(units)), np.float32)
        for start in range(0, len(levels), rows):
            chunk = levels[start : start + rows]
            codes = np.full((rows, levels.shape[1]), zero, input_type)
            codes[: len(chunk)] = chunk * gain + zero
            result[start : start + rows] = session({"levels": codes})["product"][: len(chunk)]
        result = result - zero if input_type is np.uint16 else np.rint(result)
        result *= units * np.float32(op.step)
        result += bias
        return split_outputs(result, op.parts)

    return run
