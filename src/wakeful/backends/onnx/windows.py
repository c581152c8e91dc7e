"""Where a step of packed windows can be cut, so that no row reads a row of another part."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wakeful.errors import DeviceError
from wakeful.graph import ops
from wakeful.graph.structure import Graph, Value, window_slices


def links(piece: Graph) -> dict[Value, ops.DepthwiseConv | ops.RelativeAttention]:
    """The inputs that say which rows read which, each with an op that takes it."""
    return {
        value: node.op
        for node in piece.nodes
        if isinstance(node.op, ops.DepthwiseConv | ops.RelativeAttention)
        and (value := node.inputs[-1])
    }


def separable_runs(
    piece: Graph, inputs: Mapping[Value, NDArray[Any]], largest: int
) -> Iterator[slice]:
    """As few runs of rows as there can be, with at most `largest` in each."""
    count = len(inputs[piece.inputs[0]])
    rows = np.arange(count)
    furthest = rows.copy()  # the last row that each must share a run with
    for value, op in links(piece).items():
        if isinstance(op, ops.DepthwiseConv):
            read = np.where(inputs[value] < 0, rows[:, None], inputs[value])
            read = np.column_stack([rows, read])
            np.maximum.at(furthest, read.min(axis=1), read.max(axis=1))
            continue
        for window in window_slices(inputs[value]):
            if window.stop - window.start > op.max_rows:
                raise DeviceError("a window is longer than the table of distances")
            furthest[window.start] = max(furthest[window.start], window.stop - 1)
    ends, begin = 1 + np.flatnonzero(np.maximum.accumulate(furthest) == rows), 0
    while begin < count:
        end = int(ends[ends <= begin + largest].max(initial=0))
        if end <= begin:
            raise DeviceError(f"a window has more than the {largest} rows that it was compiled for")
        yield slice(begin, end)
        begin = end
