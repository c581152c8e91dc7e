"""Shortens even the brief pauses of a window, since a second of silence costs as much as speech."""

import numpy as np

from wakeful.speech.vad import Flags, Mark, runs
from wakeful.speech.windows import Window

_KEPT_FRAMES = 6  # on each side of a pause, which is enough for the model to end a sentence
_FAINT_SHARE = 0.01  # of the voice's mean energy
_MAX_BREATH_FRAMES = 16  # more faint sound than this, in one pause, may be a distant voice


def kept_frames(window: Window, is_exact: bool) -> Flags:
    kept = np.ones(len(window.marks), bool)
    if is_exact or not window.voiced.any():
        return kept
    energy = window.energy[: len(kept)]
    is_faint = energy < _FAINT_SHARE * energy[window.voiced[: len(energy)]].mean()
    marks = window.marks[: len(energy)]
    for start, end in runs((marks == Mark.QUIET) | (is_faint & (marks < Mark.UNCLEAR))):
        first, last = start + _KEPT_FRAMES, max(0, end - _KEPT_FRAMES)
        if np.count_nonzero(marks[first:last]) <= _MAX_BREATH_FRAMES:
            kept[first:last] = False
    return kept
