"""One decoding of a window, read as timed pieces of text, with the speech that it left out."""

import zlib
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from statistics import fmean

import numpy as np

from wakeful.recognizers.whisper.rules import Hypothesis
from wakeful.recognizers.whisper.tokens import SECONDS_PER_TIMESTAMP, WhisperTokens
from wakeful.speech.accounting import SLACK_FRAMES, voiced_gaps
from wakeful.speech.vad import FRAME_SECONDS
from wakeful.speech.windows import Window

# Voice between two tokens' places of attention is a skip if it is this many times the mean,
# within these bounds in seconds.
_SKIP_RATIO, _MIN_SKIP, _SURE_SKIP = 7.0, 1.5, 3.0
# Ordinary speech has about 17 bytes of text per voiced second, and slow speech 8.
_SPARSE_BYTES_PER_SECOND = 6.0
_MIN_SPARSE_SECONDS = 4.0
_RUN_TOKENS, _MIN_RUN_LOGPROB = 10, -1.0
_MIN_WORD_SECONDS = 0.15
MAX_TOKENS_PER_SECOND = 25  # more than speech in any script needs
_ATTENTION_LEAD = 0.3  # seconds before a break: it turns to the next word as the pause begins


@dataclass(frozen=True)
class TimedTokens:
    start: float
    end: float
    tokens: tuple[int, ...]  # text alone
    attended: tuple[float, ...]  # per token: the time that the model attended to

    def count_before(self, time: float) -> int:
        """The cut that most tokens agree with. Now and then one looks far away, and has no say."""
        votes = [
            (1 if at < time else -1) if self.start - 1 <= at <= self.end + 1 else 0
            for at in self.attended
        ]
        return int(np.cumsum([0, *votes]).argmax())

    def echoes(self, earlier: "TimedTokens") -> bool:
        """Whether it gives some of the earlier text again, in less time than that takes to say."""
        count, said = len(self.tokens), earlier.tokens
        is_too_fast = count > MAX_TOKENS_PER_SECOND * (self.end - self.start + _MIN_WORD_SECONDS)
        return is_too_fast and any(said[at : at + count] == self.tokens for at in range(len(said)))


