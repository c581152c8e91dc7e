"""Decodes a recording on a thread of its own, a little ahead of its use."""

import os
import queue
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from queue import SimpleQueue
from typing import cast

import numpy as np

from wakeful.audio.source import Audio
from wakeful.errors import AudioError
from wakeful.graph.structure import Floats
from wakeful.threads import Worker

_BLOCKS_AHEAD = 12
_SIGNAL_SECONDS = 0.25
_MAX_JOINED = 4

_Item = Audio | Floats | BaseException | None


class Reader:
    """Owns the audio: its thread closes it, so that stopping never waits for a stalled pipe.

    The thread starts at the first use, by when its owner is ready to stop it. No lock is taken
    in Python, where Ctrl-C or a fork could leave it held.
    """

    def __init__(self, open_audio: Callable[[], Audio], wake: Callable[[], None]) -> None:
        """`wake` is called whenever there is more to take."""
        self._open_audio, self._wake = open_audio, wake
        self._items = deque[_Item]()
        # Semaphores: each holds a token for an item that may be taken, or added.
        self._filled, self._room = SimpleQueue[None](), SimpleQueue[None]()
        for _ in range(_BLOCKS_AHEAD):
            self._room.put(None)
        self._process: int | None = None  # the id of the process that started the thread
        self._stopped = False

    @property
    def ready(self) -> bool:
        """Whether `take` would not wait."""
        self._start()
        return not self._filled.empty() or self._process != os.getpid()

    def take(self) -> Audio | Floats | None:
        """The opened audio, then each block, then None. Raises what the reading raised."""
        self._start()
        item = self._next()
        if isinstance(item, BaseException):
            raise item
        if not isinstance(item, np.ndarray):
            return item
        # Join the blocks that are already waiting, since the caller pays a fixed cost per block.
        blocks = [item]
        while len(blocks) < _MAX_JOINED and self._is_block_waiting():
            blocks.append(cast(Floats, self._next()))
        return np.hstack(blocks) if len(blocks) > 1 else item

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

    def _is_block_waiting(self) -> bool:
        return not self._filled.empty() and isinstance(self._items[0], np.ndarray)

    def _next(self) -> _Item:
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
            with self._open_audio() as audio:
                self._put(audio)
                for block in audio.blocks():
                    self._put(block)
                    if self._stopped:
                        return
        except BaseException as error:
            ending = error
        self._put(ending)

    def _put(self, item: _Item) -> None:
        if not self._stopped:
            self._room.get()
        if not self._stopped:
            self._items.append(item)
            self._filled.put(None)
            self._wake()
