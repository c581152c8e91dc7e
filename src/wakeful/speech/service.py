"""A thread that runs all its callers' speech work in one batch, and sleeps when it has none."""

import math
import threading
from collections import deque
from collections.abc import Callable, Iterator
from typing import Any

from wakeful.audio.source import AudioSource
from wakeful.errors import OptionError
from wakeful.runtime.precedence import Precedence, Rank
from wakeful.speech.batch import Batch, WindowJob
from wakeful.speech.events import Event
from wakeful.speech.recognizer import Session, T, Work
from wakeful.speech.recording import Recording, Signal
from wakeful.speech.request import SpeechRequest


class _AbandonedError(Exception):
    """Stops an encoder whose caller has left."""


class Ticket:
    """One caller's work. Its results are delivered on the service's thread."""

    def __init__(
        self,
        jobs: Iterator[WindowJob[Any] | Signal],
        report: Callable[[], bool],
        fail: Callable[[Exception], None],
        stop: Callable[[], None] = lambda: None,
    ) -> None:
        """`report` delivers what is ready, and says whether that was all."""
        self.jobs, self.report, self.fail, self.stop = jobs, report, fail, stop
        self.is_cancelled = False


class SpeechService:
    def __init__(self, session: Session, precedence: Precedence, rank: Rank) -> None:
        self._batch, self._precedence, self._rank = Batch(session), precedence, rank
        session.scratch.pause = self._pause
        self._arrivals: deque[Ticket] = deque()
        self._tickets: list[Ticket] = []
        self._owners: dict[WindowJob[Any], Ticket] = {}
        self._wake = threading.Event()
        threading.Thread(target=self._serve, name=f"speech-{rank.name}", daemon=True).start()

    def transcribe(
        self,
        source: AudioSource,
        request: SpeechRequest,
        deliver: Callable[[Event | Exception], None],
        max_seconds: float = math.inf,
    ) -> Ticket:
        session = self._batch.session
        if request.options.sequences > session.width:
            raise OptionError(f"the daemon takes a beam_size or best_of up to {session.width}")
        recording = Recording(
            source, request, session.scratch, lambda: True, self._wake.set, max_seconds
        )

        def report() -> bool:
            for event in recording.events():
                deliver(event)
            return recording.is_over

        return self._submit(Ticket(recording.jobs(), report, deliver, recording.stop))

    def perform(
        self, start: Callable[[Any], Work[T]], deliver: Callable[[T | Exception], None]
    ) -> Ticket:
        job = WindowJob(start)

        def report() -> bool:
            if job.done:
                deliver(job.result)
            return job.done

        return self._submit(Ticket(iter([job]), report, deliver))

    def cancel(self, ticket: Ticket) -> None:
        ticket.is_cancelled = True
        self._wake.set()

    def _submit(self, ticket: Ticket) -> Ticket:
        self._arrivals.append(ticket)
        self._wake.set()
        return ticket

    def _pause(self) -> None:
        self._precedence.give_way(self._rank)
        if (job := self._batch.running) and self._owners[job].is_cancelled:
            raise _AbandonedError

    def _serve(self) -> None:
        while self._wake.wait():
            with self._precedence.holding(self._rank):
                while self._turn() or (self._tickets and self._wake.wait()):
                    pass

    def _turn(self) -> bool:
        """Each ticket may start a job, and then all take a step. Returns whether anything moved."""
        self._wake.clear()
        while self._arrivals:
            self._tickets.append(self._arrivals.popleft())
        has_moved = False
        for ticket in list(self._tickets):
            if self._batch.has_room and not ticket.is_cancelled:
                has_moved |= self._guarded([ticket], self._advance, ticket)
        # A ticket by itself fills the batch first.
        if self._batch.busy and (not has_moved or len(self._tickets) > 1):
            self._guarded(list(self._owners.values()), self._batch.step)
            has_moved = True
        for ticket in list(self._tickets):
            if ticket.is_cancelled or self._guarded([ticket], ticket.report) or ticket.is_cancelled:
                self._retire(ticket)
                has_moved = True
        self._owners = {job: owner for job, owner in self._owners.items() if not job.done}
        return has_moved

    def _advance(self, ticket: Ticket) -> bool:
        item = next(ticket.jobs, None)
        if isinstance(item, WindowJob):
            self._owners[item] = ticket
            self._tickets.remove(ticket)  # to the back of the queue for lanes
            self._tickets.append(ticket)
            self._batch.admit(item)
        return item not in (None, Signal.WAITING)

    def _guarded(self, tickets: list[Ticket], work: Callable[..., Any], *arguments: Any) -> bool:
        try:
            return bool(work(*arguments))
        except Exception as error:  # it is the callers' to handle, and the thread must go on
            for ticket in tickets:
                if not ticket.is_cancelled:
                    ticket.is_cancelled = True
                    ticket.fail(error)
            return False

    def _retire(self, ticket: Ticket) -> None:
        self._tickets.remove(ticket)
        ticket.stop()
        for job in [job for job, owner in self._owners.items() if owner is ticket]:
            self._batch.drop(job)
            del self._owners[job]
