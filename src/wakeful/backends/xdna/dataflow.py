"""Executes a stream on its design without data, to find what goes where, and whether it ends.

No core branches on data, so this is done once for each stream. The stream, and each core, link and
shim channel, is a generator that yields while it has to wait. Objects are names for their bytes.
"""

from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import accumulate, pairwise, product
from math import gcd
from typing import NamedTuple

from wakeful.backends.xdna.design import (
    ELEMENT_BYTES,
    MEMORY,
    Acquire,
    Core,
    FinishGroup,
    InstructionStream,
    KernelCall,
    Link,
    Parameter,
    Release,
    Step,
    Tile,
    Transfer,
    Walk,
    WriteParameter,
    length,
)
from wakeful.errors import DeviceError


class ByteRange(NamedTuple):
    """Bytes of one of the stream's buffers."""

    buffer: int
    start: int
    stop: int


@dataclass(eq=False)
class Local:
    """An object that a core fills, or its own memory."""

    size: int
    memory_of: Tile | None = None


class Rearranged(NamedTuple):
    """The bytes from `start` to `stop` of objects end to end, in the order of a walk."""

    parts: "tuple[Value, ...]"
    start: int = 0
    stop: int | None = None
    walk: Walk = ()
    element: str = "int8"


Value = ByteRange | Local | Rearranged
Waits = Iterator[str]  # each says what is waited for


@dataclass
class Dataflow:
    calls: list[tuple[str, tuple[Value, ...]]] = field(default_factory=list)  # of kernels, in order
    results: list[tuple[Transfer, list[Value]]] = field(default_factory=list)


def _objects(transfer: Transfer, count: int, size: int) -> Iterator[Value]:
    """What a transfer reads, as objects of `count` elements of `size` bytes."""
    *outer, (run, _) = transfer.walk
    while outer and (outer[-1][0] == 1 or outer[-1][1] == run):
        run *= outer.pop()[0]
    piece, spans = gcd(run, count), []
    offsets = [[at * stride for at in range(times)] for times, stride in outer]
    for steps in product(*offsets, range(0, run, piece)):
        start = (transfer.offset + sum(steps)) * size
        spans.append(ByteRange(transfer.buffer, start, start + piece * size))
        if len(spans) * piece == count:
            yield spans[0] if len(spans) == 1 else Rearranged(tuple(spans))
            spans = []


