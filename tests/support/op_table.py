"""One table of seeded cases, which every back end, tier and build must pass.

Sizes lie at and around the edges of tiles (4, 6 and 8 rows; 8 to 64 columns), groups and key
blocks (64), and the blocks of rows that threads take (24 and 48).
"""

import zlib

import numpy as np

from support import (  # noqa: F401 (they register their cases)
    cache_cases,
    operand_cases,
    speaker_cases,
    window_cases,
)
from support.caches import read_cache
from support.op_case import CASES, F32, INT8, Case, case, normal, single
from wakeful.backends.reference import ReferenceBackend
from wakeful.formats import int4, int8
from wakeful.graph import ops
from wakeful.graph.builder import Builder, dense
from wakeful.graph.protocols import Scratch
from wakeful.graph.selection import Query, query_inputs
from wakeful.runtime.shadow import products, rewrite
from wakeful.weights.calibration import Scale
from wakeful.weights.checkpoint import ArrayWeights

HALF = 2**-11
# Static int8 rounds its results, and a sum on the edge between two of them may go either way.
ROUNDED = 2e-4
SLOTS = 3
PRECISIONS = ("f32", "int8", "int4")


@case((1, 7), (9, 1), (5, 17), (50, 64))
def embed(rng, rows, width):
    graph = Builder("case")
    x = graph.embed(graph.ints("tokens", "rows"), ops.Tensor("table", (9, width)))
    graph.output("y", graph.add_positions(x, graph.ints("at", "rows"), ops.Tensor("p", (4, width))))
    step = {"tokens": 8 - np.arange(rows) % 9, "at": rng.integers(4, size=rows)}
    return Case(graph, [step], HALF)


@case((1, 7), (60, 17))
def embed_beside_given_rows(rng, rows, width):
    def build(graph, given):
        return graph.embed(graph.ints("tokens", "rows"), ops.Tensor("table", (3, width)), given)

    step = {"tokens": np.arange(rows) % 4 - 1, "given": normal(rng, rows, width)}
    return Case(single(build, given=width), [step], HALF)


@case((1, 1, 1), (9, 5, 17), (60, 2049, 8))
def draw(rng, rows, codes, width):
    def build(graph, logits, sampling):
        return graph.add(
            *[graph.draw("code", logits, sampling, ops.Tensor("t", (codes, width)))] * 2
        )

    settings = rng.choice([0, 0.5, 2], rows), rng.choice([0, 1, 4, 5000], rows), rng.random(rows)
    step = {"logits": 3 * normal(rng, rows, codes), "sampling": np.column_stack(settings)}
    return Case(single(build, logits=codes, sampling=3), [step])


@case((1, 0, 1, 1, 1), (6, 29, 2, 32, 30), (6, 3, 1, 5, 4), (60, 40, 3, 16, 7))
def local_attention(rng, rows, past, group, size, window):
    graph = Builder("case")
    widths = {"q": 2 * group * size, "k": 2 * size, "v": 2 * size}
    inputs = [graph.floats(name, "rows", width) for name, width in widths.items()]
    op = ops.LocalAttention(size, window)
    y, entries = graph.local_attention(*inputs, graph.floats("past", "past", 4 * size), op)
    graph.output("y", y)
    graph.output("entries", entries)
    step = {name: normal(rng, rows, width) for name, width in widths.items()}
    return Case(graph, [step | {"past": normal(rng, past, 4 * size)}])


@case((1, 1, 3), (7, 100, 33), (7, 0, 4))
def take_rows(rng, rows, taken, width):
    graph = single(lambda g, x: g.take_rows(x, g.ints("at", "taken")), x=width)
    return Case(graph, [{"x": normal(rng, rows, width), "at": rng.integers(rows, size=taken)}])


@case((1, 3, 0.3), (3, 17, 0.334), (9, 16, 0), (200, 70, 0.12), (130, 33, 0.333))
def merge_rows(rng, rows, width, share):
    graph = Builder("case")
    given = graph.floats("x", "rows", width), graph.floats("log_sizes", "rows")
    y, log_sizes = graph.merge_rows(*given, share, "merged")
    graph.output("y", y)
    graph.output("merged_log_sizes", log_sizes)
    sizes = rng.integers(2, 9, (rows, 1))
    return Case(graph, [{"x": 1 + normal(rng, rows, width), "log_sizes": np.log(sizes)}])


@case((1, 1, 1), (3, 2, 17), (60, 3, 150))
def peaks(rng, rows, groups, length):
    graph = Builder("case")
    graph.peaks("places", graph.floats("x", "rows", groups * length), groups)
    return Case(graph, [{"x": normal(rng, rows, groups * length).round(1)}])


