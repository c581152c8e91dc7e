"""Turns one window into segments, and accounts for all of its speech."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby, pairwise

import numpy as np

from wakeful.errors import OptionError
from wakeful.graph.selection import Query
from wakeful.speech.attempts import Attempt, Piece
from wakeful.speech.batch import Work
from wakeful.speech.drafts import Drafter, DraftModel, EarlierHypothesis
from wakeful.speech.engine import Engine, Feed, Lane
from wakeful.speech.features import Pooling
from wakeful.speech.options import Options
from wakeful.speech.rules import Rules
from wakeful.speech.search import Search
from wakeful.speech.terms import Vocabulary
from wakeful.speech.transcript import Segment
from wakeful.speech.windows import Window
from wakeful.speech.word_times import time_words

_MOST_DEPTH = 3  # of windows within windows, which caps the work that one window can cause
_LEAST_SPLIT_SECONDS = 7.0
_POOLED_LEAST_LOGPROB = -0.8
_TOKENS_PER_SECOND, _SPARE_TOKENS = 25, 24  # more than speech in any script needs
TRACE = None


@dataclass
class Heard:
    segments: list[Segment] = field(default_factory=list)
    untranscribed: list[tuple[float, float]] = field(default_factory=list)

    def include(self, other: "Heard") -> None:
        self.segments = sorted(self.segments + other.segments, key=lambda segment: segment.start)
        self.untranscribed += other.untranscribed


@dataclass(frozen=True)
class Context:
    """What a window's parts inherit from it."""

    language: str
    prompt: tuple[int, ...] = ()
    depth: int = 0

    def deeper(self) -> "Context":
        return replace(self, depth=self.depth + 1)


