"""Joins the jobs of any number of threads into shared steps.

There is no thread of its own: whoever needs a result runs the next step, for every job.
"""

import os
import threading
from collections.abc import Generator
from functools import partial
from typing import Any
from weakref import WeakSet

from wakeful.errors import DeviceError, WakefulError
from wakeful.text.engine import StepInput, TextEngine
from wakeful.text.jobs import Result, TextJob

# A job with this many unread results waits for its reader, and may lose its slot meanwhile.
_LOOKAHEAD = 16


class Batcher:
    def __init__(self, engine: TextEngine) -> None:
        self.engine = engine
        self._changed = threading.Condition()
        self._is_stepping = False  # the thread that set it alone touches the engine and the slots
        self._jobs: list[TextJob[Any]] = []
        _batchers.add(self)

    def reset_after_fork(self) -> None:
        """Reset in a forked child, where a step that was under way will never end."""
        self._changed = threading.Condition()
        if self._is_stepping:
            for job in self._jobs:
                job.error, job.is_over = DeviceError("the process forked during this reply"), True
            self._jobs, self._is_stepping = [], False
            self.engine.reset()

    def results(self, job: TextJob[Result]) -> Generator[Result, None, None]:
        with self._changed:
            self._jobs.append(job)
        try:
            while self._advance(job):
                yield job.unread.popleft()
            if job.error:
                raise job.error
        finally:
            job.cancel()  # without the lock, since garbage collection can run this anywhere

    def step_once(self, jobs: list[TextJob[Any]]) -> None:
        """Run one step, for a caller that drives all the jobs. Any job not listed is dropped."""
        self._release([job for job in self._jobs if job not in jobs])
        self._jobs = jobs
        for job in jobs:
            job.unread.clear()
        self._step(jobs)

    def _advance(self, job: TextJob[Any]) -> bool:
        """Wait or work until the job has a result, or is over."""
        while True:
            with self._changed:
                self._changed.wait_for(lambda: job.unread or not self._is_stepping)
                if job.unread or job.is_over:
                    return bool(job.unread)
                over = [other for other in self._jobs if other.is_over]
                self._jobs = [other for other in self._jobs if other not in over]
                jobs, self._is_stepping = list(self._jobs), True
            try:
                self._release(over)
                self._step(jobs)
            except BaseException:
                self._release(jobs)  # the step may be half done, so each job resumes from the cache
                raise
            finally:
                with self._changed:
                    self._is_stepping = False
                    self._changed.notify_all()

    def _release(self, jobs: list[TextJob[Any]]) -> None:
        for job in jobs:
            if slot := job.slot:
                job.slot = None
                self.engine.prefixes.release(slot)

    def _step(self, jobs: list[TextJob[Any]]) -> None:
        self.engine.row_limit.run(partial(self._step_rows, jobs), self.engine.rows_per_step)

    def _step_rows(self, jobs: list[TextJob[Any]], room: int) -> None:
        prefixes = self.engine.prefixes
        ready = [job for job in jobs if len(job.unread) < _LOOKAHEAD]
        if not prefixes.idle and not any(job.slot for job in ready):
            self._release([job for job in jobs if job.slot][:1])
        # Decoding goes first, so that a long prompt holds up no answer under way. A newcomer
        # comes last, and so finds in the cache what it shares with a prompt still being read.
        ready.sort(key=lambda job: len(job.tokens) - len(job.slot.tokens) if job.slot else 1 << 30)
        inputs: dict[TextJob[Any], StepInput] = {}
        for job in ready:
            if not job.slot and room and prefixes.idle:
                job.slot = prefixes.acquire(job.tokens, job.reusable)
                if job.cached_tokens is None:
                    job.cached_tokens = len(job.slot.tokens)
            if job.slot and room:
                try:
                    inputs[job] = job.next_input(job.slot, room)
                except WakefulError as error:
                    job.error, job.is_over = error, True
                    continue
                room -= len(inputs[job].tokens)
        answers = self.engine.step(list(inputs.values()))
        for job, step_input in inputs.items():
            scores, devices = answers[step_input]
            job.devices |= dict.fromkeys(devices)
            try:
                job.accept_scores(step_input, scores)
            except WakefulError as error:
                job.error, job.is_over = error, True


def _after_fork() -> None:
    for batcher in _batchers:
        batcher.reset_after_fork()


_batchers = WeakSet[Batcher]()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
