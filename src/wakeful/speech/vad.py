"""Voice activity detection (VAD): labels each 32 ms frame as voice, other sound, or quiet."""

from contextlib import suppress
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wakeful.audio.source import SAMPLE_RATE
from wakeful.graph.protocols import Scratch
from wakeful.graph.structure import Floats
from wakeful.models import silero
from wakeful.runtime.executable import Executable
from wakeful.speech.ordering import InOrder, alone

FRAME = silero.CHUNK
FRAME_SECONDS = FRAME / SAMPLE_RATE
MIN_VOICED_FRAMES = 4  # of a live phrase; less is a click

_MAX_HUM_HERTZ, _HUM_COMPONENTS = 62, 8  # these take 45 dB off hum, and 1 dB at 100 Hz
# The network misses speech whose loudest frames are far outside this range of RMS.
_MIN_LEVEL, _MAX_LEVEL, _MAX_GAIN = 0.035, 0.2, 300
_RECENT_FRAMES = 48  # over which the level and the noise floor are taken
_MAX_GAIN_JUMP, _JUMP_FRAMES = 4, 16
_HYSTERESIS = 0.15
_HINT_SHARE = 0.1  # of the threshold, for a HINT. Music stays below it; missed speech does not
# Steady noise does not rise this far above its floor, in this many bands at once.
_MIN_RISE, _MIN_RISEN_BANDS = 2.5, 2
_LOWEST_FLOOR = 2e-4  # about the magnitude of 16-bit dither


class FrameLabel:
    """In rising order of evidence for speech. `second_opinion.py` has the recogniser revise it.

    They are plain integers, since NumPy takes five times as long to compare with an enum's member.
    """

    QUIET = 0  # silence or steady noise; or sound in which the recogniser heard no speech
    SOUND = 1
    HINT = 2  # the VAD found it a little like a voice
    UNCLEAR = 3  # the recogniser's second opinion left it in doubt
    CONFIRMED = 4  # by that second opinion
    VOICE = 5


Flags = NDArray[np.bool_]
FrameLabels = NDArray[np.int8]


@cache
def _hum_basis() -> Floats:
    """Orthonormal rows that span a chunk's offset and its lowest frequencies."""
    seconds = np.arange(silero.CONTEXT + FRAME) / SAMPLE_RATE
    phases = 2 * np.pi * np.outer(np.linspace(0, _MAX_HUM_HERTZ, 16), seconds)
    _, _, rows = np.linalg.svd(np.vstack([np.cos(phases), np.sin(phases)]), full_matrices=False)
    return np.asarray(rows[:_HUM_COMPONENTS], np.float32)


def _remove_hum(chunks: Floats, spare: Floats) -> None:
    # A product for each chunk, so that its bits do not depend on how many there are.
    hum = spare[: chunks.size].reshape(chunks.shape)
    np.matmul(chunks[:, None] @ _hum_basis().T, _hum_basis(), out=hum[:, None])
    chunks -= hum


def shifts(values: NDArray[Any], count: int) -> NDArray[Any]:
    """A view with a new first axis: the contiguous `values` from each of their first `count` rows
    on. NumPy reduces that axis many times sooner than the last one of a sliding window."""
    shape = (count, len(values) - count + 1, *values.shape[1:])
    return np.ndarray(shape, values.dtype, values, 0, (values.strides[0], *values.strides))


class _Recent:
    """The last few rows of a stream, for each of its rows."""

    def __init__(self, count: int, before: Floats) -> None:
        """`before` stands for each row before the first."""
        self._count, self._last = count, before[None].repeat(count - 1, axis=0)

    def __call__(self, rows: Floats, in_order: InOrder) -> Floats:
        """Adds a first axis: each row with those just before it."""
        with in_order(self, "rows"):
            known = np.concatenate([self._last, rows])
            self._last = known[len(rows) :]
        return shifts(known, self._count)


class _CallMemory:
    """One call's memory. It is used again, since fresh pages cost more than filling them."""

    def __init__(self, scratch: Scratch) -> None:
        self.scratch, self._floats = replace(scratch, memory={}), np.empty(0, np.float32)

    def chunks_and_spare(self, count: int) -> tuple[Floats, Floats]:
        chunks_end = count * (silero.CONTEXT + FRAME)
        if len(self._floats) < (end := chunks_end + count * silero.FRAMED_WIDTH):
            self._floats = np.empty(end, np.float32)
        return self._floats[:chunks_end].reshape(count, -1), self._floats[chunks_end:end]


