"""Which language is spoken, judged on voiced audio alone."""

import math
from collections.abc import Sequence
from itertools import groupby, pairwise

import numpy as np

from wakeful.graph.selection import Query
from wakeful.models.whisper import MAX_CANDIDATES
from wakeful.recognizers.whisper.features import Pooling
from wakeful.recognizers.whisper.network import WhisperNetwork
from wakeful.recognizers.whisper.session import DecoderInput, Lane, Steps
from wakeful.speech.languages import SURE_PROBABILITY, LanguageVotes
from wakeful.speech.windows import Window

_UTTERANCE_PAUSE_FRAMES = 6
_MIN_UTTERANCE_SECONDS = 0.7  # of voice


class LanguageDetector:
    def __init__(
        self, network: WhisperNetwork, allowed: Sequence[str], pooling: Pooling | None
    ) -> None:
        self._network, self._pooling = network, pooling
        languages = network.tokens.languages
        self._codes = {languages[code]: code for code in allowed}
        first, end = min(self._codes), max(self._codes) + 1
        others = np.array(
            [token for token in range(first, end) if token not in self._codes], np.int32
        )
        self._query = Query((first, end, end, end), MAX_CANDIDATES, others)

    def probabilities(
        self, lane: Lane, window: Window, is_thorough: bool = True
    ) -> Steps[dict[str, float]]:
        """Of the likeliest languages, best first. A pooled window that is unsure is run whole."""
        for pooling in (self._pooling, None):
            layout = self._network.layout(window.levelled, pooling)
            lane.hold(window.levelled, layout)
            (output,) = yield [
                DecoderInput(lane, 0, 0, [self._network.tokens.start], [(0, self._query)])
            ]
            ranked = output.answers[0].best(0, MAX_CANDIDATES)
            if (
                not (layout.pooled and is_thorough)
                or math.exp(ranked[0].logprob) >= SURE_PROBABILITY
            ):
                break
        return {self._codes[token]: math.exp(min(0.0, logprob)) for logprob, token in ranked}

    def split_by_language(
        self, lane: Lane, window: Window, votes: LanguageVotes
    ) -> Steps[list[tuple[str, Window]]]:
        """The window, cut at the pauses where its language changes."""
        cuts, frames = [0], len(window.voiced)
        for pause in window.pauses(_UTTERANCE_PAUSE_FRAMES):
            sides = window.part(cuts[-1], pause), window.part(pause, frames)
            if min(side.voiced_seconds for side in sides) >= _MIN_UTTERANCE_SECONDS:
                cuts.append(pause)
        utterances: list[tuple[str, int, int]] = []
        for first, end in pairwise([*cuts, frames]):
            utterance = window.part(first, end).trimmed() if len(cuts) > 1 else window
            found = yield from self.probabilities(lane, utterance)
            votes.add(found, utterance.voiced_seconds)
            language = next(iter(found))
            if utterances and found[language] < SURE_PROBABILITY:
                language = utterances[-1][0]
            utterances.append((language, first, end))
        groups = [(code, list(run)) for code, run in groupby(utterances, key=lambda u: u[0])]
        if len(groups) == 1:
            return [(groups[0][0], window)]
        return [(code, window.part(run[0][1], run[-1][2]).trimmed()) for code, run in groups]
