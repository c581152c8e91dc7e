"""From an accepted attempt to the segments and warnings that the user sees."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from wakeful.recognizers.whisper.attempts import Attempt
from wakeful.recognizers.whisper.pieces import TimedTokens
from wakeful.recognizers.whisper.session import Steps
from wakeful.recognizers.whisper.terms import respell
from wakeful.recognizers.whisper.tokens import SECONDS_PER_TIMESTAMP
from wakeful.recognizers.whisper.word_times import time_words
from wakeful.speech.accounting import WindowResult, clamp_words
from wakeful.speech.languages import language_name
from wakeful.speech.results import Segment, Word
from wakeful.speech.vocabulary import Vocabulary
from wakeful.speech.windows import Window

_LINGER_SECONDS = 0.2  # after the voice, for a soft last sound
_IMPLAUSIBLE_PROBABILITY = 0.15
_PLAUSIBLE_WORD_SECONDS = (0.04, 2.0)
_MIN_LANGUAGE_SECONDS = 5.0  # of voice, to say that it is not in the language given
# Translation copies English out fluently, so nothing else would show that the language is wrong.
_MIN_COPIED_SECONDS = 1.5


def result_of(attempt: Attempt, vocabulary: Vocabulary | None) -> Steps[WindowResult]:
    """What the attempt says. Its gaps are left for the caller to retry or to list."""
    doubtful = [(gap.start, gap.end) for gap in attempt.coverage.gaps]
    return WindowResult(
        (yield from _segments(attempt, vocabulary)),
        untranscribed=list(attempt.coverage.brief_skips(attempt.text)),
        warnings=_language_warnings(attempt),
        doubtful=[*doubtful, *filter(None, [attempt.least_likely_span])],
    )


def _language_warnings(attempt: Attempt) -> list[str]:
    heard, given = attempt.search.sure_language, attempt.context.language
    is_copied = attempt.options.task == "translate" and heard == "en"
    least_seconds = _MIN_COPIED_SECONDS if is_copied else _MIN_LANGUAGE_SECONDS
    is_enough = attempt.window.voiced_seconds >= least_seconds
    if not (attempt.options.language and is_enough and heard and heard != given):
        return []
    heard, given = language_name(heard).title(), language_name(given).title()
    return [f"some speech sounds like {heard}; it was taken as {given}, which was asked for"]


def _segments(attempt: Attempt, vocabulary: Vocabulary | None) -> Steps[list[Segment]]:
    options, window, language = attempt.options, attempt.window, attempt.context.language
    pieces, gaps = attempt.coverage.pieces, attempt.coverage.gaps
    texts: Sequence[Sequence[int]] = [piece.tokens for piece in pieces]
    if vocabulary:
        opening = attempt.tokens.opening(language, options.task, timestamps=False)
        texts = yield from respell(vocabulary, attempt.encoded_lane(), opening, texts)
    segments = [
        Segment(
            *_span(window, piece),
            text=attempt.tokens.decode(text),
            language=language,
            tokens=tuple(text),
            window_start=round(window.start, 3),
            temperature=attempt.temperature,
            avg_logprob=attempt.avg_logprob,
            compression_ratio=attempt.compression_ratio,
            no_speech_prob=attempt.search.no_speech_prob,
        )
        for piece, text in zip(pieces, texts, strict=True)
    ]
    if not options.word_timestamps:
        return segments
    is_as_decoded = all(text == piece.tokens for piece, text in zip(pieces, texts, strict=True))
    logprobs = [logprob for piece in pieces for logprob in piece.logprobs] if is_as_decoded else []
    lane = attempt.encoded_lane()
    words = yield from time_words(lane, window, gaps, texts, logprobs, language, options)
    words = [_clear_of(attempt, piece, found) for piece, found in zip(pieces, words, strict=True)]
    segments = [
        replace(segment, start=found[0].start, end=found[-1].end, words=found)
        for segment, found in zip(segments, words, strict=True)
    ]
    if options.hallucination_silence_threshold is None:
        return segments
    return without_hallucinations(segments, options.hallucination_silence_threshold)


def _span(window: Window, piece: TimedTokens) -> tuple[float, float]:
    """The piece's times, drawn in to its voice."""
    start, end, first = piece.start, piece.end, window.frame_at(piece.start)
    if voiced := np.flatnonzero(window.voiced[first : window.frame_at(end)]).tolist():
        start = max(start, window.time_of(first + voiced[0]))
        end = min(end, window.time_of(first + voiced[-1] + 1) + _LINGER_SECONDS)
    return round(start, 3), round(end, 3)


def _clear_of(attempt: Attempt, piece: TimedTokens, words: tuple[Word, ...]) -> tuple[Word, ...]:
    """A piece's words stay on its side of each break, and of each gap, which a retry may fill."""
    gaps, breaks = attempt.coverage.gaps, attempt.window.breaks
    middle = (piece.start + piece.end) / 2
    start = max((min(gap.end, piece.start) for gap in gaps if gap.start < middle), default=0.0)
    end = min((max(gap.start, piece.end) for gap in gaps if gap.start >= middle), default=math.inf)
    start = max([start, *(time + SECONDS_PER_TIMESTAMP for time in breaks if time < middle)])
    end = min([end, *(time - SECONDS_PER_TIMESTAMP for time in breaks if time >= middle)])
    return clamp_words(words, round(start, 3), round(end, 3))


def without_hallucinations(segments: list[Segment], silence: float) -> list[Segment]:
    """Drops a segment of mostly implausible words that has `silence` on both sides."""

    def is_implausible(segment: Segment) -> bool:
        least, most = _PLAUSIBLE_WORD_SECONDS
        odd = [
            word.probability < _IMPLAUSIBLE_PROBABILITY
            or not least <= word.end - word.start <= most
            for word in segment.words
        ]
        return 2 * sum(odd) >= len(odd)

    ends = [-math.inf, *(segment.end for segment in segments)]
    starts = [*(segment.start for segment in segments[1:]), math.inf]
    return [
        segment
        for segment, before, after in zip(segments, ends, starts, strict=False)
        if not (
            min(segment.start - before, after - segment.end) >= silence and is_implausible(segment)
        )
    ]
