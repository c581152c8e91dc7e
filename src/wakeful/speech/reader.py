"""Makes a recording's items on threads of its own, a little ahead of their use."""

import os
import queue
from collections import deque
from collections.abc import Callable, Generator
from contextlib import suppress
from dataclasses import dataclass
from queue import SimpleQueue
from typing import Generic, TypeVar

from wakeful.errors import AudioError
from wakeful.speech.ordering import InOrder, Ticket
from wakeful.threads import Worker

_SIGNAL_SECONDS = 0.25
_MIN_AHEAD_SECONDS, _AHEAD_SECONDS_PER_LANE = 128, 16
# More would only wait for the sections that go in order, and for the GIL.
_MAX_THREADS = 8

Item = TypeVar("Item")


@dataclass(frozen=True)
class Reach:
    """What reading a recording may take."""

    threads: int
    ahead_seconds: float  # of audio

    @classmethod
    def beside(cls, lanes: int, spare_cores: int) -> "Reach":
        """Beside an engine with so many lanes, which leaves so many cores idle."""
        threads = min(max(1, spare_cores), _MAX_THREADS)
        return cls(threads, max(_MIN_AHEAD_SECONDS, lanes * _AHEAD_SECONDS_PER_LANE))


@dataclass(frozen=True)
class ReadingJob(Generic[Item]):
    seconds: float  # of audio
    make: Callable[[InOrder], Item]


class Reader(Generic[Item]):
    """Each thread in turn takes a job from the source, and they do their jobs side by side.

    A thread of its own closes the source, so that stopping never waits for a stalled pipe. The
    first starts at the first use, by when its owner is ready to stop it, and each job starts one
    more. No lock is taken in Python, where Ctrl-C or a fork could leave it held.
    """

    def __init__(
        self,
        source: Generator[ReadingJob[Item], None, None],
        reach: Reach,
        wake: Callable[[], None],
    ) -> None:
        """`wake` is called whenever there is more to take."""
        self._source, self._reach, self._wake = source, reach, wake
        self._items = deque[tuple[float, Item | BaseException | None]]()  # with their seconds
        self._filled = SimpleQueue[None]()  # a token for each item that may be taken
        self._room = SimpleQueue[None]()  # a token says that there may be more of it
        # Whichever thread holds the last job's ticket may use the source.
        self._last_ticket = SimpleQueue[Ticket | None]()
        self._last_ticket.put(None)
        self._begun_seconds = self._taken_seconds = 0.0
        self._threads = 0
        self._process: int | None = None  # the id of the process that started the threads
        self._is_ending = self._stopped = False

    def is_ready(self, within_seconds: float) -> bool:
        """Whether `take` would not wait, once this has waited at most so long."""
        self._start()
        if within_seconds > 0 and self._process == os.getpid():
            with suppress(queue.Empty):
                self._filled.put(self._filled.get(timeout=within_seconds))
        return not self._filled.empty() or self._process != os.getpid()

    def take(self) -> Item | None:
        """Each item, and then None. Raises what the source raised."""
        self._start()
        if isinstance(item := self._next(), BaseException):
            raise item
        return item

    def stop(self) -> None:
        self._end_threads()
        self._items.clear()

    def _end_threads(self) -> None:
        self._stopped = True
        self._begin_no_more()

    def _begin_no_more(self) -> None:
        self._is_ending = True
        self._room.put(None)

    def _stop_at_exit(self) -> None:
        """A daemon thread may still be calling `take`. The SystemExit ends that one quietly too."""
        self._end_threads()
        self._items.append((0, SystemExit()))
        self._filled.put(None)

    def _start(self) -> None:
        if self._process is None:
            self._process = os.getpid()
            self._add_thread()

    def _add_thread(self) -> None:
        self._threads += 1
        Worker("audio-reader", self._work, self._stop_at_exit).start()

    def _next(self) -> Item | BaseException | None:
        if self._process != os.getpid() and self._filled.empty():
            # The two processes share the file's position, so the child cannot read on.
            raise AudioError(
                "this recording was being read when the process forked; "
                "finish it in the parent, or begin it again in the child"
            )
        while True:  # a signal that came just before a wait is handled only when that ends
            with suppress(queue.Empty):
                self._filled.get(timeout=_SIGNAL_SECONDS)
                break
        seconds, item = self._items.popleft()
        self._taken_seconds += seconds
        self._room.put(None)
        return item

    def _work(self) -> None:
        while self._do_a_job():
            pass

    def _do_a_job(self) -> bool:
        """Returns False once the source is closed."""
        ticket = Ticket(self._last_ticket.get())
        made: tuple[float, Item | BaseException | None]
        try:
            job = self._next_job(ticket)
            made = (job.seconds, job.make(ticket.at)) if job else (0, None)
        except BaseException as error:
            made = 0, error
            self._begin_no_more()
        with ticket.at_end():
            if not self._stopped:
                self._items.append(made)
                self._filled.put(None)
                self._wake()
        return made[1] is not None

    def _next_job(self, ticket: Ticket) -> ReadingJob[Item] | None:
        try:
            while self._is_far_ahead() and not self._is_ending:
                self._room.get()
            if self._is_ending or (job := next(self._source, None)) is None:
                self._source.close()
                return None
            self._begun_seconds += job.seconds
            if self._threads < self._reach.threads:
                self._add_thread()
            return job
        finally:
            self._last_ticket.put(ticket)

    def _is_far_ahead(self) -> bool:
        return self._begun_seconds - self._taken_seconds >= self._reach.ahead_seconds
