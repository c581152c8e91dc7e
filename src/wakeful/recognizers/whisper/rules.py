"""Which tokens may come next, and which of them wins."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from wakeful.graph.selection import Answer, Candidate, Query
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

    def is_complete(self, so_far: Hypothesis) -> bool:
        """Whether it has closed a segment after all the voice, so that only the end can follow."""
        tokens = so_far.tokens
        return len(tokens) > 2 and tokens[-2] < self.tokens.end and tokens[-1] >= self._sure_end

    def query(
        self, so_far: Hypothesis, wanted: int = 1, temperature: float = 0, uniform: float = 0
    ) -> Query:
        banned = self._banned if so_far.tokens else self._banned_first
        if self._ngram:
            banned = np.append(banned, self._repeats(so_far)).astype(np.int32)
        return Query(self._bounds(so_far), wanted, banned, -1, temperature, uniform)

    def _bounds(self, so_far: Hypothesis) -> tuple[int, int, int, int]:
        """Timestamps open and close each segment, and never run backwards."""
        end, first, size = self.tokens.end, self.tokens.first_timestamp, self.tokens.size
        tokens = so_far.tokens
        if not self._timestamps:
            return 0, end + 1, size, size
        if not tokens:
            return 0, 0, first, min(size, first + _LATEST_FIRST_TIMESTAMP + 1)
        if tokens[-1] < first:
            return 0, end + 1, max(first, so_far.last_timestamp + 1), size
        # Whisper was trained to leave out a last sentence that its window cuts through, and often
        # does so when the window merely ends close after one.
        text_end = end + (len(tokens) == 1 or tokens[-1] >= self._least_end)
        if len(tokens) == 1 or tokens[-2] >= first:
            return 0, text_end, size, size
        return end, text_end, so_far.last_timestamp, size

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
