"""Watches a job's steps, and sums their measured times and modelled limits by stage."""

import time
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from wakeful.backends.cpu.backend import CpuBackend
from wakeful.backends.cpu.limits import least_seconds
from wakeful.bench.energy import EnergyMeter
from wakeful.graph.protocols import Backend
from wakeful.graph.structure import Graph, Node, Step


@dataclass(frozen=True)
class StageTime:
    name: str
    seconds: float  # measured
    limit_seconds: float | None = None  # modelled
    share_of_limit: float | None = None


@dataclass(frozen=True)
class Report:
    precision: str
    tier: str
    threads: int
    rates: dict[str, float]  # measured, per second
    seconds: float
    joules: float | None
    stages: list[StageTime]
    results: dict[str, float]  # what was done, or how quickly


class Profile:
    def __init__(self, backend: Backend) -> None:
        assert isinstance(backend, CpuBackend)
        self._backend = backend
        self._peaks = self._backend.measure_peaks()
        self._runs: list[tuple[Graph, dict[str, int], dict[str, Any], list[float]]] = []
        self._seconds = 0.0
        self._joules: float | None = None

    def observe(self, segment: Graph, step: Step, seconds: list[float]) -> None:
        indices = {v.name: step[v.name] for v in segment.inputs if v.integer and v.width == 1}
        self._runs.append((segment, segment.rows(step), indices, seconds))

    @contextmanager
    def timing(self) -> Iterator[None]:
        meter, start = EnergyMeter(), time.perf_counter()
        yield
        self._seconds, self._joules = time.perf_counter() - start, meter.joules()

    def report(
        self,
        stage_of: Callable[[Node, Mapping[str, int]], str],
        names: Sequence[str],
        results: dict[str, float],
        overlapped: Collection[str] = (),
    ) -> Report:
        """The `overlapped` stages run on one thread of their own, beside the rest."""
        backend = self._backend
        spent, least = defaultdict[str, float](float), defaultdict[str, float](float)
        for segment, rows, indices, seconds in self._runs:
            techniques = backend.techniques_for(segment)
            for node, node_seconds in zip(segment.nodes, seconds, strict=True):
                name = stage_of(node, rows)
                spent[name] += node_seconds
                least[name] += least_seconds(node, rows, indices, techniques, self._peaks)
        for name in overlapped:
            least[name] *= backend.threads
        stages = [
            StageTime(
                name, spent[name], least[name], least[name] / spent[name] if spent[name] else None
            )
            for name in names
        ]
        in_turn = sum(seconds for name, seconds in spent.items() if name not in overlapped)
        stages.append(StageTime("Python", self._seconds - in_turn))
        machine = backend.precision, backend.tier, backend.threads, self._peaks._asdict()
        return Report(*machine, self._seconds, self._joules, stages, results)
