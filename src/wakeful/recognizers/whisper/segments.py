"""From an accepted attempt to the segments that the user sees."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from wakeful.recognizers.whisper.attempts import Attempt, TimedTokens
from wakeful.recognizers.whisper.options import WhisperOptions
from wakeful.recognizers.whisper.session import Lane, Steps
from wakeful.recognizers.whisper.terms import respell
from wakeful.recognizers.whisper.tokens import SECONDS_PER_TIMESTAMP, WhisperTokens
from wakeful.recognizers.whisper.word_times import time_words
from wakeful.speech.accounting import clamp_words
from wakeful.speech.transcript import Segment, Word
from wakeful.speech.vocabulary import Vocabulary
from wakeful.speech.windows import Window

_LINGER_SECONDS = 0.2  # after the voice, for a soft last sound
_IMPLAUSIBLE_PROBABILITY = 0.15
_PLAUSIBLE_WORD_SECONDS = (0.04, 2.0)


class SegmentMaker:
    def __init__(self, tokens: WhisperTokens, options: WhisperOptions) -> None:
        self._tokens, self._options = tokens, options
        self.vocabulary = Vocabulary(options.vocabulary) if options.vocabulary else None

    def segments(self, lane: Lane, attempt: Attempt, language: str) -> Steps[list[Segment]]:
        """`lane` must still hold the attempt's window."""
        options, window = self._options, attempt.window
        texts: Sequence[Sequence[int]] = [piece.tokens for piece in attempt.pieces]
        if self.vocabulary:
            opening = self._tokens.opening(language, options.task, timestamps=False)
            texts = yield from respell(self.vocabulary, lane, opening, texts)
        segments = [
            Segment(
                *_span(window, piece),
                text=self._tokens.decode(text),
                language=language,
                tokens=tuple(text),
                window_start=round(window.start, 3),
                temperature=attempt.temperature,
                avg_logprob=attempt.avg_logprob,
                compression_ratio=attempt.compression_ratio,
                no_speech_prob=attempt.no_speech_prob,
            )
            for piece, text in zip(attempt.pieces, texts, strict=True)
        ]
        if not options.word_timestamps:
            return segments
        words = yield from time_words(lane, window, attempt.gaps, texts, language, options)
        words = [
            _clear_of(attempt, piece, found)
            for piece, found in zip(attempt.pieces, words, strict=True)
        ]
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
    gaps, breaks = attempt.gaps, attempt.window.breaks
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
