"""Decodes a recording on a thread of its own, a little ahead of its use."""

import threading
from collections.abc import Callable
from contextlib import suppress
from queue import Empty, Queue
from typing import cast

import numpy as np

from wakeful.audio.source import Audio
from wakeful.graph.structure import Floats

_BLOCKS_AHEAD = 12
_MAX_JOINED = 4


class Reader:
    """Owns the audio: its thread closes it, so that stopping never waits for a stalled pipe."""

    def __init__(self, open_audio: Callable[[], Audio], wake: Callable[[], None]) -> None:
        """`wake` is called whenever there is more to take."""
        self._queue: Queue[Audio | Floats | BaseException | None] = Queue(_BLOCKS_AHEAD)
        self._stopped, self._wake = False, wake
        threading.Thread(target=self._read, args=(open_audio,), daemon=True).start()

    def _read(self, open_audio: Callable[[], Audio]) -> None:
        ending: BaseException | None = None
        try:
            with open_audio() as audio:
                self._put(audio)
                for block in audio.blocks():
                    if self._stopped:
                        return
                    self._put(block)
        except BaseException as error:
            ending = error
        if not self._stopped:
            self._put(ending)

    def _put(self, item: Audio | Floats | BaseException | None) -> None:
        self._queue.put(item)
        self._wake()

    @property
    def ready(self) -> bool:
        return not self._queue.empty()

    def take(self) -> Audio | Floats | None:
        """The opened audio, then each block, then None. Raises what the reading raised."""
        item = self._queue.get()
        if isinstance(item, BaseException):
            raise item
        if not isinstance(item, np.ndarray):
            return item
        # Those that are already waiting come with it, since each costs its taker a fixed time.
        blocks, waiting = [item], self._queue.queue
        while len(blocks) < _MAX_JOINED and waiting and isinstance(waiting[0], np.ndarray):
            blocks.append(cast(Floats, self._queue.get()))
        return np.hstack(blocks) if len(blocks) > 1 else item

    def stop(self) -> None:
        self._stopped = True
        with suppress(Empty):
            while True:
                self._queue.get_nowait()
