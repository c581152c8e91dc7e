"""A segment on the device: run as it comes, as a batch of windows, or replayed."""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import lru_cache, partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from wakeful.backends.torch.cache import Seated, TorchCache
from wakeful.backends.torch.lowering import lower, rotations
from wakeful.backends.torch.replay import Replays
from wakeful.backends.torch.selection import top_tokens
from wakeful.backends.torch.shapes import Shape, attending_nodes, fix_shape, seating_name
from wakeful.backends.torch.weights import DeviceWeights
from wakeful.errors import DeviceMemoryError
from wakeful.graph import ops
from wakeful.graph.protocols import Scratch, State
from wakeful.graph.structure import Arrays, Graph, Node, Step, Value

_MAX_REPLAYED_ROWS = 64  # with more, starting the kernels is a small part of the time
# These take a batch's steps one by one.
_ACROSS_ROWS = (
    ops.Conv1d,
    ops.DepthwiseConv,
    ops.Attention,
    ops.LocalAttention,
    ops.RelativeAttention,
    ops.TakeRows,
    ops.Transducer,
)

Tensors = dict[str, Tensor]


@contextmanager
def clear_memory_errors(device: torch.device, doing: str) -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:  # only CUDA's allocator has a class for it
        if not any(sign in str(error) for sign in ("out of memory", "can't allocate memory")):
            raise
        advice = "use a smaller model, batch size or context length, or free its memory"
        raise DeviceMemoryError(f"{device} ran out of memory {doing}; {advice}") from None


def _cache(state: State, spec: ops.CacheSpec) -> TorchCache:
    cache = state[spec.name]
    assert isinstance(cache, TorchCache)
    return cache


