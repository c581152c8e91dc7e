"""What the runtime knows of a back end, and what a back end knows of a checkpoint."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol, runtime_checkable

from wakeful.graph.cost import Cost
from wakeful.graph.ops import CacheSpec, Tensor
from wakeful.graph.structure import Arrays, Floats, Graph, Node, Step


class Weights(Protocol):
    @property
    def identity(self) -> str:
        """Names where the weights come from, so that a newer cache replaces an older."""

    @property
    def fingerprint(self) -> str:
        """A text that changes whenever the weights may have."""

    def read(self, tensor: Tensor) -> Floats: ...


class Buffer(Protocol):
    """A cache's memory. Its layout and number format are the back end's own."""

    def copy_slot(self, source: int, target: int, count: int) -> None:
        """Copy at least the first `count` entries of every layer."""


@runtime_checkable
class Shrinking(Protocol):
    """A buffer whose entries take memory only from when they are written."""

    def shrink(self, slot: int, count: int) -> None:
        """Give back the memory of a slot's entries after the first `count`."""


State = Mapping[str, Buffer]
Observer = Callable[[Graph, Step, list[float]], None]
"""Told of each step that a segment has run, and of the seconds that each node took."""


@dataclass
class Scratch:
    """The working memory of one step in flight, kept from step to step."""

    memory: dict[str, Any] = field(default_factory=dict)  # by back end
    observer: Observer | None = None
    # Called between the stages of a step on the CPU. It may wait, or raise to give the step up.
    pause: Callable[[], None] | None = None


class Program(Protocol):
    """A compiled segment. It owns no state, so threads may share it, each with its own scratch."""

    def run(self, step: Step, state: State, scratch: Scratch) -> Arrays: ...


class Backend(Protocol):
    name: str
    timeout_seconds: float  # a segment that runs for longer counts as hung

    def declines(self, node: Node) -> str | None:
        """Why it cannot run the node, or None if it can."""

    def estimate(self, segment: Graph) -> float:
        """Modelled seconds at the segment's typical size, with the cost of getting there."""

    def footprint(self, held: Graph | CacheSpec) -> int:
        """The bytes of memory that a compiled segment takes, or one full slot of a cache."""

    def allocate(self, spec: CacheSpec, slots: int) -> Buffer: ...

    def compile(self, segment: Graph, weights: Weights) -> Program: ...


@runtime_checkable
class Modelled(Protocol):
    """A back end with a detailed cost model. Back ends with the same name share one device."""

    switch_seconds: float  # to load another program onto the device
    overlap_speed: float  # its and the CPU's relative speed while both work and share the memory

    def cost(self, segment: Graph) -> Cost: ...


@runtime_checkable
class Assisted(Protocol):
    """A back end that accepts whole runs of ops, but does only their matmuls on its device. The
    ops between two matmuls run on `host`, the CPU, in memory that the two share."""

    host: Backend

    def split(self, node: Node) -> list[tuple[Backend, Node]]:
        """The nodes that do the work of one that it accepts, each with its back end."""


@runtime_checkable
class OwnMemory(Protocol):
    """A back end on a device that may have memory of its own."""

    def free_memory(self) -> int | None:
        """In bytes, or None if it shares the host's."""


ArrayLibrary = Any
"""NumPy, or the few of its functions that a device has for arrays in its own memory. Code that
takes one as `xp`, as the array API standard calls it, runs on either."""

Advance = Callable[[ArrayLibrary, Mapping[str, Any], Mapping[str, Any]], dict[str, Any]]
"""From a step's inputs and outputs to those inputs of the next step that differ. It reads no value
on the host, so that it can be replayed."""


@runtime_checkable
class Batching(Protocol):
    """A program that runs several steps with no trip to the host between them."""

    @property
    def arrays(self) -> ArrayLibrary:
        """It also has `to_numpy`."""

    def run_batch(
        self, steps: Sequence[Mapping[str, Any]], state: State, scratch: Scratch
    ) -> list[dict[str, Any]]:
        """The steps' rows share each matmul. It does not wait for the outputs, which stay on the
        device and may be inputs. Ops that take packed windows take just one step."""

    def run_ahead(
        self, step: Step, state: State, scratch: Scratch, advance: Advance, count: int
    ) -> Arrays:
        """The outputs, stacked, of so many decoding steps, each of which adds a key to each row.

        `step` may hold more arrays for `advance`. All that it changes have one row for each token.
        """
