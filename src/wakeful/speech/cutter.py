"""Cuts a stream into windows that hold all its sound, and end at pauses.

A window fits the model once its pauses have been shortened. Windows do not depend on each other,
nor on how the stream is divided into blocks.
"""

import math
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from wakeful.audio.source import SAMPLE_RATE
from wakeful.graph.structure import Floats
from wakeful.speech.pauses import LONG_PAUSE_FRAMES, kept_frames
from wakeful.speech.vad import FRAME, FrameLabel, FrameLabels, runs
from wakeful.speech.windows import MARGIN_FRAMES, Window

_MAX_EDGE_FRAMES = MARGIN_FRAMES + 16  # a remainder this short is kept whole
_ENDING_PAUSE_FRAMES = 470  # 15 s, so that text does not wait for ever for more speech
_MAX_SPAN_WINDOWS = 3  # a window with its pauses is at most this many times the model's length
_LOOKAHEAD_FRAMES = 64
# Models are more accurate with more context, so a late short pause beats an early longer one.
_LATENESS = 2.0


class WindowCutter:
    def __init__(
        self, labels_of: Callable[[Floats], FrameLabels], window_samples: int, first_sample: int = 0
    ) -> None:
        self._labels_of, self._max_frames = labels_of, window_samples // FRAME
        self._held = Window(first_sample, np.zeros(0, np.float32), np.zeros(0, np.int8))
        self._at_boundary = True  # whether what is held starts where the last window ended

    @property
    def settled_until(self) -> float:
        """No window will start before this time."""
        return self._held.start

    def add(self, samples: Floats) -> Iterator[Window]:
        held = self._held
        frames = (len(held.samples) + len(samples)) // FRAME
        sounding = int(np.flatnonzero(held.labels).max(initial=-1)) + 1
        if frames < min(sounding + _ENDING_PAUSE_FRAMES, self._max_frames):
            # No window can end yet, and the VAD is quicker on many frames at once.
            self._held = replace(held, samples=np.concatenate([held.samples, samples]))
            return iter(())
        self._take(samples, final=False)
        return self._cut(final=False)

    def finish(self) -> Iterator[Window]:
        self._take(np.zeros(0, np.float32), final=True)
        return self._cut(final=True)

    def _take(self, samples: Floats, final: bool) -> None:
        samples, labels = np.concatenate([self._held.samples, samples]), self._held.labels
        fresh = samples[len(labels) * FRAME :]
        if final and len(fresh):
            fresh = np.pad(fresh, (0, -len(fresh) % FRAME), mode="edge")
        fresh = fresh[: len(fresh) // FRAME * FRAME]
        if len(fresh):
            labels = np.concatenate([labels, self._labels_of(fresh.reshape(-1, FRAME))])
        self._held = Window(self._held.first_sample, samples, labels)

    def _drop(self, frames: int, at_boundary: bool) -> None:
        if frames > 0:
            self._held = self._held.part(frames, len(self._held.labels) + 1)
            self._at_boundary = at_boundary

    def _cut(self, final: bool) -> Iterator[Window]:
        while True:
            sounding = self._held.labels > FrameLabel.QUIET
            first = int(sounding.argmax()) if sounding.any() else len(sounding)
            if not (self._at_boundary and first <= _MAX_EDGE_FRAMES):
                self._drop(first - MARGIN_FRAMES, at_boundary=False)
            if first == len(sounding) or (end := self._end(final)) is None:
                return
            window = self._held.part(0, end)
            self._drop(end, at_boundary=True)
            yield replace(window, samples=window.samples.copy())

    def _end(self, final: bool) -> int | None:
        """Where the window that starts at the first held frame ends, if that is known yet."""
        labels, room = self._held.labels, self._max_frames
        # A pause at the end is shortened only if sound follows, so count it as if some did.
        filled = kept_frames(np.append(labels, np.int8(FrameLabel.SOUND)))[:-1].cumsum()
        most = min(int(np.searchsorted(filled, room, "right")), _MAX_SPAN_WINDOWS * room)
        pauses = [run for run in runs(labels == FrameLabel.QUIET) if 0 < run[0] <= most]
        is_known = final or len(labels) >= most + _LOOKAHEAD_FRAMES

        def after_margin(start: int) -> int:
            """A little way into the pause that begins here, as far as there is room."""
            return start + min(MARGIN_FRAMES, room - int(filled[start - 1]))

        for start, end in pauses:
            is_last = final and end == len(labels) and end - start > _MAX_EDGE_FRAMES
            is_full = is_known and end > most and end - start >= LONG_PAUSE_FRAMES
            if is_last or is_full or end - start >= _ENDING_PAUSE_FRAMES:
                return min(after_margin(start), len(labels))
        if not is_known:
            return None
        if final and (most == len(labels) or not labels[most:].any()):
            return most
        ahead = self._held.part(0, most + _LOOKAHEAD_FRAMES)
        earliest = min(int(np.searchsorted(filled, room // 2)), most * 2 // 3)
        cut = ahead.best_cut(earliest, most, lateness=_LATENESS)
        for start, end in pauses:
            if start < cut <= end and end - start >= LONG_PAUSE_FRAMES:
                return after_margin(start)
        return cut


class ChannelCutter:
    """Cuts the parts of one channel that lie within the clip ranges."""

    def __init__(
        self, clips: list[tuple[float, float]], make_cutter: Callable[[int], WindowCutter]
    ) -> None:
        self._clips, self._make_cutter = deque(clips), make_cutter
        self._cutter: WindowCutter | None = None
        self._position = 0

    @property
    def settled_until(self) -> float:
        if self._cutter:
            return self._cutter.settled_until
        return self._clips[0][0] if self._clips else math.inf

    def add(self, samples: Floats) -> Iterator[Window]:
        offset, self._position = self._position, self._position + len(samples)
        while self._clips and (first := round(self._clips[0][0] * SAMPLE_RATE)) < self._position:
            end = round(min(self._clips[0][1] * SAMPLE_RATE, self._position + 1))
            self._cutter = self._cutter or self._make_cutter(first)
            yield from self._cutter.add(samples[max(0, first - offset) : end - offset])
            if end > self._position:
                return
            yield from self.finish()
            self._clips.popleft()

    def finish(self) -> Iterator[Window]:
        if self._cutter:
            yield from self._cutter.finish()
        self._cutter = None
