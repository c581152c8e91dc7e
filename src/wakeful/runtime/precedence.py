"""Priorities for threads: between a program's stages, a thread waits while urgent work runs."""

import threading
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from enum import IntEnum

# So that nothing starves, a thread that has waited this long runs for one time slice.
_MAX_WAIT_SECONDS, _SLICE_SECONDS = 0.75, 0.1


class Rank(IntEnum):
    LIVE = 0  # live audio and short commands
    REPLY = 1
    BULK = 2


class Precedence:
    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._holders = Counter[Rank]()
        self._slice_ends = dict.fromkeys(Rank, 0.0)

    @contextmanager
    def holding(self, rank: Rank) -> Iterator[None]:
        with self._changed:
            self._holders[rank] += 1
        try:
            yield
        finally:
            with self._changed:
                self._holders[rank] -= 1
                self._changed.notify_all()

    def give_way(self, rank: Rank) -> None:
        def is_clear() -> bool:
            return not any(count for other, count in self._holders.items() if other < rank)

        if time.monotonic() < self._slice_ends[rank]:
            return
        with self._changed:
            if not self._changed.wait_for(is_clear, _MAX_WAIT_SECONDS):
                self._slice_ends[rank] = time.monotonic() + _SLICE_SECONDS
