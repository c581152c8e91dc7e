"""Runs tasks on several devices at once, out of order, so as to keep the accelerator busy.

Each device takes the ready task that has the longest chain of work waiting on it. llm.npu (Xu et
al., 2025) looks only one task ahead, and that lets all the chunks reach attention together.
"""

import math
import threading
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

from wakeful.threads import Worker


@dataclass(frozen=True)
class Task:
    device: str
    seconds: float  # as estimated
    needs: frozenset[int]  # earlier tasks, by index


class TaskError(Exception):
    def __init__(self, index: int, cause: BaseException) -> None:
        self.index, self.cause = index, cause


class Schedule:
    """Chooses the next task. It has no threads and no clock, so `timeline.py` can simulate it."""

    def __init__(self, tasks: Sequence[Task]) -> None:
        self._tasks, self.unfinished = tasks, len(tasks)
        self._missing = [len(task.needs) for task in tasks]
        self._followers: list[list[int]] = [[] for _ in tasks]
        self._chains = [0.0] * len(tasks)  # the seconds from a task's start to the end, at least
        self._queues: dict[str, set[int]] = {task.device: set() for task in tasks}
        for index, task in reversed(list(enumerate(tasks))):
            after = (self._chains[follower] for follower in self._followers[index])
            self._chains[index] = task.seconds + max(after, default=0)
            for need in task.needs:
                self._followers[need].append(index)
            if not task.needs:
                self._queues[task.device].add(index)

    def _rank(self, index: int) -> tuple[float, int]:
        return -self._chains[index], index

    def take(self, device: str) -> int | None:
        index = min(self._queues[device], key=self._rank, default=None)
        if index is not None:
            self._queues[device].remove(index)
        return index

    def finish(self, index: int) -> set[str]:
        """Returns the devices for which this makes a task ready."""
        self.unfinished -= 1
        devices = set()
        for follower in self._followers[index]:
            self._missing[follower] -= 1
            if not self._missing[follower]:
                devices.add(device := self._tasks[follower].device)
                self._queues[device].add(follower)
        return devices


class _TaskRunner:
    """Each thread waits on a condition of its own, so that a task's end wakes only who has work."""

    def __init__(
        self, schedule: Schedule, perform: Callable[[int], object], devices: Iterable[str]
    ) -> None:
        self.schedule, self.perform = schedule, perform
        lock = threading.RLock()
        self.ended = threading.Condition(lock)
        self._ready = {device: threading.Condition(lock) for device in devices}
        self.running: dict[str, tuple[int, float]] = {}  # per device: its task, and since when
        self.failure: TaskError | None = None
        self.is_over = False

    def serve(self, device: str) -> None:
        while (index := self._claim(device)) is not None:
            failure = None
            try:
                self.perform(index)
            except BaseException as error:
                failure = TaskError(index, error)
            with self.ended:
                del self.running[device]
                for ready in () if failure else self.schedule.finish(index):
                    self._ready[ready].notify()
                self.failure = self.failure or failure
                if self.failure or self.is_over or not self.schedule.unfinished:
                    self.ended.notify_all()

    def _claim(self, device: str) -> int | None:
        with self.ended:
            while not (self.is_over or self.failure):
                if (index := self.schedule.take(device)) is not None:
                    self.running[device] = index, time.monotonic()
                    return index
                self._ready[device].wait()
        return None

    def stop(self) -> None:
        with self.ended:
            self.is_over = True
            for condition in (self.ended, *self._ready.values()):
                condition.notify_all()

    def watch(self, timeouts: Mapping[str, float]) -> None:
        with self.ended:
            while self.schedule.unfinished and not self.failure:
                if self.is_over:
                    raise SystemExit  # only at exit, on one of the program's daemon threads
                self.ended.wait(min(1.0, min(timeouts.values()) / 4))
                for device, (index, start) in self.running.items():
                    if time.monotonic() - start > timeouts[device]:
                        hang = TimeoutError(f"it gave no answer in {timeouts[device]:g} s")
                        self.failure = self.failure or TaskError(index, hang)


def run_tasks(
    tasks: Sequence[Task],
    perform: Callable[[int], object],
    host: str,
    timeouts: Mapping[str, float],
) -> None:
    """Calls `perform` with each task's index, on its device's thread. Raises TaskError."""
    devices = dict.fromkeys(task.device for task in tasks)
    run = _TaskRunner(Schedule(tasks), perform, devices)
    workers: dict[str, Worker] = {}
    try:
        for device in devices:
            worker = Worker(device, partial(run.serve, device), run.stop)
            worker.start()
            workers[device] = worker
        run.watch({host: math.inf, **timeouts})
    finally:
        run.stop()
        with run.ended:
            run.ended.wait_for(lambda: host not in run.running)  # it writes the caller's memory
            # One that is still in a task may hang in a driver, and can only be left behind.
            idle = [worker for device, worker in workers.items() if device not in run.running]
        for worker in idle:
            worker.join()
    if run.failure:
        raise run.failure
