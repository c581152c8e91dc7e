"""The devices that take ONNX."""

import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import partial

import numpy as np

from wakeful.backends.onnx import lowering, static
from wakeful.backends.onnx.cache import OnnxCache
from wakeful.backends.onnx.floats import FloatPiece
from wakeful.backends.onnx.runtimes import Runtime, Session
from wakeful.backends.onnx.static import StaticPiece
from wakeful.errors import DeviceError, WakefulError
from wakeful.graph import ops
from wakeful.graph.cost import operations, weight_count
from wakeful.graph.protocols import Scratch, State, Weights
from wakeful.graph.structure import Arrays, Floats, Graph, Node, Step
from wakeful.weights.packed import Group, load_or_pack

_MAX_PIECE_WEIGHTS = 200_000_000  # an ONNX file holds at most 2 GB
# Assumed, for the planner alone. A real device is timed once, and its estimates scaled to that.
_OPERATIONS_PER_SECOND, _CALL_SECONDS, _BYTES_PER_SECOND = 2e12, 5e-4, 1e10


class OnnxBackend:
    decoder = exact = None
    slowness = 1.0

    def __init__(self, name: str, runtime: Runtime) -> None:
        self.name, self.runtime, self.is_simulator = name, runtime, runtime.is_simulator
        # The time allows for compiling a size that is needed for the first time.
        self.patience = 3600.0 if runtime.is_simulator else 300.0

    def declines(self, node: Node) -> str | None:
        match op := node.op:
            case ops.Embed() | ops.AddPositions() | ops.TakeRows():
                return "looking rows up is no arithmetic"
            case ops.TopTokens() | ops.Logits():
                return "the host's screen reads a fraction of the vocabulary"
            case ops.CacheOp() if node.inputs[0] and node.inputs[0].width != _width(op.cache):
                return "it has no graph for grouped heads"
        takes = isinstance(op, (*lowering.FLOAT_OPS, ops.StaticLinear))
        return None if takes else f"it has no graph for {type(op).__name__}"

    def estimate(self, segment: Graph) -> float:
        rows, nodes = segment.typical_rows, segment.nodes
        work = sum(operations(node, rows) for node in nodes) / _OPERATIONS_PER_SECOND
        crossing = sum(4 * rows[v.axis] * v.width for v in (*segment.inputs, *segment.outputs))
        crossing += sum(map(self.footprint, segment.caches))  # they go in with every call
        # A graph reads one slot, so rows of different sequences each take a call.
        calls = max(1, rows[segment.inputs[0].axis]) if _reads_cache(segment) else 1
        moving = (crossing + self.footprint(segment)) / _BYTES_PER_SECOND
        return (work + calls * (_CALL_SECONDS + moving)) * self.slowness

    def footprint(self, held: Graph | ops.CacheSpec) -> int:
        if isinstance(held, ops.CacheSpec):
            return 8 * held.layers * held.capacity * _width(held)
        sizes = ((1 if isinstance(n.op, ops.StaticLinear) else 2, n.op) for n in held.nodes)
        return sum(size * weight_count(op) for size, op in sizes)

    def allocate(self, spec: ops.CacheSpec, slots: int) -> OnnxCache:
        return OnnxCache(spec, slots)

    def compile(self, segment: Graph, weights: Weights) -> "OnnxProgram":
        pieces = [
            StaticPiece(piece, partial(self._compile_static, piece, weights))
            if isinstance(piece.nodes[0].op, ops.StaticLinear)
            else FloatPiece(piece, partial(self._compile_floats, piece, weights))
            for piece in _pieces(segment)
        ]
        return OnnxProgram(segment, pieces)

    def _compile_floats(self, piece: Graph, weights: Weights, rows: Mapping[str, int]) -> Session:
        def write() -> tuple[bytes]:
            return (lowering.lower(piece, rows, weights),)

        content = piece.nodes, piece.outputs
        return self._context(piece.name, f"{rows}", content, weights, write)[0]

    def _compile_static(
        self, piece: Graph, weights: Weights, rows: int
    ) -> tuple[Session, Floats, Floats]:
        op = piece.nodes[0].op
        assert isinstance(op, ops.StaticLinear)
        # The step is the host's business, so a new calibration compiles nothing.
        size, write = f"{op.parts[0].weight.name} {rows}", partial(static.lower, op, rows, weights)
        session, (units, bias) = self._context("prefill", size, op.parts, weights, write)
        return session, units.view(np.float32), bias.view(np.float32)

    def _context(
        self,
        name: str,
        variant: str,
        content: object,
        weights: Weights,
        write: Callable[[], tuple[bytes, *tuple[Floats, ...]]],
    ) -> tuple[Session, Group]:
        """A graph as compiled for this chip, from the cache, and the arrays written with it."""

        def pack() -> list[Group]:
            model, *arrays = write()
            return [[np.frombuffer(self.runtime.compile(model), np.uint8), *arrays]]

        with _as_device_error():
            ((compiled, *arrays),) = load_or_pack(
                label=f"{name}-{self.name}",
                identity=weights.identity,
                variant=(self.runtime.chip, variant),
                key=f"{lowering.VERSION} {self.runtime.version} {weights.fingerprint} {content}",
                pack=pack,
            )
            session = self.runtime.load(compiled.tobytes())

        def run(feeds: Arrays) -> Arrays:
            with _as_device_error():
                return session(feeds)

        return run, arrays


