"""The op table's cases for ops that write and read a cache."""

import numpy as np

from support.op_case import INT8, Case, case, normal
from wakeful.graph import ops
from wakeful.graph.builder import Builder


@case((1, 64), (63, 64), (64, 64), (65, 64), (150, 64), (70, 5), (70, 80))
def cache(rng, capacity, size):
    """Fills two slots to the brim, the one in order and the other shuffled, and reads them."""
    spec, width = ops.CacheSpec("self", 2, 3, size, capacity), 3 * size
    graph = Builder("case")
    k, v = (graph.floats(name, "new", width) for name in "kv")
    places = graph.ints("slots", "new"), graph.ints("positions", "new")
    graph.cache_write(spec, 0, v, k, *places)
    graph.cache_write(spec, 1, k, v, *places, graph.floats("bias", "new"))
    asked = graph.floats("q", "rows", width), graph.ints("from", "rows"), graph.ints("n", "rows")
    graph.output("y0", graph.cached_attention(spec, 0, *asked))
    graph.output("y1", graph.cached_attention(spec, 1, *asked))
    graph.output("weights", graph.attention_weights(spec, 1, (2, 0), *asked))

    def step(slot, positions, sources):
        new = {name: normal(rng, len(positions), width) for name in "kv"}
        new |= {"slots": np.full(len(positions), slot), "positions": positions}
        counts = np.append(rng.integers(1, capacity + 1, len(sources) - 1), capacity)
        reads = {"q": normal(rng, len(sources), width), "from": np.array(sources), "n": counts}
        return new | reads | {"bias": normal(rng, len(positions), 1)}

    steps = [
        step(2, np.arange(capacity), [2] * 13),
        step(0, rng.permutation(capacity), [0, 2, 2, 0, 0, 0, 2, 2, 2, 2, 0, 0, 0, 0, 0]),
        step(1, np.arange(0), [0]),
    ]
    return Case(graph, steps, INT8)


@case((1, 64, 70), (3, 64, 130), (2, 128, 65), (7, 20, 40), (40, 8, 3))
def grouped_cache(rng, group, size, capacity):
    """A causal prompt and then single rows, in 16 bits, with a key channel that dwarfs the rest."""
    spec, width = ops.CacheSpec("self", 2, 2, size, capacity, least_bits=16), 2 * size
    graph = Builder("case")
    k, v = (graph.floats(name, "rows", width) for name in "kv")
    slots = graph.ints("slots", "rows")
    graph.cache_write(spec, 1, k, v, slots, graph.ints("positions", "rows"))
    asked = graph.floats("q", "rows", group * width), slots, graph.ints("n", "rows")
    graph.output("y", graph.cached_attention(spec, 1, *asked))

    def step(slots, positions):
        new = {name: normal(rng, len(slots), width) for name in "kv"}
        new["k"][:, 0] += 50
        places = {"slots": np.array(slots), "positions": positions, "n": positions + 1}
        return new | places | {"q": normal(rng, len(slots), group * width)}

    last = capacity - 1
    steps = [step([2] * last, np.arange(last)), step([0, 2], np.array([0, last]))]
    return Case(graph, steps, 2 * 50 / 32767)


@case((1, 64, 1500), (3, 128, 2100))
def long_cache(rng, group, size, capacity):
    """So many keys that a GPU shares a row's among programs, read by a beam and by single rows."""
    spec, width = ops.CacheSpec("self", 2, 1, size, capacity, least_bits=16), size
    graph = Builder("case")
    k, v = (graph.floats(name, "new", width) for name in "kv")
    graph.cache_write(spec, 1, k, v, graph.ints("slots", "new"), graph.ints("positions", "new"))
    q, slots = graph.floats("q", "rows", group * width), graph.ints("from", "rows")
    graph.output("y", graph.cached_attention(spec, 1, q, slots, graph.ints("n", "rows")))

    def step(written, counts):
        new = {name: normal(rng, written, width) for name in "kv"}
        new |= {"slots": np.full(written, 2), "positions": np.arange(written)}
        reads = {"q": normal(rng, len(counts), group * width), "from": np.full(len(counts), 2)}
        return new | reads | {"n": np.array(counts)}

    return Case(graph, [step(capacity, [capacity]), step(0, [1, 700, capacity - 1, 513, 9])], INT8)
