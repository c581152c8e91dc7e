"""Runs the windows of any number of callers as one batch, a step at a time.

A caller's task hands the engine a job for each window, and a job runs in a lane of the session.
A job is a generator: it yields what it needs of the next step and is sent the answer, so it reads
as sequential code. A row's result never depends on its neighbours, so neither does a window's.
"""

import time
from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain
from typing import Any, Generic, NamedTuple

from wakeful.defaults import WINDOWS_ENCODED_TOGETHER
from wakeful.speech.recognizer import Session, T, Work


class WindowJob(Generic[T]):
    outcome: T | Exception

    def __init__(self, start: Callable[[Any], Work[T]] | None) -> None:
        self.start = start  # given a lane; None once the job is done
        self.share_done = 0.0 if start else 1.0  # an estimate, for showing progress

    @property
    def is_done(self) -> bool:
        return self.start is None

    def finish(self, outcome: T | Exception) -> None:
        # Dropping `start` frees the window's samples.
        self.outcome, self.start, self.share_done = outcome, None, 1.0

    @property
    def result(self) -> T:
        if isinstance(self.outcome, Exception):
            raise self.outcome
        return self.outcome


def finished_job(result: T) -> WindowJob[T]:
    job = WindowJob[T](None)
    job.finish(result)
    return job


Jobs = Iterator[WindowJob[Any] | None]
"""None says that the task is waiting, for a job or for audio. A job that is already done takes no
lane: it says that the task has got further, and may soon have more for the batch."""


class SpeechTask:
    """One caller's work. A subclass says what its jobs' results mean to that caller."""

    may_move = False  # to a less urgent thread, if it takes long

    def __init__(self, jobs: Jobs) -> None:
        self.jobs = jobs
        self.is_over = self.is_cancelled = False
        self.error: Exception | None = None  # from making its jobs, or from a step that they shared
        self.seconds = 0.0  # its share of the engine's time
        # An engine's thread sets these when it takes the task. See `Scratch` for `pause`.
        self.wake: Callable[[], None] = lambda: None
        self.pause: Callable[[], None] = lambda: None

    def cancel(self) -> None:
        """Ask the engine's thread to drop it. Any thread may call this."""
        self.is_cancelled = True
        self.wake()

    def outputs(self) -> Iterator[Any]:
        """What has become ready since the last call. With the last, `is_over` becomes true."""
        raise NotImplementedError

    def close(self) -> None:
        """Release what it holds, whether or not it is over."""


class SingleJobTask(SpeechTask):
    """One job, whose result is the only output."""

    def __init__(self, start: Callable[[Any], Work[Any]]) -> None:
        self._job = WindowJob(start)
        super().__init__(iter([self._job]))

    def outputs(self) -> Iterator[Any]:
        if self._job.is_done:
            self.is_over = True
            yield self._job.result


class _InFlight(NamedTuple):
    task: SpeechTask
    job: WindowJob[Any]
    work: Work[Any]


class SpeechEngine:
    """It has no thread, and only one may use it: the caller's in `run`, or an `EngineThread`."""

    def __init__(self, session: Session) -> None:
        self.session = session
        self.running: SpeechTask | None = None  # whose job's own code is under way
        self._tasks: dict[SpeechTask, None] = {}  # in the order in which they get a free lane
        # Used from the end, so that short work keeps to memory that is already touched.
        self._free_lanes = list(reversed(session.lanes))
        self._in_flight: dict[Any, _InFlight] = {}  # by lane
        self._needs: dict[Any, Any] = {}  # of the next step, by lane
        self._new_jobs = 0  # since the last step

    @property
    def is_busy(self) -> bool:
        return bool(self._in_flight)

    def add(self, task: SpeechTask) -> None:
        self._tasks[task] = None

    def cancel(self, task: SpeechTask) -> None:
        """Take a task out and free its lanes. Another engine would restart its unfinished jobs."""
        self._tasks.pop(task, None)
        own = {lane: held.job for lane, held in self._in_flight.items() if held.task is task}
        for lane in own:
            self._vacate(lane)
        task.jobs = chain(own.values(), task.jobs)

    def step(self) -> bool:
        """Let each task start a job, and then step the lanes. Returns whether anything moved."""
        has_moved = False
        for task in list(self._tasks):
            if self._free_lanes and not task.is_cancelled:
                has_moved |= _on_behalf_of([task], partial(self._start_job, task))
        # A task that is alone fills the batch first. A GPU encodes the first windows meanwhile.
        is_filling = has_moved and len(self._tasks) == 1
        if self._in_flight and (not is_filling or self._new_jobs >= WINDOWS_ENCODED_TOGETHER):
            has_moved = _on_behalf_of([held.task for held in self._in_flight.values()], self._step)
        return has_moved

    def run(self, task: SpeechTask) -> Iterator[Any]:
        """Do one task on the caller's thread, and yield its outputs as they become ready."""
        self.add(task)
        try:
            while not task.is_over:
                self.step()
                if task.error:
                    raise task.error
                yield from task.outputs()
        finally:
            task.close()
            self.cancel(task)

    def _start_job(self, task: SpeechTask) -> bool:
        job = next(task.jobs, None)
        if job and job.start:
            del self._tasks[task]
            self.add(task)  # at the back
            work = job.start(self._free_lanes[-1])
            self._in_flight[lane := self._free_lanes.pop()] = _InFlight(task, job, work)
            self._new_jobs += 1
            self._resume(lane, None)
        return job is not None

    def _step(self) -> bool:
        self._new_jobs = 0
        for lane, answer in self.session.step(dict(self._needs)).items():
            self._resume(lane, answer)
        return True

    def _resume(self, lane: Any, answer: Any) -> None:
        self.running, job, work = self._in_flight[lane]
        try:
            self._needs[lane] = need = work.send(answer)
            job.share_done = max(job.share_done, self.session.share_done(lane, need))
        except Exception as end:  # a job that fails does not take the others with it
            job.finish(end.value if isinstance(end, StopIteration) else end)
            self._vacate(lane)
        finally:
            self.running = None

    def _vacate(self, lane: Any) -> None:
        del self._in_flight[lane]
        self._needs.pop(lane, None)
        self._free_lanes.append(lane)


def _on_behalf_of(tasks: list[SpeechTask], work: Callable[[], bool]) -> bool:
    """Do work for some tasks, which share its time and any error that it raises."""
    began = time.perf_counter()
    try:
        return work()
    except Exception as error:
        for task in tasks:
            task.error = task.error or error
        return True
    finally:
        share = (time.perf_counter() - began) / len(tasks)
        for task in tasks:
            task.seconds += share
