"""Values, nodes, and the segments that back ends compile."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from wakeful.graph.ops import CacheOp, CacheSpec, Conv1d, MergeRows, Op, Operand, Tensor, tensors_of

Floats = NDArray[np.float32]
Arrays = dict[str, NDArray[Any]]
Step = Mapping[str, NDArray[Any]]
"""All that varies from run to run: an array for each input, by name."""


@dataclass(frozen=True)
class Value:
    """An array `[rows, width]`. Values on one axis have the same number of rows in a step."""

    name: str
    axis: str
    width: int
    integer: bool = False

    @property
    def dtype(self) -> type[np.number[Any]]:
        return np.int32 if self.integer else np.float32

    def empty(self, rows: int) -> NDArray[Any]:
        """Memory for a program to write it in."""
        return np.empty((rows, self.width), self.dtype)

    def as_array(self, data: ArrayLike) -> NDArray[Any]:
        return np.asarray(data, self.dtype).reshape(-1, self.width)


@dataclass(frozen=True, kw_only=True)
class Packed(Value):
    """A product's operand, as bytes. `allocate` gives it a device's memory, with more rows."""

    allocate: Callable[[int], NDArray[np.uint8]] = field(compare=False, repr=False)

    @property
    def dtype(self) -> type[np.uint8]:
        return np.uint8

    def empty(self, rows: int) -> NDArray[np.uint8]:
        return self.allocate(rows)


@dataclass(frozen=True)
class Node:
    op: Op
    inputs: tuple[Value | None, ...]
    outputs: tuple[Value, ...]
    part: str  # the part of the model that it belongs to, for profiles


@dataclass(frozen=True)
class Graph:
    """Nodes in running order. A whole graph is a segment too."""

    name: str
    nodes: tuple[Node, ...]
    outputs: tuple[Value, ...]
    typical_rows: Mapping[str, int]  # per axis, for estimates
    exact: bool = False  # signal processing, which stays in f32 whatever the precision
    takes_int4: bool = True  # if not, it stays in int8 beside a model that is in int4
    takes_int7: bool = False  # whether its accuracy has been validated with that in place of int8

    @cached_property
    def inputs(self) -> tuple[Value, ...]:
        made = {value for node in self.nodes for value in node.outputs}
        read = (value for node in self.nodes for value in node.inputs if value is not None)
        return tuple(dict.fromkeys(value for value in read if value not in made))

    @cached_property
    def caches(self) -> tuple[CacheSpec, ...]:
        return tuple(dict.fromkeys(n.op.cache for n in self.nodes if isinstance(n.op, CacheOp)))

    @cached_property
    def tensors(self) -> tuple[Tensor, ...]:
        return tuple(dict.fromkeys(tensors_of(tuple(node.op for node in self.nodes))))

    @cached_property
    def _resizing(self) -> list[tuple[Conv1d | MergeRows, str, str]]:
        return [
            (op, node.inputs[0].axis, node.outputs[0].axis)
            for node in self.nodes
            if isinstance(
                op := node.op.of if isinstance(node.op, Operand) else node.op, Conv1d | MergeRows
            )
            and node.inputs[0] is not None
        ]

    def cut(self, run: range, name: str, also_needed: Iterable[Value | None] = ()) -> "Graph":
        """A run of the nodes as a graph, whose outputs are what is needed after it."""
        nodes = self.nodes[run.start : run.stop]
        read_later = (value for node in self.nodes[run.stop :] for value in node.inputs)
        needed = {*self.outputs, *read_later, *also_needed}
        outputs = tuple(value for node in nodes for value in node.outputs if value in needed)
        return replace(self, name=name, nodes=nodes, outputs=outputs)

    def last_reads(self, reads: Sequence[Sequence[Value | None]]) -> list[set[Value]]:
        """For each of a series of readers, the values that can be freed once it has run."""
        last = {value: index for index, values in enumerate(reads) for value in values}
        return [
            {value for value in values if value and last[value] == index} - set(self.outputs)
            for index, values in enumerate(reads)
        ]

    def rows(self, step: Step) -> dict[str, int]:
        """The number of rows on each axis."""
        rows = {value.axis: len(step[value.name]) for value in self.inputs}
        for op, source, target in self._resizing:
            rows[target] = op.output_rows(rows[source])
        return rows


def window_slices(numbers: NDArray[Any]) -> list[slice]:
    """The rows of each window of a step, given each row's window."""
    starts = np.flatnonzero(np.diff(numbers.ravel(), prepend=np.nan)).tolist()
    return [slice(*bounds) for bounds in pairwise([*starts, len(numbers)])]
