"""Finds where sound is switched on or off in the middle of speech, as when a key is let go."""

import numpy as np

from wakeful.audio.source import SAMPLE_RATE
from wakeful.speech.vad import FRAME
from wakeful.speech.windows import Window

_STEP = SAMPLE_RATE // 100
_SILENT_SHARE, _LOUD_SHARE = 1e-4, 1e-3  # of the loudest step's energy
_EDGE_STEPS = 3  # within which sound that is switched goes between silent and loud
_SLACK_FRAMES = 4  # between an edge and the voice that the VAD finds


def abrupt_edges(window: Window) -> tuple[int | None, int | None]:
    """The sample at which its sound starts, and that at which it stops. None for an edge that
    fades, or that has a pause."""
    edges: tuple[int | None, int | None] = window.prepared.get(abrupt_edges) or _find(window)
    window.prepared[abrupt_edges] = edges
    return edges


def _find(window: Window) -> tuple[int | None, int | None]:
    energy = window.samples[: len(window.samples) // _STEP * _STEP].reshape(-1, _STEP).var(axis=1)
    audible = np.flatnonzero(energy > _SILENT_SHARE * energy.max(initial=0))
    voiced = np.flatnonzero(window.voiced)
    if not (len(audible) and len(voiced)):
        return None, None
    is_loud = energy > _LOUD_SHARE * energy.max()
    first, end = int(audible[0]), int(audible[-1]) + 1
    starts_in_voice = voiced[0] <= first * _STEP // FRAME + _SLACK_FRAMES
    ends_in_voice = voiced[-1] >= end * _STEP // FRAME - _SLACK_FRAMES
    return (
        first * _STEP if starts_in_voice and is_loud[first:][:_EDGE_STEPS].any() else None,
        end * _STEP if ends_in_voice and is_loud[:end][-_EDGE_STEPS:].any() else None,
    )
