"""Runs many windows' work as shared decoder steps.

A window's work is a generator: it yields feeds and is sent their replies, so it reads as
sequential code. A row's result never depends on its neighbours, so neither does a window's.
"""

from collections.abc import Callable, Generator, Sequence
from typing import Any, Generic, TypeVar

from wakeful.recognizers.whisper.session import DecoderInput, DecoderOutput, Lane

T = TypeVar("T")
Work = Generator[Sequence[DecoderInput], list[DecoderOutput], T]


class WindowJob(Generic[T]):
    outcome: T | Exception

    def __init__(self, start: Callable[[Lane], Work[T]]) -> None:
        self.start = start
        self.done = False

    @property
    def result(self) -> T:
        if isinstance(self.outcome, Exception):
            raise self.outcome
        return self.outcome


class Batch:
    def __init__(self, lanes: Sequence[Lane]) -> None:
        self._session = lanes[0].session
        # Used from the end, so that short work keeps to memory that is already touched.
        self._free = list(reversed(lanes))
        self._waiting: dict[Lane, tuple[WindowJob[Any], Work[Any], Sequence[DecoderInput]]] = {}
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
        """One step of the draft model if any window waits for that, and else of the main one."""
        waiting = list(self._waiting.items())
        drafting = [item for item in waiting if item[1][2][0].lane.session is not self._session]
        chosen = drafting or waiting
        feeds = [feed for _, (_, _, asked) in chosen for feed in asked]
        replies = iter(feeds[0].lane.session.step(feeds))
        for lane, (job, work, asked) in chosen:
            self._resume(lane, job, work, [next(replies) for _ in asked])

    def drop(self, unwanted: WindowJob[Any]) -> None:
        for lane in [lane for lane, (job, _, _) in self._waiting.items() if job is unwanted]:
            self._vacate(lane)

    def _resume(self, lane: Lane, job: WindowJob[Any], work: Work[Any], replies: Any) -> None:
        self.running = job
        try:
            self._waiting[lane] = job, work, work.send(replies)
        except Exception as end:  # a job that fails does not take the others with it
            job.outcome, job.done = end.value if isinstance(end, StopIteration) else end, True
            del job.start  # and with it the window's samples
            self._vacate(lane)
        finally:
            self.running = None

    def _vacate(self, lane: Lane) -> None:
        self._waiting.pop(lane, None)
        self._free.append(lane)