class Listener:
    def __init__(self, engine: Engine, options: Options, pooling: Pooling | None) -> None:
        self._engine, self._options, self._pooling = engine, options, pooling
        self._tokens = engine.tokens
        self._rules = Rules(engine.tokens, options)
        self._vocabulary = Vocabulary(options.vocabulary) if options.vocabulary else None

    def transcribe(self, lane: Lane, window: Window, context: Context) -> Work[Heard]:
        attempt = yield from self._first_attempt(lane, window, context)
        if self._is_silence(attempt):
            return self._unheard([window])
        if self._can_split(window, context) and (self._repeats(attempt) or attempt.is_sparse):
            # Whisper loses its place less in half as much speech, and no sampling is needed.
            heard = Heard()
            for half in window.halves():
                if half.voiced.any():
                    heard.include((yield from self.transcribe(lane, half, context.deeper())))
            return heard
        attempt = yield from self._fall_back(lane, attempt, context)
        heard = Heard((yield from self._segments(lane, attempt, context.language)))
        for gap in attempt.gaps:
            if attempt.pieces and context.depth < _MOST_DEPTH:
                found = yield from self.transcribe(lane, gap, context.deeper())
                if TRACE: TRACE("gap", gap, [s.text for s in found.segments])
                heard.include(found)
            else:
                heard.include(self._unheard([gap]))
        return heard

    def _unheard(self, windows: Sequence[Window]) -> Heard:
        if not self._options.vad:
            return Heard()
        edges = ((window, np.flatnonzero(window.voiced).tolist()) for window in windows)
        spans = [(w.time_of(frames[0]), w.time_of(frames[-1] + 1)) for w, frames in edges if frames]
        return Heard(untranscribed=[(round(start, 3), round(end, 3)) for start, end in spans])

    def _can_split(self, window: Window, context: Context) -> bool:
        return window.seconds >= _LEAST_SPLIT_SECONDS and context.depth < _MOST_DEPTH

    def _first_attempt(self, lane: Lane, window: Window, context: Context) -> Work[Attempt]:
        """With the padding pooled where that saves work, and again whole if that looks wrong."""
        samples, temperature = window.levelled, self._options.temperature[0]
        layout = self._engine.layout(samples, self._pooling)
        lane.hold(samples, layout)
        attempt = yield from self._decode(lane, window, context, temperature)
        if layout.pooled and self._is_doubtful(attempt):
            lane.hold(samples, self._engine.layout(samples, None))
            earlier = EarlierHypothesis(self._rules, attempt.hypothesis.tokens)
            attempt = yield from self._decode(lane, window, context, temperature, earlier)
        return attempt

    def _is_doubtful(self, attempt: Attempt) -> bool:
        return (
            self._repeats(attempt)
            or attempt.avg_logprob < _POOLED_LEAST_LOGPROB
            or attempt.is_sparse
            or bool(attempt.gaps)
        )

    def _is_unsure(self, attempt: Attempt) -> bool:
        threshold = self._options.logprob_threshold
        return threshold is not None and attempt.avg_logprob < threshold

    def _is_silence(self, attempt: Attempt) -> bool:
        threshold = self._options.no_speech_threshold
        if threshold is None or attempt.no_speech_prob <= threshold:
            return False
        return self._options.logprob_threshold is None or self._is_unsure(attempt)

    def _repeats(self, attempt: Attempt) -> bool:
        threshold = self._options.compression_ratio_threshold
        return not attempt.ended or (threshold is not None and attempt.compression_ratio > threshold)

    def _fall_back(self, lane: Lane, attempt: Attempt, context: Context) -> Work[Attempt]:
        """Raise the temperature until the result passes, or else keep the best one."""
        attempts = [attempt]
        for temperature in self._options.temperature[1:]:
            if not self._repeats(attempt) and not self._is_unsure(attempt):
                return attempt
            attempt = yield from self._decode(lane, attempt.window, context, temperature)
            attempts.append(attempt)
        return max(attempts, key=lambda a: (a.ended, not self._repeats(a), a.avg_logprob))

    def _decode(
        self,
        lane: Lane,
        window: Window,
        context: Context,
        temperature: float,
        drafter: Drafter | None = None,
    ) -> Work[Attempt]:
        options, tokens = self._options, self._tokens
        # A failure at a high temperature is often the prompt's doing.
        earlier = [tokens.previous, *context.prompt] if context.prompt else []
        prompt = earlier + tokens.opening(context.language, options.task, not options.without_timestamps)
        most_tokens = min(
            self._engine.config.max_target_positions - len(prompt) - 1,
            _SPARE_TOKENS + round(_TOKENS_PER_SECOND * window.seconds),
        )
        stops_loops = self._can_split(window, context)
        search = Search(lane, self._rules, prompt, most_tokens, stops_loops, options.length_penalty)
        if temperature > 0:
            seed = options.seed, window.first_sample, len(window.samples), round(temperature * 1000)
            found = yield from search.sample(temperature, options.best_of, np.random.default_rng(seed))
        elif options.beams > 1:
            found = yield from search.beam(options.beams, options.patience or 1.0)
        else:
            if lane.draft and not drafter:
                samples = window.levelled
                lane.draft.hold(samples, self._engine.layout(samples, self._pooling))
                drafter = DraftModel(self._rules, lane.draft, prompt)
            found = yield from search.greedy(drafter)
        attempt = Attempt(window, found, tokens, temperature, search.no_speech_prob)
        if TRACE: TRACE("attempt", attempt, lane.rows)
        return attempt

    def _segments(self, lane: Lane, attempt: Attempt, language: str) -> Work[list[Segment]]:
        options, window = self._options, attempt.window
        texts: Sequence[Sequence[int]] = [piece.tokens for piece in attempt.pieces]
        if texts and self._vocabulary:
            opening = self._tokens.opening(language, options.task, timestamps=False)
            texts = yield from self._vocabulary.respell(lane, opening, texts)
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
        if segments and options.word_timestamps:
            words = yield from time_words(lane, window, texts, language, options)
            segments = [
                replace(segment, start=found[0].start, end=found[-1].end, words=found)
                for segment, found in zip(segments, words, strict=True)
            ]
        return segments


def _span(window: Window, piece: Piece) -> tuple[float, float]:
    """The piece's times, drawn in to its voice."""
    first = window.frame_at(piece.start)
    voiced = np.flatnonzero(window.voiced[first : window.frame_at(piece.end)]).tolist()
    if not voiced:
        return round(piece.start, 3), round(piece.end, 3)
    start = max(piece.start, window.time_of(first + voiced[0]))
    end = min(piece.end, window.time_of(first + voiced[-1] + 1) + 0.2)
    return round(start, 3), round(end, 3)
