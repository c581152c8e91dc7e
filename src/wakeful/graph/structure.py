"""Values, nodes, and the segments that back ends compile."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wakeful.graph.ops import CacheOp, CacheSpec, Conv1d, Op, Tensor, tensors_of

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
    def dtype(self) -> type[np.int32] | type[np.float32]:
        return np.int32 if self.integer else np.float32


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
    def _convolutions(self) -> list[tuple[Conv1d, str, str]]:
        return [
            (node.op, node.inputs[0].axis, node.outputs[0].axis)
            for node in self.nodes
            if isinstance(node.op, Conv1d) and node.inputs[0] is not None
        ]

    def rows(self, step: Step) -> dict[str, int]:
        """The number of rows on each axis."""
        rows = {value.axis: len(step[value.name]) for value in self.inputs}
        for convolution, source, target in self._convolutions:
            rows[target] = convolution.output_rows(rows[source])
        return rows
