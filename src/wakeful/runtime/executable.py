"""A plan, compiled and ready to replay."""

import math
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from threading import Lock
from typing import Any

import numpy as np

from wakeful.errors import DeviceError, DeviceMemoryError, WakefulError, warn
from wakeful.graph.ops import CacheOp, CacheSpec
from wakeful.graph.protocols import (
    Advance,
    ArrayLibrary,
    Backend,
    Batching,
    Buffer,
    Program,
    Scratch,
    State,
    Weights,
)
from wakeful.graph.structure import Arrays, Graph, Step
from wakeful.runtime import trace
from wakeful.runtime.planner import Plan
from wakeful.runtime.scheduler import Task, TaskError, run_tasks

MAX_OVERLAPPED_STEPS = 4  # each holds device buffers of its own

Carried = Mapping[str, str]
"""Inputs that each chunk after the first takes from the last rows of the chunk before's outputs."""


def tasks_of(
    segments: Sequence[tuple[Backend, Graph]], chunks: int, carried: Carried
) -> list[Task]:
    """Chunk by chunk, a task per segment. Those that use one layer of a cache keep their order."""
    makers = {v.name: at for at, (_, segment) in enumerate(segments) for v in segment.outputs}
    seconds = [backend.estimate(segment) for backend, segment in segments]
    last_users: dict[tuple[str, int], int] = {}
    tasks: list[Task] = []
    for first in range(0, chunks * len(segments), len(segments)):
        for at, (backend, segment) in enumerate(segments):
            names = [value.name for value in segment.inputs]
            needs = {first + makers[name] for name in names if name in makers}
            if first:
                needs |= {first - len(segments) + makers[carried[n]] for n in names if n in carried}
            cache_ops = (node.op for node in segment.nodes if isinstance(node.op, CacheOp))
            used = {(op.cache.name, op.layer) for op in cache_ops}
            needs |= {last_users[layer] for layer in used if layer in last_users}
            last_users |= dict.fromkeys(used, first + at)
            tasks.append(Task(backend.name, seconds[at], frozenset(needs)))
    return tasks


@dataclass(frozen=True)
class _CompiledPlan:
    """All that depends on a plan. A failure replaces it whole, so a step reads it just once."""

    plan: Plan
    programs: list[tuple[Backend, Graph, Program]]
    # By the number of chunks, and what is carried.
    tasks: dict[tuple[object, ...], list[Task]] = field(default_factory=dict)

    @property
    def segments(self) -> list[tuple[Backend, Graph]]:
        return [(backend, segment) for backend, segment, _ in self.programs]


def _compile(plan: Plan, weights: Weights) -> _CompiledPlan:
    programs = []
    for backend, segment in plan.segments():
        try:
            programs.append((backend, segment, backend.compile(segment, weights)))
        except DeviceError as error:
            failure = f"cannot compile {segment.name}"
            _raise_unless_movable(plan, backend, failure, error)
            return _move_to_host(plan, weights, backend, f"{failure}: {error}")
    return _CompiledPlan(plan, programs)


def _raise_unless_movable(plan: Plan, backend: Backend, failure: str, cause: BaseException) -> None:
    """Raise, unless the failed back end's work can move to the host."""
    is_ours = isinstance(cause, WakefulError) and not isinstance(cause, DeviceError)
    is_fatal = isinstance(cause, MemoryError | KeyboardInterrupt | DeviceMemoryError)
    is_assisting = all(placement.backend is not backend for placement in plan.placements)
    if is_ours or is_fatal or backend is plan.host or is_assisting:
        raise cause
    # A cache cannot be got back from a device that has failed.
    holds_cache = any(segment.caches for on, segment in plan.segments() if on is backend)
    if not plan.recovers or holds_cache:
        fix = "run `wakeful devices` to test it, or use --device cpu"
        raise DeviceError(f"{backend.name} {failure}: {cause}; {fix}") from cause


def _move_to_host(plan: Plan, weights: Weights, backend: Backend, reason: str) -> _CompiledPlan:
    warn(f"{backend.name} {reason}; its work moves to {plan.host.name}")
    return _compile(plan.without(backend, reason), weights)


