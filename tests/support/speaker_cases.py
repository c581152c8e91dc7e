"""The op table's cases for the ops of the speaker networks."""

import numpy as np

from support.op_case import INT8, Case, case, normal, single
from support.window_cases import numbered
from wakeful.graph import ops
from wakeful.graph.builder import dense

KINDS = "line_conv", "rectify", "instance_norm", "moments", "bi_lstm"
# int16: each operand's deviation is 300 levels or more.
INT16 = 2**0.5 * 12**-0.5 / 300


@case(
    (1, 1, 0, 1, 1, 0, 1, 1, 1, "none"),
    (0, 4, 2, 1, 8, 0, 1, 1, 3, "none"),
    (7, 80, 3, 80, 9, 3, 3, 80, 32, "relu"),
    (60, 640, 3, 20, 288, 96, 192, 10, 32, "relu"),
    (5, 96, 0, 4, 24, 0, 48, 2, 7, "none"),
    (101, 128, 3, 1, 384, 0, 1, 1, 32, "gate"),
    (33, 30, 10, 1, 251, 0, 10, 3, 80, "largest magnitude"),
    (12, 60, 7, 1, 300, 0, 60, 3, 60, "largest"),
    (2, 3, 2, 1, 3, 1, 2, 3, 3, "largest"),
    (3, 320, 5, 10, 1600, 0, 1, 1, 33, "relu"),
    *((rows, 32, 2, 1, 63, 0, 1, 2, rows + 6, "gate") for rows in (2, 3, 9, 10, 11, 25)),
)
def line_conv(rng, rows, width, taps, runs, depth, padding, stride, positions, outputs, ending):
    weights = dense("w", outputs, depth, bias=rows != 5)
    op = ops.LineConv(weights, ending, positions, stride, runs, padding)
    has_other, axis = ending == "gate" or runs == 20, "out" if taps else "rows"

    def build(graph, x):
        sources = graph.ints("sources", axis, taps) if taps else None
        other = graph.floats("other", axis, positions * outputs) if has_other else None
        return graph.line_conv(x, op, sources, other)

    step = {"x": normal(rng, rows + 2 * bool(taps), width)}
    step["sources"] = rng.integers(-1, rows + 2, (rows, taps))
    step["sources"][:1], step["sources"][1:2] = rows + 1, -1
    step["other"] = normal(rng, rows, positions * outputs)
    return Case(single(build, x=width), [step], INT16)


@case((2,), (17,), (4097,))
def line_conv_at_its_largest_sums(_, depth):
    op = ops.LineConv(dense("w", 2, depth, bias=False))
    graph = single(lambda graph, x: graph.line_conv(x, op), x=depth)
    signs = np.array([[1], [-1]], np.float32).repeat(depth, axis=1)
    # Every weight is rounded the same way, by up to half of its 127 levels or more.
    return Case(graph, [{"x": signs}], 0.5 / 127, {"w.weight": signs})


@case((1, 0, 1), (9, 0.01, 3, 17), (100, 0, 128, 32, 32), (8, 0.5, 15, 16, 33, 7))
def rectify(rng, rows, slope, *widths):
    terms = (ops.Tensor(name, (sum(widths),)) for name in ("scale", "shift"))
    op, named = ops.Rectify(*terms, slope), {f"x{at}": width for at, width in enumerate(widths)}
    graph = single(lambda graph, *parts: graph.rectify(parts, op), **named)
    return Case(graph, [{name: normal(rng, rows, width) for name, width in named.items()}])


@case((2, 1), (5, 15), (7, 16), (64, 17), (589, 60))
def instance_norm(rng, rows, width):
    graph = single(lambda graph, x: graph.instance_norm(x, "norm", 0.01), x=width)
    return Case(graph, [{"x": normal(rng, rows, width) + 3 * normal(rng, 1, width)}])


@case((1, 1, True), (9, 15, False), (40, 17, True), (300, 128, False), (300, 65, True))
def moments(rng, rows, width, with_deviations):
    def build(graph, x):
        return graph.moments(x, graph.ints("spans", "spans", 2), with_deviations)

    firsts = rng.integers(rows, size=6)
    spans = [(0, rows), (rows - 1, rows), *zip(firsts, rng.integers(firsts, rows) + 1, strict=True)]
    step = {"x": normal(rng, rows, width) + 5, "spans": np.array(spans)}
    return Case(single(build, x=width), [step])


@case((1, 1, 1), (5, 17, 4, 1, 9), (60, 128, 20, 20), (48, 16, 3, 1, 7, 2, 2, 5, 9, 30))
def bi_lstm(rng, inputs, width, *lengths):
    def build(graph, x):
        both = (dense(name, 4 * width, inputs + width) for name in ("forward", "backward"))
        return graph.bi_lstm(x, graph.ints("windows", "rows"), *both)

    step = {"x": normal(rng, sum(lengths), inputs), "windows": numbered(lengths)}
    return Case(single(build, x=inputs), [step], 2 * INT8)  # errors pass from row to row
