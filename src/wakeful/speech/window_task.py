"""The work on one window, for any recogniser: a second opinion, shorter pauses, then the text."""

from dataclasses import replace
from typing import Any

import numpy as np

from wakeful.speech.accounting import WindowResult, unclear_spans
from wakeful.speech.languages import LanguageVotes
from wakeful.speech.live.passes import LiveHypothesis, LivePass
from wakeful.speech.live.phrases import MIN_VOICED_FRAMES
from wakeful.speech.pauses import Shortened, kept_frames
from wakeful.speech.recognizer import WindowDecoder, Work
from wakeful.speech.second_opinion import verify_speech
from wakeful.speech.transcript import Untranscribed
from wakeful.speech.vad import FrameLabel
from wakeful.speech.windows import Window


class WindowTask:
    def __init__(self, decoder: WindowDecoder, window: Window) -> None:
        self._decoder, self._window = decoder, window
        self._shortened: Shortened | None = None

    def language_votes(self, lane: Any) -> Work[LanguageVotes]:
        window, votes = (yield from self._prepared(lane)).window, LanguageVotes()
        if window.voiced.any():
            found = yield from self._decoder.detect_language(lane, window)
            votes.add(found, window.voiced_seconds)
        return votes

    def transcribe(
        self, lane: Any, language: str | None, previous: WindowResult | None
    ) -> Work[WindowResult]:
        """The result, on the recording's clock."""
        shortened = yield from self._prepared(lane)
        window, result = (
            shortened.window,
            WindowResult(history=previous.history if previous else ()),
        )
        if window.voiced.any():
            result = yield from self._decoder.transcribe(lane, window, language, previous)
        result.untranscribed = [
            Untranscribed(start, end, span.reason)
            for span in result.untranscribed + unclear_spans(window, result)
            for start, end in shortened.spans_of(span.start, span.end)
        ]
        result.segments = [shortened.restored(segment) for segment in result.segments]
        return result

    def _prepared(self, lane: Any) -> Work[Shortened]:
        if self._shortened is None:
            window = yield from verify_speech(self._decoder, lane, self._window)
            if not np.array_equal(
                window.labels > FrameLabel.QUIET, self._window.labels > FrameLabel.QUIET
            ):
                window = window.trimmed(FrameLabel.SOUND)
            self._shortened = Shortened(window, kept_frames(window.labels))
        return self._shortened


def hear_phrase(decoder: WindowDecoder, lane: Any, live: LivePass) -> Work[LiveHypothesis]:
    """One pass over a live phrase. If the detector heard no voice in it, it is reviewed first."""
    if np.count_nonzero(live.window.voiced) < MIN_VOICED_FRAMES:
        # The phrase before was cut off in speech that a second opinion had found.
        follows = any(
            before.window.end >= live.window.start - 0.1 and not before.window.voiced.any()
            for before in live.context
        )
        live = replace(live, window=(yield from verify_speech(decoder, lane, live.window, follows)))
    found = LiveHypothesis()
    if live.window.voiced.any():
        found = yield from decoder.extend(lane, live)
    if found.tokens or not live.is_final:
        return found
    result = WindowResult.unheard(live.window)
    return replace(found, untranscribed=result.untranscribed + unclear_spans(live.window, result))
