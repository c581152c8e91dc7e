"""The calls with which a model describes itself, once, at load."""

from collections.abc import Sequence
from dataclasses import replace

from wakeful.graph import ops
from wakeful.graph.ops import Activation, CacheSpec, Dense, Tensor
from wakeful.graph.selection import RANGES, REQUEST_WIDTH, SUMMARY_WIDTH
from wakeful.graph.structure import Graph, Node, Value


class Builder:
    def __init__(self, name: str, exact: bool = False, **typical_rows: int) -> None:
        self._name = name
        self._exact = exact
        self._typical_rows = typical_rows
        self._nodes: list[Node] = []
        self._outputs: list[Value] = []
        self.part = name  # labels the nodes that follow

    def floats(self, name: str, axis: str, width: int = 1) -> Value:
        return Value(name, axis, width)

    def ints(self, name: str, axis: str, width: int = 1) -> Value:
        return Value(name, axis, width, integer=True)

    def output(self, name: str, value: Value) -> None:
        """Name a result that no node reads."""
        named = replace(value, name=name)
        self._outputs.append(named)
        for index, node in enumerate(self._nodes):
            if value in node.outputs:
                outputs = tuple(named if made == value else made for made in node.outputs)
                self._nodes[index] = replace(node, outputs=outputs)

    def finish(self, takes_int4: bool = True, takes_int7: bool = False) -> Graph:
        nodes, outputs = tuple(self._nodes), tuple(self._outputs)
        return Graph(
            self._name, nodes, outputs, self._typical_rows, self._exact, takes_int4, takes_int7
        )

    def _add(
        self, op: ops.Op, inputs: tuple[Value | None, ...], *shapes: tuple[str, int]
    ) -> tuple[Value, ...]:
        prefix = f"%{len(self._nodes)}"
        outputs = tuple(Value(f"{prefix}.{index}", *shape) for index, shape in enumerate(shapes))
        self._nodes.append(Node(op, inputs, outputs, self.part))
        return outputs

    def embed(self, tokens: Value, table: Tensor, given: Value | None = None) -> Value:
        return self._add(ops.Embed(table), (tokens, given), (tokens.axis, table.shape[1]))[0]

    def add_positions(self, x: Value, positions: Value, table: Tensor) -> Value:
        return self._add(ops.AddPositions(table), (x, positions), (x.axis, x.width))[0]

    def take_rows(self, x: Value, indices: Value) -> Value:
        return self._add(ops.TakeRows(), (x, indices), (indices.axis, x.width))[0]

    def merge_rows(self, x: Value, log_sizes: Value, share: float, axis: str) -> tuple[Value, ...]:
        op = ops.MergeRows(share)
        self._typical_rows[axis] = op.output_rows(self._typical_rows.get(x.axis, 0))
        return self._add(op, (x, log_sizes), (axis, x.width), (axis, 1))

    def peaks(self, name: str, x: Value, groups: int) -> None:
        """Add a `Peaks` op. Like every op that makes integers, it is an output of the graph."""
        self._outputs.append(Value(name, x.axis, groups, integer=True))
        self._nodes.append(Node(ops.Peaks(groups), (x,), (self._outputs[-1],), self.part))

    def layer_norm(self, x: Value, name: str, epsilon: float = 1e-5) -> Value:
        weight, bias = (Tensor(f"{name}.{kind}", (x.width,)) for kind in ("weight", "bias"))
        return self._add(ops.LayerNorm(weight, bias, epsilon), (x,), (x.axis, x.width))[0]

    def rms_norm(self, x: Value, name: str, epsilon: float, group: int | None = None) -> Value:
        op = ops.RmsNorm(Tensor(f"{name}.weight", (group or x.width,)), epsilon)
        return self._add(op, (x,), (x.axis, x.width))[0]

    def rectify(self, parts: Sequence[Value], op: ops.Rectify) -> Value:
        return self._add(op, tuple(parts), (parts[0].axis, op.scale.shape[0]))[0]

    def instance_norm(self, x: Value, name: str, slope: float, epsilon: float = 1e-5) -> Value:
        weight, bias = (Tensor(f"{name}.{kind}", (x.width,)) for kind in ("weight", "bias"))
        op = ops.InstanceNorm(ops.Rectify(weight, bias, slope), epsilon)
        return self._add(op, (x,), (x.axis, x.width))[0]

    def moments(self, x: Value, spans: Value, with_deviations: bool = False) -> Value:
        shape = spans.axis, x.width * (1 + with_deviations)
        return self._add(ops.Moments(with_deviations), (x, spans), shape)[0]

    def rope(self, x: Value, rope_table: Value) -> Value:
        return self._add(ops.Rope(), (x, rope_table), (x.axis, x.width))[0]

    def magnitude(self, x: Value, squared: bool = False) -> Value:
        return self._add(ops.Magnitude(squared), (x,), (x.axis, x.width // 2))[0]

    def linear(
        self, x: Value, dense: Dense, activation: Activation = "none", residual: Value | None = None
    ) -> Value:
        op = ops.Linear((dense,), activation)
        return self._add(op, (x, residual), (x.axis, dense.outputs))[0]

    def multi_linear(self, x: Value, *parts: Dense) -> tuple[Value, ...]:
        shapes = ((x.axis, part.outputs) for part in parts)
        return self._add(ops.Linear(parts), (x, *(None for _ in parts)), *shapes)

    def gated_linear(self, x: Value, gate: Dense, up: Dense, sigmoid: bool = False) -> Value:
        return self._add(ops.GatedLinear(gate, up, sigmoid), (x,), (x.axis, up.outputs))[0]

    def short_conv(
        self, projected: Value, dense: Dense, history: Value, earlier: Value, kept: Value
    ) -> tuple[Value, ...]:
        shapes = (projected.axis, dense.outputs), (kept.axis, dense.outputs)
        return self._add(ops.ShortConv(dense), (projected, history, earlier, kept), *shapes)

    def conv1d(
        self,
        x: Value,
        dense: Dense,
        axis: str,
        stride: int = 1,
        padding: int = 0,
        activation: Activation = "none",
    ) -> Value:
        op = ops.Conv1d(dense, stride, padding, activation)
        return self._add(op, (x,), (axis, dense.outputs))[0]

    def depthwise_conv(
        self, x: Value, sources: Value, dense: Dense, activation: Activation = "none"
    ) -> Value:
        op = ops.DepthwiseConv(dense, activation)
        return self._add(op, (x, sources), (sources.axis, x.width))[0]

    def line_conv(
        self, x: Value, op: ops.LineConv, sources: Value | None = None, other: Value | None = None
    ) -> Value:
        width = op.dense.outputs * (1 if op.pools else op.positions)
        return self._add(op, (x, sources, other), ((sources or x).axis, width))[0]

    def bi_lstm(self, x: Value, windows: Value, forward: Dense, backward: Dense) -> Value:
        op = ops.BiLstm(forward, backward)
        return self._add(op, (x, windows), (x.axis, forward.outputs // 2))[0]

    def lstm(
        self, gates: Value, state: Value, recurrent: Dense, rectified: bool = False
    ) -> tuple[Value, ...]:
        shapes = (gates.axis, gates.width // 4), (state.axis, state.width)
        return self._add(ops.Lstm(recurrent, rectified), (gates, state), *shapes)

    def attention(
        self, q: Value, k: Value, v: Value, heads: int, key_bias: Value | None = None
    ) -> Value:
        return self._add(ops.Attention(heads), (q, k, v, key_bias), (q.axis, q.width))[0]

    def relative_attention(
        self, q: Value, k: Value, v: Value, windows: Value, op: ops.RelativeAttention
    ) -> Value:
        return self._add(op, (q, k, v, windows), (q.axis, q.width))[0]

    def local_attention(
        self, q: Value, k: Value, v: Value, past: Value, op: ops.LocalAttention
    ) -> tuple[Value, ...]:
        return self._add(op, (q, k, v, past), (q.axis, q.width), (q.axis, past.width))

    def draw(self, name: str, logits: Value, sampling: Value, table: Tensor) -> Value:
        """The code is an output of the graph, by this name. Its row is returned."""
        code = self.ints(name, logits.axis)
        row = Value(f"{name}.row", logits.axis, table.shape[1])
        self._nodes.append(Node(ops.Draw(table), (logits, sampling), (code, row), self.part))
        self._outputs.append(code)
        return row

    def add(self, a: Value, b: Value) -> Value:
        return self._add(ops.Join(), (a, b), (a.axis, a.width))[0]

    def transducer(self, x: Value, op: ops.Transducer) -> None:
        """End a graph, with inputs and outputs of the names that the op gives them."""
        inputs = (
            x,
            self.ints("windows", x.axis),
            self.floats("bias", "bias", op.embedding.shape[0]),
            self.ints("guides", "guides", 3),
            self.floats("bonuses", "guides"),
        )
        outputs = (
            self.ints("tokens", x.axis, op.max_symbols),
            self.ints("durations", x.axis, op.max_symbols),
            self.floats("logprobs", x.axis, op.max_symbols),
        )
        self._nodes.append(Node(op, inputs, outputs, self.part))
        self._outputs += outputs

    def cache_write(
        self,
        cache: CacheSpec,
        layer: int,
        k: Value,
        v: Value,
        slots: Value,
        positions: Value,
        key_bias: Value | None = None,
    ) -> None:
        self._add(ops.CacheWrite(cache, layer), (k, v, slots, positions, key_bias))

    def cached_attention(
        self, cache: CacheSpec, layer: int, q: Value, slots: Value, key_counts: Value
    ) -> Value:
        op = ops.CachedAttention(cache, layer)
        return self._add(op, (q, slots, key_counts), (q.axis, q.width))[0]

    def attention_weights(
        self,
        cache: CacheSpec,
        layer: int,
        heads: tuple[int, ...],
        q: Value,
        slots: Value,
        key_counts: Value,
    ) -> Value:
        op = ops.AttentionWeights(cache, layer, heads)
        return self._add(op, (q, slots, key_counts), (q.axis, len(heads) * cache.capacity))[0]

    def logits(self, x: Value, table: Tensor) -> Value:
        return self._add(ops.Logits(table), (x,), (x.axis, table.shape[0]))[0]

    def top_tokens(
        self, x: Value, table: Tensor, candidates: int, screenable: int, needs_mass: bool = True
    ) -> None:
        """End a graph. Its inputs and outputs are those that `selection` makes and reads."""
        inputs = (
            x,
            self.ints("requests", x.axis, REQUEST_WIDTH),
            self.floats("sampling", x.axis, 2),
            self.ints("bias_tokens", "biases"),
            self.floats("bias_values", "biases"),
        )
        width = RANGES * (candidates + 1)
        outputs = (
            Value("ids", x.axis, width, integer=True),
            Value("logprobs", x.axis, width),
            Value("summary", x.axis, SUMMARY_WIDTH),
        )
        op = ops.TopTokens(table, candidates, screenable, needs_mass)
        self._nodes.append(Node(op, inputs, outputs, self.part))
        self._outputs += outputs


def dense(name: str, *shape: int, bias: bool = True) -> Dense:
    """The checkpoint's `name.weight` and `name.bias`."""
    return Dense(
        Tensor(f"{name}.weight", shape), Tensor(f"{name}.bias", shape[:1]) if bias else None
    )
