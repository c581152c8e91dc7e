"""Which tokens may come next, and which of them wins."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from wakeful.graph.protocols import ArrayLibrary
from wakeful.graph.selection import RANGES, Answer, Candidate, Query
from wakeful.graph.structure import Arrays
from wakeful.recognizers.whisper.options import WhisperOptions
from wakeful.recognizers.whisper.tokens import SECONDS_PER_TIMESTAMP, WhisperTokens

_TEXT, _TIMES = 0, 1  # a query's two ranges
_LATEST_FIRST_TIMESTAMP = 50  # one second


@dataclass(frozen=True, slots=True)
class Hypothesis:
    tokens: tuple[int, ...] = ()  # without the prompt; the last is the end token if it has ended
    logprob: float = 0.0
    last_timestamp: int = 0
    attention_peaks: tuple[int, ...] = ()  # per token: the position attended to most
    logprobs: tuple[float, ...] = ()  # per token


class TimestampState(NamedTuple):
    """With its last two tokens, all that decides a hypothesis's ranges. Numbers, or columns."""

    last_timestamp: Any  # text is followed only by a later one
    least_end: Any  # the earliest timestamp after which the text may end


def bounds_after(
    where: Callable[..., Any], tokens: WhisperTokens, before: Any, last: Any, state: TimestampState
) -> tuple[Any, Any, Any]:
    """The start and end of the text's range, and the start of the timestamps', which open and close
    each segment and never run backwards. For one hypothesis, or for columns of them."""
    is_text = last < tokens.first_timestamp
    closes = (last >= tokens.first_timestamp) & (before < tokens.first_timestamp)
    # Whisper was trained to leave out a last sentence that its window cuts through, and often
    # does so when the window merely ends close after one.
    may_end = is_text | (last >= state.least_end)
    earliest = where(is_text, state.last_timestamp + 1, where(closes, last, tokens.size))
    return where(closes, tokens.end, 0), where(may_end, tokens.end + 1, tokens.end), earliest


def _where(condition: bool, chosen: int, otherwise: int) -> int:
    return chosen if condition else otherwise


