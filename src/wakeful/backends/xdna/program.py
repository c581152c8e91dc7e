"""Runs a segment's calls to the array in turn."""

import time
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from wakeful.graph.protocols import Scratch, State
from wakeful.graph.structure import Graph, Step, Value


class ArrayCall(NamedTuple):
    inputs: tuple[Value | None, ...]
    outputs: tuple[Value, ...]
    run: Callable[..., Sequence[NDArray[Any]]]  # given the state, then the inputs
    nodes: int = 1  # that it stands for


class XdnaProgram:
    def __init__(self, segment: Graph, calls: Sequence[ArrayCall]) -> None:
        self._segment, self._calls = segment, calls

    def run(self, step: Step, state: State, scratch: Scratch) -> dict[str, NDArray[Any]]:
        segment, seconds = self._segment, []
        values = {v: np.asarray(step[v.name], v.dtype).reshape(-1, v.width) for v in segment.inputs}
        for inputs, outputs, run, nodes in self._calls:
            start, given = time.perf_counter(), [values[v] if v else None for v in inputs]
            results = run(state, *given) if given[0] is not None and len(given[0]) else None
            for index, made in enumerate(outputs):
                found = () if results is None else results[index]
                values[made] = np.asarray(found, made.dtype).reshape(-1, made.width)
            seconds += [(time.perf_counter() - start) / nodes] * nodes
        if scratch.observer:
            scratch.observer(segment, step, seconds)
        return {value.name: values[value] for value in segment.outputs}
