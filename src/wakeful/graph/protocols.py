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
class Batching(Protocol):
    """A program that runs several steps as one. Its outputs stay on its device, for another's."""

    def run_batch(
        self, steps: Sequence[Mapping[str, Any]], state: State
    ) -> list[dict[str, Any]]: ...
