"""Aligns the loudspeaker's audio with the microphone's, so that its echo can be removed."""

from collections import deque
from typing import Protocol

import numpy as np

from wakeful.audio.pace import Pace
from wakeful.audio.pcm import Pcm
from wakeful.audio.source import SAMPLE_RATE
from wakeful.graph.structure import Floats

ECHO_FRAME = SAMPLE_RATE // 100  # WebRTC takes 10 ms at a time
# In samples: how far what was played may stray from the microphone's clock before it is moved.
_MAX_DRIFT, _MAX_GAP = 3 * ECHO_FRAME, 25 * ECHO_FRAME
_DRIFT_BLOCKS = 20


class EchoRemover(Protocol):
    def remove(self, captured: Floats, played: Floats | None) -> list[Floats]:
        """Take a frame, and give those that are ready.

        `played` is ahead of its echo, and None if the loudspeaker is off.
        """

    def realign(self) -> None:
        """The delay between the loudspeaker and the microphone has changed."""

    @property
    def is_talked_over(self) -> bool:
        """Whether a person is speaking while the loudspeaker plays."""


class EchoFilter:
    """Aligns the two streams. `note_played` may be called on another thread than `clean`."""

    def __init__(self, remover: EchoRemover, pace: Pace, played_rate: int) -> None:
        self._remover, self._pace = remover, pace
        self._pcm = Pcm("s16le", played_rate)
        self._noted = deque[tuple[Floats, float]](maxlen=3000)  # 30 s, should the input stall
        self._position = 0  # the microphone's sample at which `_captured` and `_played` begin
        self._captured = self._played = np.zeros(0, np.float32)
        self._played_end = -_MAX_GAP
        self._lateness = deque[int](maxlen=_DRIFT_BLOCKS)

    def note_played(self, samples: Floats, monotonic: float) -> None:
        self._noted.append((samples, monotonic))

    def clean(self, samples: Floats) -> Floats:
        """Remove the echo from the microphone's next block. A few frames may be held back."""
        captured = np.concatenate([self._captured, samples])
        if not self._pace.is_live:  # a recording has no echo of what is played now
            self._noted.clear()
            self._advance(captured, len(captured))
            return captured
        while self._noted:
            self._place(*self._noted.popleft())
        is_playing = self._position + len(captured) < self._played_end + _MAX_GAP
        count = min(len(captured), len(self._played)) if is_playing else len(captured)
        count -= count % ECHO_FRAME
        frames = [captured[:0]]
        for end in range(ECHO_FRAME, count + 1, ECHO_FRAME):
            played = self._played[end - ECHO_FRAME : end] if end <= len(self._played) else None
            frames += self._remover.remove(captured[end - ECHO_FRAME : end], played)
        self._advance(captured, count)
        return np.concatenate(frames)

    def _advance(self, captured: Floats, count: int) -> None:
        self._captured, self._played = captured[count:], self._played[count:]
        self._position += count

    def _place(self, samples: Floats, monotonic: float) -> None:
        """Blocks adjoin for as long as they can, since the canceller has learnt their delay."""
        block = self._pcm.convert(to_int16(samples).tobytes())
        start, due = self._played_end, self._pace.position(monotonic)
        self._lateness.append(due - start)
        has_slipped = len(self._lateness) == _DRIFT_BLOCKS and min(self._lateness) > _MAX_DRIFT
        if has_slipped or not -_MAX_DRIFT < due - start < _MAX_GAP:
            start = start + min(self._lateness) if has_slipped else due
            self._lateness.clear()
            self._remover.realign()
        self._played_end = start + len(block)
        at = start - self._position
        before = self._played[: max(0, at)]
        gap = np.zeros(max(0, at - len(before)), np.float32)
        self._played = np.concatenate([before, gap, block[max(0, -at) :]])


def to_int16(samples: Floats) -> np.typing.NDArray[np.int16]:
    return np.asarray(np.clip(np.rint(samples * 32768), -32768, 32767), np.int16)
