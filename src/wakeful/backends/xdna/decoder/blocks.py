"""Projections and the feed-forward block: their pages, and what the host adds."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wakeful.backends.interpreter import NodeRunner
from wakeful.backends.xdna.decoder.design import ColumnWork
from wakeful.backends.xdna.decoder.pages import (
    BLOCK,
    LANES,
    MAX_HIDDEN,
    MAX_OUTPUTS,
    MAX_WIDTH,
    PAYLOAD,
    CoreProgram,
    PageActivation,
    Records,
    Then,
    matrix_pages,
    orders_for,
    padded,
    rows_of,
)
from wakeful.backends.xdna.decoder.stage import Stage, deal
from wakeful.graph import ops
from wakeful.graph.protocols import State, Weights
from wakeful.graph.structure import Floats
from wakeful.weights.dense import read_bias, read_matrix, split_outputs
from wakeful.weights.packed import Group

STEP = PAYLOAD // BLOCK  # the depth of a page that has BLOCK outputs

LinearOp = ops.Linear | ops.GatedLinear
Load = Callable[[ColumnWork, NDArray[Any]], Stage]


def ceiling(count: int, size: int) -> int:
    return -(-count // size)


def _function(op: LinearOp) -> str:
    return "silu" if isinstance(op, ops.GatedLinear) else op.activation


def _shape(op: LinearOp) -> tuple[int, int]:
    """The outputs and the depth."""
    parts = (op.up,) if isinstance(op, ops.GatedLinear) else op.parts
    return sum(part.outputs for part in parts), parts[0].weight.shape[1]


def _steps(op: LinearOp, depth: int) -> int:
    return ceiling(depth, STEP) * (1 + isinstance(op, ops.GatedLinear))


def _activated(
    op: LinearOp, weights: Weights, program: CoreProgram, multiple: int = BLOCK, start: int = 0
) -> Records:
    """`[blocks, pages]`, which leave each block's result in its core's sums."""

    def pages(*parts: ops.Dense) -> Records:
        matrix, bias = read_matrix(weights, *parts), read_bias(weights, *parts)
        matrix = padded(matrix[:, start : start + MAX_WIDTH], multiple, 1)
        return matrix_pages(matrix, None if start else padded(bias, multiple), program, BLOCK)

    if isinstance(op, ops.Linear):
        made = pages(*op.parts)
        if op.activation != "none":
            made["activation"][:, -1] = PageActivation.BY_TABLE
        return made
    gate, up = pages(op.gate), pages(op.up)
    gate["activation"][:, -1], gate["then"][:, -1] = PageActivation.BY_TABLE, Then.HOLD_GATE
    up["activation"][:, -1] = PageActivation.BY_GATE
    return np.hstack([gate, up])


def _side_by_side(results: Records) -> Floats:
    """Results that are consecutive blocks of outputs, as rows."""
    blocks = rows_of(results, BLOCK)
    return blocks.swapaxes(1, 2).reshape(len(results) * LANES, -1)


def _with_residuals(op: LinearOp, y: Floats, residuals: Sequence[Floats | None]) -> list[Floats]:
    if isinstance(op, ops.GatedLinear):
        return [y]
    parts = split_outputs(y, op.parts)
    return [part if r is None else part + r for part, r in zip(parts, residuals, strict=True)]


@dataclass(frozen=True)
class Projection:
    """Spread by block of outputs; Q, K and V are one. A depth past an order's is added in parts."""

    op: LinearOp
    columns: int

    @property
    def _starts(self) -> range:
        return range(0, _shape(self.op)[1], MAX_WIDTH)

    def column_work(self) -> list[ColumnWork]:
        outputs, depth = _shape(self.op)
        rounds = ceiling(outputs, BLOCK * self.columns)
        depths = (min(MAX_WIDTH, depth - start) for start in self._starts)
        return [
            ColumnWork(CoreProgram.PROJECTION, rounds, _steps(self.op, part)) for part in depths
        ]

    def pack(self, weights: Weights) -> list[Group]:
        stages = []
        for start in self._starts:
            units = _activated(self.op, weights, CoreProgram.PROJECTION, start=start)
            units["then"][:, -1] = Then.EMIT
            stages.append(deal(units, self.columns))
        return [stages]

    def runner(self, packed: list[Group], load: Load) -> NodeRunner:
        stages = dict(zip(self._starts, map(load, self.column_work(), packed[0]), strict=True))

        def run(_: State, x: Floats, *residuals: Floats | None) -> list[Floats]:
            y = np.zeros((len(x), _shape(self.op)[0]), np.float32)
            for start, stage in stages.items():
                orders = orders_for(x[:, start : start + MAX_WIDTH], _function(self.op))
                y += _side_by_side(stage(orders))[: len(y), : y.shape[1]]
            return _with_residuals(self.op, y, residuals)

        return run


@dataclass(frozen=True)
class FeedForward:
    """Each core owns some hidden channels, which never leave it. The host adds the cores' sums."""

    first: LinearOp
    second: ops.Linear
    columns: int

    @property
    def _share(self) -> int:
        """A unit's blocks of hidden channels."""
        return min(ceiling(_shape(self.first)[0], BLOCK * self.columns), MAX_HIDDEN // BLOCK)

    @property
    def _units(self) -> int:
        return ceiling(_shape(self.first)[0], BLOCK * self._share)

    @property
    def _results(self) -> tuple[int, int]:
        """A unit's results: empty ones while it makes its hidden channels, and then its sums."""
        steps = _steps(self.first, _shape(self.first)[1])
        return steps, ceiling(_shape(self.second)[0], MAX_OUTPUTS)

    def column_work(self) -> list[ColumnWork]:
        rounds = ceiling(self._units, self.columns)
        return [ColumnWork(CoreProgram.FEED_FORWARD, rounds * sum(self._results), self._share)]

    def pack(self, weights: Weights) -> list[Group]:
        hidden = self._share * BLOCK
        first = _activated(self.first, weights, CoreProgram.FEED_FORWARD, hidden)
        first["then"][:, -1] = Then.HIDE
        first["target"] = np.arange(len(first))[:, None] * BLOCK % hidden
        parts = self.second.parts
        matrix, bias = read_matrix(weights, *parts), read_bias(weights, *parts)
        seconds = [
            matrix_pages(part, None if index else bias, CoreProgram.FEED_FORWARD, MAX_OUTPUTS)
            for index, part in enumerate(np.split(padded(matrix, 1, hidden), self._units, axis=1))
        ]
        second = np.stack(seconds)
        second["reads_hidden"] = True
        second["then"][..., -1] = Then.EMIT
        units = np.hstack([part.reshape(self._units, -1) for part in (first, second)])
        return [[deal(units, self.columns)]]

    def runner(self, packed: list[Group], load: Load) -> NodeRunner:
        stage, width = load(self.column_work()[0], packed[0][0]), _shape(self.second)[0]

        def run(_: State, x: Floats, *residuals: Floats | None) -> list[Floats]:
            empty, blocks = self._results
            results = stage(orders_for(x, _function(self.first)))
            by_unit = results.reshape(len(results), -1, empty + blocks)
            total = rows_of(by_unit[:, : self._units, empty:], MAX_OUTPUTS).sum(axis=1)
            y = total.swapaxes(1, 2).reshape(len(total) * LANES, -1)[: len(x), :width]
            return _with_residuals(self.second, y, residuals)

        return run