@case((1, 2), (3, 15), (3, 16), (49, 17), (2, 513))
def layer_norm(rng, rows, width):
    graph = single(lambda g, x: g.layer_norm(x, "norm"), x=width)
    return Case(graph, [{"x": 3 + 2 * normal(rng, rows, width)}])


@case((1, 1, 1), (3, 15, 15), (49, 48, 16), (2, 513, 171))
def rms_norm(rng, rows, width, group):
    graph = single(lambda g, x: g.rms_norm(x, "norm", 0.1, group), x=width)
    return Case(graph, [{"x": 1 + normal(rng, rows, width)}])


@case((1, 1, 2), (3, 2, 34), (80, 3, 64))
def rope(rng, rows, heads, size):
    graph = single(lambda g, x, rope_table: g.rope(x, rope_table), x=heads * size, rope_table=size)
    return Case(
        graph, [{"x": normal(rng, rows, heads * size), "rope_table": normal(rng, rows, size)}]
    )


@case((1, 1, True), (4, 17, False), (50, 201, True))
def magnitude(rng, rows, width, squared):
    graph = single(lambda g, x: g.magnitude(x, squared), x=2 * width)
    return Case(graph, [{"x": normal(rng, rows, 2 * width)}])


@case(
    *((rows, 64, 64, "none") for rows in (1, 2, 3, 4, 5, 6, 7, 13)),
    *((9, 96, columns, "gelu") for columns in (1, 7, 8, 9, 15, 16, 17, 31, 32, 33, 63, 65, 129)),
    *((5, depth, 40, "relu") for depth in (1, 3, 63, 65, 128, 192, 320, 384, 1280)),
    *((rows, 70, 70, "gelu") for rows in (47, 48, 49, 71, 72, 73, 145)),
    (2, 64, 2100, "none"),
    *((rows, 70, columns, "silu") for rows, columns in ((1, 33), (9, 17), (5, 64), (73, 129))),
)
def linear(rng, rows, depth, columns, activation):
    def build(graph, x, residual):
        return graph.linear(x, dense("w", columns, depth), activation, residual)

    step = {"x": normal(rng, rows, depth), "residual": normal(rng, rows, columns) / 4}
    return Case(single(build, x=depth, residual=columns), [step], 1.3 * INT8)


@case(
    *((rows, 64, 64) for rows in (1, 2, 3, 4, 5, 6, 15, 16, 21)),
    *((9, 96, columns) for columns in (1, 16, 17, 65, 129)),
    (1, 320, 300),
    (73, 1024, 70),
    *((rows, 192, 100) for rows in (12, 13, 17, 32, 33, 65)),
    (130, 8192, 20),
)
def int7_product(rng, rows, depth, columns):
    """Its levels are 63 / 90 of int8's."""
    graph = single(lambda g, x: g.linear(x, dense("w", columns, depth)), x=depth)
    return Case(graph.finish(takes_int7=True), [{"x": normal(rng, rows, depth)}], INT8 * 90 / 63)


@case((2, 64), (7, 128), (23, 2560))
def int7_sums_that_fill_a_byte(rng, rows, depth):
    """Whole levels, so that no rounding hides a sum that wraps. An input and a weight that are
    added together are four places apart, and reach each end of the range."""

    def levels(count, limit):
        flat = np.full(depth, 20.0)
        flat[[0, 4, 2, 6]] = limit
        rotated = [flat, -flat, *(flat * rng.choice([-1, 1], depth) for _ in range(count - 2))]
        return np.float32(np.array(rotated) @ int8.rotate(np.eye(depth, dtype=np.float32)).T)

    graph = single(lambda g, x: g.linear(x, dense("w", 33, depth, bias=False)), x=depth)
    weights = {"w.weight": levels(33, int8.INT7_LIMIT)}
    return Case(graph.finish(takes_int7=True), [{"x": levels(rows, 64)}], F32, weights)


@case((3,), (60,))
def multi_linear(rng, rows):
    graph = Builder("case")
    parts = [dense(f"w{n}", n, 80, bias=n != 64) for n in (20, 64, 130)]
    for part, value in zip(
        parts, graph.multi_linear(graph.floats("x", "rows", 80), *parts), strict=True
    ):
        graph.output(part.weight.name, value)
    return Case(graph, [{"x": normal(rng, rows, 80)}], INT8)


@case((1, 64, 64), (7, 96, 33), (13, 320, 130), (72, 70, 900), (1, 64, 3100))
def gated_linear(rng, rows, depth, columns):
    parts = dense("gate", columns, depth, bias=rows > 1), dense("up", columns, depth)
    graph = single(lambda g, x: g.gated_linear(x, *parts), x=depth)
    return Case(graph, [{"x": 3 * normal(rng, rows, depth)}], 1.5 * INT8)


