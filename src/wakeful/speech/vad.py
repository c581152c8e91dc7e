"""Voice activity: how likely each 32 ms frame is to be speech."""

import numpy as np
from numpy.typing import NDArray

from wakeful.graph.protocols import Scratch
from wakeful.graph.structure import Floats
from wakeful.models import silero
from wakeful.runtime.executable import Executable

FRAME = silero.CHUNK
# The network misses speech that peaks below about 0.02, so quiet sound is raised first.
_QUIET_PEAK = 0.1
_MAX_GAIN = 300
_LEVEL_FRAMES = 48  # the level is the peak of this many frames, up to the present one
_HYSTERESIS = 0.15

Flags = NDArray[np.bool_]


class VoiceDetector:
    """Follows one channel. The result does not depend on how the frames are handed over."""

    def __init__(self, network: Executable, scratch: Scratch) -> None:
        self._network, self._scratch = network, scratch
        self._context = np.zeros((1, silero.CONTEXT), np.float32)
        self._peaks = np.zeros(_LEVEL_FRAMES - 1, np.float32)
        self._state = np.zeros((1, silero.STATE_WIDTH), np.float32)

    def probabilities(self, frames: Floats) -> Floats:
        """The probability of speech in each frame of `[n, FRAME]`, with n above zero."""
        contexts = np.concatenate([self._context, frames[:, -silero.CONTEXT :]])
        chunks = np.hstack([contexts[:-1], frames]) * self._gains(frames)[:, None]
        step = {"frames": silero.frames_of(chunks), "state": self._state}
        outputs = self._network.run(step, {}, self._scratch)
        self._context, self._state = contexts[-1:], outputs["next_state"]
        return np.asarray((1 + np.tanh(outputs["logit"][:, 0] / 2)) / 2)

    def _gains(self, frames: Floats) -> Floats:
        peaks = np.concatenate([self._peaks, np.abs(frames).max(axis=1)])
        self._peaks = peaks[len(frames) :]
        levels = np.lib.stride_tricks.sliding_window_view(peaks, _LEVEL_FRAMES).max(axis=1)
        levels = np.maximum(levels, _QUIET_PEAK / _MAX_GAIN)
        return np.asarray(np.clip(levels, _QUIET_PEAK, 1) / levels)


def decide(probabilities: Floats, threshold: float, was_voiced: bool) -> Flags:
    """Speech starts at the threshold, and goes on until the probability is clearly below."""
    on = np.append(was_voiced, probabilities >= threshold)
    off = probabilities < max(threshold - _HYSTERESIS, threshold / 2)
    decisive = np.where(on | np.append(True, off), np.arange(len(on)), 0)
    voiced: Flags = on[np.maximum.accumulate(decisive)][1:]
    return voiced


def sounding(frames: Floats) -> Floats:
    """Stands in for the detector when that is off: all but digital silence may be speech."""
    return np.asarray(frames.any(axis=1), np.float32)