class VoiceDetector:
    """Follows one channel. The result does not depend on how the frames are handed over."""

    def __init__(self, network: Executable, scratch: Scratch) -> None:
        self._network, self._scratch = network, scratch
        self._idle_memories: list[_CallMemory] = scratch.memory.setdefault("vad", [])
        self._context: Floats | None = None
        self._levels = _Recent(_RECENT_FRAMES, np.zeros((), np.float32))
        self._gains = _Recent(_JUMP_FRAMES, np.full((), np.inf, np.float32))
        self._bands = _Recent(_RECENT_FRAMES, np.full(silero.BANDS, np.inf, np.float32))
        self._state = np.zeros((1, silero.STATE_WIDTH), np.float32)
        self._is_voiced = False

    def labels(self, frames: Floats, threshold: float, in_order: InOrder = alone) -> FrameLabels:
        """The label of each frame of `[n, FRAME]`, with n above zero."""
        memory = self._take_memory()
        chunks, spare = memory.chunks_and_spare(len(frames))
        self._fill(chunks, frames, in_order)
        _remove_hum(chunks, spare)
        gains = self._gains_for(chunks, in_order)
        chunks *= gains[:, None]
        features = self._network.run(silero.features_step(chunks, spare), {}, memory.scratch)
        has_risen = self._has_risen(np.divide(features["bands"], gains[:, None]), in_order)
        has_jumped = gains > _MAX_GAIN_JUMP * self._gains(gains, in_order).min(axis=0)
        with in_order(self, "recurrence"):
            step = silero.recurrence_step(features["features"], self._state)
            outputs = self._network.run(step, {}, memory.scratch)
            self._state = outputs["next_state"]
        self._idle_memories.append(memory)

        probabilities = (1 + np.tanh(outputs["logit"][:, 0] / 2)) / 2
        # Steady noise that the gain has just raised sounds to the network like the start of a word.
        probabilities[has_jumped & ~has_risen] = 0
        with in_order(self, "decision"):
            voiced = decide(probabilities, threshold, self._is_voiced)
            self._is_voiced = bool(voiced[-1])
        labels = np.zeros(len(frames), np.int8)
        labels[has_risen] = FrameLabel.SOUND
        labels[probabilities >= _HINT_SHARE * threshold] = FrameLabel.HINT
        labels[voiced] = FrameLabel.VOICE
        return labels

    def _take_memory(self) -> _CallMemory:
        with suppress(IndexError):
            return self._idle_memories.pop()
        return _CallMemory(self._scratch)

    def _fill(self, chunks: Floats, frames: Floats, in_order: InOrder) -> None:
        """A chunk is a frame, after the end of the one before."""
        with in_order(self, "context"):
            if self._context is None:  # mirrored, since zeros would turn an offset into a click
                self._context = frames[0, silero.CONTEXT : 0 : -1]
            chunks[0, : silero.CONTEXT] = self._context
            self._context = frames[-1, -silero.CONTEXT :].copy()
        chunks[1:, : silero.CONTEXT] = frames[:-1, -silero.CONTEXT :]
        chunks[:, silero.CONTEXT :] = frames

    def _gains_for(self, chunks: Floats, in_order: InOrder) -> Floats:
        own = np.sqrt(np.vecdot(chunks, chunks) / np.float32(chunks.shape[1]))
        levels = np.maximum(self._levels(own, in_order).max(axis=0), _MIN_LEVEL / _MAX_GAIN)
        return np.asarray(np.clip(levels, _MIN_LEVEL, _MAX_LEVEL) / levels)

    def _has_risen(self, bands: Floats, in_order: InOrder) -> Flags:
        floors = np.maximum(self._bands(bands, in_order).min(axis=0), _LOWEST_FLOOR)
        return np.asarray((_MIN_RISE * floors < bands).sum(axis=1) >= _MIN_RISEN_BANDS)


def decide(probabilities: Floats, threshold: float, was_voiced: bool) -> Flags:
    """Speech starts at the threshold, and goes on until the probability is clearly below."""
    on = np.append(was_voiced, probabilities >= threshold)
    off = probabilities < max(threshold - _HYSTERESIS, threshold / 2)
    decisive = np.where(on | np.append(True, off), np.arange(len(on)), 0)
    voiced: Flags = on[np.maximum.accumulate(decisive)][1:]
    return voiced


def all_but_silence(frames: Floats, in_order: InOrder) -> FrameLabels:
    """Stands in for the VAD when that is off: all but digital silence may be speech."""
    return np.where(frames.any(axis=1), FrameLabel.VOICE, FrameLabel.QUIET).astype(np.int8)


def runs(flags: Flags, max_gap: int = 0) -> list[tuple[int, int]]:
    """The start and end of each run of true flags, which may hold gaps of false ones."""
    padded = np.zeros(len(flags) + 2, bool)
    padded[1:-1] = flags
    edges = (padded[1:] != padded[:-1]).nonzero()[0].tolist()
    found: list[tuple[int, int]] = []
    for start, end in zip(edges[::2], edges[1::2], strict=True):
        if found and start - found[-1][1] <= max_gap:
            start = found.pop()[0]
        found.append((start, end))
    return found


def widened(flags: Flags, reach: int) -> Flags:
    wide = np.zeros(len(flags), bool)
    for start, end in runs(flags):
        wide[max(0, start - reach) : end + reach] = True
    return wide
