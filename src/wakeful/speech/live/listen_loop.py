"""Gives a live session its audio on another thread, and yields the events on the caller's."""

import os
import threading
from collections.abc import Callable, Generator, Iterable
from queue import SimpleQueue
from typing import Protocol, TypeVar

from wakeful.errors import AudioError
from wakeful.graph.structure import Floats
from wakeful.system.streams import next_of
from wakeful.threads import Worker

E = TypeVar("E")


class LiveTranscription(Protocol):
    """Takes sound as it arrives. `LiveSession` describes the methods."""

    def feed(self, samples: Floats) -> None: ...
    def end_turn(self) -> None: ...
    def catch_up(self, wholly: bool = False) -> None: ...
    def close(self) -> None: ...


def listen_loop(
    session: LiveTranscription,
    blocks: Iterable[Floats],
    events: SimpleQueue[E | Exception | None],
    at_end: Callable[[], None] = lambda: None,
    leaving_seconds: float = 0.0,
) -> Generator[E, None, None]:
    """Yield what is put in `events` until all the audio has its text, and `at_end` has returned.

    An exception among the events is raised. Leaving closes the session. It closes a generator of
    blocks too when its next block comes, which is awaited for at most `leaving_seconds`.
    """
    stopping, process = threading.Event(), os.getpid()

    def feed() -> None:
        try:
            try:
                _feed(session, blocks, stopping)
            finally:  # the words before a failure are still worth having
                session.end_turn()
                session.catch_up(wholly=True)
            at_end()
        except Exception as error:
            events.put(error)
        else:
            events.put(None)

    feeder = Worker("feed", feed, stopping.set)
    feeder.start()
    try:
        while (event := next_of(events)) is not None:
            if isinstance(event, Exception):
                raise event
            yield event
            if os.getpid() != process:
                raise AudioError(
                    "this sound was being listened to when the process forked; "
                    "go on in the parent, or call listen again in the child"
                )
    finally:
        # A forked child has none of the threads, and their locks may stay held for ever.
        if os.getpid() == process:
            stopping.set()
            session.close()
            feeder.join(leaving_seconds)


def _feed(session: LiveTranscription, source: Iterable[Floats], stopping: threading.Event) -> None:
    blocks = iter(source)
    try:
        for samples in blocks:
            session.feed(samples)
            session.catch_up()
            if stopping.is_set():
                return
    finally:
        if isinstance(blocks, Generator):
            blocks.close()
