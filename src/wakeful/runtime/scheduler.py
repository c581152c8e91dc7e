"""Runs tasks on several devices at once, out of order, so as to keep the accelerator busy.

Each device takes the ready task that has the longest chain of work waiting on it. llm.npu (Xu et
al., 2025) looks only one task ahead, and that lets all the chunks reach attention together.
"""

import math
import threading
import time
from collections.abc import Callable, Mapping, Sequence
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
    """Which task goes next. It knows no threads and no clock."""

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

    def finish(self, index: int) -> None:
        self.unfinished -= 1
        for follower in self._followers[index]:
            self._missing[follower] -= 1
            if not self._missing[follower]:
                self._queues[self._tasks[follower].device].add(follower)


class _TaskRunner:
    def __init__(self, schedule: Schedule, perform: Callable[[int], object]) -> None:
        self.schedule, self.perform = schedule, perform
        self.changed = threading.Condition()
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
            with self.changed:
                del self.running[device]
                if not failure:
                    self.schedule.finish(index)
                self.failure = self.failure or failure
                self.changed.notify_all()

    def _claim(self, device: str) -> int | None:
        with self.changed:
            while not (self.is_over or self.failure):
                if (index := self.schedule.take(device)) is not None:
                    self.running[device] = index, time.monotonic()
                    return index
                self.changed.wait()
        return None

    def stop(self) -> None:
        with self.changed:
            self.is_over = True
            self.changed.notify_all()

    def watch(self, patience: Mapping[str, float]) -> None:
        with self.changed:
            while self.schedule.unfinished and not self.failure:
                if self.is_over:
                    raise SystemExit  # only at exit, on one of the program's daemon threads
                self.changed.wait(min(1.0, min(patience.values()) / 4))
                for device, (index, start) in self.running.items():
                    if time.monotonic() - start > patience[device]:
                        hang = TimeoutError(f"it gave no answer in {patience[device]:g} s")
                        self.failure = self.failure or TaskError(index, hang)


def run_tasks(
    tasks: Sequence[Task],
    perform: Callable[[int], object],
    host: str,
    patience: Mapping[str, float],
) -> None:
    """Calls `perform` with each task's index, on its device's thread. Raises TaskError."""
    run = _TaskRunner(Schedule(tasks), perform)
    workers: dict[str, Worker] = {}
    try:
        for device in dict.fromkeys(task.device for task in tasks):
            worker = Worker(device, partial(run.serve, device), run.stop)
            worker.start()
            workers[device] = worker
        run.watch({host: math.inf, **patience})
    finally:
        run.stop()
        with run.changed:
            run.changed.wait_for(lambda: host not in run.running)  # it writes the caller's memory
            # One that is still in a task may hang in a driver, and can only be left behind.
            idle = [worker for device, worker in workers.items() if device not in run.running]
        for worker in idle:
            worker.join()
    if run.failure:
        raise run.failure
