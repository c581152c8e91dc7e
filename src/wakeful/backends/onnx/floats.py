"""Runs a float graph of fixed shape on any number of rows, by padding, masking and repeating."""

from collections.abc import Callable, Iterator, Mapping
from itertools import pairwise
from threading import Lock
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wakeful.backends.onnx.cache import OnnxCache
from wakeful.backends.onnx.lowering import port_names, writer_before
from wakeful.backends.onnx.runtimes import OnnxSession
from wakeful.backends.onnx.windows import links, separable_runs
from wakeful.errors import DeviceError
from wakeful.graph import ops
from wakeful.graph.protocols import State
from wakeful.graph.structure import Arrays, Graph, Node, Value, window_slices

_SIZES = (0.25, 0.375, 0.625, 1.0)  # as shares of the typical rows: a whole window
_DECODE_ROWS = 4  # a prompt's opening or a short draft, all of one sequence
_MASKED = -1e4  # within f16, with room for a score

Values = dict[Value, NDArray[Any]]


def _cache(state: State, op: ops.CacheOp) -> OnnxCache:
    cache = state[op.cache.name]
    assert isinstance(cache, OnnxCache)
    return cache


def _column(values: Values, value: Value | None) -> NDArray[Any]:
    """A value's one column. An absent bias is zero."""
    return values[value][:, 0] if value else np.zeros(1, np.float32)


def _needs_all_rows(op: ops.Op) -> bool:
    if isinstance(op, ops.Conv1d):
        return (op.dense.weight.shape[2], op.stride, op.padding) != (1, 1, 0)
    return isinstance(op, ops.Attention)


def _padded_sources(sources: NDArray[Any], first: int, size: int) -> NDArray[np.int32]:
    """`[taps, size]`, counted from the row `first`. Padding reads the row `size`."""
    own = np.where(sources < 0, size, sources - first)
    padded = np.pad(own, ((0, size - len(own)), (0, 0)), constant_values=size)
    return np.ascontiguousarray(padded.T, np.int32)


def _window_mask(windows: NDArray[Any], size: int) -> NDArray[np.float32]:
    """`[1, size, size]`. The padding is one more window."""
    mask = np.full((1, size, size), _MASKED, np.float32)
    for rows in (*window_slices(windows), slice(len(windows), size)):
        mask[0, rows, rows] = 0
    return mask


