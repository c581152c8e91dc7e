"""A part of a recording that a model can take at once, with the label of each of its frames."""

from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wakeful.audio.source import SAMPLE_RATE
from wakeful.graph.structure import Floats
from wakeful.speech.lazy import lazy
from wakeful.speech.vad import FRAME, FRAME_SECONDS, Flags, FrameLabel, FrameLabels, runs, shifts

MARGIN_FRAMES = 12  # kept on both sides of speech, for the soft sounds that the VAD misses
_VOICE_LIKE_SHARE = 0.3
_FAINT_SHARE, _RAISED_SHARE = 2e-3, 0.1  # of the loudest frame's energy
_MIN_FAINT_FRAMES, _SYLLABLE_FRAMES = 20, 8
_QUIET_PEAK, _RAISED_PEAK, _LOUD_PEAK = 0.05, 0.25, 4.0


def frames_of(samples: Floats) -> Floats:
    """`[n, FRAME]`. A short last frame is filled out with its last sample."""
    if missing := -len(samples) % FRAME:
        samples = np.concatenate([samples, samples[-1:].repeat(missing)])
    return samples.reshape(-1, FRAME)


def energy_of(frames: Floats) -> NDArray[np.float64]:
    """Per frame, without that of any offset."""
    sums = frames.sum(axis=1).astype(np.float64)
    return np.asarray(np.maximum(np.vecdot(frames, frames) - sums**2 / FRAME, 0))


def cut_costs(energy: NDArray[np.float64], voiced: Flags) -> NDArray[np.float64]:
    """Per frame: least in the middle of a long pause, and failing that where it is quietest."""
    loudness = np.log10(energy / (energy.max() + 1e-30) + 1e-5) / 5  # from -1 to 0
    voice = voiced + 2 * _smoothed(voiced, 20)
    return np.asarray(voice + _smoothed(loudness, 1) + _smoothed(loudness, 8))


def best_cut(costs: NDArray[np.float64], first: int, last: int, lateness: float = 0.0) -> int:
    """The best frame to cut at, from `first` to `last`. `lateness` favours the later ones."""
    costs = costs[first : last + 1]
    return first + int(
        np.argmin(costs - np.linspace(0, lateness, len(costs)) if lateness else costs)
    )


def _extended(values: NDArray[np.floating] | Flags, reach: int) -> NDArray[np.float64]:
    """With its first and last values repeated. `np.pad` takes ten times as long."""
    extended = np.empty(len(values) + 2 * reach)
    extended[:reach], extended[reach:-reach], extended[-reach:] = values[0], values, values[-1]
    return extended


@cache
def _triangle(reach: int) -> NDArray[np.float64]:
    kernel = np.bartlett(2 * reach + 3)[1:-1]
    return np.asarray(kernel / kernel.sum())


def _smoothed(values: NDArray[np.floating] | Flags, reach: int) -> NDArray[np.float64]:
    return np.convolve(_extended(values, reach), _triangle(reach), "valid")


def _nearby(values: NDArray[np.float64]) -> NDArray[np.float64]:
    return shifts(_extended(values, _SYLLABLE_FRAMES), 2 * _SYLLABLE_FRAMES + 1)


