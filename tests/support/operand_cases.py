"""The op table's cases for the CPU's side of an NPU's product.

Rows lie around a sub-tile (4 and 8), a tile (64) and the blocks that threads take. An operand's
bytes are compared, so one wrong level fails.
"""

import numpy as np

from support.op_case import Case, case, normal
from wakeful.formats.operands import OperandLayout
from wakeful.graph import ops
from wakeful.graph.builder import dense
from wakeful.graph.structure import Graph, Node, Packed, Value


def _graph(op, inputs, outputs):
    return Graph("case", (Node(op, inputs, outputs, "case"),), outputs, {})


def _operand_case(product, x, axis, format, terms, sub_rows):
    layout = OperandLayout(format, ops.product_shape(product)[0], terms, sub_rows)
    out = Packed("y", axis, layout.row_bytes, allocate=layout.zeros)
    op = ops.Operand(product, format, terms, sub_rows)
    graph = _graph(op, (Value("x", "rows", x.shape[1]),), (out,))
    return Case(graph, [{"x": x}], 0, exact_bound=0)


@case(
    *((1, 1, format, 1, 8) for format in ("bf16", "bfp16", "int8")),
    *((rows, 64, "bf16", 1, 4) for rows in (3, 5, 64)),
    *((rows, 128, "bfp16", 1, 8) for rows in (7, 9, 65)),
    (150, 63, "bf16", 3, 4),
    (9, 65, "bf16", 2, 8),
    (150, 65, "bfp16", 2, 8),
    (5, 63, "bfp16", 3, 8),
    (63, 128, "int8", 1, 4),
    (150, 65, "int8", 1, 8),
)
def operand(rng, rows, width, format, terms, sub_rows):
    x = normal(rng, rows, width) * np.float32(10.0) ** rng.integers(-9, 9, (rows, 1), np.int8)
    x[1:2], x[2:3, ::3] = 0, 1.999  # and a level that rounds up past the limit
    x[3:4, ::2], x[4:5, ::2] = 1 + 2**-8, 1 + 3 * 2**-8  # ties
    if format == "int8":
        x = rng.integers(-127, 128, x.shape).astype(np.float32)
    product = ops.Linear((dense("a", 3, width), dense("b", 2, width)))
    return _operand_case(product, x, "rows", format, terms, sub_rows)


@case((9, 5, "bf16"), (201, 30, "bfp16"))
def operand_of_convolution(rng, rows, channels, format):
    product = ops.Conv1d(dense("w", 4, channels, 3), stride=2, padding=1)
    return _operand_case(product, normal(rng, rows, channels), "out", format, 1, 8)


@case(
    *((3, width, "none") for width in (1, 15, 16, 17)),
    *((80, 70, kind) for kind in ("gelu", "relu", "silu", "gate", "sigmoid", "conv", "static")),
    (1, 16, "gate"),
    (1, 1, "static"),
)
def epilogue(rng, rows, width, kind):
    parts = dense("a", width, 20), dense("b", width, 20, bias=False)
    residuals, outputs = (), 2
    step = {"sums": 3 * normal(rng, rows, 2 * width + 5), "added": normal(rng, rows, width)}
    if kind in ("gate", "sigmoid"):
        product, outputs = ops.GatedLinear(*parts, sigmoid=kind == "sigmoid"), 1
    elif kind == "conv":
        product, outputs = ops.Conv1d(dense("a", width, 20, 3), 1, 1, "gelu"), 1
    elif kind == "static":
        product = ops.StaticLinear(parts, step=0.03)
        step["sums"] = (step["sums"] * 3000).astype(np.int32).view(np.float32)
    else:
        product, residuals = ops.Linear(parts, kind), (None, Value("added", "rows", width))
    inputs = Value("sums", "rows", 2 * width + 5), *residuals
    made = tuple(Value(f"y{at}", "rows", width) for at in range(outputs))
    return Case(_graph(ops.Epilogue(product), inputs, made), [step])