@case((1, 64, 64), (7, 96, 33), (49, 70, 130))
def sigmoid_gated_linear(rng, rows, depth, columns):
    parts = dense("gate", columns, depth), dense("up", columns, depth, bias=rows > 1)
    graph = single(lambda g, x: g.gated_linear(x, *parts, sigmoid=True), x=depth)
    return Case(graph, [{"x": 3 * normal(rng, rows, depth)}], 1.5 * INT8)


@case((1, 1, 2, 0), (5, 17, 3, 4), (80, 64, 4, 9))
def short_conv(rng, rows, width, taps, kept):
    graph = Builder("case")
    inputs = graph.floats("history", "history", width), graph.ints("earlier", "rows", taps - 1)
    projected, weights = graph.floats("x", "rows", 3 * width), dense("w", width, 1, taps)
    y, sources = graph.short_conv(projected, weights, *inputs, graph.ints("kept", "kept"))
    graph.output("y", y)
    graph.output("sources", sources)
    step = {"x": normal(rng, rows, 3 * width), "history": normal(rng, 6, width)}
    step |= {"earlier": rng.integers(rows + 6, size=(rows, taps - 1))}
    return Case(graph, [step | {"kept": rng.integers(rows + 6, size=kept)}])


@case((1, 10), (5, 2500), (80, 130))
def logits(rng, rows, size):
    graph = single(lambda g, x: g.logits(x, ops.Tensor("table", (size, 96))), x=96)
    table = (normal(rng, size, 96) + 2 * normal(rng, 1, 96)) * rng.uniform(0.1, 2, 96)
    return Case(graph, [{"x": normal(rng, rows, 96)}], INT8, {"table": table})


@case(())
def linear_with_outliers_and_zero_rows(rng):
    x = normal(rng, 8, 512) + 5
    x[:4, 7], x[5] = 300, 0
    graph = single(lambda g, x: g.linear(x, dense("w", 48, 512, bias=False)), x=512)
    return Case(graph, [{"x": x * np.float32(1e-6)}], INT8)


@case(())
def gelu_over_its_whole_range(rng):
    graph = single(
        lambda g, x: g.conv1d(x, dense("w", 1, 1, 1, bias=False), "y", 1, 0, "gelu"), x=1
    )
    steps = [{"x": np.linspace(*ends, 99, dtype="f4")} for ends in ((-3, 0), (0, 3), (-60, 9))]
    return Case(graph, steps, F32, {"w.weight": np.ones((1, 1, 1))})


@case(())
def silu_over_its_whole_range(rng):
    graph = single(
        lambda g, x: g.conv1d(x, dense("w", 1, 1, 1, bias=False), "y", 1, 0, "silu"), x=1
    )
    steps = [{"x": np.linspace(*ends, 99, dtype="f4")} for ends in ((-9, 0), (0, 3), (-200, 200))]
    return Case(graph, steps, F32, {"w.weight": np.ones((1, 1, 1))})


def extreme_levels(rng, rows, depth):
    """Rows that rotate to whole levels at the format's limits, so that no rounding hides a sum
    that saturates or wraps. Parallel and opposite rows make the largest sums there can be."""
    flat = np.full(depth, 31.0)
    flat[:64] = 0
    flat[[0, 1, 4, 2, 3, 6]] = int8.LIMIT
    patterns = [flat, -flat, *(flat * rng.choice([-1, 1], depth) for _ in range(rows - 2))]
    return (np.array(patterns) @ int8.rotate(np.eye(depth, dtype=np.float32)).T).astype("f4")


@case((2, 64), (7, 128), (13, 384), (3, 2560))
def linear_at_extreme_levels(rng, rows, depth):
    graph = single(lambda g, x: g.linear(x, dense("w", 33, depth, bias=False)), x=depth)
    weights = {"w.weight": extreme_levels(rng, 33, depth)}
    return Case(graph, [{"x": extreme_levels(rng, rows, depth)}], F32, weights)


@case((1, 5, 3, 1, 1), (9, 5, 3, 2, 1), (10, 80, 5, 2, 0), (101, 180, 3, 2, 1), (8, 129, 4, 4, 0))
def conv1d(rng, rows, channels, taps, stride, padding):
    weights = dense("w", 35, channels, taps)
    graph = single(lambda g, x: g.conv1d(x, weights, "out", stride, padding, "gelu"), x=channels)
    return Case(graph, [{"x": normal(rng, rows, channels)}], 1.3 * INT8)


