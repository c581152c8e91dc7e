"""The `xdna` device and its simulator, for encoders and prompts.

It claims whole runs of ops. Each product in a run is one dispatch of the array, and all that lies
between two is one pass of the CPU, which reads the sums and writes the next operand in place.
"""

import time
from dataclasses import replace
from functools import cached_property, partial
from itertools import groupby
from threading import Lock

from wakeful.backends.xdna.chips import Chip
from wakeful.backends.xdna.cost import product_cost, with_python
from wakeful.backends.xdna.decoder.backend import XdnaDecoder
from wakeful.backends.xdna.design import AieArray
from wakeful.backends.xdna.matmul import MAX_DEPTH, MAX_ROWS, Matmul
from wakeful.backends.xdna.multiply import Multiplier, Workspaces
from wakeful.backends.xdna.simulator import SimulatedArray
from wakeful.backends.xdna.trial import verify
from wakeful.errors import DeviceError, OptionError
from wakeful.formats import bfp16, static
from wakeful.formats.operands import OperandLayout
from wakeful.graph import ops
from wakeful.graph.cost import Cost, total
from wakeful.graph.protocols import Backend, Buffer, Program, Scratch, State, Weights
from wakeful.graph.structure import Arrays, Graph, Node, Packed, Step, Value
from wakeful.weights.dense import read_matrix
from wakeful.weights.packed import Group, load_or_pack

_VERSION = 4  # raise it whenever the bytes that this package packs change
_MIN_CONV_DEPTH = 512  # a shallower one stays in f32, as it does on the CPU


def _is_on_array(node: Node) -> bool:
    """Whether it is the bare product that `split` leaves for the array."""
    return isinstance(node.inputs[0], Packed)


