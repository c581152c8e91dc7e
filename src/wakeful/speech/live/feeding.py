"""Gives a live session its sound, on a thread of its own."""

import threading
from collections.abc import Callable, Generator, Iterable

from wakeful.graph.structure import Floats
from wakeful.speech.speech_model import LiveTranscription
from wakeful.threads import Worker


class Feeder:
    def __init__(
        self,
        session: LiveTranscription,
        sound: Iterable[Floats],
        on_end: Callable[[Exception | None], None],
    ) -> None:
        """`on_end` is called once all that was heard has its text, with what went wrong if any."""
        self._session, self._sound, self._on_end = session, sound, on_end
        self._stopping = threading.Event()
        self._thread = Worker("feed", self._run, self.stop)
        self._thread.start()

    def stop(self) -> None:
        """Take no more sound after the block that is being waited for."""
        self._stopping.set()

    def join(self, seconds: float) -> None:
        self._thread.join(seconds)

    def _run(self) -> None:
        try:
            try:
                self._feed()
            finally:  # the words before a failure are still worth having
                self._session.end_turn()
                self._session.catch_up(wholly=True)
        except Exception as error:
            self._on_end(error)
        else:
            self._on_end(None)

    def _feed(self) -> None:
        blocks = iter(self._sound)
        try:
            for samples in blocks:
                self._session.feed(samples)
                self._session.catch_up()
                if self._stopping.is_set():
                    return
        finally:
            if isinstance(blocks, Generator):
                blocks.close()
