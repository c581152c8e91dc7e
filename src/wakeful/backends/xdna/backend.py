"""The `xdna` device and its simulator, for the matmuls of encoders and prompts."""

from functools import cached_property
from math import prod
from threading import Lock

import numpy as np

from wakeful.backends.interpreter import Interpreter, NodeCall
from wakeful.backends.xdna.chips import Chip
from wakeful.backends.xdna.cost import matmul_cost
from wakeful.backends.xdna.decoder.backend import XdnaDecoder
from wakeful.backends.xdna.multiply import Multiplier, encode_weights, verify
from wakeful.backends.xdna.old_design import AieArray
from wakeful.backends.xdna.old_matmul import Matmul
from wakeful.backends.xdna.old_simulator import SimulatedArray
from wakeful.errors import DeviceError, OptionError
from wakeful.formats import bf16, bfp16, static
from wakeful.graph import ops
from wakeful.graph.cost import Cost, npu_weight_bytes, total
from wakeful.graph.protocols import Buffer, State, Weights
from wakeful.graph.structure import Floats, Graph, Node
from wakeful.weights.dense import read_bias, read_matrix, split_outputs
from wakeful.weights.packed import Group, load_or_pack

_VERSION = 2  # raise it whenever the bytes that this package packs change
_MIN_CONV_DEPTH = 512  # a shallower one would need a design of its own


def _shape(op: ops.Op) -> tuple[int, int]:
    """The depth and the outputs."""
    parts = ops.matrices_of(op)
    return prod(parts[0].weight.shape[1:]), sum(part.outputs for part in parts)


