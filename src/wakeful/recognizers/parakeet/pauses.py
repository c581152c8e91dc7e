"""Takes the middle out of long, quiet pauses, since a second of silence costs as much as speech."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from wakeful.graph.structure import Floats
from wakeful.speech.vad import FRAME
from wakeful.speech.windows import FRAME_SECONDS, Window, runs

_KEPT_FRAMES = 6  # on each side of a pause, which is enough for the model to end a sentence
_QUIET_SHARE = 0.01  # of the voice's mean energy; louder sound may be speech that was not detected


class Shortened(NamedTuple):
    window: Window
    samples: Floats
    frames: NDArray[np.intp]  # those of the window that were kept

    def time_of(self, offset: float) -> float:
        """The time on the recording's clock of an offset into the samples."""
        at = min(int(offset / FRAME_SECONDS), len(self.frames) - 1)
        skipped = (int(self.frames[at]) - at) * FRAME_SECONDS
        return round(min(self.window.start + offset + skipped, self.window.end), 3)


def unshortened(window: Window) -> Shortened:
    return Shortened(window, window.levelled, np.arange(len(window.samples) // FRAME + 1))


def shortened(window: Window) -> Shortened:
    samples = window.levelled
    count = min(len(samples) // FRAME, len(window.voiced))
    frames, voiced = samples[: count * FRAME].reshape(-1, FRAME), window.voiced[:count]
    is_kept = np.ones(len(samples) // FRAME + 1, bool)
    if voiced.any():
        energy = np.einsum("fs,fs->f", frames, frames)
        for start, end in runs(~voiced & (energy < _QUIET_SHARE * energy[voiced].mean())):
            is_kept[start + _KEPT_FRAMES : max(0, end - _KEPT_FRAMES)] = False
    kept = samples[np.repeat(is_kept, FRAME)[: len(samples)]]
    return Shortened(window, kept, np.flatnonzero(is_kept))
