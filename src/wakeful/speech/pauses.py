"""Takes the middle out of pauses, and maps times back across what was taken.

A model reads a long pause as the end of a sentence, and pays for it as for speech.
"""

from bisect import bisect_left
from dataclasses import replace
from itertools import accumulate, compress, pairwise
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from wakeful.graph.structure import Floats
from wakeful.speech.results import Segment, Word
from wakeful.speech.vad import FRAME, FRAME_SECONDS, Flags, FrameLabel, FrameLabels, runs
from wakeful.speech.windows import Window, energy_of

LONG_PAUSE_FRAMES = 32
_KEPT_FRAMES = 5  # on each side of a long pause, which is enough to end a sentence
_BREAK_FRAMES = 48  # when this many are taken out, the pause lasted about 2 s
_SLIVER_SECONDS = 0.5  # a model's times are this loose
_FADE = np.linspace(0, 1, FRAME, dtype=np.float32)

Timed = TypeVar("Timed", Segment, Word)


def kept_frames(labels: FrameLabels) -> Flags:
    """All but the middle of each long pause that has sound on both sides."""
    kept = np.ones(len(labels), bool)
    for start, end in runs(labels == FrameLabel.QUIET):
        if start > 0 and end < len(labels) and end - start >= LONG_PAUSE_FRAMES:
            kept[start + _KEPT_FRAMES : end - _KEPT_FRAMES] = False
    return kept


class Shortened:
    """A window with its pauses shortened, and the way back to the original's clock."""

    def __init__(self, original: Window, kept: Flags) -> None:
        removed = runs(~kept)
        counts = [end - start for start, end in removed]
        gone = list(accumulate(counts, initial=0))
        self._splices = [
            original.start + (start - before) * FRAME_SECONDS
            for (start, _), before in zip(removed, gone, strict=False)
        ]
        self._delays = [frames * FRAME_SECONDS for frames in gone]
        self.window = original
        if removed:
            breaks = tuple(compress(self._splices, (count >= _BREAK_FRAMES for count in counts)))
            samples, energy = _spliced(original, removed)
            labels = original.labels[kept]
            self.window = Window(original.first_sample, samples, labels, breaks).with_energy(energy)

    def time_of(self, time: float, is_end: bool = False) -> float:
        """A time at a splice is before the pause if it ends something, and else after."""
        passed = bisect_left(self._splices, time - 1e-3 if is_end else time + 1e-3)
        return round(time + self._delays[passed], 3)

    def spans_of(self, start: float, end: float) -> list[tuple[float, float]]:
        """A span, in as many parts as the long pauses within it make."""
        inner = [time for time in self.window.breaks if start < time < end]
        return [self._span_of(*part, sliver=0) for part in pairwise([start, *inner, end])]

    def _span_of(self, start: float, end: float, sliver: float) -> tuple[float, float]:
        """A span that reaches only a sliver beyond a splice stays on its own side."""
        for splice in [time for time in self._splices if start < time < end]:
            if splice - start <= min(sliver, end - splice):
                start = splice
            elif 0 < end - splice <= sliver:
                end = splice
        first = self.time_of(start)
        return first, max(first, self.time_of(end, is_end=True))

    def restored(self, segment: Segment) -> Segment:
        if not self._splices:
            return segment
        words = tuple(self._moved(word, sliver=np.inf) for word in segment.words)
        segment = replace(segment, words=words, window_start=self.time_of(segment.window_start))
        if words:
            return replace(segment, start=words[0].start, end=words[-1].end)
        return self._moved(segment, _SLIVER_SECONDS)

    def _moved(self, timed: Timed, sliver: float) -> Timed:
        start, end = self._span_of(timed.start, timed.end, sliver)
        return replace(timed, start=start, end=end)


def _spliced(window: Window, removed: list[tuple[int, int]]) -> tuple[Floats, NDArray[np.float64]]:
    """The samples and their energy. Each splice is a cross-fade, since hum that jumps in phase
    makes a click."""
    samples, energy = window.samples, window.energy
    whole = samples[: len(samples) // FRAME * FRAME].reshape(-1, FRAME)
    leaving, arriving = whole[np.transpose(removed)]
    fades = leaving + _FADE * (arriving - leaving)
    parts, energies, at = [], [], 0
    for (start, end), fade, own in zip(removed, fades, energy_of(fades)[:, None], strict=True):
        parts += [samples[at * FRAME : start * FRAME], fade]
        energies += [energy[at:start], own]
        at = end + 1
    return np.concatenate([*parts, samples[at * FRAME :]]), np.concatenate([*energies, energy[at:]])
