"""Speakers for the text of a model that does not time its words."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate

import numpy as np

from wakeful.speakers.turns import SpeakerTurn
from wakeful.speech.results import Segment, Word
from wakeful.speech.speaker_words import with_speakers


def with_estimated_speakers(
    segments: Sequence[Segment], turns: Sequence[SpeakerTurn]
) -> list[Segment]:
    """A segment's letters share its speech evenly. Such times are too rough to be given out."""
    starts, ends = _speech(turns)
    timed = []
    for segment in segments:
        own = slice(bisect_right(ends, segment.start), bisect_left(starts, segment.end))
        spans = list(zip(starts[own], ends[own], strict=True)) or [(segment.start, segment.end)]
        timed.append(replace(segment, words=_spread(segment, spans)))
    return [replace(segment, words=()) for segment in with_speakers(timed, turns)]


def _speech(turns: Sequence[SpeakerTurn]) -> tuple[list[float], list[float]]:
    """The starts and ends of the stretches in which anyone speaks."""
    starts: list[float] = []
    ends: list[float] = []
    for turn in turns:
        if ends and turn.start <= ends[-1]:
            ends[-1] = max(ends[-1], turn.end)
        else:
            starts.append(turn.start)
            ends.append(turn.end)
    return starts, ends


def _spread(segment: Segment, spans: list[tuple[float, float]]) -> tuple[Word, ...]:
    texts = re.findall(r"\s*\S+", segment.text)
    edges = np.clip(spans, segment.start, segment.end)
    spoken = np.repeat([0, *np.cumsum(np.diff(edges))], 2)[1:-1]  # by each edge
    letters = np.array([0, *accumulate(map(len, texts))])
    times = np.interp(spoken[-1] * letters / max(letters[-1], 1), spoken, edges.ravel())
    bounds = times.round(3).tolist()
    return tuple(Word(text, bounds[at], bounds[at + 1], 0.0) for at, text in enumerate(texts))
