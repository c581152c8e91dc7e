"""One decoding of a phrase that may still be growing: what it is given, and what it finds."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from wakeful.speech.results import Untranscribed
from wakeful.speech.windows import Window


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
