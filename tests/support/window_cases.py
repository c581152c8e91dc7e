"""The op table's cases for ops that take several windows, packed one after another."""

import numpy as np

from support.op_case import INT8, Case, case, normal, single
from wakeful.graph import ops
from wakeful.graph.builder import Builder, dense


def numbered(lengths):
    """Each row's window. Numbers repeat, since only a change of number begins a window."""
    return np.repeat(np.arange(len(lengths)) % 2, lengths)


@case(
    (1, 1, 1, 1, "none"),
    (7, 20, 17, 9, "relu"),
    (7, 0, 4, 3, "none"),
    (200, 49, 256, 9, "none"),
    (3, 5, 15, 63, "gelu"),
    *((9, 9, width, 4, "silu") for width in (7, 8, 16, 31, 32, 33, 65)),
)
def depthwise_conv(rng, rows, outputs, width, taps, activation):
    def build(graph, x):
        weights = dense("w", width, 1, taps, bias=taps != 4)
        return graph.depthwise_conv(x, graph.ints("sources", "out", taps), weights, activation)

    sources = rng.integers(-1, rows, (outputs, taps))
    sources[:1], sources[1:2] = rows - 1, -1
    return Case(single(build, x=width), [{"x": normal(rng, rows, width), "sources": sources}])


@case((20, 7, 9, 64, 9), (200, 110, 9, 256, 9), (5, 4, 1, 128, 13), (6, 3, 3, 17, 2))
def depthwise_of_patches(rng, rows, outputs, depth, width, taps):
    """The CPU does both convolutions as one, where the width is whole strips."""

    def build(graph, x):
        wide = graph.conv1d(x, dense("first", width, depth, 1), "wide", activation="relu")
        sources = graph.ints("sources", "out", taps)
        return graph.depthwise_conv(wide, sources, dense("w", width, 1, taps))

    sources = rng.integers(-1, rows, (outputs, taps))
    sources[:1], sources[1:2] = rows - 1, -1
    return Case(single(build, x=depth), [{"x": normal(rng, rows, depth), "sources": sources}])


@case((3, 1, 2), (17, 9, 3, 1, 12), (64, 9, 100, 1, 49))
def depthwise_in_windows(rng, width, taps, *lengths):
    """Its input is made in the same step, and other threads make the rows beside a block's."""

    def build(graph, x):
        sources, weights = graph.ints("sources", "rows", taps), dense("w", width, 1, taps)
        mixed = graph.depthwise_conv(graph.layer_norm(x, "before"), sources, weights, "silu")
        return graph.layer_norm(mixed, "after")

    ends = np.repeat(np.cumsum(lengths), lengths)[:, None]
    near = np.arange(len(ends))[:, None] + np.arange(taps) - taps // 2
    is_own = (near >= ends - np.repeat(lengths, lengths)[:, None]) & (near < ends)
    step = {"x": normal(rng, len(ends), width), "sources": np.where(is_own, near, -1)}
    return Case(single(build, x=width), [step])


@case(
    *((1, 64, rows, rows) for rows in (1, 2, 15, 16, 17, 31, 32, 33, 63, 64, 65, 129)),
    *((2, size, 80, 70, 3) for size in (1, 16, 65, 192)),
    (2, 7, 20, 17, 1, 5),
    (3, 16, 4, 1, 1, 1, 4, 1),
    (2, 128, 140, 130, 1, 65),
    (1, 128, 384, 384),
)
def relative_attention(rng, heads, size, max_rows, *lengths):
    width, distances = heads * size, 2 * max_rows - 1
    tables = {"table": normal(rng, distances, width), "bias": normal(rng, distances, heads)}
    tables["bias"] *= size**0.5
    op = ops.RelativeAttention(*(ops.Tensor(name, table.shape) for name, table in tables.items()))

    def build(graph, q, k, v):
        return graph.relative_attention(q, k, v, graph.ints("windows", "rows"), op)

    step = {name: normal(rng, sum(lengths), width) for name in "qkv"}
    step["k"] += 3 * normal(rng, 1, width)
    step["windows"] = numbered(lengths)
    # As for attention, with a sharpness of 2: a score has three terms, each of deviation 1.
    return Case(single(build, q=width, k=width, v=width), [step], 2.5 * INT8, tables)


@case(
    (8, 3, 1, 1, False, 1),
    (17, 40, 2, 3, True, 9, 1, 14),
    (64, 130, 1, 2, False, 40, 3, 17),
    (65, 65, 3, 4, True, 60),
    (96, 2100, 2, 10, True, 30, 7, 1, 22, 9, 3, 3, 12),
)
def transducer(rng, width, size, layers, max_symbols, is_steered, *lengths):
    """A row scores one token 6, another 3 and the rest 0, and names its duration alike. The
    predictor moves scores by less than the gaps, so that int8 must choose the same tokens."""
    durations, rows = (0, 1, 3), sum(lengths)
    favoured = rng.permutation(size)[: min(8, size)]  # a channel for each, then for each duration
    blank, banned = map(int, favoured[:2])
    op = ops.Transducer(
        embedding=ops.Tensor("embedding", (size, width)),
        lstm=tuple(dense(f"lstm{at}", 4 * width, 2 * width) for at in range(layers)),
        projector=dense("projector", width, width, bias=False),
        joint=dense("joint", size + len(durations), width),
        blank=blank,
        durations=durations,
        max_symbols=max_symbols,
    )
    graph = Builder("case")
    graph.transducer(graph.floats("x", "rows", width), op)
    joint = normal(rng, *op.joint.weight.shape) / (32 * width**0.5)
    joint[[*favoured, *range(size, len(joint))], range(len(favoured) + len(durations))] = 1
    arrays = {"joint.weight": joint, "joint.bias": normal(rng, len(joint)) / 16}
    arrays["embedding"] = normal(rng, size, width)
    x = np.zeros((rows, width), np.float32)
    for row in x:
        row[rng.permutation(len(favoured))[:2]] = 6, 3
        row[len(favoured) + rng.integers(len(durations))] = 3
    x[0, : len(favoured)] = np.roll(np.eye(len(favoured))[0], -1) * 6  # no case is all blanks
    bias, firsts = np.zeros((1, size), np.float32), np.arange(1, rows * is_steered, 4)
    bias[0, banned] = -1e4 * is_steered
    guides = firsts, firsts + rng.integers(6, size=len(firsts)), rng.choice(favoured, len(firsts))
    step = {"x": x, "windows": numbered(lengths), "bias": bias, "guides": np.column_stack(guides)}
    step["bonuses"] = rng.choice([1.5, 4.5, 9], len(firsts))
    # A log-probability near 0 is off by the error in a gap, which is up to twice as wide as 3.
    return Case(graph, [step], 3 * INT8, arrays)
