"""Asks the recogniser about sound that VAD did not call voice.

VAD misses speech under music, very high voices and clips of one word. The recogniser
hears those, but costs far more and can invent text. So it is asked only about sound that is not
quiet, and only whether that is speech.
"""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np

from wakeful.speech.recognizer import WindowDecoder, Work
from wakeful.speech.vad import FRAME_SECONDS, Flags, FrameLabel, FrameLabels, runs, widened
from wakeful.speech.windows import MARGIN_FRAMES, Window

_MIN_VOICE_FRAMES = 5  # less, by itself, may be a click
_MAX_GAP_FRAMES = 31  # within one stretch of sound
_MIN_SOUND_FRAMES, _MIN_HINTED_SOUND_FRAMES = 10, 4
_MAX_BREATH_FRAMES, _MAX_BREATH_HINTS = 14, 7  # so little, near a voice, needs no verdict
_MAX_JOINED_FRAMES = 94  # sound this short that touches a voice is always transcribed with it
_CONTEXT_FRAMES = 6
_MIN_UNCLEAR_HINTS = 16
SURE_SPEECH_PROBABILITY, MIN_SPEECH_PROBABILITY = 0.75, 0.4


def is_worth_hearing(labels: FrameLabels) -> bool:
    """Whether there is more sound than a click's."""
    is_hinted = bool((labels >= FrameLabel.HINT).any())
    least = _MIN_HINTED_SOUND_FRAMES if is_hinted else _MIN_SOUND_FRAMES
    return bool(np.count_nonzero(labels) >= least)


def verify_speech(
    decoder: WindowDecoder, lane: Any, window: Window, follows_speech: bool = False
) -> Work[Window]:
    """The window with its doubtful sound labelled as confirmed, unclear or quiet."""
    labels, near_voice, doubtful = _screened(window)
    for start, end in doubtful:
        is_joined = near_voice[max(0, start - 1) : end + 1].any()
        is_kept = is_joined and end - start <= _MAX_JOINED_FRAMES
        least = FrameLabel.SOUND if is_kept else FrameLabel.QUIET
        for first, last in _pieces(start, end, decoder.max_verified_seconds):
            piece = window.part(max(0, first - _CONTEXT_FRAMES), last + _CONTEXT_FRAMES)
            probability = yield from decoder.speech_probability(lane, piece)
            own = labels[first:last]
            verdict = _verdict(probability, piece, follows_speech)
            own[own > FrameLabel.QUIET] = max(least, verdict)
            follows_speech = verdict == FrameLabel.CONFIRMED
        follows_speech = False
    return window.relabelled(labels)


def verified_unasked(window: Window) -> Window | None:
    """What `verify_speech` gives, if it would ask the recogniser nothing."""
    labels, _, doubtful = _screened(window)
    return None if doubtful else window.relabelled(labels)


def _screened(window: Window) -> tuple[FrameLabels, Flags, list[tuple[int, int]]]:
    """The labels without clicks, the frames near a voice, and the stretches to ask about."""
    labels = window.labels.copy()
    for start, end in runs(labels == FrameLabel.VOICE, _MAX_GAP_FRAMES):
        if np.count_nonzero(window.voiced[start:end]) < _MIN_VOICE_FRAMES:
            np.minimum(labels[start:end], FrameLabel.HINT, out=labels[start:end])
    near_voice = widened(labels == FrameLabel.VOICE, MARGIN_FRAMES)
    doubtful = []
    for start, end in _stretches(labels, near_voice):
        if is_worth_hearing(labels[start:end]):
            doubtful.append((start, end))
        else:
            labels[start:end] = FrameLabel.QUIET
    return labels, near_voice, doubtful


def _stretches(labels: FrameLabels, near_voice: Flags) -> Iterator[tuple[int, int]]:
    """The stretches of sound that need a verdict."""
    for low, high in runs(~near_voice):
        for start, end in runs(labels[low:high] > FrameLabel.QUIET, _MAX_GAP_FRAMES):
            start, end = low + start, low + end
            around = near_voice[max(0, start - _MAX_GAP_FRAMES) : end + _MAX_GAP_FRAMES]
            hints = np.count_nonzero(labels[start:end] == FrameLabel.HINT)
            is_breath = np.count_nonzero(labels[start:end]) <= _MAX_BREATH_FRAMES
            if not (around.any() and is_breath and hints <= _MAX_BREATH_HINTS):
                yield start, end


def _pieces(start: int, end: int, seconds: float) -> Iterator[tuple[int, int]]:
    count = int(np.ceil((end - start) * FRAME_SECONDS / seconds))
    return pairwise(np.linspace(start, end, count + 1).astype(int).tolist())


def _verdict(probability: float, piece: Window, follows_speech: bool) -> int:
    is_fair = probability >= MIN_SPEECH_PROBABILITY
    is_expected = piece.is_voice_like or follows_speech
    if probability >= SURE_SPEECH_PROBABILITY or (is_fair and is_expected):
        return FrameLabel.CONFIRMED
    is_long = np.count_nonzero(piece.labels == FrameLabel.HINT) >= _MIN_UNCLEAR_HINTS
    return FrameLabel.UNCLEAR if is_fair or (piece.is_voice_like and is_long) else FrameLabel.QUIET
