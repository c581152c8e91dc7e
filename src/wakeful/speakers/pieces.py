"""Cuts each local speaker of a window into pieces, and chooses the frames to embed for each.

The segmentation network tells up to three *local speakers* apart within one window. It often takes
two like voices for one, so a local speaker is cut at pauses and each piece is embedded alone.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from wakeful.audio.source import SAMPLE_RATE
from wakeful.graph.structure import Floats
from wakeful.models.segmentation import CLASSES, HOP

FRAME_SECONDS = HOP / SAMPLE_RATE
LOCAL_SPEAKERS = 3
_MEMBERS = np.array([[s in members for s in range(LOCAL_SPEAKERS)] for members in CLASSES])

MIN_SPEECH_SECONDS = 0.15  # less is no word
_MIN_ALONE_SECONDS = 0.3  # with less, the overlapped speech is embedded too
_MIN_PIECE_SECONDS, _MAX_PIECE_SECONDS = 0.7, 5.0
_PAUSE_SECONDS = 0.15
_QUIET_POWER = 0.05  # of the median of the speech
_QUIET_REACH_FRAMES = 10
_MAX_EMBEDDED_SECONDS = 1.5  # more takes longer, and is no more accurate

Frames = NDArray[np.intp]


@dataclass(frozen=True, slots=True)
class Piece:
    local_speaker: int
    start: int  # frames of the window; a local speaker's pieces cover all of it
    end: int
    seconds: float  # of speech
    is_alone: bool  # whether no other voice is in what is embedded

    @property
    def embedded_seconds(self) -> float:
        return min(self.seconds, _MAX_EMBEDDED_SECONDS)


def local_activity(scores: Floats) -> Floats:
    """`[frames, classes]` log-probabilities to each local speaker's probability of speaking."""
    return np.exp(scores) @ _MEMBERS.astype(np.float32)


def cut_pieces(scores: Floats, samples: Floats) -> Iterator[tuple[Piece, Floats]]:
    """Each piece of a window's `[frames, HOP]` samples, with the middle of its speech to embed."""
    powers = samples.var(axis=1)
    speaking = _MEMBERS[scores.argmax(axis=1)]
    for speaker in range(LOCAL_SPEAKERS):
        frames = np.flatnonzero(speaking[:, speaker])
        if len(frames) * FRAME_SECONDS < MIN_SPEECH_SECONDS:
            continue
        alone = frames[speaking[frames].sum(axis=1) == 1]
        is_alone = len(alone) >= min(len(frames), _MIN_ALONE_SECONDS / FRAME_SECONDS)
        parts = _split(alone, powers) if is_alone else [frames]
        cuts = [int(one[-1] + other[0] + 1) // 2 for one, other in pairwise(parts)]
        for part, (start, end) in zip(parts, pairwise([0, *cuts, len(scores)]), strict=True):
            piece = Piece(speaker, start, end, len(part) * FRAME_SECONDS, is_alone)
            count = round(piece.embedded_seconds / FRAME_SECONDS)
            yield piece, samples[part[(len(part) - count) // 2 :][:count]].ravel()


def _split(frames: Frames, powers: Floats) -> list[Frames]:
    """Cuts at the longest pause, again and again. Long speech with no pause is halved."""
    shortest = int(_MIN_PIECE_SECONDS / FRAME_SECONDS)
    cuts = np.arange(shortest, len(frames) - shortest + 1)
    if not len(cuts):
        return [frames]
    # The network takes a short pause for speech, so quiet frames count too.
    is_quiet = powers < _QUIET_POWER * np.median(powers[frames])
    quiet_frames = is_quiet * np.convolve(is_quiet, np.ones(2 * _QUIET_REACH_FRAMES + 1), "same")
    gaps = frames[cuts] - frames[cuts - 1] + quiet_frames[frames[cuts]]
    best = np.argmax(gaps - abs(cuts / len(frames) - 0.5))
    is_short = len(frames) * FRAME_SECONDS <= _MAX_PIECE_SECONDS
    if is_short and gaps[best] * FRAME_SECONDS <= _PAUSE_SECONDS:
        return [frames]
    return _split(frames[: cuts[best]], powers) + _split(frames[cuts[best] :], powers)
