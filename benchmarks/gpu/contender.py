"""One engine with one model, in a process of its own: its warm-up and its timings."""

import json
import os
import time
from dataclasses import asdict, dataclass, field
from typing import Any

from benchmarks.engines import Engine
from benchmarks.environments import NO_TELEMETRY
from benchmarks.gpu.jobs import Outcome, Setup
from benchmarks.shapes import is_speech
from benchmarks.worker import Worker
from benchmarks.workspace import BenchmarkError, progress

LABELS = {
    "wakeful": "Wakeful",
    "generate": "transformers, compiled",
    "loop": "our own loop over transformers",
}
_WARM_UPS = {"wakeful": 3, "generate": 2, "loop": 2}
_CORES_PER_COMPILE_THREAD = 4  # about as many workers compile at once


@dataclass
class Row:
    """A job that has warmed up."""

    index: int  # among its worker's jobs
    task: str
    label: str
    start_seconds: float  # to load the model, and to run this job for the first time
    outcomes: list[Outcome] = field(default_factory=list)


class Contender(Worker):
    def __init__(self, model: str, setup: Setup) -> None:
        cores = os.cpu_count() or 1
        engine = Engine(LABELS[setup.engine], "gpu", (), settings=asdict(setup))
        super().__init__(engine, model, cores, None)
        compile_threads = str(max(1, cores // _CORES_PER_COMPILE_THREAD))
        self._variables = {"TORCHINDUCTOR_COMPILE_THREADS": compile_threads, **os.environ}
        self._variables |= NO_TELEMETRY | {"HF_HUB_OFFLINE": "1"}
        self.model, self.is_ours = model, setup.engine == "wakeful"
        self._warm_ups = _WARM_UPS[setup.engine]
        self.is_warm = self.has_failed = self._is_dropped = False
        self.rows: list[Row] = []
        self.notes: list[str] = []

    def warm_up(self, compares_batches: bool) -> None:
        start = time.perf_counter()
        try:
            self.__enter__()
            load_seconds = time.perf_counter() - start
            for index, (task, variant) in enumerate(self._request("list")):
                label = ", ".join(filter(None, [self.engine.name, variant]))
                self._warm_job(Row(index, task, label, load_seconds))
            if not self.is_ours:
                for setback in self._request("settle"):
                    self._note(setback)
            self.is_warm = True
            progress(
                f"{self.model}, {self.engine.name}: warm in {time.perf_counter() - start:.0f} s"
            )
            if compares_batches and self.is_ours and is_speech(self.model):
                self._note(self._request("compare batches"))
        except BenchmarkError as error:
            self._fail(f"failed: {error}")

    def time_once(self, row: Row) -> None:
        try:
            row.outcomes.append(Outcome(*self._request("run", row.index)))
        except BenchmarkError as error:
            self.rows.remove(row)
            self._fail(f"{row.task} failed while it was timed ({row.label}): {error}")

    def drop(self) -> None:
        self._fail("dropped, since it was not warm in time")
        self._is_dropped = True
        self.stop()

    def stop(self) -> None:
        """Another thread may be waiting for its answer."""
        if process := getattr(self, "_process", None):
            process.kill()
            process.wait()

    def _warm_job(self, row: Row) -> None:
        try:
            start = time.perf_counter()
            self._request("run", row.index)
            row.start_seconds += time.perf_counter() - start
            for _ in range(self._warm_ups - 1):
                self._request("run", row.index)
        except BenchmarkError as error:
            self._fail(f"{row.task} failed ({row.label}): {error}")
        else:
            progress(f"{self.model}, {row.label}, {row.task}: first in {row.start_seconds:.1f} s")
            self.rows.append(row)

    def _request(self, *request: object) -> Any:
        answer = json.loads(self._ask(request)[0])
        if "error" in answer:
            raise BenchmarkError(answer["error"])
        return answer["result"]

    def _fail(self, reason: str) -> None:
        self.has_failed = True
        if not self._is_dropped:
            self._note(reason)

    def _note(self, text: str) -> None:
        self.notes.append(f"{self.model}, {self.engine.name}: {text}")
        progress(self.notes[-1])
