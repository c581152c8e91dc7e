"""Which language is spoken, judged on voiced audio alone."""

import math
from collections import defaultdict
from collections.abc import Sequence
from itertools import groupby, pairwise

import numpy as np

from wakeful.graph.selection import Query
from wakeful.models.whisper import MAX_CANDIDATES
from wakeful.recognizers.whisper.features import Pooling
from wakeful.recognizers.whisper.session import DecoderInput, Engine, Lane
from wakeful.speech.batch import Work
from wakeful.speech.windows import Window

_SURE = 0.7
_SURE_SECONDS = 1.5  # of voice; less can be sure and wrong
_UTTERANCE_PAUSE_FRAMES = 6
_LEAST_UTTERANCE_SECONDS = 0.7  # of voice


def is_settled(probability: float, voiced_seconds: float) -> bool:
    return probability >= _SURE and voiced_seconds >= _SURE_SECONDS


class LanguageVotes:
    """Windows' probabilities, weighed by their voiced time."""

    def __init__(self) -> None:
        self._weighted: defaultdict[str, float] = defaultdict(float)
        self._seconds = 0.0

    def add(self, probabilities: dict[str, float], seconds: float) -> None:
        for code, probability in probabilities.items():
            self._weighted[code] += probability * seconds
        self._seconds += seconds

    def include(self, other: "LanguageVotes") -> None:
        if other._seconds:
            self.add({c: w / other._seconds for c, w in other._weighted.items()}, other._seconds)

    def winner(self) -> tuple[str, float] | None:
        if not self._seconds:
            return None
        code = max(self._weighted, key=self._weighted.__getitem__)
        return code, min(1.0, self._weighted[code] / self._seconds)


class LanguageDetector:
    def __init__(self, engine: Engine, allowed: Sequence[str], pooling: Pooling | None) -> None:
        self._engine, self._pooling = engine, pooling
        languages = engine.tokens.languages
        self._codes = {languages[code]: code for code in allowed}
        first, end = min(self._codes), max(self._codes) + 1
        others = np.array(
            [token for token in range(first, end) if token not in self._codes], np.int32
        )
        self._query = Query((first, end, end, end), MAX_CANDIDATES, others)

    def probabilities(
        self, lane: Lane, window: Window, is_thorough: bool = True
    ) -> Work[dict[str, float]]:
        """Of the likeliest languages, best first. A pooled window that is unsure is run whole."""
        for pooling in (self._pooling, None):
            layout = self._engine.layout(window.levelled, pooling)
            lane.hold(window.levelled, layout)
            (reply,) = yield [
                DecoderInput(lane, 0, 0, [self._engine.tokens.start], [(0, self._query)])
            ]
            ranked = reply.answers[0].best(0, MAX_CANDIDATES)
            if not (layout.pooled and is_thorough) or math.exp(ranked[0].logprob) >= _SURE:
                break
        return {self._codes[token]: math.exp(min(0.0, logprob)) for logprob, token in ranked}

    def stretches(
        self, lane: Lane, window: Window, votes: LanguageVotes
    ) -> Work[list[tuple[str, Window]]]:
        """The window, cut at the pauses where its language changes."""
        cuts, frames = [0], len(window.voiced)
        for pause in window.pauses(_UTTERANCE_PAUSE_FRAMES):
            sides = window.part(cuts[-1], pause), window.part(pause, frames)
            if min(side.voiced_seconds for side in sides) >= _LEAST_UTTERANCE_SECONDS:
                cuts.append(pause)
        utterances: list[tuple[str, int, int]] = []
        for first, end in pairwise([*cuts, frames]):
            utterance = window.part(first, end).trimmed() if len(cuts) > 1 else window
            found = yield from self.probabilities(lane, utterance)
            votes.add(found, utterance.voiced_seconds)
            language = next(iter(found))
            if utterances and found[language] < _SURE:
                language = utterances[-1][0]
            utterances.append((language, first, end))
        groups = [(code, list(run)) for code, run in groupby(utterances, key=lambda u: u[0])]
        if len(groups) == 1:
            return [(groups[0][0], window)]
        return [(code, window.part(run[0][1], run[-1][2]).trimmed()) for code, run in groups]
