"""Shortens even the brief pauses of a window, since a second of silence costs as much as speech."""

import numpy as np

from wakeful.speech.vad import Flags, FrameLabel, runs
from wakeful.speech.windows import Window

_KEPT_FRAMES = 6  # on each side of a pause, which is enough for the model to end a sentence
_FAINT_SHARE = 0.01  # of the voice's mean energy
_MAX_BREATH_FRAMES = 16  # more faint sound than this, in one pause, may be a distant voice


def kept_frames(window: Window, is_exact: bool) -> Flags:
    kept = np.ones(len(window.labels), bool)
    if is_exact or not window.voiced.any():
        return kept
    energy = window.energy[: len(kept)]
    is_faint = energy < _FAINT_SHARE * energy[window.voiced[: len(energy)]].mean()
    labels = window.labels[: len(energy)]
    for start, end in runs(
        (labels == FrameLabel.QUIET) | (is_faint & (labels < FrameLabel.UNCLEAR))
    ):
        first, last = start + _KEPT_FRAMES, max(0, end - _KEPT_FRAMES)
        if np.count_nonzero(labels[first:last]) <= _MAX_BREATH_FRAMES:
            kept[first:last] = False
    return kept
