"""One decoding of a phrase that may still be growing: what it is given, and what it finds."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from wakeful.speech.results import Untranscribed
from wakeful.speech.windows import Window

_MIN_SKIP_SECONDS = 1.5  # of voice, which is more than any one token takes
_MIN_REPORTED_SECONDS = 0.2  # of voice


class Skip(NamedTuple):
    """Voice that a pass wrote nothing for."""

    tokens_before: int  # among those that are not committed
    start: float
    end: float


@dataclass(frozen=True)
class FinishedPhrase:
    window: Window
    tokens: tuple[int, ...]


@dataclass(frozen=True, eq=False)
class LivePass:
    window: Window
    context: Sequence[FinishedPhrase]  # those just before: hearing them again helps a model
    language: str | None
    committed: tuple[int, ...]  # tokens that the result must begin with
    draft: tuple[int, ...]  # the last pass's tokens
    is_final: bool  # it may be the last, and so must deal with speech that is left over
    wake_phrase: str | None = None
    committed_until: float = 0.0  # when the last committed token was heard, if that is known

    @property
    def open_from(self) -> float:
        """The time from which the phrase has no committed text."""
        return max(self.committed_until, self.window.start)

    def skips(self, times: Sequence[float]) -> list[Skip]:
        """Given the times of the tokens that follow the committed ones."""
        inside = sorted(max(time, self.open_from) for time in times)
        spans = enumerate(pairwise([self.open_from, *inside, self.window.end]))
        voice = self.window.voice_between
        return [Skip(at, *span) for at, span in spans if voice(*span) > _MIN_SKIP_SECONDS]

    def still_open(self, spans: Sequence[Untranscribed]) -> list[Untranscribed]:
        """The parts of the spans that come after the committed words and the phrases before."""
        first = self.open_from
        return [
            Untranscribed(round(max(span.start, first), 3), span.end, span.reason)
            for span in spans
            if span.start >= first
            or self.window.voice_between(first, span.end) >= _MIN_REPORTED_SECONDS
        ]

    def window_with_context(self) -> Window:
        if not self.context:
            return self.window
        parts = [*(phrase.window for phrase in self.context), self.window]
        samples = np.concatenate([part.samples for part in parts])
        first_sample = self.window.first_sample + len(self.window.samples) - len(samples)
        return Window(first_sample, samples, np.concatenate([part.labels for part in parts]))


@dataclass(frozen=True)
class LiveHypothesis:
    tokens: tuple[int, ...] = ()  # text alone, the committed ones first
    language: str = ""
    is_language_sure: bool = False
    untranscribed: Sequence[Untranscribed] = ()
    # When each token after the committed ones was heard. Empty if the model cannot tell.
    times: tuple[float, ...] = ()
    sure_tokens: int = 0  # the first so many of those are so likely that they need no agreement
    doubted_from: int | None = None  # among those, the first that must wait for a final pass
    rest_seconds: float = 0.0  # of new audio, before an early pass is worth what this one cost
    is_doubtful: bool = False  # whether the speech may be in a language that the model lacks
    warnings: Sequence[str] = ()
