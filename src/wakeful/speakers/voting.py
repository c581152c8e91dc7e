"""Gives each piece a voice, and lets the two windows that hold a frame vote on who speaks in it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from wakeful.audio.source import SAMPLE_RATE
from wakeful.graph.structure import Floats
from wakeful.models.segmentation import HOP
from wakeful.speakers.pieces import MIN_SPEECH_SECONDS
from wakeful.speakers.windows import CERTAIN, FIRST_FRAME_SAMPLE, STEP_FRAMES, EmbeddedWindow

_RUNNER_UP_VOTE = 0.01  # decides the second voice where two local speakers chose one
_SPEAKING = 0.4  # the probability from which one more speaker is counted
_MAX_PAUSE_SECONDS = 1.0  # within a turn
# The network is surest in the middle of a window.
_TAPER = np.hamming(2 * STEP_FRAMES).astype(np.float32)[:, None]


@dataclass(order=True, slots=True)
class VoiceSpan:
    start: int  # in samples
    end: int
    voice: int


def speaking_spans(
    windows: Sequence[EmbeddedWindow], voices: Floats, sample_count: int
) -> list[VoiceSpan]:
    """The turns, in order of start."""
    spans: list[VoiceSpan] = []
    latest: dict[int, VoiceSpan] = {}
    for run in _runs(windows, voices):
        run.end = min(run.end, sample_count)
        if run.voice in latest and _continues(latest[run.voice], run, spans[-1]):
            latest[run.voice].end = run.end
        else:
            latest[run.voice] = run
            spans.append(run)
    return [span for span in spans if span.end - span.start >= MIN_SPEECH_SECONDS * SAMPLE_RATE]


def _continues(span: VoiceSpan, run: VoiceSpan, newest: VoiceSpan) -> bool:
    """A turn goes on after a pause, unless someone else began to speak in that pause."""
    pause = (run.start - span.end) / SAMPLE_RATE
    return pause == 0 or (pause <= _MAX_PAUSE_SECONDS and newest.start < span.end)


def _runs(windows: Sequence[EmbeddedWindow], voices: Floats) -> Iterator[VoiceSpan]:
    """Unbroken speech within each step, in order of start."""
    for step, speaking in enumerate(_speaking(windows, voices)):
        edges = np.argwhere(np.diff(speaking.T, prepend=False, append=False))
        edges[:, 1] = FIRST_FRAME_SAMPLE + (step * STEP_FRAMES + edges[:, 1]) * HOP
        runs = edges.reshape(-1, 2, 2).tolist()
        yield from sorted(VoiceSpan(start, end, voice) for (voice, start), (_, end) in runs)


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
    for piece, scores in zip(window.pieces, window.embeddings @ voices.T, strict=True):
        activity = window.activity[piece.start : piece.end, piece.local_speaker] / CERTAIN
        shares = 1 - _RUNNER_UP_VOTE, _RUNNER_UP_VOTE
        for voice, share in zip(np.argsort(-scores, kind="stable"), shares, strict=False):
            votes[piece.start : piece.end, voice] += share * activity
    return votes[: 2 * STEP_FRAMES]
