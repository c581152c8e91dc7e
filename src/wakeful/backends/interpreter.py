"""Runs a segment as a series of Python calls on NumPy arrays."""

import time
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from numpy.typing import ArrayLike, NDArray

from wakeful.graph.protocols import Scratch, State
from wakeful.graph.structure import Arrays, Graph, Step, Value

NodeRunner = Callable[..., Sequence[NDArray[Any]]]  # given the state, then the inputs


class NodeCall(NamedTuple):
    inputs: tuple[Value | None, ...]
    outputs: tuple[Value, ...]
    run: NodeRunner
    node_count: int = 1  # of the nodes that it stands for, which share its time equally
    needs_rows: bool = True  # if so, a first input with no rows gives outputs with none


class Interpreter:
    def __init__(self, segment: Graph, calls: Sequence[NodeCall]) -> None:
        self._segment, self._calls = segment, calls
        self._last_reads = segment.last_reads([call.inputs for call in calls])

    def run(self, step: Step, state: State, scratch: Scratch) -> Arrays:
        values = {value: value.as_array(step[value.name]) for value in self._segment.inputs}
        seconds: list[float] = []
        for call, spent in zip(self._calls, self._last_reads, strict=True):
            start = time.perf_counter()
            inputs: list[Any] = [values[value] if value else None for value in call.inputs]
            results: Sequence[ArrayLike] = [()] * len(call.outputs)
            if len(inputs[0]) or not call.needs_rows:
                results = call.run(state, *inputs)
            for value, result in zip(call.outputs, results, strict=True):
                values[value] = value.as_array(result)
            for value in spent:
                del values[value]
            seconds += [(time.perf_counter() - start) / call.node_count] * call.node_count
        if scratch.observer:
            scratch.observer(self._segment, step, seconds)
        return {value.name: values[value] for value in self._segment.outputs}
