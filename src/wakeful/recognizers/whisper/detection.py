"""Which language is spoken, judged on voiced audio alone."""

import math
from collections.abc import Sequence
from itertools import accumulate, groupby, pairwise

import numpy as np

from wakeful.graph.selection import Query
from wakeful.models.whisper import MAX_CANDIDATES
from wakeful.recognizers.whisper.features import SAMPLES_PER_POSITION, Pooling
from wakeful.recognizers.whisper.network import WhisperNetwork
from wakeful.recognizers.whisper.session import DecoderInput, Lane, MergedWindow, Steps
from wakeful.speech.languages import SURE_PROBABILITY, LanguageVotes
from wakeful.speech.vad import FRAME, FrameLabel
from wakeful.speech.windows import Window

_UTTERANCE_PAUSE_FRAMES = 6
_MIN_UTTERANCE_SECONDS = 0.7  # of voice
_MIN_CHANGE_SECONDS, _CHANGE_PROBABILITY = 1.5, 0.8  # to leave a recording's usual language
_ROWS_PROBABILITY = 0.9  # an utterance's rows can take accented English for Latin at 70%

_Span = tuple[int, int]  # an utterance's first frame, and its end


def _is_sure(found: dict[str, float], least: float = SURE_PROBABILITY) -> bool:
    return max(found.values()) >= least


def utterances(window: Window, least_seconds: float = _MIN_UTTERANCE_SECONDS) -> list[_Span]:
    """Its parts between pauses, each with this much voice."""
    cuts, frames = [0], len(window.voiced)
    for pause in window.pauses(_UTTERANCE_PAUSE_FRAMES):
        sides = window.part(cuts[-1], pause), window.part(pause, frames)
        if min(side.voiced_seconds for side in sides) >= least_seconds:
            cuts.append(pause)
    return list(pairwise([*cuts, frames]))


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
        self, lane: Lane, window: Window, is_careful: bool = True
    ) -> Steps[dict[str, float]]:
        """The likeliest languages, best first. If `is_careful`, an unsure answer from an encoder
        with shortcuts is checked without them."""
        for pooling in (self._pooling, None):
            layout = self._network.layout(window.normalized_samples, pooling)
            lane.hold(window.normalized_samples, layout)
            found = yield from self.of_held(lane)
            if not (layout.has_shortcut and is_careful) or _is_sure(found):
                break
        return found

    def of_held(self, lane: Lane) -> Steps[dict[str, float]]:
        """The likeliest languages of what the lane holds, best first."""
        start = self._network.tokens.start
        (output,) = yield [DecoderInput(lane, 0, 0, [start], [(0, self._query)])]
        ranked = output.answers[0].best(0, MAX_CANDIDATES)
        return {self._codes[token]: math.exp(min(0.0, logprob)) for logprob, token in ranked}

    def _screen(
        self, lane: Lane, merged: MergedWindow, spans: Sequence[_Span], usual: str | None
    ) -> Steps[dict[_Span, dict[str, float]]]:
        """The utterances whose language is clear from their own rows of the window's encoding.
        Those can confirm a `usual` language, but are not evidence enough to leave it."""
        clear = {}
        for span in spans:
            lane.hold_span(merged, *(frame * FRAME // SAMPLES_PER_POSITION for frame in span))
            found = yield from self.of_held(lane)
            is_clear = next(iter(found)) == usual if usual else _is_sure(found, _ROWS_PROBABILITY)
            if is_clear:
                clear[span] = found
        return clear

    def sure_change(self, lane: Lane, window: Window, language: str) -> Steps[str | None]:
        """The window's language, if it is surely not `language`; otherwise None."""
        if window.voiced_seconds < _MIN_CHANGE_SECONDS:
            return None
        found = yield from self.probabilities(lane, window, is_careful=False)
        likeliest, probability = next(iter(found.items()))
        return likeliest if likeliest != language and probability >= _CHANGE_PROBABILITY else None

    def split_by_language(
        self,
        lane: Lane,
        window: Window,
        votes: LanguageVotes,
        usual: str | None,
        merged: MergedWindow | None,
    ) -> Steps[list[tuple[str, Window]]]:
        """The window, cut at the pauses where its language changes.

        If the recording has a `usual` language, it takes more evidence to leave that.
        With the window's `merged` rows, only the utterances that they leave in doubt are encoded.
        """
        spans = utterances(window, _MIN_CHANGE_SECONDS if usual else _MIN_UTTERANCE_SECONDS)
        screened = (yield from self._screen(lane, merged, spans, usual)) if merged else {}
        sure: list[str | None] = []
        for first, end in spans:
            utterance = window.part(first, end).trimmed() if len(spans) > 1 else window
            found = screened.get((first, end)) or (
                yield from self.probabilities(lane, utterance, is_careful=not usual)
            )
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
