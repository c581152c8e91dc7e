"""A segment on the device: run as it comes, as a batch of windows, or replayed."""

import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from wakeful.backends.torch.arrays import DeviceArrays
from wakeful.backends.torch.kernels import Kernels, axis_of
from wakeful.backends.torch.replay import Replay, Tensors, loaded_replay
from wakeful.backends.torch.run import Run, cache_in
from wakeful.backends.torch.shapes import Shape, Shaper, padded
from wakeful.backends.torch.weights import DeviceWeights
from wakeful.errors import DeviceError, DeviceMemoryError
from wakeful.graph import ops
from wakeful.graph.protocols import Advance, Scratch, State
from wakeful.graph.structure import Arrays, Graph, Step, window_slices

_UNPADDED = "unpadded rows"  # for each row, itself; or for padding, the row that it repeats


@contextmanager
def clear_memory_errors(device: torch.device, doing: str) -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:  # only CUDA's allocator has a class for it
        if not any(sign in str(error) for sign in ("out of memory", "can't allocate memory")):
            raise
        advice = "use a smaller model, batch size or context length, or free its memory"
        raise DeviceMemoryError(f"{device} ran out of memory {doing}; {advice}") from None


def selected(device: torch.device) -> AbstractContextManager[object]:
    """Triton and CUDA graphs use the thread's current device, whichever the tensors are on."""
    return torch.cuda.device(device) if device.type == "cuda" else nullcontext()


