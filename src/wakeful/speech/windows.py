"""Cuts a stream of sound into windows that hold speech and end at pauses.

Windows are unbroken parts of the recording, so their times need no mapping back. They do not
depend on each other, nor on how the stream is divided into blocks.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from wakeful.audio.source import SAMPLE_RATE
from wakeful.graph.structure import Floats
from wakeful.speech.vad import FRAME, Flags, decide

FRAME_SECONDS = FRAME / SAMPLE_RATE

_MARGIN_FRAMES = 12  # kept on both sides of speech, for the soft sounds that the detector misses
_SLIVER_FRAMES = 16  # a remainder this short is kept too
_LONG_PAUSE_FRAMES = 64  # always ends a window
_MIN_VOICE_FRAMES = 5  # less is a click, not a word

# Models are more accurate with more context, so a late short pause beats an early longer one.
_LATENESS = 2.0

_QUIET_PEAK, _RAISED_PEAK, _LOUD_PEAK = 0.05, 0.25, 4.0


def runs(flags: Flags) -> list[tuple[int, int]]:
    """The start and end of each run of true flags."""
    edges = np.flatnonzero(np.diff(flags, prepend=False, append=False)).tolist()
    return list(zip(edges[::2], edges[1::2], strict=True))


def _smoothed(values: NDArray[np.floating] | Flags, reach: int) -> NDArray[np.float64]:
    kernel = np.bartlett(2 * reach + 3)[1:-1]
    padded = np.pad(values.astype(np.float64), reach, mode="edge")
    return np.convolve(padded, kernel / kernel.sum(), "valid")


@dataclass(frozen=True, eq=False)
class Window:
    first_sample: int
    samples: Floats
    voiced: Flags  # per frame; the last frame may be short

    @property
    def start(self) -> float:
        return self.first_sample / SAMPLE_RATE

    @property
    def seconds(self) -> float:
        return len(self.samples) / SAMPLE_RATE

    @property
    def end(self) -> float:
        return (self.first_sample + len(self.samples)) / SAMPLE_RATE

    @property
    def voiced_seconds(self) -> float:
        return int(self.voiced.sum()) * FRAME_SECONDS

    @cached_property
    def levelled(self) -> Floats:
        """The samples, scaled only if they are far from an ordinary level."""
        peak = float(np.abs(self.samples).max(initial=0))
        if peak < 1e-9 or _QUIET_PEAK <= peak <= _LOUD_PEAK:
            return self.samples
        return self.samples * np.float32(_RAISED_PEAK / peak)

    @cached_property
    def _voiced_before(self) -> list[int]:
        return [0, *self.voiced.cumsum().tolist()]

    def voice_between(self, start: float, end: float) -> float:
        """Voiced seconds between two times on the recording's clock."""
        before = self._voiced_before
        return (before[self.frame_at(end)] - before[self.frame_at(start)]) * FRAME_SECONDS

    def speech_until(self, voiced_seconds: float) -> float:
        """The last offset that still has this much voice after it."""
        frames = np.flatnonzero(self.voiced)[: -round(voiced_seconds / FRAME_SECONDS)]
        return int(frames.max(initial=0)) * FRAME_SECONDS

    def frame_at(self, time: float) -> int:
        """The frame boundary nearest to a time on the recording's clock."""
        return min(max(round((time - self.start) / FRAME_SECONDS), 0), len(self.voiced))

    def time_of(self, frame: int) -> float:
        return min(self.start + frame * FRAME_SECONDS, self.end)

    def part(self, first: int, end: int) -> "Window":
        return replace(
            self,
            first_sample=self.first_sample + first * FRAME,
            samples=self.samples[first * FRAME : end * FRAME],
            voiced=self.voiced[first:end],
        )

    def trimmed(self) -> "Window":
        """The window without the silence at its ends, but for a margin."""
        voiced = np.flatnonzero(self.voiced).tolist() or [0, len(self.voiced)]
        return self.part(max(0, voiced[0] - _MARGIN_FRAMES), voiced[-1] + 1 + _MARGIN_FRAMES)

    @cached_property
    def _cut_costs(self) -> NDArray[np.float64]:
        """Per frame: least in the middle of a long pause, and failing that where it is quietest."""
        frames = np.pad(self.samples, (0, -len(self.samples) % FRAME)).reshape(-1, FRAME)
        energy = np.einsum("fs,fs->f", frames, frames).astype(np.float64)
        loudness = np.log10(energy / (energy.max() + 1e-30) + 1e-5) / 5  # from -1 to 0
        voice = self.voiced + 2 * _smoothed(self.voiced, 20)
        return np.asarray(voice + _smoothed(loudness, 1) + _smoothed(loudness, 8))

    def best_cut(self, first: int, last: int, lateness: float = 0.0) -> int:
        """The best frame to cut at, from `first` to `last`. `lateness` favours the later ones."""
        costs = self._cut_costs[first : last + 1]
        return first + int(np.argmin(costs - np.linspace(0, lateness, len(costs))))

    def halves(self) -> tuple["Window", "Window"]:
        frames = len(self.voiced)
        cut = self.best_cut(frames // 4, 3 * frames // 4)
        return self.part(0, cut).trimmed(), self.part(cut, frames).trimmed()

    def pauses(self, min_frames: int) -> list[int]:
        """The middle of each pause that has speech on both sides."""
        return [
            (start + end) // 2
            for start, end in runs(~self.voiced)
            if start > 0 and end < len(self.voiced) and end - start >= min_frames
        ]


class WindowCutter:
    def __init__(
        self,
        probabilities: Callable[[Floats], Floats],
        threshold: float,
        window_samples: int,
        first_sample: int = 0,
    ) -> None:
        self._probabilities, self._threshold = probabilities, threshold
        self._max_frames = window_samples // FRAME
        self._held = Window(first_sample, np.zeros(0, np.float32), np.zeros(0, bool))
        self._speaking = False
        self._at_boundary = True  # whether what is held starts where the last window ended

    @property
    def settled_until(self) -> float:
        """No window will start before this time."""
        return self._held.start

    def add(self, samples: Floats) -> Iterator[Window]:
        self._take(samples, final=False)
        return self._cut(final=False)

    def finish(self) -> Iterator[Window]:
        self._take(np.zeros(0, np.float32), final=True)
        return self._cut(final=True)

    def _take(self, samples: Floats, final: bool) -> None:
        samples, voiced = np.concatenate([self._held.samples, samples]), self._held.voiced
        fresh = samples[len(voiced) * FRAME :]
        if final:
            fresh = np.pad(fresh, (0, -len(fresh) % FRAME))
        fresh = fresh[: len(fresh) // FRAME * FRAME]
        if len(fresh):
            voiced = np.concatenate([voiced, self._decide(fresh.reshape(-1, FRAME))])
        self._held = Window(self._held.first_sample, samples, voiced)

    def _decide(self, frames: Floats) -> Flags:
        voiced = decide(self._probabilities(frames), self._threshold, self._speaking)
        self._speaking = bool(voiced[-1])
        return voiced

    def _drop(self, frames: int, at_boundary: bool) -> None:
        if frames > 0:
            self._held = self._held.part(frames, len(self._held.voiced) + 1)
            self._at_boundary = at_boundary

    def _cut(self, final: bool) -> Iterator[Window]:
        while True:
            voiced = self._held.voiced
            first_voiced = int(voiced.argmax()) if voiced.any() else len(voiced)
            if not (self._at_boundary and first_voiced <= _MARGIN_FRAMES + _SLIVER_FRAMES):
                self._drop(first_voiced - _MARGIN_FRAMES, at_boundary=False)
            if first_voiced == len(voiced) or (end := self._end(final)) is None:
                return
            window = self._held.part(0, end)
            self._drop(end, at_boundary=True)
            if window.voiced.sum() >= _MIN_VOICE_FRAMES:
                yield replace(window, samples=window.samples.copy())

    def _end(self, final: bool) -> int | None:
        """Where the window that starts at the first held frame ends, if that is known yet."""
        most, horizon = self._max_frames, self._max_frames + _LONG_PAUSE_FRAMES
        voiced = self._held.voiced[:horizon]
        is_all = final and len(voiced) < horizon
        for start, end in runs(~voiced):
            if 0 < start <= most and end - start >= _LONG_PAUSE_FRAMES:
                return min(start + _MARGIN_FRAMES, most)
        if is_all and (last_voiced := runs(voiced)[-1][1]) <= most:
            sliver = len(voiced) - last_voiced <= _MARGIN_FRAMES + _SLIVER_FRAMES
            return min(len(voiced) if sliver else last_voiced + _MARGIN_FRAMES, most)
        if not is_all and len(voiced) < horizon:
            return None
        return self._held.part(0, horizon).best_cut(most // 2, most, lateness=_LATENESS)
