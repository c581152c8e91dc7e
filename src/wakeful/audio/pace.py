"""Tells sound that is being made now from a recording, and when each sample was heard."""

import math
import time
from collections import deque
from collections.abc import Iterable, Iterator

from wakeful.audio.source import SAMPLE_RATE
from wakeful.graph.structure import Floats

# Sound is live once the wait for it exceeds half its length by this much.
_EVIDENCE_SECONDS = 0.25
_MAX_EARLY_SECONDS = 1  # no microphone is this far ahead of its own clock
_RECENT_BLOCKS = 30


class Pace:
    def __init__(self) -> None:
        self.is_live = False
        self._origins = deque[float](maxlen=_RECENT_BLOCKS)  # by blocks that were waited for

    def position(self, monotonic: float) -> int:
        """The sample of live sound that could arrive at that time. A block is late, never early."""
        return round((monotonic - min(self._origins)) * SAMPLE_RATE)

    def follow(self, sound: Iterable[Floats]) -> Iterator[Floats]:
        seconds = evidence = 0.0
        asked = math.inf  # the first block waits for its source to start, which shows nothing
        for samples in sound:
            now, length = time.monotonic(), len(samples) / SAMPLE_RATE
            seconds += length
            waited = max(0, now - asked)
            evidence = max(0, evidence + waited - length / 2)
            if self.is_live and now - seconds < min(self._origins) - _MAX_EARLY_SECONDS:
                self.is_live, evidence = False, 0
                self._origins.clear()
            elif waited > length / 2:
                self._origins.append(now - seconds)
                self.is_live |= evidence >= _EVIDENCE_SECONDS
            yield samples
            asked = time.monotonic()