class Executable:
    """A plan's compiled programs, which every thread and every chunk of every prompt shares."""

    def __init__(self, plan: Plan, weights: Weights) -> None:
        self.graph = plan.graph
        # Weights may be arrays in memory, so they are kept only if work could move to the host.
        self._weights = None if plan.is_on_host else weights
        self._compiled = _compile(plan, weights)
        self._recovering = Lock()

    def _recover(
        self, failed: _CompiledPlan, backend: Backend, segment: Graph, cause: BaseException
    ) -> None:
        failure = f"failed in {segment.name}"
        _raise_unless_movable(failed.plan, backend, failure, cause)
        assert self._weights is not None
        with self._recovering:
            if self._compiled is failed:  # otherwise another thread has moved the work already
                reason = f"{failure}: {cause}"
                self._compiled = _move_to_host(failed.plan, self._weights, backend, reason)

    @property
    def plan(self) -> Plan:
        return self._compiled.plan

    @property
    def segments(self) -> list[tuple[Backend, Graph]]:
        return self._compiled.segments

    @cached_property
    def takes_batches(self) -> bool:
        programs = self._compiled.programs
        return len(programs) == 1 and isinstance(programs[0][2], Batching)

    @property
    def arrays(self) -> ArrayLibrary:
        program: Any = self._compiled.programs[0][2]
        return program.arrays if self.takes_batches else np

    @property
    def overlaps_steps(self) -> bool:
        """Whether `run_chunks` is quicker than its steps in turn."""
        return self.plan.is_assisted

    @property
    def devices(self) -> list[str]:
        return list(dict.fromkeys(backend.name for backend, _, _ in self._compiled.programs))

    def run(self, step: Step, state: State, scratch: Scratch) -> Arrays:
        compiled = self._compiled
        backend, segment, program = compiled.programs[0]
        # Only the scheduler can notice a timeout.
        if len(compiled.programs) > 1 or backend.timeout_seconds < math.inf:
            return self.run_chunks([step], state, scratch, {})[0]
        try:
            return _traced(backend, segment, program, 0, step, state, scratch)
        except Exception as error:
            self._recover(compiled, backend, segment, error)
            return self.run(step, state, scratch)

    def run_batch(
        self, steps: Sequence[Step], state: State, scratch: Scratch
    ) -> list[dict[str, Any]]:
        """The outputs are `arrays`' kind. If it `takes_batches`, the steps run as one."""
        if not self.takes_batches:
            return [self.run(step, state, scratch) for step in steps]
        with self._batching() as program:
            return program.run_batch(steps, state, scratch)

    def run_ahead(
        self, step: Step, state: State, scratch: Scratch, advance: Advance, count: int
    ) -> Arrays:
        """This needs `takes_batches`."""
        with self._batching() as program:
            return program.run_ahead(step, state, scratch, advance, count)

    @contextmanager
    def _batching(self) -> Iterator[Batching]:
        backend, segment, program = self._compiled.programs[0]
        assert isinstance(program, Batching)  # such a device is named, so its work never moves
        start = time.perf_counter()
        try:
            yield program
        except RuntimeError as error:
            raise DeviceError(f"{backend.name} failed in {segment.name}: {error}") from error
        trace.record(backend.name, segment.name, 0, start)

    def run_chunks(
        self, steps: Sequence[Step], state: State, scratch: Scratch, carried: Carried
    ) -> list[Arrays]:
        """Run the steps' segments out of order, to the same bits as the steps give in turn."""
        while True:
            compiled = self._compiled
            chunks = _Chunks(self.graph, compiled.programs, steps, carried, state, scratch)
            segments = compiled.segments
            timeouts = {backend.name: backend.timeout_seconds for backend, _ in segments}
            key = len(steps), *carried
            tasks = compiled.tasks.get(key)
            if tasks is None:
                tasks = compiled.tasks[key] = tasks_of(segments, len(steps), carried)
            try:
                run_tasks(tasks, chunks.perform, compiled.plan.host.name, timeouts)
                return chunks.outputs()
            except TaskError as failure:
                # A step only overwrites its own places in the caches, so it can be run again.
                backend, segment = segments[failure.index % len(segments)]
                self._recover(compiled, backend, segment, failure.cause)


def _traced(backend: Backend, segment: Graph, program: Program, chunk: int, *given: Any) -> Arrays:
    start = time.perf_counter()
    outputs = program.run(*given)
    trace.record(backend.name, segment.name, chunk, start)
    return outputs


class _Chunks:
    """The values of steps in flight. Each is dropped when its last reader has it."""

    def __init__(
        self,
        graph: Graph,
        programs: Sequence[tuple[Backend, Graph, Program]],
        steps: Sequence[Step],
        carried: Carried,
        state: State,
        scratch: Scratch,
    ) -> None:
        self._programs, self._carried, self._memory = programs, carried, (state, scratch)
        self._names = [value.name for value in graph.outputs]
        self._values = [dict(step) for step in steps]
        reads = [value.name for _, segment, _ in programs for value in segment.inputs]
        self._readers = [Counter(reads + self._names) for _ in steps]
        self._lock = Lock()

    def perform(self, index: int) -> None:
        chunk, at = divmod(index, len(self._programs))
        (backend, segment, program), values = self._programs[at], self._values[chunk]
        with self._lock:
            step = {value.name: values[value.name] for value in segment.inputs}
            self._readers[chunk].subtract(step.keys())
            for name in step:
                if not self._readers[chunk][name]:
                    del values[name]
            for name in step.keys() & self._carried if chunk else ():
                step[name] = self._values[chunk - 1][self._carried[name]][-len(step[name]) :]
        outputs = _traced(backend, segment, program, chunk, step, *self._memory)
        with self._lock:
            values |= outputs

    def outputs(self) -> list[Arrays]:
        return [{name: values[name] for name in self._names} for values in self._values]


def allocate_cache(spec: CacheSpec, slots: int, users: Iterable[Executable]) -> Buffer:
    """Allocate a cache on the device that its ops were placed on."""
    homes = {
        backend.name: backend
        for user in users
        for backend, segment in user.segments
        if spec in segment.caches
    }
    if len(homes) != 1:
        raise DeviceError(f"the {spec.name} cache must be on one device, not on {sorted(homes)}")
    return homes.popitem()[1].allocate(spec, slots)


def devices_of(programs: Iterable[Executable]) -> list[str]:
    return list(dict.fromkeys(name for program in programs for name in program.devices))


def run_in_series(
    programs: Sequence[Executable], steps: Sequence[Step], state: State, scratch: Scratch
) -> None:
    """Run each step through the programs, each of which also gets the outputs of the one before.

    If they all take batches, the steps go together and what lies between stays on the device. If
    one overlaps its steps, the CPU works on one step while its device works on another.
    """
    together = all(program.takes_batches for program in programs)
    overlapped = any(program.overlaps_steps for program in programs)
    count = max(1, len(steps)) if together else MAX_OVERLAPPED_STEPS if overlapped else 1
    for batch in (steps[first : first + count] for first in range(0, len(steps), count)):
        for program in programs:
            if together:
                outputs = program.run_batch(batch, state, scratch)
            elif overlapped:
                outputs = program.run_chunks(batch, state, scratch, {})
            else:
                outputs = [program.run(batch[0], state, scratch)]
            batch = [{**step, **made} for step, made in zip(batch, outputs, strict=True)]
