"""A word or two by themselves, which the model is apt to skip, add to or write in another script.

Its features are normalised over the window, so that silence around a brief sound distorts them.
It does much better on the sound alone, and where it is still unsure, on the sound said twice.
"""

from dataclasses import replace

import numpy as np

from wakeful.audio.source import SAMPLE_RATE
from wakeful.speech.vad import FRAME
from wakeful.speech.windows import Window

_MAX_VOICE_SECONDS = 1.2
_STEP = SAMPLE_RATE // 100
_QUIET_SHARE = 1e-3  # of the loudest step's energy
_MARGIN_STEPS, _GAP_STEPS = 3, 8


def is_brief(window: Window) -> bool:
    return window.voiced_seconds <= _MAX_VOICE_SECONDS and len(window.samples) >= _STEP


def sound_alone(window: Window) -> Window:
    return _cut(window, _MARGIN_STEPS)


def said_twice(window: Window) -> tuple[Window, Window]:
    """The sound with a short gap on both sides, and that twice over."""
    once = _cut(window, _GAP_STEPS)
    return once, replace(once, samples=np.tile(once.samples, 2), labels=np.tile(once.labels, 2))


def _cut(window: Window, margin: int) -> Window:
    steps = window.samples[: len(window.samples) // _STEP * _STEP].reshape(-1, _STEP)
    energy = steps.var(axis=1, dtype=np.float64)
    loud = np.flatnonzero(energy >= _QUIET_SHARE * energy.max()).tolist()
    first, end = max(0, loud[0] - margin) * _STEP, (loud[-1] + 1 + margin) * _STEP
    labels = window.labels[first // FRAME : -(-end // FRAME)]
    return Window(window.first_sample + first, window.samples[first:end], labels)