class FloatPiece:
    """Nodes whose inputs are all on one axis. All sizes but the smallest compile on first use."""

    def __init__(self, piece: Graph, compile: Callable[[Mapping[str, int]], OnnxSession]) -> None:
        self._piece, self._compile, self._ports = piece, compile, port_names(piece)
        self._axis = piece.inputs[0].axis
        reading = ops.CachedAttention | ops.AttentionWeights
        self._readers = [node for node in piece.nodes if isinstance(node.op, reading)]
        self._is_whole = any(_needs_all_rows(node.op) for node in piece.nodes)
        self._links = links(piece)
        typical = piece.typical_rows[self._axis]
        self._sizes = sorted({min(typical, -(-int(typical * s) // 8) * 8) for s in _SIZES} - {0})
        is_rowwise = not (self._is_whole or self._links)
        if self._readers or (is_rowwise and typical <= 2 * _DECODE_ROWS):
            self._sizes = [_DECODE_ROWS]
        self._sessions: dict[int, OnnxSession] = {}
        self._lock = Lock()
        self._session(self._sizes[0])

    def _rows(self, count: int) -> dict[str, int]:
        return self._piece.rows({value.name: np.empty((count, 0)) for value in self._piece.inputs})

    def _session(self, size: int) -> OnnxSession:
        with self._lock:
            if size not in self._sessions:
                has_work = any(node.outputs for node in self._piece.nodes)
                self._sessions[size] = self._compile(self._rows(size)) if has_work else lambda _: {}
            return self._sessions[size]

    def run(self, state: State, *arrays: NDArray[Any]) -> list[NDArray[Any]]:
        inputs = dict(zip(self._piece.inputs, arrays, strict=True))
        parts = [
            self._run_once({v: array[rows] for v, array in inputs.items()}, rows.start, state)
            for rows in self._groups(inputs)
        ]
        return [np.concatenate([part[out] for part in parts]) for out in self._piece.outputs]

    def _groups(self, inputs: Values) -> Iterator[slice]:
        """Runs of rows that fit a graph, and read one slot of each cache."""
        count = len(inputs[self._piece.inputs[0]])
        largest = self._sizes[-1]
        if self._is_whole and count > largest:
            raise DeviceError(f"{count} rows are more than the {largest} that it was compiled for")
        if self._links:
            yield from separable_runs(self._piece, inputs, largest)
            return
        slots = (_column(inputs, node.inputs[1]) for node in self._readers)
        edges = {0, count, *(int(at) + 1 for own in slots for at in np.flatnonzero(np.diff(own)))}
        for begin, end in pairwise(sorted(edges)):
            yield from (slice(at, min(end, at + largest)) for at in range(begin, end, largest))

    def _run_once(self, values: Values, first_row: int, state: State) -> Values:
        count = len(values[self._piece.inputs[0]])
        size = next(size for size in self._sizes if size >= count)
        real, padded = self._rows(count), self._rows(size)
        feeds: Arrays = {
            self._ports[value]: _padded_sources(values[value], first_row, size)
            if isinstance(op, ops.DepthwiseConv)
            else _window_mask(values[value], size)
            for value, op in self._links.items()
        }
        for index, node in enumerate(self._piece.nodes):
            if not isinstance(node.op, ops.CacheWrite) or self._readers:
                given = (v for v in node.inputs if v and v in values and not v.integer)
                for value in given:
                    feeds[self._ports[value]] = np.pad(values[value], ((0, size - count), (0, 0)))
            first = node.inputs[0]
            assert first is not None
            is_real = np.arange(padded[first.axis]) < real[first.axis]
            if isinstance(node.op, ops.Conv1d) and first not in values:
                feeds[f"is_real_{index}"] = is_real[:, None].astype(np.float32)
            elif isinstance(node.op, ops.Attention):
                feeds[f"mask_{index}"] = np.where(is_real, 0, _MASKED).astype("f4")[None, None]
            elif node in self._readers:
                feeds |= self._cache_feeds(index, node, values, state, size)
        results = self._session(size)(feeds)
        made = {v: results[self._ports[v]][: real[v.axis]] for v in self._piece.outputs}
        if not all(np.isfinite(array).all() for array in made.values()):
            raise DeviceError("its result is not finite; the model may overflow f16")
        for node in self._piece.nodes:
            if isinstance(node.op, ops.CacheWrite):
                _write(node, node.op, values | made, state)
        return made

    def _cache_feeds(
        self, index: int, node: Node, values: Values, state: State, size: int
    ) -> Arrays:
        op = node.op
        assert isinstance(op, ops.CacheOp)
        cache, slot = _cache(state, op), _column(values, node.inputs[1])[0]
        positions, bias = np.arange(op.cache.capacity), cache.biases[slot, op.layer].copy()
        if new := writer_before(self._piece, index):
            slots, written, new_bias = (_column(values, value) for value in new.inputs[2:])
            bias[written[slots == slot]] = _MASKED  # what the slot held there before
            added = np.where(slots == slot, new_bias, _MASKED)
            bias = np.append(bias, np.pad(added, (0, size - len(added)), constant_values=_MASKED))
            positions = np.append(positions, np.pad(written, (0, size - len(written))))
        counts = _column(values, node.inputs[2])
        counts = np.pad(counts, (0, size - len(counts)), mode="edge")[:, None]
        feeds = {
            f"mask_{index}": np.where(positions < counts, bias, _MASKED).astype(np.float32)[None],
            f"keys_{index}": cache.keys[slot, op.layer],
        }
        if isinstance(op, ops.CachedAttention):
            feeds[f"values_{index}"] = cache.values[slot, op.layer]
        return feeds


def _write(node: Node, op: ops.CacheWrite, values: Values, state: State) -> None:
    cache, shape = _cache(state, op), (-1, op.cache.heads, op.cache.head_size)
    keys, entries = (values[value].reshape(shape) for value in node.inputs[:2] if value)
    slots, positions, bias = (_column(values, value) for value in node.inputs[2:])
    cache.keys[slots, op.layer, :, :, positions] = keys
    cache.values[slots, op.layer, :, positions] = entries
    cache.biases[slots, op.layer, positions] = bias