@case((1, 3, False), (20, 17, True), (5, 128, False))
def lstm(rng, rows, width, rectified):
    graph = Builder("case")
    inputs = graph.floats("gates", "rows", 4 * width), graph.floats("state", "state", 2 * width)
    y, state = graph.lstm(*inputs, dense("w", 4 * width, width), rectified)
    graph.output("y", y)
    graph.output("next", state)
    return Case(
        graph, [{"gates": 3 * normal(rng, rows, 4 * width), "state": normal(rng, 1, 2 * width)}]
    )


@case(
    *((rows, 2, 64, 1) for rows in (1, 2, 15, 16, 17, 31, 32, 33, 63, 64, 65, 200)),
    *((70, 2, size, 1) for size in (7, 16, 65, 128, 192)),
    (300, 12, 16, 1),  # enough for a task to take several tiles of queries
    (130, 1, 64, 0),  # flat weights make the largest integer sums
    (130, 1, 64, 3),
)
def attention(rng, rows, heads, size, sharpness):
    width = heads * size

    def build(graph, q, k, v, bias):
        return graph.attention(q, k, v, heads, bias if rows % 2 else None)

    step = {name: normal(rng, rows, width) for name in "qkv"} | {"bias": normal(rng, rows, 1)}
    step["q"] *= sharpness
    step["k"] += 3 * normal(rng, 1, width)
    if not sharpness:
        step["v"] = np.where(np.arange(rows)[:, None] < 65, 2, 0) * step["v"][:1]
    # The scores, the weights and the values are each rounded, and a sharp softmax magnifies.
    bound = INT8 * (1.5 + 0.5 * sharpness)
    return Case(single(build, q=width, k=width, v=width, bias=1), [step], bound)


@case(
    (1, 10, 0),
    (3, 100, 64),
    (7, 1000, 900),
    (26, 700, 700),
    (7, 1000, 0, True),
    (12, 17000, 0, True),
)
def top_tokens(rng, rows, size, screenable, is_greedy=False):
    graph = Builder("case")
    graph.top_tokens(graph.floats("x", "rows", 96), ops.Tensor("table", (size, 96)), 4, screenable)
    middle = size * 9 // 10
    ranges = [
        (0, middle, middle, size),
        (0, 0, middle, size),
        (3, size - 1, size, size),
        (2, 3, 5, 5),
    ]
    queries = [
        Query(
            ranges[row % 4],
            wanted=1 if is_greedy else 1 + (row + 3) % 4,
            banned=rng.choice(np.arange(3, size), 3).astype(np.int32),
            probe=row % 3 - 1,
            temperature=0.7 * (row % 3 == 2 and not is_greedy),
            uniform=rng.random(),
        )
        for row in range(rows)
    ]
    step = query_inputs(queries)
    step["bias_values"][::3] = 2.5
    sharpness = rng.choice([0.2, 3], (rows, 1))  # a flat row defeats the screen
    return Case(graph, [step | {"x": normal(rng, rows, 96) * sharpness}], INT8)


@case((1, 3, True), (9, 100, False), (80, 70, True))
def shadow(rng, rows, width, shadowed):
    """Each kind of product in static int8, with a channel and some single values that overflow."""
    graph = Builder("case")
    given = graph.floats("given", "rows", width)
    a, b = graph.multi_linear(given, dense("a", 33, width), dense("b", 130, width, bias=False))
    graph.output("gated", graph.gated_linear(given, dense("g", 17, width), dense("u", 17, width)))
    graph.output("added", graph.linear(given, dense("c", width, width), residual=given))
    graph.output("a", a)
    graph.output("b", b)
    whole = graph.finish()
    scales = dict.fromkeys(products(whole), Scale(2.5, 9, (2, 0), shadowed))
    step = {"given": normal(rng, rows, width)}
    step["given"][:, 2] *= 8
    return Case(rewrite(whole, scales), [step], ROUNDED, exact_bound=ROUNDED)


@case((5,), (110,))
def chain(rng, rows):
    """Values that share memory, within a stage and across stages."""

    def build(graph, x):
        for layer in "ab":
            h = graph.layer_norm(x, f"{layer}n")
            q, k, v = graph.multi_linear(h, *(dense(layer + n, 64, 64) for n in "qkv"))
            x = graph.linear(graph.attention(q, k, v, 2), dense(f"{layer}o", 64, 64), residual=x)
            h = graph.linear(graph.layer_norm(x, f"{layer}m"), dense(f"{layer}1", 200, 64), "gelu")
            x = graph.linear(h, dense(f"{layer}2", 64, 200), residual=x)
        return x

    return Case(single(build, x=64), [{"x": normal(rng, rows, 64)}], 2 * INT8)