class TorchProgram:
    def __init__(self, segment: Graph, weights: DeviceWeights, kernels: Kernels) -> None:
        self.arrays = DeviceArrays(weights.device)
        self._segment, self._shaper = segment, Shaper(segment, kernels.seat)
        self._kernels, self._tensor = (
            [kernels.lower(n, weights) for n in segment.nodes],
            kernels.tensor,
        )
        self._last_reads = segment.last_reads([node.inputs for node in segment.nodes])
        self._writes = {
            (node.op.cache, positions)
            for node in segment.nodes
            if isinstance(node.op, ops.CacheWrite) and (positions := node.inputs[3])
        }
        self._longest_windows = {
            windows.name: node.op.max_rows
            for node in segment.nodes
            if isinstance(node.op, ops.RelativeAttention) and (windows := node.inputs[3])
        }
        self._max_replayed_rows = kernels.max_replayed_rows(segment)

    def run(self, step: Step, state: State, scratch: Scratch) -> Arrays:
        with self._running([step], scratch):
            done = self._started(step, state, scratch)
            if isinstance(done, Replay):
                found = {name: stacked[0] for name, stacked in done.fetched().items()}
            else:
                found = {name: self.arrays.to_numpy(tensor) for name, tensor in done.items()}
        return self._unpadded(found, step)

    def run_batch(
        self, steps: Sequence[Mapping[str, Any]], state: State, scratch: Scratch
    ) -> list[dict[str, Any]]:
        with self._running(steps, scratch):
            if len(steps) > 1:
                return self._run_together(steps, state)
            done = self._started(steps[0], state, scratch)
            return [self._unpadded(done.outputs() if isinstance(done, Replay) else done, steps[0])]

    def run_ahead(
        self, step: Step, state: State, scratch: Scratch, advance: Advance, count: int
    ) -> Arrays:
        rows = self._segment.rows(step)
        with self._running([step] * count, scratch):
            given = self._given(step, state, count - 1)
            shape, inputs = self._shaper.fixed(given, pads=True, ahead=count - 1)
            extra = {name: array for name, array in step.items() if name not in given}
            extra[_UNPADDED] = np.arange(rows["rows"], dtype=np.int32)
            inputs |= {name: padded(own, dict(shape.rows)["rows"]) for name, own in extra.items()}
            found = self._replay(shape, inputs, state, scratch, advance).fetched(count)
        return {v.name: found[v.name][:, : rows[v.axis]] for v in self._segment.outputs}

    @contextmanager
    def _running(self, steps: Sequence[Mapping[str, Any]], scratch: Scratch) -> Iterator[None]:
        segment, device, start = self._segment, self.arrays.device, time.perf_counter()
        with torch.no_grad(), selected(device), clear_memory_errors(device, f"in {segment.name}"):
            yield
        if scratch.observer:  # single ops cannot be timed without stalling the device
            share = (time.perf_counter() - start) / len(segment.nodes) / len(steps)
            for step in steps:
                scratch.observer(segment, step, [share] * len(segment.nodes))

    def _given(self, step: Mapping[str, Any], state: State, ahead: int = 0) -> dict[str, Any]:
        """The segment's inputs, checked, and with room made for what they write."""
        given: dict[str, Any] = {
            v.name: data if isinstance(data := step[v.name], Tensor) else v.as_array(data)
            for v in self._segment.inputs
        }
        for name, longest in self._longest_windows.items():
            if any(rows.stop - rows.start > longest for rows in window_slices(given[name])):
                raise DeviceError("a window is longer than the table of distances")
        for spec, positions in self._writes:
            cache_in(state, spec).reserve(int(given[positions.name].max(initial=0)) + 1 + ahead)
        return given

    def _started(self, step: Mapping[str, Any], state: State, scratch: Scratch) -> Replay | Tensors:
        """A replay that is ready to launch, or else the outputs."""
        is_replayed = 0 < self._segment.rows(step).get("rows", 0) <= self._max_replayed_rows
        shape, inputs = self._shaper.fixed(self._given(step, state), pads=is_replayed)
        if is_replayed:
            return self._replay(shape, inputs, state, scratch)
        tensors = {name: self.arrays.asarray(array) for name, array in inputs.items()}
        return self._compute(Run(self.arrays, shape, tensors, state, scratch))

    def _run_together(self, steps: Sequence[Mapping[str, Any]], state: State) -> list[Tensors]:
        segment, arrays = self._segment, self.arrays
        counts, given = [segment.rows(s) for s in steps], [self._given(s, state) for s in steps]
        sizes = {axis: [rows[axis] for rows in counts] for axis in counts[0]}

        def joined(parts: list[Any]) -> Tensor:
            is_resident = isinstance(parts[0], Tensor)
            return torch.cat(parts) if is_resident else arrays.asarray(np.concatenate(parts))

        inputs = {v.name: joined([own[v.name] for own in given]) for v in segment.inputs}
        outputs = self._compute(Run(arrays, Shape(), inputs, state, sizes=sizes))
        split = {v.name: outputs[v.name].split(sizes[v.axis]) for v in segment.outputs}
        return [{name: parts[at] for name, parts in split.items()} for at in range(len(steps))]

    def _replay(
        self,
        shape: Shape,
        inputs: dict[str, Any],
        state: State,
        scratch: Scratch,
        advance: Advance | None = None,
    ) -> Replay:
        caches = [cache_in(state, spec) for spec in self._segment.caches]
        resident = frozenset(name for name, array in inputs.items() if isinstance(array, Tensor))
        key = self, shape, advance, resident, *((c, c.length, c.has_biases) for c in caches)
        compute = partial(self._compute_and_advance, shape, state, advance)
        return loaded_replay(scratch, self.arrays, key, inputs, compute)

    def _compute_and_advance(
        self, shape: Shape, state: State, advance: Advance | None, inputs: Tensors
    ) -> Tensors:
        outputs = self._compute(Run(self.arrays, shape, inputs, state))
        for name, changed in advance(self.arrays, inputs, outputs).items() if advance else ():
            own = inputs[name]
            torch.index_select(changed.to(own.dtype), 0, inputs[_UNPADDED], out=own)
        return outputs

    def _compute(self, run: Run) -> Tensors:
        values: dict[str, Any] = dict(run.inputs)
        nodes = self._segment.nodes
        for node, kernel, spent in zip(nodes, self._kernels, self._last_reads, strict=True):
            given: list[Any] = [values[value.name] if value else None for value in node.inputs]
            if len(given[0]) or any(v.axis != axis_of(node.inputs[0]) for v in node.outputs):
                results = kernel(run, *given)
            else:
                results = [self.arrays.zeros((0, v.width), torch.float32) for v in node.outputs]
            values |= zip((value.name for value in node.outputs), results, strict=True)
            for value in spent:
                del values[value.name]
        return {
            v.name: self._tensor(values[v.name]).to(torch.int32 if v.integer else torch.float32)
            for v in self._segment.outputs
        }

    def _unpadded(self, outputs: dict[str, Any], step: Mapping[str, Any]) -> dict[str, Any]:
        rows = self._segment.rows(step)
        return {v.name: outputs[v.name][: rows[v.axis]] for v in self._segment.outputs}