class TorchProgram:
    def __init__(self, segment: Graph, weights: DeviceWeights) -> None:
        self._segment, self._device, self._dtype = segment, weights.device, weights.dtype
        self._attending = attending_nodes(segment)
        self._kernels = [self._kernel(node, weights) for node in segment.nodes]
        self._last_reads = segment.last_reads([node.inputs for node in segment.nodes])
        self._writes = {
            (node.op.cache, positions)
            for node in segment.nodes
            if isinstance(node.op, ops.CacheWrite) and (positions := node.inputs[3])
        }
        self._decodes = any(isinstance(node.op, ops.TopTokens) for node in segment.nodes)

    def _kernel(self, node: Node, weights: DeviceWeights) -> Callable[..., Sequence[Tensor]] | None:
        if isinstance(node.op, ops.TopTokens):
            return partial(top_tokens, weights.table(node.op.table), node.op.candidates)
        return None if isinstance(node.op, ops.CacheOp) else lower(node.op, weights)

    def run(self, step: Step, state: State, scratch: Scratch) -> Arrays:
        segment, start = self._segment, time.perf_counter()
        rows = segment.rows(step)
        is_replayed = self._decodes and rows.get("rows", 0) <= _MAX_REPLAYED_ROWS
        shape, arrays = fix_shape(segment, self._attending, step, pads=is_replayed)
        compute = partial(self._compute, shape=shape, state=state)
        with torch.no_grad(), clear_memory_errors(self._device, f"in {segment.name}"):
            self._reserve(step, state)
            if is_replayed:
                if "torch" not in scratch.memory:
                    scratch.memory["torch"] = Replays(self._device)
                caches = [_cache(state, spec) for spec in segment.caches]
                key = self, shape, *((c, c.length, c.has_biases) for c in caches)
                found = scratch.memory["torch"].run(key, arrays, compute)
            else:
                outputs = compute({name: self._tensor(array) for name, array in arrays.items()})
                found = {name: tensor.cpu().numpy() for name, tensor in outputs.items()}
        if scratch.observer:  # single ops cannot be timed without stalling the device
            share = (time.perf_counter() - start) / len(segment.nodes)
            scratch.observer(segment, step, [share] * len(segment.nodes))
        return {value.name: found[value.name][: rows[value.axis]] for value in segment.outputs}

    def run_batch(self, steps: Sequence[Mapping[str, Any]], state: State) -> list[dict[str, Any]]:
        """The steps' rows share each matmul. Outputs stay on the device, and may be inputs."""
        segment, counts = self._segment, [self._segment.rows(step) for step in steps]
        sizes = {axis: [rows[axis] for rows in counts] for axis in counts[0]}

        def tensor(step: Mapping[str, Any], value: Value) -> Tensor:
            data = step[value.name]
            return data if isinstance(data, Tensor) else self._tensor(value.as_array(data))

        with torch.no_grad(), clear_memory_errors(self._device, f"in {segment.name}"):
            for step in steps:
                self._reserve(step, state)
            inputs = {v.name: torch.cat([tensor(s, v) for s in steps]) for v in segment.inputs}
            shape = Shape(rows=(), seatings=(), draws=False)
            outputs = self._compute(inputs, shape, state, sizes)
        split = {v.name: outputs[v.name].split(sizes[v.axis]) for v in segment.outputs}
        return [{name: parts[at] for name, parts in split.items()} for at in range(len(steps))]

    def _reserve(self, step: Mapping[str, Any], state: State) -> None:
        for spec, positions in self._writes:
            _cache(state, spec).reserve(int(np.max(step[positions.name], initial=0)) + 1)

    def _tensor(self, array: Any) -> Tensor:
        return torch.from_numpy(np.array(array, order="C")).to(self._device)

    def _compute(
        self, inputs: Tensors, shape: Shape, state: State, sizes: dict[str, list[int]] | None = None
    ) -> Tensors:
        """Run the nodes. A replayed step reads no value on the host: it follows from `shape`."""
        values, seated = dict(inputs), dict[str, Seated]()
        rotations_of = lru_cache(partial(rotations, dtype=self._dtype))  # layers share a table
        nodes = self._segment.nodes
        for node, kernel, spent in zip(nodes, self._kernels, self._last_reads, strict=True):
            given = [values[value.name] if value else None for value in node.inputs]
            if kernel is None:
                results = self._use_cache(node, state, shape, inputs, given, seated)
            elif isinstance(node.op, ops.Rope):
                results = kernel(given[0], rotations_of(given[1]))
            elif isinstance(node.op, ops.TopTokens):
                results = kernel(shape.draws, *given)
            elif sizes and isinstance(node.op, _ACROSS_ROWS):
                count = len(sizes[node.outputs[0].axis])
                parts = (
                    values[v.name].split(sizes[v.axis]) if v else [None] * count
                    for v in node.inputs
                )
                by_step = [kernel(*own) for own in zip(*parts, strict=True)]
                results = [torch.cat(output) for output in zip(*by_step, strict=True)]
            else:
                results = kernel(*given)
            values |= zip((value.name for value in node.outputs), results, strict=True)
            for value in spent:
                del values[value.name]
        return {
            v.name: values[v.name].to(torch.int32 if v.integer else torch.float32)
            for v in self._segment.outputs
        }

    def _use_cache(
        self,
        node: Node,
        state: State,
        shape: Shape,
        inputs: Tensors,
        given: list[Any],
        seated: dict[str, Seated],
    ) -> Sequence[Tensor]:
        op, slots = node.op, node.inputs[1]
        assert isinstance(op, ops.CacheOp) and slots
        cache = _cache(state, op.cache)
        if not len(given[0]):
            return [given[0].new_zeros((0, value.width)) for value in node.outputs]
        if isinstance(op, ops.CacheWrite):
            cache.write(op.layer, *given)
            return []
        name = seating_name(node)
        if name not in seated:
            places = inputs[f"{name} rows"], inputs[f"{name} seats"]
            seated[name] = Seated(dict(shape.seatings)[name], *places, given[2], cache.dtype)
        if isinstance(op, ops.AttentionWeights):
            return [cache.weights(op.layer, op.heads, given[0], seated[name])]
        return [cache.attend(op.layer, given[0], seated[name])]
