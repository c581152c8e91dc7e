"""The work on one window, for any recogniser: a second opinion, shorter pauses, then the text."""

from abc import ABC, abstractmethod
from dataclasses import replace
from typing import Any

import numpy as np

from wakeful.errors import warn
from wakeful.speech.accounting import WindowResult, unclear_spans
from wakeful.speech.languages import LanguageVotes
from wakeful.speech.live_pass import LiveHypothesis, LivePass
from wakeful.speech.pauses import Shortened, kept_frames
from wakeful.speech.recognizer import WindowDecoder, Work
from wakeful.speech.results import Untranscribed
from wakeful.speech.second_opinion import verified_unasked, verify_speech
from wakeful.speech.vad import MIN_VOICED_FRAMES, FrameLabel
from wakeful.speech.windows import Window


class Preparing(ABC):
    """A `WindowDecoder` with work on a window's samples that needs no lane."""

    @abstractmethod
    def prepare(self, window: Window) -> None:
        """Do now, on any thread, what `transcribe` would begin with."""


def prepared_ahead(decoder: WindowDecoder, window: Window) -> Window | Shortened:
    """Take what can be done without the recogniser off the engine's thread."""
    if (verified := verified_unasked(window)) is None:
        return window
    shortened = _shortened(window, verified)
    if isinstance(decoder, Preparing) and shortened.window.voiced.any():
        decoder.prepare(shortened.window)
    return shortened


def language_votes(
    decoder: WindowDecoder, lane: Any, window: Window | Shortened
) -> Work[tuple[LanguageVotes, Shortened]]:
    """The votes, and the prepared window, so that transcribing it need not prepare it again."""
    shortened, votes = (yield from _prepared(decoder, lane, window)), LanguageVotes()
    if shortened.window.voiced.any():
        found = yield from decoder.detect_language(lane, shortened.window)
        votes.add(found, shortened.window.voiced_seconds)
    return votes, shortened


def transcribe_window(
    decoder: WindowDecoder,
    lane: Any,
    window: Window | Shortened,
    language: str | None,
    previous: WindowResult | None,
) -> Work[WindowResult]:
    """The result, on the recording's clock."""
    shortened = yield from _prepared(decoder, lane, window)
    result = WindowResult(history=previous.history if previous else ())
    if shortened.window.voiced.any():
        result = yield from decoder.transcribe(lane, shortened.window, language, previous)
    result.untranscribed = [
        Untranscribed(start, end, span.reason)
        for span in result.untranscribed + unclear_spans(shortened.window, result)
        for start, end in shortened.spans_of(span.start, span.end)
    ]
    result.segments = [shortened.restored(segment) for segment in result.segments]
    return result


def _prepared(decoder: WindowDecoder, lane: Any, window: Window | Shortened) -> Work[Shortened]:
    if isinstance(window, Shortened):
        return window
    return _shortened(window, (yield from verify_speech(decoder, lane, window)))


def _shortened(window: Window, verified: Window) -> Shortened:
    if not np.array_equal(verified.labels > FrameLabel.QUIET, window.labels > FrameLabel.QUIET):
        verified = verified.trimmed(FrameLabel.SOUND)
    return Shortened(verified, kept_frames(verified.labels))


def decode_phrase(decoder: WindowDecoder, lane: Any, live: LivePass) -> Work[LiveHypothesis]:
    """One pass over a live phrase. If the VAD found no voice in it, it gets a second opinion."""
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
    for warning in found.warnings:
        warn(warning)
    if found.tokens or not live.is_final:
        return found
    result = WindowResult.unheard(live.window)
    return replace(found, untranscribed=result.untranscribed + unclear_spans(live.window, result))