def best_of_rows(xp: ArrayLibrary, outputs: Mapping[str, Any], end: int) -> tuple[Any, Any]:
    """The token that `Rules.best` gives first for each row, and whether it is a timestamp."""
    ids = outputs["ids"]
    is_time = outputs["summary"][..., _TIMES] > outputs["logprobs"][..., 0]
    token = xp.where(is_time, ids[..., ids.shape[-1] // RANGES], ids[..., 0])
    return xp.where(token < 0, end, token), is_time


def best_with_logprobs(outputs: Arrays, end: int) -> tuple[NDArray[np.int32], NDArray[np.float64]]:
    tokens, is_time = best_of_rows(np, outputs, end)
    logprobs = outputs["logprobs"].astype(np.float64)
    mass = np.where(is_time, outputs["summary"][..., _TIMES], 0)
    found = np.where(is_time, logprobs[..., logprobs.shape[-1] // RANGES] - mass, logprobs[..., 0])
    return tokens, np.where(found > -np.inf, found, 0.0)


class Rules:
    def __init__(
        self,
        tokens: WhisperTokens,
        options: WhisperOptions,
        speech_until: float = 0.0,
        also_banned: Sequence[int] = (),
        silent_from: float = math.inf,
    ) -> None:
        """No hypothesis may end with a timestamp before `speech_until`, and none has more to say
        after `silent_from`. Both are in the window's seconds."""
        self.tokens = tokens
        self._sure_end = tokens.first_timestamp + silent_from / SECONDS_PER_TIMESTAMP
        self._least_end = tokens.first_timestamp + round(speech_until / SECONDS_PER_TIMESTAMP)
        self._timestamps = not options.without_timestamps
        self._ngram = options.no_repeat_ngram_size
        banned = {token for token in options.suppress_tokens if token >= 0}.union(also_banned)
        banned.update(tokens.non_speech if -1 in options.suppress_tokens else ())
        blank = {tokens.blank, tokens.end} if options.suppress_blank else set()
        self._banned = np.array(sorted(banned), np.int32)
        self._banned_first = np.array(sorted(banned | blank), np.int32)

    def extend(self, hypothesis: Hypothesis, candidate: Candidate, peak: int = 0) -> Hypothesis:
        logprob, token = candidate
        timestamp = token if token >= self.tokens.first_timestamp else hypothesis.last_timestamp
        tokens, peaks = (*hypothesis.tokens, token), (*hypothesis.attention_peaks, peak)
        return Hypothesis(
            tokens, hypothesis.logprob + logprob, timestamp, peaks, (*hypothesis.logprobs, logprob)
        )

    def extend_by_many(self, so_far: Hypothesis, more: Hypothesis, count: int) -> Hypothesis:
        """By the first tokens of `more`."""
        tokens, logprobs = more.tokens[:count], more.logprobs[:count]
        timestamp = max(tokens) if max(tokens) >= self.tokens.first_timestamp else 0
        return Hypothesis(
            so_far.tokens + tokens,
            sum(logprobs, so_far.logprob),
            timestamp or so_far.last_timestamp,
            so_far.attention_peaks + more.attention_peaks[:count],
            so_far.logprobs + logprobs,
        )

    def is_complete(self, tokens: Sequence[int]) -> bool:
        """Whether they close a segment after all the voice, so that only the end can follow."""
        return len(tokens) > 2 and tokens[-2] < self.tokens.end and tokens[-1] >= self._sure_end

    def query(
        self, so_far: Hypothesis, wanted: int = 1, temperature: float = 0, uniform: float = 0
    ) -> Query:
        banned = self._banned if so_far.tokens else self._banned_first
        if self._ngram:
            banned = np.append(banned, self._repeats(so_far)).astype(np.int32)
        return Query(self._bounds(so_far), wanted, banned, -1, temperature, uniform)

    @property
    def has_steady_bans(self) -> bool:
        """Whether the same tokens are banned at every step after the first."""
        return not self._ngram

    def timestamp_state(self, so_far: Hypothesis) -> TimestampState:
        first, size = self.tokens.first_timestamp, self.tokens.size
        last = max(first - 1, so_far.last_timestamp) if self._timestamps else size - 1
        return TimestampState(last, self._least_end)

    def _bounds(self, so_far: Hypothesis) -> tuple[int, int, int, int]:
        end, first, size = self.tokens.end, self.tokens.first_timestamp, self.tokens.size
        tokens = so_far.tokens
        if not self._timestamps or (len(tokens) == 1 and tokens[0] >= first):
            return 0, end + 1, size, size
        if not tokens:
            return 0, 0, first, min(size, first + _LATEST_FIRST_TIMESTAMP + 1)
        before, last = tokens[-2:][0], tokens[-1]
        return *bounds_after(_where, self.tokens, before, last, self.timestamp_state(so_far)), size

    def _repeats(self, so_far: Hypothesis) -> list[int]:
        text, lead = self.tokens.text_only(so_far.tokens), self._ngram - 1
        tail = text[len(text) - lead :]
        return [text[at] for at in range(lead, len(text)) if text[at - lead : at] == tail]

    def best(self, answer: Answer, count: int = 1) -> list[Candidate]:
        """If a timestamp, any timestamp, is likelier than each text token, it is one of those."""
        text = answer.best(_TEXT, count)
        if count == 1 and text and text[0].logprob > answer.mass(_TIMES):  # as for most tokens
            return text
        times = answer.best(_TIMES, count)
        if times and (not text or answer.mass(_TIMES) > text[0].logprob):
            return [Candidate(logprob - answer.mass(_TIMES), token) for logprob, token in times]
        ranked = sorted(text + times, key=lambda candidate: -candidate.logprob)
        return ranked[:count] or [Candidate(0.0, self.tokens.end)]

    def drawn(self, answer: Answer, uniform: float) -> Candidate:
        (best,) = self.best(answer)
        if best.token >= self.tokens.first_timestamp:
            logprob, token = answer.drawn(_TIMES)
            return Candidate(logprob - answer.mass(_TIMES), token)
        drawn = answer.drawn(_TIMES if uniform < math.exp(answer.tempered_mass(_TIMES)) else _TEXT)
        return drawn if drawn.token >= 0 else best
