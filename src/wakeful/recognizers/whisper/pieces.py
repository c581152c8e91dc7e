"""Reads a hypothesis as pieces: runs of text tokens, each with a start and an end."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from wakeful.recognizers.whisper.rules import Hypothesis
from wakeful.recognizers.whisper.tokens import SECONDS_PER_TIMESTAMP, WhisperTokens
from wakeful.speech.accounting import SLACK_FRAMES
from wakeful.speech.windows import Window

MAX_TOKENS_PER_SECOND = 25  # more than speech in any script needs
_MIN_WORD_SECONDS = 0.15
_SAME_PLACE_SECONDS = 0.2  # a word cannot be said twice within this
_ATTENTION_LEAD = 0.3  # seconds before a break: it turns to the next word as the pause begins


@dataclass(frozen=True)
class TimedTokens:
    start: float
    end: float
    tokens: tuple[int, ...]  # text alone
    attended: tuple[float, ...]  # per token: the time that the model attended to
    logprobs: tuple[float, ...]  # per token

    def count_before(self, time: float) -> int:
        """How many tokens come before a time, by a vote that ignores those that look far away."""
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

    def split(
        self, at: int, end: float, start: float, tokens: WhisperTokens
    ) -> tuple["TimedTokens", "TimedTokens"]:
        """Cut before the first word from index `at` on. One part gets `end`, the next `start`."""
        while 0 < at < len(self.tokens) and not tokens.starts_word(self.tokens[at]):
            at += 1
        return (
            TimedTokens(self.start, end, self.tokens[:at], self.attended[:at], self.logprobs[:at]),
            TimedTokens(start, self.end, self.tokens[at:], self.attended[at:], self.logprobs[at:]),
        )


def read_pieces(found: Hypothesis, window: Window, tokens: WhisperTokens) -> list[TimedTokens]:
    """The text between timestamps, without echoes and without text placed where no voice is."""
    pieces: list[TimedTokens] = []
    for piece in _between_timestamps(found, window, tokens):
        first, last = window.frame_at(piece.start), window.frame_at(piece.end)
        has_voice = window.voiced[max(0, first - SLACK_FRAMES) : last + SLACK_FRAMES].any()
        has_text = piece.end > piece.start and tokens.decode(piece.tokens).strip()
        if has_text and has_voice and not any(map(piece.echoes, pieces)):
            pieces.append(piece)
    return pieces


def without_reheard(
    pieces: list[TimedTokens], window: Window, tokens: WhisperTokens
) -> list[TimedTokens]:
    """Without each piece that repeats an earlier one while attending to the same audio.

    When a speaker repeats a sentence, the attention moves on. When the model loops, only its
    timestamps do. Attention that rests beyond the audio shows neither.
    """

    def rehears(piece: TimedTokens, earlier: TimedTokens) -> bool:
        if piece.tokens != earlier.tokens:
            return False
        is_same_place = [
            abs(now - before) <= _SAME_PLACE_SECONDS
            for token, now, before in zip(
                piece.tokens, piece.attended, earlier.attended, strict=True
            )
            if tokens.is_spoken(token) and max(now, before) < window.end
        ]
        return 2 * sum(is_same_place) > len(is_same_place)

    return [
        piece
        for at, piece in enumerate(pieces)
        if not any(rehears(piece, earlier) for earlier in pieces[:at])
    ]


def _between_timestamps(
    found: Hypothesis, window: Window, tokens: WhisperTokens
) -> Iterator[TimedTokens]:
    start = window.start
    text: list[int] = []
    attended: list[float] = []
    for at, (token, peak) in enumerate(zip(found.tokens, found.attention_peaks, strict=True)):
        if token < tokens.end:
            text.append(token)
            looks_ahead = attended and not tokens.is_spoken(token)
            time = window.start + peak * SECONDS_PER_TIMESTAMP
            attended.append(attended[-1] if looks_ahead else time)
            continue
        offset = (token - tokens.first_timestamp) * SECONDS_PER_TIMESTAMP
        end = window.end if token == tokens.end else min(window.start + offset, window.end)
        yield TimedTokens(
            start, end, tuple(text), tuple(attended), found.logprobs[at - len(text) : at]
        )
        start, text, attended = end, [], []


def split_at_break(
    piece: TimedTokens, time: float, window: Window, tokens: WhisperTokens
) -> tuple[TimedTokens, ...]:
    """Divide a piece that spans a long pause, or move it to the side that has its words."""
    if not piece.start < time < piece.end:
        return (piece,)
    before, after = piece.split(
        _count_before_break(piece, time, window, tokens), time, time, tokens
    )
    if all(any(map(tokens.is_spoken, part.tokens)) for part in (before, after)):
        return before, after
    part = before if len(before.tokens) > len(after.tokens) else after
    return (replace(piece, start=part.start, end=part.end),)


def _count_before_break(
    piece: TimedTokens, time: float, window: Window, tokens: WhisperTokens
) -> int:
    """Attention cannot place a token that is close to a break, so voice and punctuation do."""
    if window.voice_between(time, piece.end) < _MIN_WORD_SECONDS:
        return len(piece.tokens)
    if window.voice_between(piece.start, time) < _MIN_WORD_SECONDS:
        return 0
    least = piece.count_before(time - _ATTENTION_LEAD)
    most = piece.count_before(time + _MIN_WORD_SECONDS)
    if least and not tokens.is_spoken(piece.tokens[least - 1]):
        return least
    marks = (at for at in range(least, most) if not tokens.is_spoken(piece.tokens[at]))
    return next(marks, least - 1) + 1
