"""Runs streams on buffers, by their dataflow. It checks results, and says nothing of speed."""

from collections.abc import Callable, Sequence
from functools import cache
from threading import Lock
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from numpy.lib.stride_tricks import as_strided
from numpy.typing import NDArray

from wakeful.backends.xdna import limits
from wakeful.backends.xdna.dataflow import ByteRange, Dataflow, Local, Value, dataflow
from wakeful.backends.xdna.design import (
    ELEMENT_BYTES,
    ArrayJob,
    Bytes,
    Design,
    DeviceBuffer,
    InstructionStream,
    Tile,
    Walk,
)

_UNWRITTEN = 0x7F  # memory is not cleared for a core, and this shows in every format

Memories = dict[Tile, Bytes]


class _Strips(NamedTuple):
    """The sequences of objects that cores take as one operand."""

    buffer: int
    starts: NDArray[np.intp]  # [sequences, steps]
    size: int

    def read(self, buffers: Sequence[Bytes]) -> Bytes:
        data = buffers[self.buffer]
        windows: Bytes = as_strided(data, (len(data) - self.size + 1, self.size), (1, 1))
        return windows[self.starts]


class _FusedProduct(NamedTuple):
    """All of a stream's kernel calls as one."""

    multiply: Callable[[Bytes, Bytes], Bytes]
    left: _Strips
    right: _Strips
    places: dict[Local, tuple[int, int]]  # the two sequences that make each object


def _strips(sequences: Sequence[tuple[Value, ...]]) -> _Strips | None:
    spans = [value for sequence in sequences for value in sequence if isinstance(value, ByteRange)]
    steps = len(sequences[0])
    is_regular = len(spans) == steps * len(sequences) and all(len(s) == steps for s in sequences)
    if not is_regular or len({(span.buffer, span.stop - span.start) for span in spans}) != 1:
        return None
    starts = np.array([span.start for span in spans]).reshape(-1, steps)
    return _Strips(spans[0].buffer, starts, spans[0].stop - spans[0].start)


def _as_product(design: Design, flow: Dataflow) -> _FusedProduct | None:
    """Nothing, unless each object is zeroed and then only added to, by a kernel that allows it."""
    multiply = design.kernels["multiply"].simulate_all if "multiply" in design.kernels else None
    terms: dict[Local, list[tuple[Value, ...]]] = {}
    for kernel, values in flow.calls:
        total = values[-1]
        if kernel == "zero" and isinstance(total, Local):
            terms[total] = []
        elif kernel == "multiply" and isinstance(total, Local) and total in terms:
            terms[total].append(values)
        else:
            return None
    lefts: dict[tuple[Value, ...], int] = {}
    rights: dict[tuple[Value, ...], int] = {}
    places = {}
    for total, calls in terms.items():
        if calls:  # the others were zeroed ahead, for the next stream
            a, b, _ = zip(*calls, strict=True)
            places[total] = lefts.setdefault(a, len(lefts)), rights.setdefault(b, len(rights))
    if multiply and places and (left := _strips([*lefts])) and (right := _strips([*rights])):
        return _FusedProduct(multiply, left, right, places)
    return None


_replays: WeakKeyDictionary[InstructionStream, tuple[Dataflow, _FusedProduct | None]]
_replays = WeakKeyDictionary()


def _replay(stream: InstructionStream) -> tuple[Dataflow, _FusedProduct | None]:
    if stream not in _replays:
        limits.check_stream(stream)
        flow = dataflow(stream)
        if product := _as_product(stream.design, flow):
            flow.calls.clear()
        _replays[stream] = flow, product
    return _replays[stream]


@cache
def _places(walk: Walk) -> NDArray[np.intp]:
    return np.ravel(sum(np.ix_(*(np.arange(size) * stride for size, stride in walk))))


def _elements(data: Bytes, element: str) -> NDArray[np.void]:
    return data.view(f"V{ELEMENT_BYTES[element]}")


def run(stream: InstructionStream, buffers: Sequence[Bytes], memories: Memories) -> None:
    """One dispatch, on the array's side of the buffers. `memories` are the cores' own."""
    stream.check_buffers(buffers)
    flow, product = _replay(stream)
    filled: dict[Local, Bytes] = {}

    def read(value: Value) -> Bytes:
        if isinstance(value, ByteRange):
            return buffers[value.buffer][value.start : value.stop]
        if isinstance(value, Local):
            if value not in filled:
                fresh = np.full(value.size, _UNWRITTEN, np.uint8)
                tile = value.memory_of
                filled[value] = memories.setdefault(tile, fresh) if tile else fresh
            return filled[value]
        parts = [read(part) for part in value.parts]
        data = (np.concatenate(parts) if len(parts) > 1 else parts[0])[value.start : value.stop]
        if not value.walk:
            return data
        places = _places(value.walk)
        pieces = _elements(data, value.element).reshape(-1, len(places))
        return pieces.take(places, axis=1).ravel().view(np.uint8)

    if product:
        sums = product.multiply(product.left.read(buffers), product.right.read(buffers))
        filled |= {total: sums[place] for total, place in product.places.items()}
    for kernel, values in flow.calls:
        stream.design.kernels[kernel].simulate(*map(read, values))
    block = stream.buffers[-1]
    result = _elements(buffers[-1][: block.bytes], block.element)
    for transfer, objects in flow.results:
        shape = [size for size, _ in transfer.walk]
        strides = [stride * result.itemsize for _, stride in transfer.walk]
        data = _elements(np.concatenate([read(value) for value in objects]), block.element)
        as_strided(result[transfer.offset :], shape, strides)[...] = data.reshape(shape)


class _SimulatedBuffer(DeviceBuffer):
    """An input has a copy for each side, so that a change which was not declared shows."""

    def __init__(self, size: int, is_result: bool) -> None:
        self.device = np.full(size, _UNWRITTEN, np.uint8) if is_result else np.zeros(size, np.uint8)
        view = self.device.view() if is_result else np.zeros(size, np.uint8)
        view.flags.writeable = not is_result
        super().__init__(view)

    def synced(self) -> Bytes:
        for start, stop in self.take_changes():
            self.device[start:stop] = self.bytes[start:stop]
        return self.device


class SimulatedArray:
    """The simulator as an array. A core's memory lasts for one chain of one design."""

    def __init__(self) -> None:
        self._lock = Lock()

    def prepare(self, stream: InstructionStream) -> None:
        """There is nothing to compile."""

    def allocate(self, size: int, *, is_result: bool = False) -> DeviceBuffer:
        return _SimulatedBuffer(size, is_result)

    def run(self, jobs: Sequence[ArrayJob]) -> None:
        design, memories = None, Memories()
        with self._lock:
            for job in jobs:
                stream, buffers = job.stream, job.checked_buffers(_SimulatedBuffer)
                if stream.design is not design:
                    design, memories = stream.design, Memories()
                run(stream, [buffer.synced() for buffer in buffers], memories)
