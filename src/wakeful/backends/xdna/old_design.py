# The former interface, until its last user has moved to design.py.
"""A program for the array, as data. `iron.py` compiles it and `simulator.py` runs it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from math import prod
from pathlib import Path
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from wakeful.backends.xdna.chips import Chip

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


class Acquire(NamedTuple):
    fifo: str


class Release(NamedTuple):
    fifo: str


class KernelCall(NamedTuple):
    kernel: str
    fifos: tuple[str, ...]


class Repeat(NamedTuple):
    times: int
    steps: "tuple[Step, ...]"


Step = Acquire | Release | KernelCall | Repeat


class Core(NamedTuple):
    """A compute tile, and the steps that it repeats for ever."""

    tile: Tile
    steps: tuple[Step, ...]
    stack_bytes: int
    memory: Block | None = None  # kept from call to call, and from run to run


class Transfer(NamedTuple):
    """A DMA copy between one of the host's buffers and a FIFO that begins or ends in a shim."""

    fifo: str
    buffer: int
    offset: int
    walk: Walk


@dataclass(frozen=True, eq=False)
class Design:
    """A run starts all the transfers, and is over when those towards the host are."""

    name: str
    chip: Chip
    buffers: tuple[Block, ...]  # the host's; the last is the result
    fifos: Mapping[str, Fifo]
    links: tuple[Link, ...]
    kernels: Mapping[str, Kernel]
    cores: tuple[Core, ...]
    transfers: tuple[Transfer, ...]


class Run(NamedTuple):
    """One run of a design, on one of the inputs and a kept buffer."""

    input: int
    kept: int
    start: int  # the bytes of the result that are wanted
    stop: int


class AieArray(Protocol):
    """The chip, or its simulator."""

    def prepare(self, design: Design) -> None: ...

    def keep(self, design: Design, data: Bytes) -> int:
        """Put weights or a cache where the array can read them, until they are dropped."""

    def refresh(self, kept: int, spans: Sequence[tuple[int, int]]) -> None:
        """Send again the bytes that have changed in what was given to `keep`."""

    def drop(self, kept: Sequence[int]) -> None:
        """Free kept buffers. The garbage collector may call this, so it takes no lock."""

    def run(self, design: Design, inputs: Sequence[Bytes], runs: Sequence[Run]) -> list[Bytes]: ...
