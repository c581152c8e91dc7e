"""Voice activity detection (VAD): labels each 32 ms frame as voice, other sound, or quiet."""

from enum import IntEnum
from functools import cache

import numpy as np
from numpy.typing import NDArray

from wakeful.audio.source import SAMPLE_RATE
from wakeful.graph.protocols import Scratch
from wakeful.graph.structure import Floats
from wakeful.models import silero
from wakeful.runtime.executable import Executable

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


class FrameLabel(IntEnum):
    """In rising order of evidence for speech. `second_opinion.py` has the recogniser revise it."""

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


def without_hum(chunks: Floats) -> Floats:
    # A product for each chunk, so that its bits do not depend on how many there are.
    hum = (chunks[:, None] @ _hum_basis().T @ _hum_basis())[:, 0]
    return np.asarray(np.subtract(chunks, hum, out=hum))


def _recent(values: Floats) -> Floats:
    """Adds a last axis: each frame's value with those just before it."""
    return np.lib.stride_tricks.sliding_window_view(values, _RECENT_FRAMES, axis=-1)


class VoiceDetector:
    """Follows one channel. The result does not depend on how the frames are handed over."""

    def __init__(self, network: Executable, scratch: Scratch) -> None:
        self._network, self._scratch = network, scratch
        self._context: Floats | None = None
        self._levels = np.zeros(_RECENT_FRAMES - 1, np.float32)
        self._last_gains = np.full(_RECENT_FRAMES - 1, np.inf, np.float32)
        self._bands = np.full((silero.BANDS, _RECENT_FRAMES - 1), np.inf, np.float32)
        self._state = np.zeros((1, silero.STATE_WIDTH), np.float32)
        self._is_voiced = False

    def labels(self, frames: Floats, threshold: float) -> FrameLabels:
        """The label of each frame of `[n, FRAME]`, with n above zero."""
        if self._context is None:  # mirrored, since zeros would turn an offset into a click
            self._context = frames[:1, silero.CONTEXT : 0 : -1]
        contexts = np.concatenate([self._context, frames[:, -silero.CONTEXT :]])
        chunks = without_hum(np.hstack([contexts[:-1], frames]))
        gains = self._gains(chunks)[:, None]
        chunks *= gains
        step = {"frames": silero.frames_of(chunks), "state": self._state}
        outputs = self._network.run(step, {}, self._scratch)
        self._context, self._state = contexts[-1:], outputs["next_state"]

        probabilities = (1 + np.tanh(outputs["logit"][:, 0] / 2)) / 2
        has_risen = self._has_risen(np.divide(outputs["bands"], gains))
        # Steady noise that the gain has just raised sounds to the network like the start of a word.
        probabilities[self._has_jumped(gains[:, 0]) & ~has_risen] = 0
        voiced = decide(probabilities, threshold, self._is_voiced)
        self._is_voiced = bool(voiced[-1])
        labels = np.zeros(len(frames), np.int8)
        labels[has_risen] = FrameLabel.SOUND
        labels[probabilities >= _HINT_SHARE * threshold] = FrameLabel.HINT
        labels[voiced] = FrameLabel.VOICE
        return labels

    def _gains(self, chunks: Floats) -> Floats:
        own = np.sqrt(np.vecdot(chunks, chunks) / np.float32(chunks.shape[1]))
        known = np.concatenate([self._levels, own])
        self._levels = known[len(chunks) :]
        levels = np.maximum(_recent(known).max(axis=-1), _MIN_LEVEL / _MAX_GAIN)
        return np.asarray(np.clip(levels, _MIN_LEVEL, _MAX_LEVEL) / levels)

    def _has_jumped(self, gains: Floats) -> Flags:
        known = np.concatenate([self._last_gains, gains])
        self._last_gains = known[len(gains) :]
        return np.asarray(gains > _MAX_GAIN_JUMP * _recent(known)[:, -_JUMP_FRAMES:].min(axis=-1))

    def _has_risen(self, bands: Floats) -> Flags:
        known = np.hstack([self._bands, bands.T])
        self._bands = known[:, len(bands) :]
        floors = np.maximum(_recent(known).min(axis=-1), _LOWEST_FLOOR)
        return np.asarray((_MIN_RISE * floors < bands.T).sum(axis=0) >= _MIN_RISEN_BANDS)


def decide(probabilities: Floats, threshold: float, was_voiced: bool) -> Flags:
    """Speech starts at the threshold, and goes on until the probability is clearly below."""
    on = np.append(was_voiced, probabilities >= threshold)
    off = probabilities < max(threshold - _HYSTERESIS, threshold / 2)
    decisive = np.where(on | np.append(True, off), np.arange(len(on)), 0)
    voiced: Flags = on[np.maximum.accumulate(decisive)][1:]
    return voiced


def all_but_silence(frames: Floats) -> FrameLabels:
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
