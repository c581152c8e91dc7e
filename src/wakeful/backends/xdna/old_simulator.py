# The former interface, until its last user has moved to simulator.py.
"""Runs a design by its own patterns and in its FIFOs' order. It checks results, and not speed.

Each core, link and shim channel is a generator that yields while it has to wait.
"""

from collections import deque
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import accumulate, count

import numpy as np
from numpy.typing import NDArray

from wakeful.backends.xdna.chips import SHIM_ROW
from wakeful.backends.xdna.old_design import (
    ELEMENT_BYTES,
    MEMORY,
    Acquire,
    Bytes,
    Design,
    KernelCall,
    Link,
    Release,
    Run,
    Step,
    Tile,
    Transfer,
    Walk,
)
from wakeful.errors import DeviceError

_UNWRITTEN = 0x7F  # memory is not cleared for a core, and this shows in every format

Waits = Iterator[str]  # each the FIFO that is waited for
Memories = dict[Tile, Bytes]


@cache
def _places(walk: Walk) -> NDArray[np.intp]:
    return np.ravel(sum(np.ix_(*(np.arange(size) * stride for size, stride in walk))))


def _elements(data: Bytes, element: str) -> NDArray[np.void]:
    return data.view(f"V{ELEMENT_BYTES[element]}")


class _Simulation:
    def __init__(self, design: Design, buffers: Sequence[Bytes], memories: Memories) -> None:
        self.design, self.buffers, self.moves = design, buffers, 0
        self.queues: dict[str, dict[Tile, deque[Bytes]]] = {
            name: {tile: deque() for tile in fifo.consumers} for name, fifo in design.fifos.items()
        }
        self.held: dict[Tile, dict[str, Bytes]] = {core.tile: {} for core in design.cores}
        for core in design.cores:
            if core.memory:
                fresh = np.full(core.memory.bytes, _UNWRITTEN, np.uint8)
                self.held[core.tile][MEMORY] = memories.setdefault(core.tile, fresh)

    def has_room(self, name: str) -> bool:
        return max(map(len, self.queues[name].values())) < self.design.fifos[name].depth

    def send(self, name: str, data: Bytes) -> None:
        fifo = self.design.fifos[name]
        if fifo.walk:
            places = _places(fifo.walk)
            parts = _elements(data, fifo.object.element).reshape(-1, len(places))
            data = parts.take(places, axis=1).ravel().view(np.uint8)
        for queue in self.queues[name].values():
            queue.append(data)
        self.moves += 1

    def take(self, name: str, tile: Tile) -> Bytes:
        self.moves += 1
        return self.queues[name][tile].popleft()

    def steps(self, tile: Tile, steps: Sequence[Step]) -> Waits:
        held = self.held[tile]
        for step in steps:
            if isinstance(step, Acquire):
                queue = self.queues[step.fifo].get(tile)
                while not (self.has_room(step.fifo) if queue is None else queue):
                    yield step.fifo
                size = self.design.fifos[step.fifo].object.bytes
                held[step.fifo] = queue[0] if queue else np.full(size, _UNWRITTEN, np.uint8)
            elif isinstance(step, Release):
                data = held.pop(step.fifo)
                if tile in self.queues[step.fifo]:
                    self.take(step.fifo, tile)
                else:
                    self.send(step.fifo, data)
            elif isinstance(step, KernelCall):
                self.design.kernels[step.kernel].simulate(*(held[name] for name in step.fifos))
            else:
                for _ in range(step.times):
                    yield from self.steps(tile, step.steps)

    def core(self, tile: Tile, steps: Sequence[Step]) -> Waits:
        while True:
            yield from self.steps(tile, steps)

    def link(self, link: Link) -> Waits:
        targets = [self.design.fifos[name] for name in link.targets]
        tile, edges = targets[0].producer, list(accumulate(f.object.bytes for f in targets))
        while True:
            for name in link.sources:
                while not self.queues[name][tile]:
                    yield name
            for name in link.targets:
                while not self.has_room(name):
                    yield name
            whole = np.concatenate([self.take(name, tile) for name in link.sources])
            for name, start, stop in zip(link.targets, [0, *edges], edges, strict=False):
                self.send(name, whole[start:stop])

    def shim(self, name: str, transfers: Sequence[Transfer]) -> Waits:
        fifo = self.design.fifos[name]
        for _, buffer, offset, walk in transfers:
            memory = _elements(self.buffers[buffer], fifo.object.element)[offset:]
            for places in _places(walk).reshape(-1, fifo.object.count):
                if fifo.producer.row == SHIM_ROW:
                    while not self.has_room(name):
                        yield name
                    self.send(name, memory.take(places).view(np.uint8))
                else:
                    while not self.queues[name][fifo.consumers[0]]:
                        yield name
                    data = self.take(name, fifo.consumers[0])
                    memory[places] = _elements(data, fifo.object.element)


def run(design: Design, buffers: Sequence[Bytes], memories: Memories) -> None:
    """Raises DeviceError if it deadlocks, or leaves data behind that would spoil the next run."""
    state = _Simulation(design, buffers, memories)
    names = dict.fromkeys(transfer.fifo for transfer in design.transfers)
    shims = {n: state.shim(n, [t for t in design.transfers if t.fifo == n]) for n in names}
    others = [*map(state.link, design.links), *(state.core(c.tile, c.steps) for c in design.cores)]
    moves = -1
    while moves != state.moves:
        moves = state.moves
        shims = {name: shim for name, shim in shims.items() if next(shim, None)}
        waits = {next(actor) for actor in others}
    if shims:
        stuck = ", ".join(sorted(shims))
        raise DeviceError(f"{design.name} deadlocks: {stuck} cannot go on, nor {min(waits)}")
    if left := [name for name, queues in state.queues.items() if any(queues.values())]:
        raise DeviceError(f"{design.name} leaves objects in {', '.join(left)}")


class SimulatedArray:
    """The simulator as an array. It copies what is kept, so a change not refreshed shows."""

    def __init__(self) -> None:
        self._kept: dict[int, tuple[Bytes, Bytes]] = {}
        self._numbers = count()

    def prepare(self, design: Design) -> None:
        """There is nothing to compile."""

    def keep(self, design: Design, data: Bytes) -> int:
        number = next(self._numbers)
        self._kept[number] = data, data.copy() if data.flags.writeable else data
        return number

    def refresh(self, kept: int, spans: Sequence[tuple[int, int]]) -> None:
        given, held = self._kept[kept]
        for start, stop in spans:
            held[start:stop] = given[start:stop]

    def drop(self, kept: Sequence[int]) -> None:
        for number in kept:
            del self._kept[number]

    def run(self, design: Design, inputs: Sequence[Bytes], runs: Sequence[Run]) -> list[Bytes]:
        results, memories = [], Memories()
        for given, kept, start, stop in runs:
            result = np.full(design.buffers[-1].bytes, _UNWRITTEN, np.uint8)
            run(design, [inputs[given], self._kept[kept][1], result], memories)
            results.append(result[start:stop])
        return results
