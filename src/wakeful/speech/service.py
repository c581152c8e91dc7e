"""A thread that runs all its callers' speech work in one batch, and sleeps when it has none."""

import math
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import chain
from typing import Any, Protocol

from wakeful.audio.source import AudioSource
from wakeful.errors import OptionError
from wakeful.graph.protocols import Scratch
from wakeful.runtime.precedence import Precedence, Rank
from wakeful.speech.batch import Batch, WindowJob
from wakeful.speech.events import Event
from wakeful.speech.recognizer import Session, T, Work
from wakeful.speech.recording import Recording, Signal
from wakeful.speech.request import SpeechRequest
from wakeful.threads import Worker


class _AbandonedError(Exception):
    """Stops an encoder whose caller has left."""


@dataclass(eq=False)
class Ticket:
    """One caller's work. Its results are delivered on the thread of the service that has it."""

    service: "SpeechService"
    fail: Callable[[Exception], None]
    jobs: Iterator[WindowJob[Any] | Signal] = field(init=False)
    report: Callable[[], bool] = field(init=False)  # delivers what is ready; says if that was all
    stop: Callable[[], None] = lambda: None
    seconds_left: float = math.inf  # of this service's time
    is_cancelled: bool = False


class JobRunner(Protocol):
    """What a live session needs of a service."""

    def perform(
        self, start: Callable[[Any], Work[T]], deliver: Callable[[T | Exception], None]
    ) -> Ticket: ...

    def cancel(self, ticket: Ticket) -> None: ...


class SpeechService:
    def __init__(
        self,
        session: Session,
        precedence: Precedence,
        rank: Rank,
        overflow: "SpeechService | None" = None,
        allowance_seconds: float = math.inf,
    ) -> None:
        """A recording that takes more than the allowance of this thread moves to `overflow`."""
        self._batch, self._precedence, self._rank = Batch(session), precedence, rank
        self._overflow, self.allowance_seconds = overflow, allowance_seconds
        session.scratch.pause = self._pause
        self._arrivals: deque[Ticket] = deque()
        self._tickets: list[Ticket] = []
        self._owners: dict[WindowJob[Any], Ticket] = {}
        self._wake = threading.Event()
        self._is_exiting = False
        self._thread = Worker(f"speech-{rank.name}", self._serve, self._stop)
        self._thread.start()

    def close(self) -> None:
        """End the thread, and with it any work under way, whose callers are told nothing."""
        self._stop()
        if self._thread is not threading.current_thread():
            self._thread.join()
        self._batch.session.scratch.pause = None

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
        ticket = Ticket(self, deliver, seconds_left=self.allowance_seconds)
        # The ticket may move to another thread, so it cannot borrow this session's scratch.
        scratch = Scratch(pause=lambda: ticket.service._pause())
        recording = Recording(
            source, request, scratch, lambda: True, lambda: ticket.service._wake.set(), max_seconds
        )

        def report() -> bool:
            for event in recording.events():
                deliver(event)
            return recording.is_over

        ticket.jobs, ticket.report, ticket.stop = recording.jobs(), report, recording.stop
        return self._submit(ticket)

    def perform(
        self, start: Callable[[Any], Work[T]], deliver: Callable[[T | Exception], None]
    ) -> Ticket:
        job = WindowJob(start)

        def report() -> bool:
            if job.done:
                deliver(job.result)
            return job.done

        ticket = Ticket(self, deliver)
        ticket.jobs, ticket.report = iter([job]), report
        return self._submit(ticket)

    def cancel(self, ticket: Ticket) -> None:
        ticket.is_cancelled = True
        ticket.service._wake.set()

    def _submit(self, ticket: Ticket) -> Ticket:
        self._arrivals.append(ticket)
        self._wake.set()
        return ticket

    def _stop(self) -> None:
        self._is_exiting = True
        self._wake.set()

    def _pause(self) -> None:
        if self._is_exiting:
            raise SystemExit
        self._precedence.give_way(self._rank)
        if (job := self._batch.running) and self._owners[job].is_cancelled:
            raise _AbandonedError

    def _serve(self) -> None:
        with suppress(SystemExit):
            while self._wake.wait():
                with self._precedence.holding(self._rank):
                    while self._turn() or (self._tickets and self._wake.wait()):
                        pass

    def _turn(self) -> bool:
        """Each ticket may start a job, and then all take a step. Returns whether anything moved."""
        self._wake.clear()
        if self._is_exiting:
            raise SystemExit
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
                self._withdraw(ticket)
                ticket.stop()
                has_moved = True
            elif self._overflow and ticket.seconds_left < 0:
                # A lane cannot leave its session, so the unfinished windows start again there.
                ticket.jobs = chain(self._withdraw(ticket), ticket.jobs)
                ticket.service = self._overflow
                self._overflow._submit(ticket)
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
        """Do work for some tickets, which share its time and any error that it raises."""
        began = time.perf_counter()
        try:
            return bool(work(*arguments))
        except Exception as error:  # it is the callers' to handle, and the thread must go on
            for ticket in tickets:
                if not ticket.is_cancelled:
                    ticket.is_cancelled = True
                    ticket.fail(error)
            return False
        finally:
            taken = time.perf_counter() - began
            for ticket in tickets:
                ticket.seconds_left -= taken / len(tickets)

    def _withdraw(self, ticket: Ticket) -> list[WindowJob[Any]]:
        """Take a ticket off this thread, and return its unfinished jobs."""
        self._tickets.remove(ticket)
        jobs = [job for job, owner in self._owners.items() if owner is ticket]
        for job in jobs:
            self._batch.drop(job)
            del self._owners[job]
        return [job for job in jobs if not job.done]


@dataclass(frozen=True)
class Services:
    """A model's two threads. As a `JobRunner`, it asks `is_urgent` which is to take each job."""

    urgent: SpeechService  # live sound and short commands
    bulk: SpeechService
    is_urgent: Callable[[], bool] = lambda: True

    def perform(
        self, start: Callable[[Any], Work[T]], deliver: Callable[[T | Exception], None]
    ) -> Ticket:
        return (self.urgent if self.is_urgent() else self.bulk).perform(start, deliver)

    def cancel(self, ticket: Ticket) -> None:
        ticket.service.cancel(ticket)
