"""The real array, through a worker process that is replaced if it fails."""

import json
import mmap
import os
import select
import subprocess
import tempfile
import weakref
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import accumulate, count
from pathlib import Path
from threading import Lock
from typing import Any, TypeVar

import numpy as np

from wakeful.backends.xdna import toolchain
from wakeful.backends.xdna.old_design import Bytes, Design, Run
from wakeful.errors import DeviceError, warn

_SHARED_BYTES = 1 << 30  # only the pages that are used take memory
_MAX_CHAINED_RUNS = 24
_MAX_DESIGNS = 3  # loaded at once: npu1 has six contexts for the whole system
ANSWER_SECONDS = 30.0

T = TypeVar("T")


def _end(process: "subprocess.Popen[bytes]") -> None:
    process.kill()
    # One that is stuck in the driver cannot be waited for.
    with suppress(subprocess.TimeoutExpired, OSError):
        process.communicate(timeout=2)


class _WorkerProcess:
    def __init__(self, python: str) -> None:
        descriptor = os.memfd_create("wakeful-xdna")
        try:
            os.ftruncate(descriptor, _SHARED_BYTES)
            self.shared = np.frombuffer(mmap.mmap(descriptor, 0), np.uint8)
            self._process = subprocess.Popen(
                [python, Path(__file__).with_name("old_worker.py"), str(descriptor)],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                pass_fds=[descriptor],
                env={"PYTHONSAFEPATH": "1", **os.environ},  # our modules must not shadow its own
                start_new_session=True,  # Ctrl-C is for the parent, whose end closes the pipe
            )
        finally:
            os.close(descriptor)
        self.end = weakref.finalize(self, _end, self._process)
        self.designs: list[str] = []  # the last used is last
        self.kept: set[int] = set()

    def ask(self, command: str, data: Sequence[Bytes] = (), **arguments: Any) -> Any:
        if data:
            np.concatenate(data, out=self.shared[: sum(map(len, data))])
        requests, replies = self._process.stdin, self._process.stdout
        assert requests and replies
        with suppress(BrokenPipeError):
            requests.write(json.dumps([command, arguments]).encode() + b"\n")
            requests.flush()
        if not select.select([replies], [], [], ANSWER_SECONDS)[0]:
            raise DeviceError(f"the NPU gave no answer in {ANSWER_SECONDS:g} s")
        if not (line := replies.readline()):
            raise DeviceError(f"the NPU's worker died with status {self._process.wait()}")
        if "error" in (reply := json.loads(line)):
            raise DeviceError(reply["error"])
        return reply["result"]


class Host:
    def __init__(self, python: str) -> None:
        """`python` is an interpreter that has pyxrt."""
        self._python, self._lock = python, Lock()
        self._compiled: dict[str, tuple[Bytes, Bytes]] = {}
        self._kept: dict[int, Bytes] = {}  # should a new worker need them
        self._stale: dict[int, set[tuple[int, int]]] = {}
        self._numbers = count()
        self._worker: _WorkerProcess | None = None
        self.device_name = self._attempt(lambda _: self._name)

    def _attempt(self, work: Callable[[_WorkerProcess], T]) -> T:
        try:
            if self._worker is None:
                self._worker = _WorkerProcess(self._python)
                self._name = str(self._worker.ask("open"))
            return work(self._worker)
        except BaseException:  # an interrupt too, whose late answer would be taken for the next
            if self._worker:
                self._worker.end()
            self._worker = None
            raise

    def prepare(self, design: Design) -> None:
        if design.name not in self._compiled:
            self._compiled[design.name] = toolchain.compiled(design.as_stream())

    def keep(self, design: Design, data: Bytes) -> int:
        with self._lock:
            number = next(self._numbers)
            self._kept[number] = data
            self._attempt(lambda worker: self._upload(worker, design, [number]))
            return number

    def refresh(self, kept: int, spans: Sequence[tuple[int, int]]) -> None:
        with self._lock:
            self._stale.setdefault(kept, set()).update(spans)

    def drop(self, kept: Sequence[int]) -> None:
        for number in kept:
            del self._kept[number]
            self._stale.pop(number, None)

    def _load(self, worker: _WorkerProcess, name: str) -> None:
        if name in worker.designs:
            worker.designs.remove(name)
        else:
            if len(worker.designs) == _MAX_DESIGNS:
                worker.ask("unload", design=worker.designs.pop(0))
            xclbin, stream = self._compiled[name]
            with tempfile.NamedTemporaryFile(suffix=".xclbin") as file:
                xclbin.tofile(file.name)
                worker.ask("load", [stream], design=name, xclbin=file.name, size=len(stream))
        worker.designs.append(name)

    def _upload(self, worker: _WorkerProcess, design: Design, numbers: Sequence[int]) -> None:
        """Send the worker whatever it lacks of the design and of these kept buffers."""
        self._load(worker, design.name)
        for number in set(numbers):
            data, spans = self._kept[number], sorted(self._stale.pop(number, ()))
            if number not in worker.kept:
                if dropped := [old for old in worker.kept if old not in self._kept]:
                    worker.ask("drop", numbers=dropped)
                worker.ask("keep", [data], design=design.name, number=number, size=len(data))
                worker.kept = worker.kept.difference(dropped) | {number}
            elif spans:
                worker.ask("refresh", [data[a:b] for a, b in spans], number=number, spans=spans)

    def run(self, design: Design, inputs: Sequence[Bytes], runs: Sequence[Run]) -> list[Bytes]:
        sizes = design.buffers[0].bytes, design.buffers[-1].bytes

        def work(worker: _WorkerProcess) -> list[Bytes]:
            self._upload(worker, design, [run.kept for run in runs])
            results: list[Bytes] = []
            for first in range(0, len(runs), _MAX_CHAINED_RUNS):
                some = runs[first : first + _MAX_CHAINED_RUNS]
                used = sorted({run.input for run in some})
                some = [run._replace(input=used.index(run.input)) for run in some]
                given = [inputs[index] for index in used]
                worker.ask("run", given, design=design.name, sizes=sizes, runs=some)
                *edges, end = accumulate(run.stop - run.start for run in some)
                results += np.split(worker.shared[:end].copy(), edges)
            return results

        with self._lock:
            try:
                return self._attempt(work)
            except DeviceError as error:
                warn(f"{error}; trying once more, afresh")
                return self._attempt(work)
