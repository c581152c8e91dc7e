"""Small graphs that show whether a device computes rightly, and how quickly."""

import time
from concurrent.futures import Future
from threading import Thread

import numpy as np

from wakeful.backends.reference import ReferenceBackend
from wakeful.errors import DeviceError
from wakeful.graph import ops
from wakeful.graph.builder import Builder, dense
from wakeful.graph.protocols import Backend, Scratch
from wakeful.graph.structure import Floats, Node, Segment, Value
from wakeful.weights.checkpoint import ArrayWeights

_ROWS, _WIDTH = 16, 64
_TOLERANCE = 0.05  # int8 comes to about 0.02, and f16 to less


def _layer(name: str, rows: int, width: int, is_whole: bool) -> Segment:
    """A bare product, or one with an activation and attention after it."""
    graph, weights = Builder(name, rows=rows), dense("a", width, width, bias=False)
    x = graph.linear(graph.floats("x", "rows", width), weights, "gelu" if is_whole else "none")
    graph.output("y", graph.attention(x, x, x, heads=2) if is_whole else x)
    return graph.finish()


def _integer_product() -> Segment:
    x, y = Value("x", "rows", _WIDTH), Value("y", "rows", _WIDTH)
    op = ops.StaticLinear((dense("a", _WIDTH, _WIDTH, bias=False),), step=1.0)
    return Segment(
        "self-test-integers", (Node(op, (x,), (y,), "self-test"),), (y,), {"rows": _ROWS}
    )


def _run(backend: Backend, graph: Segment, times: int = 1) -> tuple[Floats, float]:
    """The result, and the least time that it took."""
    rng, rows, width = np.random.default_rng(0), graph.typical_rows["rows"], graph.inputs[0].width
    weights = ArrayWeights(
        graph.name, {"a.weight": rng.standard_normal((width, width)) / width / 8}
    )
    step = {"x": rng.integers(-127, 128, (rows, width)).astype(np.float32)}
    outcome: Future[tuple[Floats, float]] = Future()
    program = backend.compile(graph, weights)

    def work() -> None:
        try:
            seconds = []
            for _ in range(times):
                start, result = time.perf_counter(), program.run(step, {}, Scratch())
                seconds.append(time.perf_counter() - start)
            outcome.set_result((result["y"], min(seconds)))
        except BaseException as error:
            outcome.set_exception(error)

    Thread(target=work, daemon=True).start()
    try:
        return outcome.result(patience := min(backend.patience, 120))
    except TimeoutError:
        raise DeviceError(f"its self-test gave no answer in {patience:g} s") from None


def self_test(backend: Backend) -> float:
    """The worst relative error beside the reference. Raises DeviceError if that is too much."""
    errors, layer = [], _layer("self-test", _ROWS, _WIDTH, is_whole=True)
    if any(map(backend.declines, layer.nodes)):
        layer = _layer("self-test", _ROWS, _WIDTH, is_whole=False)
    for graph in (layer, _integer_product()):
        found, expected = (_run(device, graph)[0] for device in (backend, ReferenceBackend()))
        errors.append(float(np.linalg.norm(found - expected) / np.linalg.norm(expected)))
        if not errors[-1] <= _TOLERANCE:
            raise DeviceError(f"it failed its self-test, with an error of {errors[-1]:.0%}")
    return max(errors)


def measure_slowness(backend: Backend) -> float:
    """One product's measured time over its estimate, with the cost of getting there."""
    graph = _layer("self-test-speed", 1024, 512, is_whole=False)
    return _run(backend, graph, times=3)[1] / backend.estimate(graph)
