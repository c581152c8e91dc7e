"""Programs for the NPU's array of cores, as data. `iron.py` compiles them.

A `Design` is an xclbin: what the cores and the memory tiles do. An `InstructionStream` is what one
dispatch tells the shims to move. A change of design costs milliseconds, and one of stream nothing.
`simulator.py` runs both without a chip.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from math import prod
from pathlib import Path
from typing import NamedTuple, Protocol, TypeVar

import numpy as np
from numpy.typing import NDArray

from wakeful.backends.xdna.chips import SHIM_ROW, Chip
from wakeful.errors import DeviceError

ELEMENT_BYTES = {"int8": 1, "bf16": 2, "int32": 4, "f32": 4, "bfp16": 9}  # bfp16: a block of 8
KERNELS = Path(__file__).with_name("kernels")
MEMORY = "memory"  # in a call, the core's own
Bytes = NDArray[np.uint8]
Walk = tuple[tuple[int, int], ...]
"""Sizes and strides in elements, outermost first."""


def kernel_sources() -> list[str]:
    return [path.read_text() for path in sorted(KERNELS.iterdir())]


def length(walk: Walk) -> int:
    return prod(size for size, _ in walk)


def reach(walk: Walk) -> int:
    """One past the furthest element."""
    return 1 + sum((size - 1) * stride for size, stride in walk)


def linear(count: int, repeats: int = 1) -> Walk:
    """Consecutive elements, which a shim sends at any length, `repeats` times over."""
    return (repeats, 0), (1, 0), (1, 0), (count, 1)


class Tile(NamedTuple):
    column: int
    row: int


class Block(NamedTuple):
    """The type of a flat buffer."""

    element: str
    count: int  # type: ignore[assignment]

    @property
    def bytes(self) -> int:
        return self.count * ELEMENT_BYTES[self.element]


@dataclass(frozen=True)
class Fifo:
    """A queue of objects. Each consumer gets every one."""

    object: Block
    producer: Tile
    consumers: tuple[Tile, ...]
    # The order in which the producer sends an object's elements, or each joined part's.
    walk: Walk = ()
    depth: int = 2


class Link(NamedTuple):
    """In a memory tile: the sources' objects, end to end, are the targets'. One side has one."""

    sources: tuple[str, ...]
    targets: tuple[str, ...]


@dataclass(frozen=True)
class Kernel:
    """A function that cores call on objects."""

    symbol: str  # in `source`, or with no source "multiply" or "zero" of the toolchain's matmul
    source: str | None
    constants: Mapping[str, int | str]
    simulate: Callable[..., None]  # given each object's bytes
    # For a kernel (a, b, c) that adds to c: `[I, steps, bytes]` of a and `[J, steps, bytes]` of b
    # give `[I, J, bytes]` of c, as from zeros. It only makes the simulator quick.
    simulate_all: Callable[[Bytes, Bytes], Bytes] | None = None
    flags: tuple[str, ...] = ()  # for the compiler, after the toolchain's own


class Acquire(NamedTuple):
    fifo: str


class Release(NamedTuple):
    fifo: str


class KernelCall(NamedTuple):
    kernel: str
    fifos: tuple[str, ...]


class Parameter(NamedTuple):
    """A number that a stream writes into a core. The core must first wait for an object that the
    same stream sends afterwards, or it would read the last stream's."""

    slot: int


class Repeat(NamedTuple):
    times: int | Parameter
    steps: "tuple[Step, ...]"


Step = Acquire | Release | KernelCall | Repeat


def flattened(steps: Sequence[Step]) -> Iterator[Step]:
    """Every step, with each loop before its own."""
    for step in steps:
        yield step
        if isinstance(step, Repeat):
            yield from flattened(step.steps)


class Core(NamedTuple):
    """A compute tile, and the steps that it repeats for ever."""

    tile: Tile
    steps: tuple[Step, ...]
    stack_bytes: int
    memory: Block | None = None  # kept from call to call within a job

    @property
    def parameters(self) -> int:
        loops = [step.times for step in flattened(self.steps) if isinstance(step, Repeat)]
        return max((times.slot + 1 for times in loops if isinstance(times, Parameter)), default=0)