class XdnaBackend:
    slowness = 1.0  # its measured time over its modelled time

    def __init__(self, name: str, chip: Chip, array: AieArray, precision: str | None) -> None:
        """With "f32", each side is split into two bf16 parts."""
        self.name, self.chip, self._array = name, chip, array
        self.is_simulator = isinstance(array, SimulatedArray)
        self.patience = 3600.0 if self.is_simulator else 300.0
        self._format = "bfp16" if precision == "bfp16" else "bf16"
        if self._format not in chip.instructions:
            raise OptionError(f"{chip.name} has no {self._format}; use bf16")
        self._is_exact = precision == "f32"
        self.switch_seconds, self.overlap_speed = chip.switch_seconds, chip.overlap_speed
        self._trusted: set[Matmul] = set()
        self._lock = Lock()

    @cached_property
    def decoder(self) -> XdnaDecoder:
        return XdnaDecoder(self.name, self.chip, self._array, self.patience)

    @cached_property
    def exact(self) -> "XdnaBackend":
        exact = XdnaBackend(self.name, self.chip, self._array, "f32")
        exact.slowness = self.slowness
        return exact

    def declines(self, node: Node) -> str | None:
        op = node.op
        if not isinstance(op, ops.Linear | ops.StaticLinear | ops.Conv1d):
            return "it has kernels for matrix products only"
        if isinstance(op, ops.Conv1d) and _shape(op)[0] * self._terms(op) < _MIN_CONV_DEPTH:
            return "too shallow to be worth a switch of designs"
        is_fused = getattr(op, "activation", "none") != "none" or any(node.inputs[1:])
        return "it has no kernel for the epilogue" if is_fused else None

    def _terms(self, op: ops.Op) -> int:
        """How many of x W', (what x loses by rounding) W' and x (what W loses)' are added."""
        is_bfp16 = self._format == "bfp16" and not isinstance(op, ops.StaticLinear)
        return 3 if self._is_exact else bfp16.input_terms(*_shape(op)) if is_bfp16 else 1

    def _matmul_for(self, op: ops.Op) -> Matmul:
        # A model's width is the lesser side of all its matrices, so they share one design.
        format = "int8" if isinstance(op, ops.StaticLinear) else self._format
        return Matmul.for_width(self.chip, format, min(_shape(op)))

    def _node_cost(self, node: Node, segment: Graph) -> Cost:
        (depth, outputs), rows = _shape(node.op), segment.typical_rows[node.outputs[0].axis]
        return matmul_cost(self._matmul_for(node.op), rows, depth * self._terms(node.op), outputs)

    def cost(self, segment: Graph) -> Cost:
        cost = total(self._node_cost(node, segment) for node in segment.nodes)
        switches = 2 if segment.exact else 0  # away from the model's own design, and back
        return total([cost, Cost(seconds=switches * self.switch_seconds, switches=switches)])

    def estimate(self, segment: Graph) -> float:
        return self.cost(segment).seconds * self.slowness

    def footprint(self, held: Graph | ops.CacheSpec) -> int:
        nodes = held.nodes if isinstance(held, Graph) else ()
        return sum(npu_weight_bytes(node.op) for node in nodes)

    def allocate(self, spec: ops.CacheSpec, slots: int) -> Buffer:
        raise DeviceError(f"{self.name} keeps no cache")

    def compile(self, segment: Graph, weights: Weights) -> Interpreter:
        return Interpreter(segment, [self._compile(node, weights) for node in segment.nodes])

    def _compile(self, node: Node, weights: Weights) -> NodeCall:
        op = node.op
        parts, matmul, terms = ops.matrices_of(op), self._matmul_for(op), self._terms(op)
        with self._lock:
            if matmul not in self._trusted:
                self._array.prepare(matmul.design)
                verify(self._array, matmul)
                self._trusted.add(matmul)
        blocks, epilogue, orders = load_or_pack(
            label=f"xdna-{matmul.design.name}",
            identity=weights.identity,
            variant=parts[0].weight.name,
            key=f"{_VERSION} {weights.fingerprint} {parts} {matmul.tile} {terms}",
            pack=lambda: _pack(op, matmul, weights, terms),
        )
        multiply = Multiplier(self._array, matmul, blocks, _shape(op)[1])
        bias, *scales = (array.view(np.float32) for array in epilogue)

        def run(_: State, x: Floats) -> list[Floats]:
            x = _unfolded(op, x) if isinstance(op, ops.Conv1d) else x
            x = x.take(orders[0].view(np.int32), axis=1) if orders else x
            x = np.hstack([x, _remainder(x, matmul), x][:terms]) if terms > 1 else x
            sums: Floats = multiply(x)
            if isinstance(op, ops.StaticLinear):
                gains, units = scales
                sums = np.rint(sums.astype(np.float32) * gains) * (units * op.step)
            sums += bias
            return split_outputs(sums, parts)

        return NodeCall(node.inputs[:1], node.outputs, run)


def _remainder(values: Floats, matmul: Matmul) -> Floats:
    is_bf16 = matmul.format == "bf16"
    return values - (bf16.decode(bf16.encode(values)) if is_bf16 else bfp16.rounded(values))


def _pack(op: ops.Op, matmul: Matmul, weights: Weights, terms: int) -> list[Group]:
    parts = ops.matrices_of(op)
    matrix, bias = read_matrix(weights, *parts), read_bias(weights, *parts)
    if not isinstance(op, ops.StaticLinear):
        orders: Group = [bfp16.channel_order(matrix)] if matmul.format == "bfp16" else []
        matrix = matrix[:, orders[0]] if orders else matrix
        if terms > 1:
            matrix = np.hstack([matrix, matrix, _remainder(matrix, matmul)][:terms])
        return [list(encode_weights(matmul, matrix)), [bias], orders]
    levels, gains, units = static.quantize(matrix)
    return [list(encode_weights(matmul, levels)), [bias, gains, units], []]


def _unfolded(op: ops.Conv1d, x: Floats) -> Floats:
    _, channels, taps = op.dense.weight.shape
    sources = np.arange(op.output_rows(len(x)))[:, None] * op.stride + np.arange(taps)
    windows: Floats = np.pad(x, ((op.padding, op.padding), (0, 0)))[sources]
    return windows.reshape(-1, taps * channels)
