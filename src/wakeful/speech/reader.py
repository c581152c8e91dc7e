"""Makes a recording's items on a thread of its own, a little ahead of their use."""

import os
import queue
from collections import deque
from collections.abc import Callable, Generator
from contextlib import closing, suppress
from queue import SimpleQueue
from typing import Generic, TypeVar

from wakeful.errors import AudioError
from wakeful.threads import Worker

_ITEMS_AHEAD = 32  # about two minutes of audio
_SIGNAL_SECONDS = 0.25

Item = TypeVar("Item")


class Reader(Generic[Item]):
    """Its thread closes the generator, so that stopping never waits for a stalled pipe.

    The thread starts at the first use, by when its owner is ready to stop it. No lock is taken
    in Python, where Ctrl-C or a fork could leave it held.
    """

    def __init__(self, source: Generator[Item, None, None], wake: Callable[[], None]) -> None:
        """`wake` is called whenever there is more to take."""
        self._source, self._wake = source, wake
        self._items = deque[Item | BaseException | None]()
        # Semaphores: each holds a token for an item that may be taken, or added.
        self._filled, self._room = SimpleQueue[None](), SimpleQueue[None]()
        for _ in range(_ITEMS_AHEAD):
            self._room.put(None)
        self._process: int | None = None  # the id of the process that started the thread
        self._stopped = False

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
        self._end_thread()
        self._items.clear()

    def _end_thread(self) -> None:
        self._stopped = True
        self._room.put(None)

    def _stop_at_exit(self) -> None:
        """A daemon thread may still be calling `take`. The SystemExit ends that one quietly too."""
        self._end_thread()
        self._items.append(SystemExit())
        self._filled.put(None)

    def _start(self) -> None:
        if self._process is None:
            self._process = os.getpid()
            Worker("audio-reader", self._read, self._stop_at_exit).start()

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
        self._room.put(None)
        return self._items.popleft()

    def _read(self) -> None:
        ending: BaseException | None = None
        try:
            with closing(self._source):
                for item in self._source:
                    self._put(item)
                    if self._stopped:
                        return
        except BaseException as error:
            ending = error
        self._put(ending)

    def _put(self, item: Item | BaseException | None) -> None:
        if not self._stopped:
            self._room.get()
        if not self._stopped:
            self._items.append(item)
            self._filled.put(None)
            self._wake()
