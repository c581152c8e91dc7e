"""Chooses tokens from a shortlist that the cores make."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wakeful.backends.interpreter import NodeRunner
from wakeful.backends.xdna.decoder.blocks import STEP, Load, ceiling
from wakeful.backends.xdna.decoder.design import ColumnWork
from wakeful.backends.xdna.decoder.pages import (
    LANES,
    MAX_OUTPUTS,
    SHORTLIST,
    CoreProgram,
    Then,
    matrix_pages,
    orders_for,
    padded,
)
from wakeful.backends.xdna.decoder.stage import Stage, deal
from wakeful.graph import ops
from wakeful.graph.protocols import State, Weights
from wakeful.graph.selection import RANGES, select
from wakeful.graph.structure import Floats
from wakeful.weights.packed import Group

Array = NDArray[Any]


@dataclass(frozen=True)
class OutputLayer:
    """The cores score a 4-bit table, and each returns only its best tokens and the mass of the
    rest. The host scores those again in 16 bits, with the few that are not to be screened."""

    op: ops.TopTokens
    columns: int

    def column_work(self) -> list[ColumnWork]:
        rounds = ceiling(self.op.screenable, MAX_OUTPUTS * self.columns)
        pages = rounds * ceiling(self.op.table.shape[1], STEP)
        return [ColumnWork(CoreProgram.TOP_K, 1, pages)] if rounds else []

    def pack(self, weights: Weights) -> list[Group]:
        table, count = weights.read(self.op.table), self.op.screenable
        if not count:
            return [[], [table.astype(np.float16)], [table[0]]]
        # What all rows share changes no rank. Neighbours go to different cores, since the likely
        # tokens are neighbours.
        mean = table[:count].mean(axis=0)
        screened = padded(table[:count] - mean, MAX_OUTPUTS * self.columns, 1)
        by_core = screened.reshape(-1, self.columns, table.shape[1]).swapaxes(0, 1)
        units = np.stack(
            [matrix_pages(part, None, CoreProgram.TOP_K, MAX_OUTPUTS) for part in by_core]
        )
        units["target"] = np.arange(units.shape[1])[:, None] * MAX_OUTPUTS
        units["then"][..., -1] = Then.SELECT
        units["ends"][:, -1, -1] = True
        pages = deal(units.reshape(self.columns, -1), self.columns)
        return [[pages], [table.astype(np.float16)], [mean]]

    def runner(self, packed: list[Group], load: Load) -> NodeRunner:
        op = self.op
        stages = list(map(load, self.column_work(), packed[0]))
        mean = packed[2][0].view(np.float32)
        table = packed[1][0].view(np.float16).reshape(op.table.shape)
        unscreened = table[op.screenable :].astype(np.float32)

        def run(
            _: State, x: Floats, requests: Array, sampling: Array, *biases: Array
        ) -> list[Array]:
            lists, rests = np.zeros((len(x), 0), int), np.full(len(x), -np.inf)
            if stages:
                lists, rests = self._screen(stages[0], x, requests)
            rows, first = [], 0
            for at, (row, request) in enumerate(zip(x, requests, strict=True)):
                biased, values = (column[first : request[-1], 0] for column in biases)
                first = request[-1]
                asked = np.concatenate([lists[at], biased, request[-2:-1]])
                few = np.unique(asked[(asked >= 0) & (asked < op.screenable)])
                tokens = np.append(few, np.arange(op.screenable, len(table)))
                logits = np.append(table[few].astype(np.float32) @ row, unscreened @ row)
                np.add.at(logits, tokens.searchsorted(biased), values)
                rest = rests[at] + mean @ row
                rows.append(self._choose(tokens, logits.astype("f8"), rest, request, sampling[at]))
            return [np.array(column) for column in zip(*rows, strict=True)]

        return run

    def _screen(self, stage: Stage, x: Floats, requests: Array) -> tuple[Array, Array]:
        """Each row's shortlist, and the log mass of the rest."""
        count = self.op.screenable
        ranges = np.minimum(requests[:, :4], count).reshape(-1, RANGES, 2)
        is_used = ranges[..., 0] < ranges[..., 1]
        lows = np.where(is_used, ranges[..., 0], count).min(axis=1) // self.columns
        highs = -(-np.where(is_used, ranges[..., 1], 0).max(axis=1) // self.columns)
        orders = orders_for(x, "exp")
        orders["lows"] = padded(lows, LANES).reshape(-1, LANES)
        orders["highs"] = padded(highs, LANES).reshape(-1, LANES)
        results = stage(orders)
        words = np.ascontiguousarray(results["values"]).view(np.int32)
        best = words.reshape(*results.shape, -1, SHORTLIST)[:, :, :LANES]
        # A column's nth token is the vocabulary's n * columns + column.
        tokens = best * self.columns + np.arange(self.columns)[:, None, None]
        masses = results["peak"] + np.log(results["total"])
        tokens, masses = (a.swapaxes(1, 2).reshape(len(a) * LANES, -1) for a in (tokens, masses))
        return tokens[: len(x)], np.logaddexp.reduce(masses[: len(x)], axis=1)

    def _choose(
        self, tokens: Array, logits: Array, rest: float, request: Array, sampling: Array
    ) -> list[Array]:
        """The rest adds to the mass of the range with the most screened tokens, and to no draw."""
        places = np.append(tokens.searchsorted(request[:4]), request[4:])
        places[-2] = tokens.searchsorted(request[-2]) if request[-2] >= 0 else -1
        ids, logprobs, summary = select(self.op.candidates, logits, places, sampling)
        if (best := ids[logprobs.argmax()]) >= 0:
            share = rest - (logits[best] - logprobs.max())
            part = np.diff(np.minimum(request[:4], self.op.screenable))[::2].argmax()
            if summary[part] > -np.inf:
                summary[part] = np.logaddexp(summary[part], share)
            logprobs -= np.logaddexp(0, share)
            summary[[*range(RANGES), -1]] -= np.logaddexp(0, share)
        return [np.append(tokens, -1)[ids], logprobs, summary]
