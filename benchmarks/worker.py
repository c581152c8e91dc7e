"""Starts an engine in a process of its own and hands it recordings or prompts."""

import ast
import contextlib
import os
import subprocess
from dataclasses import dataclass
from typing import Any, Self

from benchmarks.corpus import Recording
from benchmarks.engines import Engine
from benchmarks.environments import NO_TELEMETRY, REPOSITORY
from benchmarks.workspace import BenchmarkError

THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")


@dataclass(frozen=True)
class Run:
    text: str
    seconds: float  # from the path to the text, timed inside the worker
    peak_memory_bytes: int  # of the worker's whole life so far


class Worker:
    """Inside a `with` block, the engine is loaded and waits for work.

    `size` is the beam's for Whisper, and the context's for a language model.
    """

    def __init__(self, engine: Engine, model: str, threads: int, size: int | None) -> None:
        self.engine = engine
        model = engine.prepare_model(model)
        self._load_request = (engine.adapter, model, threads, size, engine.settings)
        self._variables = os.environ | NO_TELEMETRY | dict.fromkeys(THREAD_VARIABLES, str(threads))

    def __enter__(self) -> Self:
        self._process = subprocess.Popen(
            [self.engine.python(), "-m", "benchmarks.worker_main"],
            cwd=REPOSITORY,
            env=self._variables,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        try:
            self._ask(self._load_request)
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self._process.kill()
        self._process.communicate()

    def transcribe(self, recording: Recording) -> Run:
        return Run(*self._ask((str(recording.path), recording.language)))

    def generate(self, prompt: list[int], count: int) -> list[tuple[int, float]]:
        """Each new token, with the seconds since the start."""
        return self._ask((prompt, count))[0]

    def _ask(self, request: tuple) -> Any:
        with contextlib.suppress(BrokenPipeError):
            print(ascii(request), file=self._process.stdin, flush=True)
        if not (reply := self._process.stdout.readline()):
            raise BenchmarkError(f"{self.engine.name} stopped with status {self._process.wait()}")
        return ast.literal_eval(reply)