@dataclass(frozen=True, eq=False)
class Window:
    """A time in it is its start in the recording, plus the offset into its samples.

    If pauses were left out of it, `pauses.Shortened` maps such times back to the recording's.
    """

    first_sample: int
    samples: Floats
    labels: FrameLabels  # per frame; the last frame may be short
    breaks: tuple[float, ...] = ()  # where a long pause was left out; no segment may span one

    @lazy
    def prepared(self) -> dict[object, Any]:
        """What other modules have made of it beforehand, under keys of their own."""
        return {}

    @lazy
    def voiced(self) -> Flags:
        return self.labels >= FrameLabel.CONFIRMED

    @lazy
    def start(self) -> float:
        return self.first_sample / SAMPLE_RATE

    @property
    def seconds(self) -> float:
        return len(self.samples) / SAMPLE_RATE

    @lazy
    def end(self) -> float:
        return (self.first_sample + len(self.samples)) / SAMPLE_RATE

    @lazy
    def voiced_seconds(self) -> float:
        return int(np.count_nonzero(self.voiced)) * FRAME_SECONDS

    @property
    def voice_end(self) -> float:
        """The offset at which its last voiced frame ends."""
        return (int(np.flatnonzero(self.voiced).max(initial=-1)) + 1) * FRAME_SECONDS

    @property
    def is_sure_voice(self) -> bool:
        """Whether most of its voice was found by the VAD, and not by a second opinion."""
        return bool(2 * np.sum(self.labels == FrameLabel.VOICE) >= self.voiced.sum() > 0)

    @property
    def is_voice_like(self) -> bool:
        """Whether the VAD found much of it at least a little like a voice."""
        return bool(np.mean(self.labels >= FrameLabel.HINT) >= _VOICE_LIKE_SHARE)

    @lazy
    def normalized_samples(self) -> Floats:
        """The samples, changed only if they are off centre or far from an ordinary level."""
        samples = self.samples
        low, high = (float(samples.min()), float(samples.max())) if len(samples) else (0, 0)
        if min(high, -low) < (high - low) / 8:
            offset = float(samples.mean())
            samples, low, high = samples - np.float32(offset), low - offset, high - offset
        samples, peak = self._with_faint_voice_raised(samples), max(high, -low)
        if peak < 1e-7 or _QUIET_PEAK <= peak <= _LOUD_PEAK:
            return samples
        return samples * np.float32(_RAISED_PEAK / peak)

    def _with_faint_voice_raised(self, samples: Floats) -> Floats:
        """A model passes over a voice that is far quieter than another in its window."""
        if len(self.labels) < 2 * _MIN_FAINT_FRAMES:
            return samples
        # A morphological closing fills the dips between syllables, and keeps a step where it is.
        envelope = _nearby(_nearby(self.energy).max(axis=0)).min(axis=0)
        gains = np.ones(len(envelope), np.float32)
        for start, end in runs(envelope < _FAINT_SHARE * envelope.max()):
            labels, level = self.labels[start:end], envelope[start:end].max()
            voice = labels >= FrameLabel.UNCLEAR
            has_voice = (
                voice.sum() >= _MIN_FAINT_FRAMES
                or voice[_SYLLABLE_FRAMES * 2 : -_SYLLABLE_FRAMES].any()
            )
            if has_voice and np.count_nonzero(labels) >= _MIN_FAINT_FRAMES and level:
                gains[start:end] = np.sqrt(_RAISED_SHARE * envelope.max() / level)
        if gains.max() == 1:
            return samples
        edges = np.minimum(np.append(gains, gains[-1]), np.append(gains[0], gains))
        ramps = np.linspace(edges[:-1], edges[1:], FRAME, axis=1, dtype=np.float32)
        return np.asarray(samples * ramps.ravel()[: len(samples)])

    @lazy
    def _voiced_before(self) -> NDArray[np.intp]:
        return np.append(0, self.voiced.cumsum())

    def voice_between(self, start: float, end: float) -> float:
        """Voiced seconds between two times on the window's clock."""
        before = self._voiced_before
        return int(before[self.frame_at(end)] - before[self.frame_at(start)]) * FRAME_SECONDS

    def voices_between(self, times: NDArray[np.float64]) -> NDArray[np.float64]:
        """`voice_between` each of many times and the next."""
        before = self._voiced_before[self.frames_at(times)]
        return (before[1:] - before[:-1]) * FRAME_SECONDS

    def speech_until(self, voiced_seconds: float) -> float:
        """The last offset that still has this much sure voice after it."""
        frames = np.flatnonzero(self.labels == FrameLabel.VOICE)[
            : -round(voiced_seconds / FRAME_SECONDS)
        ]
        return int(frames.max(initial=0)) * FRAME_SECONDS

    def frame_at(self, time: float) -> int:
        """The frame boundary nearest to a time on the window's clock."""
        frame, frames = round((time - self.start) / FRAME_SECONDS), len(self.labels)
        return 0 if frame < 0 else frames if frame > frames else frame

    def frames_at(self, times: NDArray[np.float64]) -> NDArray[np.intp]:
        """`frame_at` for many times."""
        frames = np.rint((times - self.start) / FRAME_SECONDS).astype(np.intp)
        return np.minimum(np.maximum(frames, 0), len(self.labels))

    def time_of(self, frame: int) -> float:
        return min(self.start + frame * FRAME_SECONDS, self.end)

    def part(self, first: int, end: int) -> "Window":
        samples, labels = self.samples[first * FRAME : end * FRAME], self.labels[first:end]
        part = Window(self.first_sample + first * FRAME, samples, labels, self.breaks)
        return part.with_energy(self.energy[first:end]) if self.has_energy else part

    def relabelled(self, labels: FrameLabels) -> "Window":
        window = replace(self, labels=labels)
        return window.with_energy(self.energy) if self.has_energy else window

    def trimmed(self, least: int = FrameLabel.CONFIRMED) -> "Window":
        """From its first frame with at least this label to its last, and a margin."""
        voiced = np.flatnonzero(self.labels >= least).tolist() or [0, len(self.voiced)]
        return self.part(max(0, voiced[0] - MARGIN_FRAMES), voiced[-1] + 1 + MARGIN_FRAMES)

    @lazy
    def energy(self) -> NDArray[np.float64]:
        return energy_of(frames_of(self.samples))

    @property
    def has_energy(self) -> bool:
        """Whether `energy` is known without a pass over the samples."""
        return "energy" in vars(self)

    def with_energy(self, energy: NDArray[np.float64]) -> "Window":
        vars(self)["energy"] = energy
        return self

    @lazy
    def _cut_costs(self) -> NDArray[np.float64]:
        return cut_costs(self.energy, self.voiced)

    def best_cut(self, first: int, last: int) -> int:
        return best_cut(self._cut_costs, first, last)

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