@dataclass(frozen=True, eq=False)
class Design:
    name: str
    chip: Chip
    fifos: Mapping[str, Fifo]
    links: tuple[Link, ...]
    kernels: Mapping[str, Kernel]
    cores: tuple[Core, ...]

    def shim(self, fifo: str) -> Tile:
        """The shim in which a FIFO begins or ends."""
        return self.fifos[fifo].producer if self.is_input(fifo) else self.fifos[fifo].consumers[0]

    def is_input(self, fifo: str) -> bool:
        return self.fifos[fifo].producer.row == SHIM_ROW


class WriteParameter(NamedTuple):
    tile: Tile
    slot: int
    value: int


class Transfer(NamedTuple):
    """Start a DMA copy between a buffer and a FIFO that begins or ends in a shim."""

    fifo: str
    buffer: int
    offset: int
    walk: Walk
    group: int = 0


class FinishGroup(NamedTuple):
    """Wait for a task group's transfers towards the host, then free all of its descriptors."""

    group: int = 0


Instruction = WriteParameter | Transfer | FinishGroup


@dataclass(frozen=True, eq=False)
class InstructionStream:
    """One dispatch of a design. Its instructions are carried out in order."""

    name: str  # unique, and begins with the design's
    design: Design
    buffers: tuple[Block, ...]  # the last is the result, and the only one that is written
    instructions: tuple[Instruction, ...]

    @property
    def transfers(self) -> list[Transfer]:
        return [step for step in self.instructions if isinstance(step, Transfer)]

    @property
    def moved_bytes(self) -> int:
        """What the shims read from memory and write to it."""
        sizes = [ELEMENT_BYTES[block.element] for block in self.buffers]
        return sum(length(transfer.walk) * sizes[transfer.buffer] for transfer in self.transfers)

    def check_buffers(self, buffers: Sequence[Bytes]) -> None:
        """Refuse buffers that its transfers would leave, which the chip would not notice."""
        sizes = [block.bytes for block in self.buffers]
        if len(buffers) != len(sizes) or any(
            len(buffer) < size for buffer, size in zip(buffers, sizes, strict=True)
        ):
            raise DeviceError(f"{self.name} takes buffers of {sizes} bytes")


class DeviceBuffer:
    """Memory that both the CPU and the array reach. It is freed when it is collected."""

    def __init__(self, data: Bytes) -> None:
        """`data` is the CPU's view. An input starts as zeros, and a result is read-only."""
        self.bytes, self.is_result = data, not data.flags.writeable
        self._changes: set[tuple[int, int]] = set()

    def changed(self, start: int = 0, stop: int | None = None) -> None:
        """Say that the CPU wrote these bytes. They are synced before a job next reads them."""
        if self.is_result:
            raise DeviceError("a result is read-only")
        start, stop, _ = slice(start, stop).indices(len(self.bytes))
        if start < stop:
            self._changes.add((start, stop))

    def take_changes(self) -> list[tuple[int, int]]:
        """Remove and return the spans that are to be synced. Another thread may be adding some."""
        return [self._changes.pop() for _ in range(len(self._changes))]


OwnBuffer = TypeVar("OwnBuffer", bound=DeviceBuffer)


class ArrayJob(NamedTuple):
    stream: InstructionStream
    buffers: tuple[DeviceBuffer, ...]  # inputs first, the result last; each may be longer

    def checked_buffers(self, kind: type[OwnBuffer]) -> list[OwnBuffer]:
        """The buffers, which must suit the stream, and be of the kind that the array allocates."""
        buffers = [buffer for buffer in self.buffers if isinstance(buffer, kind)]
        if len(buffers) == len(self.stream.buffers) and not buffers[-1].is_result:
            raise DeviceError(f"the last buffer of {self.stream.name} must be a result")
        self.stream.check_buffers([buffer.bytes for buffer in buffers])
        return buffers


class AieArray(Protocol):
    """The chip, or its simulator."""

    def prepare(self, stream: InstructionStream) -> None:
        """Compile a stream and its design, unless that has been done."""

    def allocate(self, size: int, *, is_result: bool = False) -> DeviceBuffer: ...

    def run(self, jobs: Sequence[ArrayJob]) -> None:
        """Run a chain of jobs in order, and return once their results can be read."""


def uploaded(array: AieArray, data: Bytes) -> DeviceBuffer:
    buffer = array.allocate(data.nbytes)
    buffer.bytes[:] = data
    buffer.changed()
    return buffer