@contextmanager
def _as_device_error() -> Iterator[None]:
    try:
        yield
    except (WakefulError, MemoryError):
        raise
    except Exception as error:  # each runtime has its own
        raise DeviceError(" ".join(str(error).split())[:500] or type(error).__name__) from error


def _width(cache: ops.CacheSpec) -> int:
    return cache.heads * cache.head_size


def _reads_cache(segment: Graph) -> bool:
    return any(isinstance(node.op, ops.CacheOp) and node.outputs for node in segment.nodes)


def _pieces(segment: Graph) -> list[Graph]:
    """A piece becomes one graph. All that enters it from outside is on one axis."""
    runs: list[list[Node]] = []
    for node in segment.nodes:
        run = runs[-1] if runs else []
        joined = replace(segment, nodes=(*run, node))
        alone = any(isinstance(n.op, ops.StaticLinear | ops.AttentionWeights) for n in joined.nodes)
        size = sum(weight_count(n.op) for n in joined.nodes)
        if (
            run
            and not alone
            and size <= _MAX_PIECE_WEIGHTS
            and len({v.axis for v in joined.inputs}) == 1
        ):
            run.append(node)
        else:
            runs.append([node])
    pieces = []
    for index, run in enumerate(runs):
        later = (node for other in runs[index + 1 :] for node in other)
        writes = (node for node in run if isinstance(node.op, ops.CacheWrite))
        needed = {*segment.outputs, *(v for node in (*later, *writes) for v in node.inputs)}
        outputs = tuple(value for node in run for value in node.outputs if value in needed)
        name = f"{segment.name}.{index}"
        pieces.append(replace(segment, name=name, nodes=tuple(run), outputs=outputs))
    return pieces


class OnnxProgram:
    def __init__(self, segment: Graph, pieces: list[FloatPiece | StaticPiece]) -> None:
        self._segment, self._pieces = segment, pieces

    def run(self, step: Step, state: State, scratch: Scratch) -> Arrays:
        segment, seconds = self._segment, []
        values = {v: np.asarray(step[v.name], v.dtype).reshape(-1, v.width) for v in segment.inputs}
        for piece in self._pieces:
            start, count = time.perf_counter(), len(piece.segment.nodes)
            values |= piece.run(values, state)
            seconds += [(time.perf_counter() - start) / count] * count  # a graph is timed whole
        if scratch.observer:
            scratch.observer(segment, step, seconds)
        return {value.name: values[value] for value in segment.outputs}
