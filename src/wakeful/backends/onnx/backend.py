"""The devices that take ONNX."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import partial

import numpy as np

from wakeful.backends.interpreter import Interpreter, NodeCall, NodeRunner
from wakeful.backends.onnx import lowering, static
from wakeful.backends.onnx.cache import OnnxCache
from wakeful.backends.onnx.floats import FloatPiece
from wakeful.backends.onnx.runtimes import OnnxSession, Runtime
from wakeful.errors import DeviceError, WakefulError
from wakeful.graph import ops
from wakeful.graph.cost import npu_weight_bytes, operations, weight_count
from wakeful.graph.protocols import Weights
from wakeful.graph.structure import Floats, Graph, Node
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
        self.timeout_seconds = 3600.0 if runtime.is_simulator else 300.0

    def declines(self, node: Node) -> str | None:
        match op := node.op:
            case ops.Embed() | ops.AddPositions() | ops.TakeRows():
                return "looking rows up is no arithmetic"
            case ops.TopTokens() | ops.Logits():
                return "the host's screen reads a fraction of the vocabulary"
            case ops.DepthwiseConv() if len({value.axis for value in node.inputs if value}) > 1:
                return "it has no graph for a strided depthwise convolution"
            case ops.Transducer():
                return "each token decides what is computed next"
            case ops.CacheOp() if node.inputs[0] and node.inputs[0].width != op.cache.width:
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
            return 4 * held.values_per_slot
        return sum(npu_weight_bytes(node.op) for node in held.nodes)

    def allocate(self, spec: ops.CacheSpec, slots: int) -> OnnxCache:
        return OnnxCache(spec, slots)

    def compile(self, segment: Graph, weights: Weights) -> Interpreter:
        calls = []
        for piece in _pieces(segment):
            op = piece.nodes[0].op
            if isinstance(op, ops.StaticLinear):
                run = self._compile_static(op, piece.typical_rows[piece.inputs[0].axis], weights)
                calls.append(NodeCall(piece.inputs, piece.nodes[0].outputs, run))
            else:
                run = FloatPiece(piece, partial(self._compile_floats, piece, weights)).run
                calls.append(NodeCall(piece.inputs, piece.outputs, run, len(piece.nodes)))
        return Interpreter(segment, calls)

    def _compile_floats(
        self, piece: Graph, weights: Weights, rows: Mapping[str, int]
    ) -> OnnxSession:
        def write() -> tuple[bytes]:
            return (lowering.FloatLowering(piece, rows, weights).finish(),)

        content = piece.nodes, piece.outputs
        return self._context(piece.name, f"{rows}", content, weights, write)[0]

    def _compile_static(self, op: ops.StaticLinear, rows: int, weights: Weights) -> NodeRunner:
        # The host applies the quantisation step, so a new calibration compiles nothing.
        variant = f"{op.parts[0].weight.name} {rows}"
        input_type = self.runtime.static_input
        write = partial(static.lower, op, rows, weights, input_type)
        session, (units, bias) = self._context("prefill", variant, op.parts, weights, write)
        floats = units.view(np.float32), bias.view(np.float32)
        return static.runner(op, session, rows, input_type, *floats)

    def _context(
        self,
        name: str,
        variant: str,
        content: object,
        weights: Weights,
        write: Callable[[], tuple[bytes, *tuple[Floats, ...]]],
    ) -> tuple[OnnxSession, Group]:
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
        return _as_device_error()(session), arrays


@contextmanager
def _as_device_error() -> Iterator[None]:
    try:
        yield
    except (WakefulError, MemoryError):
        raise
    except Exception as error:  # each runtime has its own
        raise DeviceError(" ".join(str(error).split())[:500] or type(error).__name__) from error


def _reads_cache(segment: Graph) -> bool:
    return any(isinstance(node.op, ops.CacheOp) and node.outputs for node in segment.nodes)


def _pieces(segment: Graph) -> list[Graph]:
    """Cut a segment into pieces that each become one ONNX graph, with inputs on one axis."""
    runs: list[range] = []
    for index in range(len(segment.nodes)):
        if runs and _fits_one_graph(segment, range(runs[-1].start, index + 1)):
            runs[-1] = range(runs[-1].start, index + 1)
        else:
            runs.append(range(index, index + 1))
    writes = (node for node in segment.nodes if isinstance(node.op, ops.CacheWrite))
    cached = [value for node in writes for value in node.inputs]  # the host writes them
    return [segment.cut(run, f"{segment.name}.{index}", cached) for index, run in enumerate(runs)]


def _fits_one_graph(segment: Graph, run: range) -> bool:
    piece = replace(segment, nodes=segment.nodes[run.start : run.stop])
    return (
        not any(isinstance(n.op, ops.StaticLinear | ops.AttentionWeights) for n in piece.nodes)
        and sum(weight_count(node.op) for node in piece.nodes) <= _MAX_PIECE_WEIGHTS
        and len({value.axis for value in piece.inputs}) == 1
    )
