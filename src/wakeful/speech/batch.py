"""Runs many windows' work as shared steps.

A window's work is a generator: it yields what it needs and is sent the answer, so it reads as
sequential code. A row's result never depends on its neighbours, so neither does a window's.
"""

from collections.abc import Callable
from typing import Any, Generic

from wakeful.speech.recognizer import Session, T, Work


class WindowJob(Generic[T]):
    outcome: T | Exception

    def __init__(self, start: Callable[[Any], Work[T]]) -> None:
        self.start = start  # given a lane
        self.done = False
        self.share_done = 0.0  # of its work: an estimate, for showing progress

    @property
    def result(self) -> T:
        if isinstance(self.outcome, Exception):
            raise self.outcome
        return self.outcome


class Batch:
    def __init__(self, session: Session) -> None:
        self.session = session
        # Used from the end, so that short work keeps to memory that is already touched.
        self._free = list(reversed(session.lanes))
        self._waiting: dict[Any, tuple[WindowJob[Any], Work[Any], Any]] = {}  # by lane
        self.running: WindowJob[Any] | None = None  # the one whose own code is under way

    @property
    def has_room(self) -> bool:
        return bool(self._free)

    @property
    def busy(self) -> bool:
        return bool(self._waiting)

    def admit(self, job: WindowJob[Any]) -> None:
        lane = self._free.pop()
        self._resume(lane, job, job.start(lane), None)

    def step(self) -> None:
        answers = self.session.step({lane: need for lane, (_, _, need) in self._waiting.items()})
        for lane, answer in answers.items():
            job, work, _ = self._waiting[lane]
            self._resume(lane, job, work, answer)

    def drop(self, unwanted: WindowJob[Any]) -> None:
        for lane in [lane for lane, (job, _, _) in self._waiting.items() if job is unwanted]:
            self._vacate(lane)

    def _resume(self, lane: Any, job: WindowJob[Any], work: Work[Any], answer: Any) -> None:
        self.running = job
        try:
            self._waiting[lane] = job, work, (need := work.send(answer))
            job.share_done = max(job.share_done, self.session.share_done(lane, need))
        except Exception as end:  # a job that fails does not take the others with it
            job.outcome = end.value if isinstance(end, StopIteration) else end
            job.done, job.share_done = True, 1.0
            del job.start  # and with it the window's samples
            self._vacate(lane)
        finally:
            self.running = None

    def _vacate(self, lane: Any) -> None:
        self._waiting.pop(lane, None)
        self._free.append(lane)
