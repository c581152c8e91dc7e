"""The array as a decoder. Norms, RoPE and the short convolution stay on the host."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

from numpy.typing import NDArray

from wakeful.backends.interpreter import Interpreter, NodeCall, NodeRunner
from wakeful.backends.xdna.chips import CORE_ROWS, Chip
from wakeful.backends.xdna.cost import chain_cost, with_python
from wakeful.backends.xdna.decoder.blocks import FeedForward, Projection, ceiling
from wakeful.backends.xdna.decoder.cache import CacheLayout, PagedCache, attention_work
from wakeful.backends.xdna.decoder.design import ColumnWork, decoder_stream
from wakeful.backends.xdna.decoder.pages import (
    LANES,
    MAX_OUTPUTS,
    MAX_WIDTH,
    PAGE,
    PAYLOAD,
    CoreProgram,
)
from wakeful.backends.xdna.decoder.stage import MAX_CHAIN, Dispatcher
from wakeful.backends.xdna.decoder.vocabulary import OutputLayer
from wakeful.backends.xdna.design import AieArray
from wakeful.graph import ops
from wakeful.graph.cost import Cost, total, typical_keys
from wakeful.graph.protocols import State, Weights
from wakeful.graph.structure import Graph, Node
from wakeful.weights.packed import load_or_pack

_VERSION = 2  # raise it whenever the pages change
_ACTIVATIONS = "none", "gelu", "silu"  # of which the last two have a table

DecoderBlock = Projection | FeedForward | OutputLayer


class XdnaDecoder:
    slowness = 1.0

    def __init__(self, name: str, chip: Chip, array: AieArray, timeout_seconds: float) -> None:
        self.name, self.timeout_seconds = name, timeout_seconds
        self.switch_seconds, self.overlap_speed = chip.switch_seconds, chip.overlap_speed
        self._chip, self._columns = chip, chip.columns
        self._dispatcher = Dispatcher(array, chip)

    def declines(self, node: Node) -> str | None:
        op, x = node.op, node.inputs[0]
        if isinstance(op, ops.CacheOp):
            size = CacheLayout(op.cache, self._columns).size
            if size > MAX_OUTPUTS or size * op.cache.heads > MAX_WIDTH:
                return "its heads are too wide for a core"
            return "these keys need more than int8" if op.cache.has_outlying_keys else None
        if not isinstance(op, ops.Linear | ops.GatedLinear | ops.TopTokens) or not x:
            return "too little work for a kernel of its own"
        activation = op.activation if isinstance(op, ops.Linear) else "other"
        if isinstance(op, ops.Linear) and activation not in _ACTIVATIONS:
            return "it has no kernel for the epilogue"
        if isinstance(op, ops.GatedLinear) and op.sigmoid:
            return "it has no kernel for a sigmoid gate"
        return "too wide for a core" if x.width > MAX_WIDTH and activation != "none" else None

    def _blocks(self, segment: Graph) -> Iterator[tuple[list[Node], DecoderBlock | ops.CacheOp]]:
        """A matmul whose activated result only the next one reads is fused with it."""
        nodes = list(segment.nodes)
        while nodes:
            node = nodes.pop(0)
            op = node.op
            if isinstance(op, ops.CacheOp | ops.TopTokens):
                yield [node], op if isinstance(op, ops.CacheOp) else OutputLayer(op, self._columns)
                continue
            assert isinstance(op, ops.Linear | ops.GatedLinear)
            reads = [*segment.outputs, *(value for later in nodes for value in later.inputs)]
            second = nodes[0].op if nodes and nodes[0].inputs[:1] == node.outputs else None
            if (
                isinstance(second, ops.Linear)
                and second.activation == "none"
                and getattr(op, "activation", "gated") != "none"
                and not any(node.inputs[1:])
                and reads.count(node.outputs[0]) == 1
            ):
                yield [node, nodes.pop(0)], FeedForward(op, second, self._columns)
            else:
                yield [node], Projection(op, self._columns)

    def stages(self, segment: Graph) -> Iterator[tuple[ColumnWork, int]]:
        """Each stage of one run on the segment's typical rows, with its number of dispatches."""
        for nodes, block in self._blocks(segment):
            x = nodes[0].inputs[0]
            assert x is not None
            rows = segment.typical_rows[x.axis]
            if isinstance(block, ops.CacheWrite) or not rows:
                continue
            if isinstance(block, ops.CacheOp):  # at worst, each row has a sequence of its own
                spec, work = block.cache, _work_of(block)
                sheets = CacheLayout(spec, self._columns).sheets(typical_keys(spec))
                orders = ceiling(x.width, spec.width * LANES)
                yield from [(work, orders * sheets)] * rows
            else:
                yield from ((work, ceiling(rows, LANES)) for work in block.column_work())

    def cost(self, segment: Graph) -> Cost:
        return total(c for stage in self.stages(segment) for c in _stage_costs(self._chip, *stage))

    def estimate(self, segment: Graph) -> float:
        return self.cost(segment).seconds * self.slowness

    def footprint(self, held: Graph | ops.CacheSpec) -> int:
        if isinstance(held, ops.CacheSpec):
            sheets = CacheLayout(held, self._columns).sheets(held.capacity)
            pages = held.layers * sheets * attention_work(wants_scores=False).pages
        else:
            blocks = (b for _, b in self._blocks(held) if not isinstance(b, ops.CacheOp))
            pages = sum(work.pages for block in blocks for work in block.column_work())
        return pages * self._columns * PAGE.itemsize

    def allocate(self, spec: ops.CacheSpec, slots: int) -> PagedCache:
        return PagedCache(self._dispatcher, spec)

    def compile(self, segment: Graph, weights: Weights) -> Interpreter:
        calls = []
        for nodes, block in self._blocks(segment):
            inputs = nodes[0].inputs[:1] + nodes[-1].inputs[1:]
            run = self._runner(block, nodes[0].op, weights)
            calls.append(NodeCall(inputs, nodes[-1].outputs, run, len(nodes)))
        return Interpreter(segment, calls)

    def _runner(
        self, block: DecoderBlock | ops.CacheOp, op: ops.Op, weights: Weights
    ) -> NodeRunner:
        if isinstance(block, ops.CacheOp):
            if not isinstance(block, ops.CacheWrite):
                self._dispatcher.prepare(_work_of(block))
            return partial(_use_cache, block)
        packed = load_or_pack(
            label=f"xdna-{self._chip.name}-decoder",
            identity=weights.identity,
            variant=next(ops.tensors_of(op)).name,
            key=f"{_VERSION} {weights.fingerprint} {block}",
            pack=lambda: block.pack(weights),
            sparse=[1] if isinstance(block, OutputLayer) else [],
        )
        return block.runner(packed, self._dispatcher.stage)


