"""Detects whether audio arrives in real time, and if so maps clock times to its samples."""

import math
import time
from collections import deque
from collections.abc import Iterable, Iterator

from wakeful.audio.source import SAMPLE_RATE
from wakeful.graph.structure import Floats

# Audio counts as live once the time spent waiting for it exceeds half its length by this much.
_EVIDENCE_SECONDS = 0.25
_MAX_EARLY_SECONDS = 1  # no microphone is this far ahead of its own clock
_RECENT_BLOCKS = 30


class Pace:
    def __init__(self) -> None:
        self.is_live = False
        # The clock time of sample 0, as estimated from each recent block that was waited for.
        self._origins = deque[float](maxlen=_RECENT_BLOCKS)

    def position(self, monotonic: float) -> int:
        """The sample captured at that time. Blocks only come late, so the earliest origin wins."""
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
