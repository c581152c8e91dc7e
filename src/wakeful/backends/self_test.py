"""Small graphs that show whether a device computes rightly, and how quickly."""

import time
from concurrent.futures import Future

import numpy as np

from wakeful.backends.reference import ReferenceBackend
from wakeful.errors import DeviceError
from wakeful.graph import ops
from wakeful.graph.builder import Builder, dense
from wakeful.graph.protocols import Backend, Scratch
from wakeful.graph.selection import Query, query_inputs
from wakeful.graph.structure import Arrays, Floats, Graph, Node, Step, Value
from wakeful.threads import Worker
from wakeful.weights.checkpoint import ArrayWeights

_ROWS, _WIDTH = 16, 64
_TOLERANCE = 0.05  # int8 comes to about 0.02, and f16 to less


def _layer(name: str, rows: int, width: int, is_whole: bool) -> Graph:
    """A bare matmul, or one with an activation and attention after it."""
    graph, weights = Builder(name, rows=rows), dense("a", width, width, bias=False)
    x = graph.linear(graph.floats("x", "rows", width), weights, "gelu" if is_whole else "none")
    graph.output("y", graph.attention(x, x, x, heads=2) if is_whole else x)
    return graph.finish()


def _integer_matmul() -> Graph:
    x, y = Value("x", "rows", _WIDTH), Value("y", "rows", _WIDTH)
    op = ops.StaticLinear((dense("a", _WIDTH, _WIDTH, bias=False),), step=1.0)
    return Graph("self-test-integers", (Node(op, (x,), (y,), "self-test"),), (y,), {"rows": _ROWS})


def decoder_layer() -> tuple[Graph, Step]:
    """Attention, both kinds of feed-forward block and the vocabulary, over several runs each."""
    rows, width, inner, size = 4, 512, 2048, 8192
    graph = Builder("self-test-decoder", rows=rows, biases=0)
    cache = ops.CacheSpec("self", layers=1, heads=8, head_size=64, capacity=rows)
    x = graph.floats("x", "rows", width)
    q, k, v = graph.multi_linear(x, *(dense(name, width, width) for name in "qkv"))
    slots = graph.ints("slots", "rows")
    graph.cache_write(cache, 0, k, v, slots, graph.ints("positions", "rows"))
    x = graph.cached_attention(cache, 0, q, slots, graph.ints("counts", "rows"))
    x = graph.linear(graph.linear(x, dense("a", inner, width), "gelu"), dense("b", width, inner))
    gated = graph.gated_linear(x, dense("gate", inner, width), dense("up", inner, width))
    graph.output("y", graph.linear(gated, dense("down", width, inner), residual=x))
    graph.top_tokens(graph.floats("x", "rows", width), ops.Tensor("table", (size, width)), 4, size)
    step: Arrays = {"x": np.random.default_rng(0).standard_normal((rows, width))}
    step |= {"slots": np.zeros(rows), "positions": np.arange(rows), "counts": np.arange(rows) + 1}
    return graph.finish(), step | query_inputs([Query((0, size, size, size), 4)] * rows)


def _run(
    backend: Backend, graph: Graph, times: int = 1, step: Step | None = None
) -> tuple[Arrays, float]:
    """The outputs, and the least time that they took."""
    rng, rows, width = np.random.default_rng(0), graph.typical_rows["rows"], graph.inputs[0].width
    arrays = {t.name: rng.standard_normal(t.shape) / t.shape[-1] ** 0.5 for t in graph.tensors}
    weights = ArrayWeights(graph.name, arrays if step else {"a.weight": arrays["a.weight"] / 64})
    given = step or {"x": rng.integers(-127, 128, (rows, width)).astype(np.float32)}
    state = {spec.name: backend.allocate(spec, 1) for spec in graph.caches}
    outcome: Future[tuple[Arrays, float]] = Future()
    program = backend.compile(graph, weights)

    def work() -> None:
        try:
            seconds = []
            for _ in range(times):
                start = time.perf_counter()
                result = program.run(given, state, Scratch())
                seconds.append(time.perf_counter() - start)
            outcome.set_result((result, min(seconds)))
        except BaseException as error:
            outcome.set_exception(error)

    worker, timeout_seconds = Worker("self-test", work), min(backend.timeout_seconds, 120)
    worker.start()
    worker.join(timeout_seconds)
    if not outcome.done():
        raise DeviceError(f"its self-test gave no answer in {timeout_seconds:g} s")
    return outcome.result()


def _checked_error(found: Floats, expected: Floats) -> float:
    error = float(np.linalg.norm(found - expected) / np.linalg.norm(expected))
    if not error <= _TOLERANCE:
        raise DeviceError(f"it failed its self-test, with an error of {error:.0%}")
    return error


def self_test(backend: Backend, for_text: bool = True) -> float:
    """The worst relative error beside the reference. Raises DeviceError if that is too much.

    Only language models need the integer product.
    """
    errors, layer = [], _layer("self-test", _ROWS, _WIDTH, is_whole=True)
    if any(map(backend.declines, layer.nodes)):
        layer = _layer("self-test", _ROWS, _WIDTH, is_whole=False)
    for graph in (layer, _integer_matmul()) if for_text else (layer,):
        found, expected = (_run(device, graph)[0] for device in (backend, ReferenceBackend()))
        errors.append(_checked_error(found["y"], expected["y"]))
    return max(errors)


def measure_slowness(backend: Backend) -> float:
    """One matmul's measured time over its estimate, with the cost of getting there."""
    graph = _layer("self-test-speed", 1024, 512, is_whole=False)
    return _run(backend, graph, times=3)[1] / backend.estimate(graph)


def time_decoder(backend: Backend) -> float:
    """The measured seconds of one decoder layer."""
    graph, step = decoder_layer()
    return _run(backend, graph, times=3, step=step)[1]


def check_decoder(backend: Backend) -> float:
    """Raises DeviceError if it decodes wrongly. Returns its measured time over its estimate."""
    graph, step = decoder_layer()
    found, seconds = _run(backend, graph, times=2, step=step)
    expected, _ = _run(ReferenceBackend(), graph, step=step)
    _checked_error(found["y"], expected["y"])
    _checked_error(*((o["logprobs"] - o["logprobs"][:, :1])[:, :4] for o in (found, expected)))
    return seconds / backend.estimate(graph)
