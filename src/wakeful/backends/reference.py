"""Plain NumPy. This file defines what each op means; every other back end is tested against it."""

from collections.abc import Callable
from functools import cache, partial
from itertools import zip_longest
from math import prod
from typing import Any, assert_never

import numpy as np
from numpy.typing import NDArray

from wakeful.backends.interpreter import Interpreter, NodeCall
from wakeful.formats import bfp16, static
from wakeful.formats.operands import OperandLayout
from wakeful.graph import ops
from wakeful.graph.cost import operations
from wakeful.graph.protocols import Buffer, State, Weights
from wakeful.graph.selection import select
from wakeful.graph.structure import Floats, Graph, Node, window_slices
from wakeful.weights.dense import split_outputs

Array = NDArray[Any]
Read = Callable[[ops.Tensor], Floats]


def erf(x: Array) -> Array:
    """Abramowitz and Stegun 7.1.26, to 1.5e-7. NumPy has none."""
    t = 1 / (1 + 0.3275911 * np.abs(x))
    series = np.polyval([1.061405429, -1.453152027, 1.421413741, -0.284496736, 0.254829592, 0], t)
    return np.asarray(np.sign(x) * (1 - series * np.exp(-x * x)))


def activate(x: Array, activation: ops.Activation) -> Array:
    match activation:
        case "none":
            return x
        case "gelu":
            return np.asarray(x * (1 + erf(x / np.sqrt(2))) / 2)
        case "relu":
            return np.asarray(np.maximum(x, 0))
        case "silu":
            return np.asarray(x * sigmoid(x))
    assert_never(activation)


def affine(x: Array, dense: ops.Dense, read: Read) -> Array:
    product = x @ read(dense.weight).reshape(dense.outputs, -1).T
    return product + read(dense.bias) if dense.bias else product


def unfold(op: ops.Conv1d, x: Array) -> Array:
    """`[rows, taps, channels]`."""
    taps = op.dense.weight.shape[2]
    padded = np.pad(x, ((op.padding, op.padding), (0, 0)))
    sources = np.arange(op.output_rows(len(x)))[:, None] * op.stride + np.arange(taps)
    return np.asarray(padded[sources])


def conv1d(op: ops.Conv1d, read: Read, x: Array) -> Array:
    windows = unfold(op, x).transpose(0, 2, 1).reshape(-1, ops.product_shape(op)[0])
    return activate(affine(windows, op.dense, read), op.activation)


def operand(op: ops.Operand, read: Read, x: Array) -> Array:
    width = ops.product_shape(op.of)[0]
    if isinstance(op.of, ops.Conv1d):
        x = unfold(op.of, x).reshape(-1, width)
    if op.format == "bfp16":
        matrix = np.concatenate([read(part.weight) for part in ops.matrices_of(op.of)])
        x = x[:, bfp16.channel_order(matrix.swapaxes(1, -1).reshape(-1, width))]
    return OperandLayout(op.format, width, op.terms, op.sub_rows).encode(x)


def epilogue(op: ops.ProductOp, read: Read, sums: Array, *residuals: Array | None) -> list[Array]:
    parts, results = ops.matrices_of(op), []
    for part, own in zip(parts, split_outputs(sums, parts), strict=True):
        own = own[:, : part.outputs]
        if isinstance(op, ops.StaticLinear):
            _, gains, units = static.quantize(read(part.weight))
            own = np.rint(own.view(np.int32) * gains) * units * op.step
        results.append(own + read(part.bias) if part.bias else own)
    if isinstance(op, ops.GatedLinear):
        gate, up = results
        return [sigmoid(gate) * (1 if op.sigmoid else gate) * up]
    if not isinstance(op, ops.StaticLinear):
        results = [activate(result, op.activation) for result in results]
    return [x if added is None else x + added for x, added in zip_longest(results, residuals)]


def depthwise_conv(op: ops.DepthwiseConv, read: Read, x: Array, sources: Array) -> Array:
    padded = np.pad(x, ((0, 1), (0, 0)))  # which -1 reads
    mixed = np.einsum("rtc,ct->rc", padded[sources], read(op.dense.weight)[:, 0])
    return activate(mixed + read(op.dense.bias) if op.dense.bias else mixed, op.activation)


