"""Gives each piece a voice, and lets the two windows that hold a frame vote on who speaks in it."""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from wakeful.graph.structure import Floats
from wakeful.speakers.clustering import NOISE_SECONDS
from wakeful.speakers.matching import best_pairs
from wakeful.speakers.pieces import FRAME_SECONDS, MIN_SPEECH_SECONDS
from wakeful.speakers.windows import CERTAIN, STEP_FRAMES, EmbeddedWindow

_LOCAL_SPEAKER_BONUS = 0.5  # for the voice that a local speaker's pieces choose together
_RUNNER_UP_VOTE = 0.01  # decides the second voice where two local speakers chose one
_SPEAKING = 0.4  # the probability from which one more speaker is counted
_MAX_PAUSE_SECONDS = 1.0  # within a turn
# The network is surest in the middle of a window.
_TAPER = np.hamming(2 * STEP_FRAMES).astype(np.float32)[:, None]


def speaking_spans(windows: Sequence[EmbeddedWindow], voices: Floats) -> list[tuple[int, int, int]]:
    """The first frame, the end and the voice of each turn, in order of start."""
    spans: list[list[int]] = []
    latest: dict[int, list[int]] = {}
    for start, end, voice in _runs(windows, voices):
        if voice in latest and _continues(latest[voice], start, spans[-1]):
            latest[voice][1] = end
        else:
            latest[voice] = [start, end, voice]
            spans.append(latest[voice])
    shortest = MIN_SPEECH_SECONDS / FRAME_SECONDS
    return [(start, end, voice) for start, end, voice in spans if end - start >= shortest]


def _continues(span: list[int], start: int, newest: list[int]) -> bool:
    """A turn goes on after a pause, unless someone else began to speak in that pause."""
    pause = (start - span[1]) * FRAME_SECONDS
    return pause == 0 or (pause <= _MAX_PAUSE_SECONDS and newest[0] < span[1])


def _runs(windows: Sequence[EmbeddedWindow], voices: Floats) -> Iterator[tuple[int, int, int]]:
    """Unbroken speech within each step, in order of start."""
    for step, speaking in enumerate(_speaking(windows, voices)):
        edges = np.argwhere(np.diff(speaking.T, prepend=False, append=False))
        edges[:, 1] += step * STEP_FRAMES
        runs = edges.reshape(-1, 2, 2).tolist()
        yield from sorted((start, end, voice) for (voice, start), (_, end) in runs)


def _speaking(windows: Sequence[EmbeddedWindow], voices: Floats) -> Iterator[NDArray[np.bool_]]:
    """`[STEP_FRAMES, voices]` for each step."""
    votes = np.zeros((STEP_FRAMES, len(voices)), np.float32)
    weights = np.zeros((STEP_FRAMES, 1), np.float32)
    for window in windows:
        early, late = np.split(_TAPER * _votes(window, voices), 2)
        yield _winners((votes + early) / (weights + _TAPER[:STEP_FRAMES]))
        votes, weights = late, _TAPER[STEP_FRAMES:]
    yield _winners(votes / weights)


def _winners(votes: Floats) -> NDArray[np.bool_]:
    counts = np.floor(votes.sum(axis=1, keepdims=True) + 1 - _SPEAKING)
    ranks = np.argsort(-votes, axis=1, kind="stable").argsort(axis=1)
    return np.asarray((ranks < counts) & (votes > 0))


def _votes(window: EmbeddedWindow, voices: Floats) -> Floats:
    """`[frames, voices]`: the probability that each voice speaks, by this window alone."""
    votes = np.zeros((len(window.activity), len(voices)), np.float32)
    for piece, scores in zip(window.pieces, _scores(window, voices), strict=True):
        activity = window.activity[piece.start : piece.end, piece.local_speaker] / CERTAIN
        shares = 1 - _RUNNER_UP_VOTE, _RUNNER_UP_VOTE
        for voice, share in zip(np.argsort(-scores, kind="stable"), shares, strict=False):
            votes[piece.start : piece.end, voice] += share * activity
    return votes[: 2 * STEP_FRAMES]


def _scores(window: EmbeddedWindow, voices: Floats) -> Floats:
    """`[pieces, voices]`: the evidence for each voice, which grows with a piece's length."""
    seconds = np.array([piece.embedded_seconds for piece in window.pieces], np.float32)
    weights = np.sqrt(seconds * (seconds + NOISE_SECONDS))
    scores: Floats = weights[:, None] * (window.embeddings @ voices.T)
    speakers = np.array([piece.local_speaker for piece in window.pieces])
    members = np.unique(speakers)[:, None] == speakers
    for speaker, voice in best_pairs(members @ scores).items():
        scores[members[speaker], voice] += _LOCAL_SPEAKER_BONUS
    return scores