@dataclass(frozen=True)
class Attempt:
    window: Window
    hypothesis: Hypothesis
    tokens: WhisperTokens
    temperature: float
    no_speech_prob: float
    trusts_attention: bool
    sure_language: str | None = None

    @property
    def ended(self) -> bool:
        return self.hypothesis.tokens[-1] == self.tokens.end

    @property
    def avg_logprob(self) -> float:
        return self.hypothesis.logprob / len(self.hypothesis.tokens)

    @property
    def text_logprob(self) -> float:
        """The mean without the timestamps, which are never sure."""
        found = zip(self.hypothesis.tokens, self.hypothesis.logprobs, strict=False)
        return fmean([logprob for token, logprob in found if token < self.tokens.end] or [0])

    @cached_property
    def text(self) -> str:
        return self.tokens.decode(self.hypothesis.tokens).strip()

    @cached_property
    def compression_ratio(self) -> float:
        data = self.text.encode()
        return len(data) / len(zlib.compress(data))

    @cached_property
    def _covering(self) -> list[TimedTokens]:
        """What lies between timestamps, less echoes and what is placed where there is no voice."""
        pieces: list[TimedTokens] = []
        for piece in self._between_timestamps():
            if self._is_real(piece) and not any(map(piece.echoes, pieces)):
                pieces.append(piece)
        if not self.trusts_attention:
            return pieces
        return [part for piece in pieces for part in self._without_skips(piece)]

    @cached_property
    def pieces(self) -> list[TimedTokens]:
        pieces = self._covering
        for time in self.window.breaks:
            pieces = [part for piece in pieces for part in self._split_at(piece, time)]
        return pieces

    def _split_at(self, piece: TimedTokens, time: float) -> Iterator[TimedTokens]:
        if not piece.start < time < piece.end:
            yield piece
            return
        count = self._next_word_start(piece, self._tokens_before(piece, time))
        before = TimedTokens(piece.start, time, piece.tokens[:count], piece.attended[:count])
        after = TimedTokens(time, piece.end, piece.tokens[count:], piece.attended[count:])
        if all(any(map(self.tokens.is_spoken, part.tokens)) for part in (before, after)):
            yield from (before, after)
        else:
            part = before if 2 * count > len(piece.tokens) else after
            yield replace(piece, start=part.start, end=part.end)

    def _next_word_start(self, piece: TimedTokens, at: int) -> int:
        """The first index from `at` on where a cut splits no word."""
        while 0 < at < len(piece.tokens) and not self.tokens.starts_word(piece.tokens[at]):
            at += 1
        return at

    def _tokens_before(self, piece: TimedTokens, time: float) -> int:
        """Attention cannot place a token that is close to a break, so voice and punctuation do."""
        if self.window.voice_between(time, piece.end) < _MIN_WORD_SECONDS:
            return len(piece.tokens)
        if self.window.voice_between(piece.start, time) < _MIN_WORD_SECONDS:
            return 0
        least, most = (
            piece.count_before(time - _ATTENTION_LEAD),
            piece.count_before(time + _MIN_WORD_SECONDS),
        )
        marks = (at for at in range(least, most) if not self.tokens.is_spoken(piece.tokens[at]))
        if least and not self.tokens.is_spoken(piece.tokens[least - 1]):
            return least
        return next(marks, least - 1) + 1

    def _between_timestamps(self) -> Iterator[TimedTokens]:
        window, start = self.window, self.window.start
        text: list[int] = []
        attended: list[float] = []
        for token, peak in zip(
            self.hypothesis.tokens, self.hypothesis.attention_peaks, strict=True
        ):
            if token < self.tokens.end:
                text.append(token)
                looks_ahead = attended and not self.tokens.is_spoken(token)
                time = window.start + peak * SECONDS_PER_TIMESTAMP
                attended.append(attended[-1] if looks_ahead else time)
                continue
            offset = (token - self.tokens.first_timestamp) * SECONDS_PER_TIMESTAMP
            end = window.end if token == self.tokens.end else min(window.start + offset, window.end)
            yield TimedTokens(start, end, tuple(text), tuple(attended))
            start, text, attended = end, [], []

    def _is_real(self, piece: TimedTokens) -> bool:
        first, last = self.window.frame_at(piece.start), self.window.frame_at(piece.end)
        near = self.window.voiced[max(0, first - SLACK_FRAMES) : last + SLACK_FRAMES]
        has_text = bool(self.tokens.decode(piece.tokens).strip())
        return has_text and piece.end > piece.start and bool(near.any())

    def _without_skips(self, piece: TimedTokens) -> Iterator[TimedTokens]:
        """Cut a piece back to what it says. When Whisper skips a sentence, it stretches a
        neighbour's timestamps over it, but its attention does not go there."""
        inside = sorted(min(max(time, piece.start), piece.end) for time in piece.attended)
        intervals = list(pairwise([piece.start, *inside, piece.end]))
        voices = [self.window.voice_between(start, end) for start, end in intervals]
        longest = max(voices)
        mean = (sum(voices) - longest) / len(piece.tokens)
        if longest < min(max(_MIN_SKIP, _SKIP_RATIO * mean), _SURE_SKIP):
            yield piece
            return
        count = voices.index(longest)  # the tokens before the skip
        start, end = intervals[count]
        count = self._next_word_start(piece, count)
        slack = SLACK_FRAMES * FRAME_SECONDS
        before = TimedTokens(
            piece.start, start + slack, piece.tokens[:count], piece.attended[:count]
        )
        after = TimedTokens(end - slack, piece.end, piece.tokens[count:], piece.attended[count:])
        for part in (before, after):
            if any(map(self.tokens.is_spoken, part.tokens)):
                yield from self._without_skips(part)

    @cached_property
    def gaps(self) -> list[Window]:
        """The voiced parts that no piece covers, each from one pause to another."""
        if not self.pieces:
            return [self.window]
        return voiced_gaps(self.window, [(piece.start, piece.end) for piece in self._covering])

    @property
    def least_likely_span(self) -> tuple[float, float] | None:
        """The times of a run of tokens that are too improbable for speech that was understood."""
        found = zip(
            self.hypothesis.tokens,
            self.hypothesis.attention_peaks,
            self.hypothesis.logprobs,
            strict=False,
        )
        text = [(peak, logprob) for token, peak, logprob in found if token < self.tokens.end]
        if len(text) < _RUN_TOKENS:
            return None
        peaks, logprobs = np.array(text).T
        means = np.convolve(logprobs, np.ones(_RUN_TOKENS) / _RUN_TOKENS, "valid")
        if means.min() >= _MIN_RUN_LOGPROB:
            return None
        times = self.window.start + peaks[means.argmin() :][:_RUN_TOKENS] * SECONDS_PER_TIMESTAMP
        return float(times.min()), float(times.max())

    @property
    def is_sparse(self) -> bool:
        """Far too little text for the voice: the sign of a skip where attention cannot show it."""
        return not self.trusts_attention and any(
            self.window.voice_between(piece.start, piece.end)
            > max(
                _MIN_SPARSE_SECONDS,
                len(self.tokens.to_bytes(piece.tokens)) / _SPARSE_BYTES_PER_SECOND,
            )
            for piece in self.pieces
        )
