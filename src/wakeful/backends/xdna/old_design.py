# The former interface, until its last user has moved to design.py.
"""A program for the array, as data. `iron.py` compiles it and `simulator.py` runs it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from wakeful.backends.xdna import design as new
from wakeful.backends.xdna.chips import Chip
from wakeful.backends.xdna.design import ELEMENT_BYTES as ELEMENT_BYTES
from wakeful.backends.xdna.design import MEMORY as MEMORY
from wakeful.backends.xdna.design import Acquire as Acquire
from wakeful.backends.xdna.design import Block as Block
from wakeful.backends.xdna.design import Bytes as Bytes
from wakeful.backends.xdna.design import Core as Core
from wakeful.backends.xdna.design import Fifo as Fifo
from wakeful.backends.xdna.design import Kernel as Kernel
from wakeful.backends.xdna.design import KernelCall as KernelCall
from wakeful.backends.xdna.design import Link as Link
from wakeful.backends.xdna.design import Release as Release
from wakeful.backends.xdna.design import Repeat as Repeat
from wakeful.backends.xdna.design import Step as Step
from wakeful.backends.xdna.design import Tile as Tile
from wakeful.backends.xdna.design import Walk as Walk
from wakeful.backends.xdna.design import length as length
from wakeful.backends.xdna.design import reach as reach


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

    def as_stream(self) -> new.InstructionStream:
        design = new.Design(self.name, self.chip, self.fifos, self.links, self.kernels, self.cores)
        steps = *(new.Transfer(*transfer) for transfer in self.transfers), new.FinishGroup()
        return new.InstructionStream(self.name, design, self.buffers, steps)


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
