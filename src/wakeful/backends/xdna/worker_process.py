"""Starts the NPU's worker, asks things of it, and notices when it dies or hangs."""

import json
import mmap
import os
import select
import statistics
import subprocess
import sys
import time
import weakref
from contextlib import suppress
from pathlib import Path
from typing import Any

from wakeful.backends.xdna.arena import Arena
from wakeful.errors import DeviceError

ANSWER_SECONDS = 30.0
_PINGS = 200


def _end(process: "subprocess.Popen[bytes]") -> None:
    process.kill()
    # One that is stuck in the driver cannot be waited for.
    with suppress(subprocess.TimeoutExpired, OSError):
        process.communicate(timeout=2)


class WorkerProcess:
    def __init__(self, python: str, arena: Arena) -> None:
        self._process = subprocess.Popen(
            [python, Path(__file__).with_name("worker.py"), str(arena.descriptor)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            pass_fds=[arena.descriptor],
            env={"PYTHONSAFEPATH": "1", **os.environ},  # our modules must not shadow its own
            start_new_session=True,  # Ctrl-C is for the parent, whose end closes the pipe
        )
        self.end = weakref.finalize(self, _end, self._process)

    def ask(self, command: str, **arguments: Any) -> Any:
        """Call a method of `XrtWorker`. The wait for its answer holds no GIL."""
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


def round_trip_seconds(python: str = sys.executable) -> float:
    """Measure the median time of an empty request to a new worker. It needs no pyxrt or NPU."""
    worker = WorkerProcess(python, Arena(mmap.PAGESIZE))
    try:
        seconds = []
        for _ in range(_PINGS):
            time.sleep(1e-3)  # between products, too, the worker has gone to sleep
            start = time.perf_counter()
            worker.ask("ping")
            seconds.append(time.perf_counter() - start)
        return statistics.median(seconds)
    finally:
        worker.end()