def _work_of(op: ops.CacheOp) -> ColumnWork:
    return attention_work(wants_scores=isinstance(op, ops.AttentionWeights))


def _use_cache(op: ops.CacheOp, state: State, *inputs: Any) -> list[NDArray[Any]]:
    cache = state[op.cache.name]
    assert isinstance(cache, PagedCache)
    if isinstance(op, ops.AttentionWeights):
        return [cache.weights(op.layer, *inputs)[:, list(op.heads)]]
    if isinstance(op, ops.CachedAttention):
        return [cache.attend(op.layer, *inputs)]
    cache.write(op.layer, *inputs)
    return []


def _stage_costs(chip: Chip, work: ColumnWork, dispatches: int) -> Iterator[Cost]:
    """The cost of each chain of a decoder stage's dispatches, with their padding."""
    page_weights = PAYLOAD * (2 if work.program == CoreProgram.TOP_K else 1)
    for start in range(0, dispatches, MAX_CHAIN):
        runs = min(MAX_CHAIN, dispatches - start)
        operations = 2 * runs * chip.columns * work.pages * page_weights * LANES
        # One row of cores works while the others wait, so it takes as long as work for them all.
        cost = chain_cost(decoder_stream(chip, work), "decoder", operations * len(CORE_ROWS), runs)
        yield with_python(replace(cost, operations=operations))