def line_conv(
    op: ops.LineConv, read: Read, x: Array, sources: Array | None, other: Array | None
) -> Array:
    named = x[:, None] if sources is None else np.pad(x, ((0, 1), (0, 0)))[sources]
    rows, taps, width = named.shape
    lines = named.reshape(rows, taps, op.runs, width // op.runs).swapaxes(1, 2)
    lines = np.pad(lines.reshape(rows, taps * width), ((0, 0), (op.padding, op.padding)))
    patches = np.arange(op.positions)[:, None] * op.stride + np.arange(op.dense.weight.shape[1])
    y = affine(lines[:, patches], op.dense, read)
    if op.pools:
        return np.asarray((y if op.ending == "largest" else np.abs(y)).max(axis=1))
    y = y.reshape(rows, op.positions * op.dense.outputs)
    if other is not None:
        y = y * sigmoid(other) if op.ending == "gate" else y + other
    return activate(y, "relu" if op.ending == "relu" else "none")


def rectify(op: ops.Rectify, read: Read, x: Array) -> Array:
    y = x * read(op.scale) + read(op.shift)
    return np.where(y > 0, y, op.slope * y)


def moments(op: ops.Moments, x: Array, spans: Array) -> Array:
    found = np.empty((len(spans), 2, x.shape[1]))
    for row, (first, end) in zip(found, spans, strict=True):
        row[:] = x[first:end].mean(axis=0), x[first:end].std(axis=0, ddof=int(end - first > 1))
    return found[:, : 1 + op.with_deviations]


def merge_rows(op: ops.MergeRows, x: Array, log_sizes: Array) -> list[Array]:
    sizes, units = np.exp(log_sizes[:, 0]), x / np.linalg.norm(x, axis=1, keepdims=True)
    costs = (1 - np.vecdot(units[:-1], units[1:])) / (1 / sizes[:-1] + 1 / sizes[1:])
    seconds: set[int] = set()
    for row in costs.argsort(kind="stable").tolist():
        if len(x) - len(seconds) > op.output_rows(len(x)) and not seconds & {row, row + 1, row + 2}:
            seconds.add(row + 1)
    starts = np.array([row for row in range(len(x)) if row not in seconds], int)
    totals = np.add.reduceat(sizes, starts)[:, None]
    return [np.add.reduceat(x * sizes[:, None], starts) / totals, np.log(totals)]


def layer_norm(op: ops.LayerNorm, read: Read, x: Array) -> Array:
    normal = (x - x.mean(1, keepdims=True)) / np.sqrt(x.var(1, keepdims=True) + op.epsilon)
    return np.asarray(normal * read(op.weight) + read(op.bias))


def rms_norm(op: ops.RmsNorm, read: Read, x: Array) -> Array:
    groups = x.reshape(-1, *op.weight.shape)
    normal = groups / np.sqrt(np.square(groups).mean(1, keepdims=True) + op.epsilon)
    return np.asarray(normal * read(op.weight))


def rope(x: Array, rope_table: Array) -> Array:
    first, second = np.split(by_head(x, x.shape[1] // rope_table.shape[1]), 2, axis=2)
    cos, sin = np.split(rope_table, 2, axis=1)
    return np.dstack([first * cos - second * sin, second * cos + first * sin]).transpose(1, 0, 2)


def sigmoid(x: Array) -> Array:
    return np.asarray((1 + np.tanh(x / 2)) / 2)


def short_conv(op: ops.ShortConv, read: Read, *inputs: Array) -> list[Array]:
    projected, history, earlier, kept = inputs
    b, c, x = np.split(projected, 3, axis=1)
    sources = np.vstack([history, b * x])
    windows = sources[np.column_stack([earlier, len(history) + np.arange(len(x))])]
    mixed = np.einsum("rtc,ct->rc", windows, read(op.dense.weight)[:, 0])
    return [c * (mixed + read(op.dense.bias) if op.dense.bias else mixed), sources[kept[:, 0]]]


def static_linear(dense: ops.Dense, read: Read, levels: Array, step: float) -> Array:
    weights = static.quantize(read(dense.weight))
    result = np.rint(levels @ weights.levels.T.astype(np.float64) * weights.gains)
    return np.asarray(result * weights.units * step + (read(dense.bias) if dense.bias else 0))


def lstm_cell(gates: Array, cell: Array) -> tuple[Array, Array]:
    admit, keep, candidate, emit = np.split(gates, 4)
    cell = sigmoid(keep) * cell + sigmoid(admit) * np.tanh(candidate)
    return sigmoid(emit) * np.tanh(cell), cell


def lstm(op: ops.Lstm, read: Read, gates: Array, state: Array) -> list[Array]:
    hidden, cell = np.split(state[0], 2)
    rows = np.empty((len(gates), len(hidden)))
    for index, row in enumerate(gates):
        hidden, cell = lstm_cell(row + affine(hidden, op.recurrent, read), cell)
        rows[index] = hidden
    return [np.maximum(rows, 0) if op.rectified else rows, np.concatenate([hidden, cell])[None]]


def bi_lstm(op: ops.BiLstm, read: Read, x: Array, windows: Array) -> Array:
    found = np.empty((len(x), 2, op.forward.outputs // 4))
    for rows in window_slices(windows):
        for direction, (gates, step) in enumerate([(op.forward, 1), (op.backward, -1)]):
            hidden, cell = np.zeros((2, found.shape[2]), np.float32)
            for row in range(rows.start, rows.stop)[::step]:
                hidden, cell = lstm_cell(affine(np.append(x[row], hidden), gates, read), cell)
                found[row, direction] = hidden
    return found


def by_head(x: Array, heads: int) -> Array:
    return x.reshape(len(x), heads, x.shape[1] // heads).transpose(1, 0, 2)


def softmax_weights(q: Array, k: Array, bias: Array | float, heads: int) -> Array:
    """`[heads, queries, keys]`."""
    scores = by_head(q, heads) @ by_head(k, heads).transpose(0, 2, 1)
    scores = scores * (q.shape[1] // heads) ** -0.5 + bias
    weights = np.exp(scores - scores.max(2, keepdims=True, initial=-np.inf))
    return np.asarray(weights / weights.sum(2, keepdims=True))


def attention(q: Array, k: Array, v: Array, bias: Array | float, heads: int) -> Array:
    mixed = softmax_weights(q, k, bias, heads) @ by_head(v, heads)
    return mixed.transpose(1, 0, 2).reshape(q.shape)


def relative_attention(op: ops.RelativeAttention, read: Read, *inputs: Array) -> Array:
    *projections, windows = inputs
    mixed = np.empty_like(projections[0])
    for rows in window_slices(windows):
        q, k, v = (x[rows] for x in projections)
        at = np.arange(len(q))
        distances = at - at[:, None] + op.max_rows - 1  # [queries, keys]
        by_distance = by_head(q, op.heads) @ by_head(read(op.table), op.heads).transpose(0, 2, 1)
        by_distance += read(op.bias).T[:, None]
        bias = by_distance[:, at[:, None], distances] * (q.shape[1] // op.heads) ** -0.5
        mixed[rows] = attention(q, k, v, bias, op.heads)
    return mixed


def grouped_attention(query: Array, keys: Array, values: Array, bias: Any, size: int) -> Array:
    """One row's. The members of a group take turns, as if they were rows."""
    heads = keys.shape[1] // size
    members = query.reshape(heads, -1, size).swapaxes(0, 1)
    mixed = attention(members.reshape(len(members), -1), keys, values, bias, heads)
    return mixed.reshape(members.shape).swapaxes(0, 1).ravel()


def local_attention(
    op: ops.LocalAttention, q: Array, k: Array, v: Array, past: Array
) -> list[Array]:
    entries, mixed = np.vstack([past, np.hstack([k, v])]), np.empty_like(q)
    for row, query in enumerate(q):
        keys, values = np.hsplit(entries[: len(past) + row + 1][-op.window :], 2)
        mixed[row] = grouped_attention(query, keys, values, 0.0, op.head_size)
    return [mixed, entries[len(past) :]]


def draw(logits: Array, temperature: float, top_k: float, uniform: float) -> int:
    if not temperature > 0:
        return int(logits.argmax())
    floor = np.sort(logits)[-int(top_k)] if 1 <= top_k < len(logits) else -np.inf
    weights = np.where(logits >= floor, np.exp((logits - logits.max()) / temperature), 0)
    running = weights.cumsum(dtype=np.float64)
    return int(np.searchsorted(running, uniform * running[-1], "right"))


def transducer(op: ops.Transducer, read: Read, *inputs: Array) -> list[Array]:
    x, windows, (bias,), guides, bonuses = inputs
    tokens = np.full((len(x), op.max_symbols), -1)
    durations, logprobs = np.zeros((2, *tokens.shape))

    def predict(token: int, state: Array) -> Array:
        below = read(op.embedding)[token]
        for layer, own in zip(op.lstm, state, strict=True):
            own[:] = lstm_cell(affine(np.append(below, own[0]), layer, read), own[1])
            below = own[0]
        return affine(below, op.projector, read)

    for rows in window_slices(windows):
        state = np.zeros((len(op.lstm), 2, x.shape[1]), np.float32)  # hidden rows and cells
        prediction, row, symbols, guide = predict(op.blank, state), rows.start, 0, 0
        while row < rows.stop:
            scores = affine(np.maximum(x[row] + prediction, 0), op.joint, read)
            logits, token = scores[: len(bias)], int((scores[: len(bias)] + bias).argmax())
            while guide < len(guides) and guides[guide, 1] <= row:
                guide += 1
            if guide < len(guides) and guides[guide, 0] <= row:
                wanted = guides[guide, 2]
                if logits[wanted] + bonuses[guide, 0] > logits[token] + bias[token]:
                    token = wanted
                guide += int(token == wanted)
            duration = op.durations[scores[len(bias) :].argmax()]
            if token != op.blank:
                tokens[row, symbols], durations[row, symbols] = token, duration
                logprobs[row, symbols] = logits[token] - np.logaddexp.reduce(logits, dtype=float)
                prediction = predict(token, state)
                symbols += 1
            if duration or token == op.blank or symbols == op.max_symbols:
                row, symbols = row + max(duration, 1), 0
    return [tokens, durations, logprobs]


def top_tokens(op: ops.TopTokens, read: Read, *inputs: Array) -> list[Array]:
    x, requests, sampling, bias_tokens, bias_values = inputs
    logits = (x @ read(op.table).T).astype(np.float64)
    owners = np.repeat(np.arange(len(x)), np.diff(requests[:, -1], prepend=0))
    np.add.at(logits, (owners, bias_tokens[: len(owners), 0]), bias_values[: len(owners), 0])
    rows = [select(op.candidates, *row) for row in zip(logits, requests, sampling, strict=True)]
    return [np.array([row[column] for row in rows]) for column in range(3)]


class ReferenceCache:
    def __init__(self, spec: ops.CacheSpec, slots: int) -> None:
        shape = (slots, spec.layers, spec.capacity)
        self.keys = np.zeros((*shape, spec.width), np.float32)
        self.values = np.zeros(self.keys.shape, np.float32)
        self.biases = np.zeros(shape, np.float32)

    def copy_slot(self, source: int, target: int, count: int) -> None:
        for array in (self.keys, self.values, self.biases):
            array[target, :, :count] = array[source, :, :count]


def use_cache(op: ops.CacheOp, buffer: Buffer, *inputs: Any) -> list[Array]:
    assert isinstance(buffer, ReferenceCache)
    if isinstance(op, ops.CacheWrite):
        keys, values, slots, positions, bias = inputs
        at = slots[:, 0], op.layer, positions[:, 0]
        buffer.keys[at], buffer.values[at] = keys, values
        buffer.biases[at] = 0 if bias is None else bias[:, 0]
        return []
    rows = []
    for query, (slot,), (count,) in zip(*inputs, strict=True):
        seen = slot, op.layer, slice(count)
        keys, values, bias = buffer.keys[seen], buffer.values[seen], buffer.biases[seen]
        if isinstance(op, ops.AttentionWeights):
            weights = softmax_weights(query[None], keys, bias, op.cache.heads)[list(op.heads), 0]
            rows.append(np.pad(weights, ((0, 0), (0, op.cache.capacity - count))))
        else:
            rows.append(grouped_attention(query, keys, values, bias, op.cache.head_size))
    return [np.array(rows)]


def evaluate(op: ops.Op, read: Read, state: State, *inputs: Any) -> list[Array]:
    x = inputs[0]
    match op:
        case ops.Embed():
            rows = read(op.table)[x[:, 0]]
            return [rows if inputs[1] is None else np.where(x < 0, inputs[1], rows)]
        case ops.AddPositions():
            return [x + read(op.table)[inputs[1][:, 0]]]
        case ops.TakeRows():
            return [x[inputs[1][:, 0]]]
        case ops.Peaks():
            return [x.reshape(len(x), op.groups, x.shape[1] // op.groups).argmax(axis=2)]
        case ops.MergeRows():
            return merge_rows(op, *inputs)
        case ops.LayerNorm():
            return [layer_norm(op, read, x)]
        case ops.RmsNorm():
            return [rms_norm(op, read, x)]
        case ops.Rectify():
            return [rectify(op, read, np.hstack(inputs))]
        case ops.InstanceNorm():
            return [rectify(op.then, read, (x - x.mean(0)) / np.sqrt(x.var(0) + op.epsilon))]
        case ops.Moments():
            return [moments(op, *inputs)]
        case ops.Rope():
            return [rope(*inputs)]
        case ops.Magnitude():
            return [np.hypot(*np.split(x, 2, axis=1)) ** (2 if op.squared else 1)]
        case ops.Linear():
            return [
                activate(affine(x, part, read), op.activation) + (0 if added is None else added)
                for part, added in zip(op.parts, inputs[1:], strict=True)
            ]
        case ops.GatedLinear():
            gate = affine(x, op.gate, read)
            return [sigmoid(gate) * (1 if op.sigmoid else gate) * affine(x, op.up, read)]
        case ops.ShortConv():
            return short_conv(op, read, *inputs)
        case ops.Conv1d():
            return [conv1d(op, read, x)]
        case ops.Lstm():
            return lstm(op, read, *inputs)
        case ops.Attention():
            q, k, v, bias = inputs
            return [attention(q, k, v, 0.0 if bias is None else bias[:, 0], op.heads)]
        case ops.DepthwiseConv():
            return [depthwise_conv(op, read, *inputs)]
        case ops.LineConv():
            return [line_conv(op, read, *inputs)]
        case ops.BiLstm():
            return [bi_lstm(op, read, *inputs)]
        case ops.RelativeAttention():
            return [relative_attention(op, read, *inputs)]
        case ops.LocalAttention():
            return local_attention(op, *inputs)
        case ops.Draw():
            codes = np.array([draw(row, *own) for row, own in zip(*inputs, strict=True)], int)
            return [codes[:, None], read(op.table)[codes]]
        case ops.Transducer():
            return transducer(op, read, *inputs)
        case ops.TopTokens():
            return top_tokens(op, read, *inputs)
        case ops.Logits():
            return [x @ read(op.table).T]
        case ops.Quantize():
            return [np.clip(np.rint(x / op.step), -static.INPUT_LIMIT, static.INPUT_LIMIT)]
        case ops.StaticLinear():
            return [static_linear(part, read, x, op.step) for part in op.parts]
        case ops.OutlierLinear():
            limit = op.step * static.INPUT_LIMIT
            return [(x - np.clip(x, -limit, limit)) @ read(part).T for part in op.parts]
        case ops.Join():
            return [x * sigmoid(x) * inputs[1] if op.gated else x + inputs[1]]
        case ops.Operand():
            return [operand(op, read, x)]
        case ops.Epilogue():
            return epilogue(op.of, read, *inputs)
        case ops.CacheOp():
            return use_cache(op, state[op.cache.name], *inputs)


class ReferenceBackend:
    name = "reference"
    timeout_seconds = np.inf
    _OPERATIONS_PER_SECOND = 2e10

    def declines(self, node: Node) -> str | None:
        return None

    def estimate(self, segment: Graph) -> float:
        work = sum(operations(node, segment.typical_rows) for node in segment.nodes)
        return work / self._OPERATIONS_PER_SECOND

    def footprint(self, held: Graph | ops.CacheSpec) -> int:
        if isinstance(held, ops.CacheSpec):
            return 4 * held.values_per_slot
        return 4 * sum(prod(tensor.shape) for tensor in held.tensors)

    def allocate(self, spec: ops.CacheSpec, slots: int) -> ReferenceCache:
        return ReferenceCache(spec, slots)

    def compile(self, segment: Graph, weights: Weights) -> Interpreter:
        read = cache(weights.read)
        calls = [
            NodeCall(node.inputs, node.outputs, partial(evaluate, node.op, read), needs_rows=False)
            for node in segment.nodes
        ]
        return Interpreter(segment, calls)
