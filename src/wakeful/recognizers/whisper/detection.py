"""Which language is spoken, judged on voiced audio alone."""

import math
from collections.abc import Sequence
from itertools import accumulate, groupby, pairwise

import numpy as np

from wakeful.graph.selection import Query
from wakeful.models.whisper import MAX_CANDIDATES
from wakeful.recognizers.whisper.features import Pooling
from wakeful.recognizers.whisper.network import WhisperNetwork
from wakeful.recognizers.whisper.session import DecoderInput, Lane, Steps
from wakeful.speech.languages import SURE_PROBABILITY, LanguageVotes
from wakeful.speech.vad import FrameLabel
from wakeful.speech.windows import Window

_UTTERANCE_PAUSE_FRAMES = 6
_MIN_UTTERANCE_SECONDS = 0.7  # of voice
_MIN_CHANGE_SECONDS, _CHANGE_PROBABILITY = 1.5, 0.8  # to leave a recording's usual language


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
        self, lane: Lane, window: Window, is_careful: bool = True, merges: bool = False
    ) -> Steps[dict[str, float]]:
        """The likeliest languages, best first. If `is_careful`, an unsure answer from an encoder
        with shortcuts is checked without them."""
        for pooling in (self._pooling, None):
            layout = self._network.layout(window.normalized_samples, pooling, merges)
            lane.hold(window.normalized_samples, layout)
            (output,) = yield [
                DecoderInput(lane, 0, 0, [self._network.tokens.start], [(0, self._query)])
            ]
            ranked = output.answers[0].best(0, MAX_CANDIDATES)
            if (
                not (layout.has_shortcut and is_careful)
                or math.exp(ranked[0].logprob) >= SURE_PROBABILITY
            ):
                break
        return {self._codes[token]: math.exp(min(0.0, logprob)) for logprob, token in ranked}

    def sure_change(self, lane: Lane, window: Window, language: str) -> Steps[str | None]:
        """The window's language, if it is surely not `language`; otherwise None."""
        if window.voiced_seconds < _MIN_CHANGE_SECONDS:
            return None
        found = yield from self.probabilities(lane, window, is_careful=False)
        likeliest, probability = next(iter(found.items()))
        return likeliest if likeliest != language and probability >= _CHANGE_PROBABILITY else None

    def split_by_language(
        self, lane: Lane, window: Window, votes: LanguageVotes, usual: str | None = None
    ) -> Steps[list[tuple[str, Window]]]:
        """The window, cut at the pauses where its language changes.

        If the recording has a `usual` language, it takes more evidence to leave that.
        """
        least_seconds = _MIN_CHANGE_SECONDS if usual else _MIN_UTTERANCE_SECONDS
        cuts, frames = [0], len(window.voiced)
        for pause in window.pauses(_UTTERANCE_PAUSE_FRAMES):
            sides = window.part(cuts[-1], pause), window.part(pause, frames)
            if min(side.voiced_seconds for side in sides) >= least_seconds:
                cuts.append(pause)
        spans = list(pairwise([*cuts, frames]))
        sure: list[str | None] = []
        for first, end in spans:
            utterance = window.part(first, end).trimmed() if len(spans) > 1 else window
            found = yield from self.probabilities(lane, utterance, is_careful=not usual)
            votes.add(found, utterance.voiced_seconds)
            language, probability = next(iter(found.items()))
            is_sure = probability >= SURE_PROBABILITY or not (usual or sure)
            if usual and language != usual:
                is_enough = utterance.voiced_seconds >= _MIN_CHANGE_SECONDS
                is_sure = is_enough and probability >= _CHANGE_PROBABILITY
            sure.append(language if is_sure else None)
        # An utterance that is in doubt goes with the one before, or at the start with the next.
        opening = next(filter(None, sure), usual or "")
        languages = list(accumulate(sure, lambda last, own: own or last, initial=opening))[1:]
        parts = []
        for code, run in groupby(zip(languages, spans, strict=True), key=lambda pair: pair[0]):
            bounds = [bound for _, span in run for bound in span]
            parts.append((str(code), window.part(bounds[0], bounds[-1]).trimmed(FrameLabel.SOUND)))
        return parts if len(parts) > 1 else [(parts[0][0], window)]