def random_arrays(rng, segment):
    """Weights that keep activations near 1, with biases and norm weights that are not trivial."""
    return {
        tensor.name: normal(rng, *tensor.shape) / np.sqrt(np.prod(tensor.shape[1:]))
        if len(tensor.shape) > 1
        else normal(rng, *tensor.shape) / 4 + tensor.name.endswith("weight")
        for tensor in segment.tensors
    }


def make(name):
    build, arguments = CASES[name]
    rng = np.random.default_rng(zlib.crc32(name.encode()))
    made = build(rng, *arguments)
    segment = made.graph.finish() if isinstance(made.graph, Builder) else made.graph
    return made, segment, ArrayWeights(name, random_arrays(rng, segment) | made.arrays)


def run(backend, segment, weights, steps):
    program, scratch = backend.compile(segment, weights), Scratch()
    state = {spec.name: backend.allocate(spec, SLOTS) for spec in segment.caches}
    results = [program.run(step, state, scratch) for step in steps]
    for spec in segment.caches:
        state[spec.name].copy_slot(2, 1, spec.capacity)
        entries = read_cache(state[spec.name], spec, 1, 1, spec.capacity)
        results.append(dict(zip(("keys", "values", "biases"), entries, strict=True)))
    return results


def relative_error(found, expected):
    assert found.shape == expected.shape
    finite = np.isfinite(expected)
    np.testing.assert_array_equal(found[~finite], expected[~finite])
    difference = found[finite].astype(np.float64) - expected[finite]
    return np.linalg.norm(difference) / (
        np.linalg.norm(expected[finite].astype(np.float64)) + 1e-300
    )


def settle_near_ties(found, expected):
    """In int8 a close contest may go either way. Any other must go to the same token."""
    logprobs = expected["logprobs"].reshape(-1, 5)
    with np.errstate(invalid="ignore"):
        is_clear = logprobs[:, 0] - logprobs[:, 1] > 0.4
    is_clear &= logprobs[:, 1] > -np.inf
    ids = found.pop("ids").reshape(-1, 5), expected.pop("ids").reshape(-1, 5)
    np.testing.assert_array_equal(ids[0][is_clear, 0], ids[1][is_clear, 0])
    np.testing.assert_array_equal(ids[0] < 0, ids[1] < 0)
    for result in (found, expected):  # the draws may differ
        result["logprobs"] = result["logprobs"].reshape(-1, 5)[:, :4]


def rounded_to_int4(segment, weights):
    """With the reference given the rounded weights, int4 must meet int8's bounds."""
    arrays = {tensor.name: weights.read(tensor) for tensor in segment.tensors}
    for node in segment.nodes:
        names = [tensor.name for tensor in ops.tensors_of(node.op) if len(tensor.shape) == 2]
        scales = int4.channel_scales([arrays[name] for name in names])
        back = int8.rotate(np.eye(len(scales), dtype=np.float32)).T * scales
        for name in names:
            arrays[name] = int4.quantize(int8.rotate(arrays[name] / scales)).values() @ back
    return ArrayWeights("rounded", arrays)


def names_for(precision):
    """int4 differs from int8 only in the layers' matrices."""
    layers = [name for name in CASES if "linear" in name and "extreme" not in name]
    return layers if precision == "int4" else list(CASES)


def check_same_bits(backend, tiers):
    """For tiers that differ only in how they sum an integer product."""
    for name in CASES:
        if any(kind in name for kind in ("linear", "int7", "top_tokens", "logits", "transducer")):
            made, segment, weights = make(name)
            results = []
            for backend.tier in tiers:
                results.append(run(backend, segment, weights, made.steps))
                np.testing.assert_equal(results[-1], results[0], f"{name} on {backend.tier}")


def check(name, backend):
    made, segment, weights = make(name)
    is_exact = backend.precision == "f32"
    bound = made.exact_bound if is_exact else made.int8_bound
    meant = rounded_to_int4(segment, weights) if backend.precision == "int4" else weights
    wanted = run(ReferenceBackend(), segment, meant, made.steps)
    for found, expected in zip(run(backend, segment, weights, made.steps), wanted, strict=True):
        if "ids" in expected and not is_exact:
            settle_near_ties(found, expected)
        elif "ids" in expected:
            np.testing.assert_array_equal(found["ids"], expected["ids"])
        assert found.keys() == expected.keys()
        for output in expected:
            error = relative_error(found[output], expected[output])
            assert error <= bound, f"{name}: {output} is off by {error:.2g}, above {bound:.2g}"