class _Execution:
    def __init__(self, stream: InstructionStream) -> None:
        self.stream, self.design, self.flow = stream, stream.design, Dataflow()
        self.queues: dict[str, dict[Tile, deque[Value]]] = {
            name: {tile: deque() for tile in fifo.consumers}
            for name, fifo in self.design.fifos.items()
        }
        self.tasks: dict[str, deque[Transfer]] = {t.fifo: deque() for t in stream.transfers}
        self.parameters: dict[tuple[Tile, int], int] = {}
        self.busy: set[Tile] = set()  # the cores that are part of the way through their steps
        self.moves = 0

    def room(self, name: str) -> Waits:
        while max(map(len, self.queues[name].values())) >= self.design.fifos[name].depth:
            yield name

    def arrival(self, name: str, tile: Tile) -> Waits:
        while not self.queues[name][tile]:
            yield name

    def send(self, name: str, value: Value) -> None:
        fifo = self.design.fifos[name]
        if fifo.walk:
            value = Rearranged((value,), walk=fifo.walk, element=fifo.object.element)
        for queue in self.queues[name].values():
            queue.append(value)
        self.moves += 1

    def take(self, name: str, tile: Tile) -> Value:
        self.moves += 1
        return self.queues[name][tile].popleft()

    def core(self, core: Core) -> Waits:
        held: dict[str, Value] = (
            {MEMORY: Local(core.memory.bytes, core.tile)} if core.memory else {}
        )
        while True:
            yield from self.steps(core.tile, core.steps, held)
            self.busy.discard(core.tile)

    def steps(self, tile: Tile, steps: Sequence[Step], held: dict[str, Value]) -> Waits:
        for step in steps:
            if isinstance(step, Acquire):
                queue = self.queues[step.fifo].get(tile)
                if queue is None:
                    yield from self.room(step.fifo)
                    held[step.fifo] = Local(self.design.fifos[step.fifo].object.bytes)
                    continue
                while not queue:
                    yield step.fifo
                held[step.fifo] = queue[0]
                self.busy.add(tile)
            elif isinstance(step, Release):
                value = held.pop(step.fifo)
                if tile in self.queues[step.fifo]:
                    self.take(step.fifo, tile)
                else:
                    self.send(step.fifo, value)
            elif isinstance(step, KernelCall):
                self.flow.calls.append((step.kernel, tuple(held[name] for name in step.fifos)))
            else:
                for _ in range(self.times(tile, step.times)):
                    yield from self.steps(tile, step.steps, held)

    def times(self, tile: Tile, times: int | Parameter) -> int:
        if not isinstance(times, Parameter):
            return times
        if (tile, times.slot) not in self.parameters:
            raise DeviceError(f"{tile} may read a parameter before it is written")
        return self.parameters[tile, times.slot]

    def link(self, link: Link) -> Waits:
        targets = [self.design.fifos[name] for name in link.targets]
        tile = targets[0].producer
        spans = list(pairwise(accumulate((fifo.object.bytes for fifo in targets), initial=0)))
        is_forward = len(link.sources) == len(link.targets)
        while True:
            for name in link.sources:
                yield from self.arrival(name, tile)
            for name in link.targets:
                yield from self.room(name)
            parts = tuple(self.take(name, tile) for name in link.sources)
            for name, span in zip(link.targets, spans, strict=True):
                self.send(name, parts[0] if is_forward else Rearranged(parts, *span))

    def shim(self, name: str) -> Waits:
        tasks, block, tile = (
            self.tasks[name],
            self.design.fifos[name].object,
            self.design.shim(name),
        )
        while True:
            while not tasks:
                yield name
            if self.design.is_input(name):
                for value in _objects(tasks[0], block.count, ELEMENT_BYTES[block.element]):
                    yield from self.room(name)
                    self.send(name, value)
            else:
                values = []
                for _ in range(length(tasks[0].walk) // block.count):
                    yield from self.arrival(name, tile)
                    values.append(self.take(name, tile))
                self.flow.results.append((tasks[0], values))
            tasks.popleft()

    def unfinished(self, group: int) -> list[str]:
        return [name for name, tasks in self.tasks.items() if any(t.group == group for t in tasks)]

    def run(self) -> Dataflow:
        design = self.design
        actors = [*map(self.shim, self.tasks), *map(self.link, design.links)]
        actors += map(self.core, design.cores)

        def advance() -> bool:
            before = self.moves
            for actor in actors:
                next(actor)
            return self.moves != before

        for step in self.stream.instructions:
            if isinstance(step, Transfer):
                self.tasks[step.fifo].append(step)
            elif isinstance(step, WriteParameter):
                while advance():  # the array may have got this far before the write lands
                    pass
                self.parameters[step.tile, step.slot] = step.value
            elif isinstance(step, FinishGroup):
                while awaited := [n for n in self.unfinished(step.group) if not design.is_input(n)]:
                    if not advance():
                        raise DeviceError(f"it deadlocks, waiting for {', '.join(awaited)}")
                if early := self.unfinished(step.group):
                    raise DeviceError(f"it frees the descriptor of {early[0]} while that is in use")
        while advance():
            pass
        if left := [name for name, queues in self.queues.items() if any(queues.values())]:
            raise DeviceError(f"it leaves objects in {', '.join(left)}")
        if self.busy:
            raise DeviceError(f"it leaves {min(self.busy)} in the middle of its steps")
        return self.flow


def dataflow(stream: InstructionStream) -> Dataflow:
    """Raises DeviceError if the stream would hang, or would spoil the one after it."""
    try:
        return _Execution(stream).run()
    except DeviceError as error:
        raise DeviceError(f"the stream {stream.name} is wrong: {error}") from None