class XdnaBackend:
    slowness = 1.0  # its measured time over its modelled time

    def __init__(
        self, name: str, chip: Chip, array: AieArray, precision: str | None, host: Backend
    ) -> None:
        """With "f32", each side is split into two bf16 parts. `host` is the CPU."""
        self.name, self.chip, self._array, self.host = name, chip, array, host
        self.is_simulator = isinstance(array, SimulatedArray)
        self.copies: int = getattr(array, "copies", 0)  # that the worker makes of each buffer
        self.timeout_seconds = 3600.0 if self.is_simulator else 300.0
        is_quickest = precision is None and "bfp16" in chip.instructions
        self._format = "bfp16" if precision == "bfp16" or is_quickest else "bf16"
        if self._format not in chip.instructions:
            raise OptionError(f"{chip.name} has no {self._format}; use bf16")
        self._is_exact = precision == "f32"
        self.switch_seconds, self.overlap_speed = chip.switch_seconds, chip.overlap_speed
        self._workspaces = {f: Workspaces(array, Matmul(chip, f)) for f in (self._format, "int8")}
        self._trusted: set[Matmul] = set()
        self._lock = Lock()

    @cached_property
    def decoder(self) -> XdnaDecoder:
        return XdnaDecoder(self.name, self.chip, self._array, self.timeout_seconds)

    @cached_property
    def exact(self) -> "XdnaBackend":
        exact = XdnaBackend(self.name, self.chip, self._array, "f32", self.host)
        exact.slowness = self.slowness
        return exact

    def declines(self, node: Node) -> str | None:
        op = node.op
        if isinstance(op, ops.CacheOp):
            return "the cache is where decoding is"
        if not isinstance(op, ops.ProductOp):
            return "it has no kernel for this product" if ops.matrices_of(op) else None
        if isinstance(op, ops.Conv1d) and self._layout_for(op).depth < _MIN_CONV_DEPTH:
            return "so shallow a convolution stays in f32"
        widest = max(ops.product_shape(part.op)[1] for part in self._narrow_enough(node))
        if widest > self._matmul_for(op).max_outputs or self._layout_for(op).depth > MAX_DEPTH:
            return "the matrix is larger than one dispatch takes"
        return None

    def _matmul_for(self, op: ops.Op) -> Matmul:
        return Matmul(self.chip, "int8" if isinstance(op, ops.StaticLinear) else self._format)

    def _layout_for(self, op: ops.Op) -> OperandLayout:
        matmul, (width, outputs) = self._matmul_for(op), ops.product_shape(op)
        terms = bfp16.input_terms(outputs, width) if matmul.format == "bfp16" else 1
        terms = 3 if self._is_exact and matmul.format != "int8" else terms
        return OperandLayout(matmul.format, width, terms, matmul.sub_rows)

    def _narrow_enough(self, node: Node) -> list[Node]:
        """The node, or one for each of its outputs if a dispatch cannot make them all."""
        op, (x, *residuals) = node.op, node.inputs
        fits = ops.product_shape(op)[1] <= self._matmul_for(op).max_outputs
        if fits or not isinstance(op, ops.Linear | ops.StaticLinear):
            return [node]
        return [
            Node(replace(op, parts=(part,)), (x, *residuals[at : at + 1]), (out,), node.part)
            for at, (part, out) in enumerate(zip(op.parts, node.outputs, strict=True))
        ]

    def split(self, node: Node) -> list[tuple[Backend, Node]]:
        if not isinstance(node.op, ops.ProductOp):
            return [(self.host, node)]
        if _is_on_array(node):
            return [(self, node)]
        return [part for whole in self._narrow_enough(node) for part in self._split_product(whole)]

    def _split_product(self, node: Node) -> list[tuple[Backend, Node]]:
        op, (x, *residuals), out = node.op, node.inputs, node.outputs[0]
        assert isinstance(op, ops.ProductOp)
        layout = self._layout_for(op)
        lend = partial(self._workspaces[layout.format].lend, layout.row_bytes)
        operand = Packed(f"{out.name}.operand", out.axis, layout.row_bytes, allocate=lend)
        width = self._matmul_for(op).padded(1, layout.depth, ops.product_shape(op)[1])[2]
        sums = Value(f"{out.name}.sums", out.axis, width)
        encode = ops.Operand(op, layout.format, layout.terms, layout.sub_rows)
        bare = op if isinstance(op, ops.StaticLinear) else ops.Linear(ops.matrices_of(op))
        return [
            (self.host, Node(encode, (x,), (operand,), node.part)),
            (self, Node(bare, (operand,), (sums,), node.part)),
            (self.host, Node(ops.Epilogue(op), (sums, *residuals), node.outputs, node.part)),
        ]

    def _stages(self, segment: Graph) -> list[tuple[Backend, Graph]]:
        """A run of ops as the CPU's passes and the array's products, in turn."""
        placed = [part for node in segment.nodes for part in self.split(node)]
        graph = replace(segment, nodes=tuple(node for _, node in placed))
        stages, start = [], 0
        for backend, nodes in groupby(placed, key=lambda part: part[0]):
            run = range(start, start + len(list(nodes)))
            stages.append((backend, graph.cut(run, f"{graph.name}.{start}")))
            start = run.stop
        return stages

    def _products(self, segment: Graph) -> list[Node]:
        return [part for node in segment.nodes for on, part in self.split(node) if on is self]

    def _node_cost(self, node: Node, segment: Graph) -> Cost:
        rows = segment.typical_rows[node.outputs[0].axis]
        depth, outputs = self._layout_for(node.op).depth, ops.product_shape(node.op)[1]
        return with_python(
            product_cost(self._matmul_for(node.op), rows, depth, outputs, self.copies)
        )

    def cost(self, segment: Graph) -> Cost:
        """The array's share."""
        costs = [self._node_cost(node, segment) for node in self._products(segment)]
        switches = 2 if segment.exact else 0  # away from the model's own design, and back
        return total([*costs, Cost(seconds=switches * self.switch_seconds, switches=switches)])

    def estimate(self, segment: Graph) -> float:
        passes = sum(on.estimate(stage) for on, stage in self._stages(segment) if on is not self)
        return self.cost(segment).seconds * self.slowness + passes

    def footprint(self, held: Graph | ops.CacheSpec) -> int:
        nodes = self._products(held) if isinstance(held, Graph) else ()
        return sum(self._layout_for(node.op).row_bytes * node.outputs[0].width for node in nodes)

    def allocate(self, spec: ops.CacheSpec, slots: int) -> Buffer:
        raise DeviceError(f"{self.name} keeps no cache")

    def compile(self, segment: Graph, weights: Weights) -> Program:
        """The runtime schedules a run's stages itself, and so compiles each product alone."""
        if len(segment.nodes) == 1 and _is_on_array(segment.nodes[0]):
            return _ProductProgram(segment, self._multiplier(segment, weights))
        stages = self._stages(segment)
        return _StagedProgram(
            segment, [(stage, on.compile(stage, weights)) for on, stage in stages]
        )

    def _multiplier(self, segment: Graph, weights: Weights) -> Multiplier:
        (node,) = segment.nodes
        matmul, layout = self._matmul_for(node.op), self._layout_for(node.op)
        parts, (sums,) = ops.matrices_of(node.op), node.outputs
        workspaces = self._workspaces[layout.format]
        with self._lock:
            if matmul not in self._trusted:
                verify(self._array, matmul)
                self._trusted.add(matmul)
            workspaces.fit(layout.row_bytes, sums.width)
        rows = min(segment.typical_rows.get(sums.axis) or 1, MAX_ROWS)
        self._array.prepare(matmul.stream(rows, layout.depth, sums.width))
        ((packed,),) = load_or_pack(
            label=f"xdna-{matmul.design.name}",
            identity=weights.identity,
            variant=parts[0].weight.name,
            key=f"{_VERSION} {weights.fingerprint} {parts} {layout}",
            pack=lambda: _pack(parts, matmul, layout, weights),
            announces=False,
        )
        return Multiplier(workspaces, packed, layout.depth, sums.width)


def _pack(
    parts: tuple[ops.Dense, ...], matmul: Matmul, layout: OperandLayout, weights: Weights
) -> list[Group]:
    matrix = read_matrix(weights, *parts)
    if layout.format == "bfp16":
        matrix = matrix[:, bfp16.channel_order(matrix)]
    values = static.quantize(matrix).levels if layout.format == "int8" else matrix
    return [[matmul.encode_weights(layout.weight_terms(values))]]


class _ProductProgram:
    def __init__(self, segment: Graph, multiply: Multiplier) -> None:
        self._segment, self._multiply = segment, multiply

    def run(self, step: Step, state: State, scratch: Scratch) -> Arrays:
        (operand,), (sums,) = self._segment.inputs, self._segment.outputs
        start = time.perf_counter()
        result = self._multiply(step[operand.name])
        if scratch.observer:
            scratch.observer(self._segment, step, [time.perf_counter() - start])
        return {sums.name: result}


class _StagedProgram:
    """A run's stages, one at a time on the caller's thread."""

    def __init__(self, segment: Graph, stages: list[tuple[Graph, Program]]) -> None:
        self._segment, self._programs = segment, [program for _, program in stages]
        self._last_reads = segment.last_reads([stage.inputs for stage, _ in stages])

    def run(self, step: Step, state: State, scratch: Scratch) -> Arrays:
        values = dict(step)
        for program, spent in zip(self._programs, self._last_reads, strict=True):
            values |= program.run(values, state, scratch)
            for value in spent:
                del values[value.name]
        return {value.name: values[value.name] for value in self._segment.outputs}
