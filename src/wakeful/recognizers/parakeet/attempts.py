"""One decoding of a window, and the diagnosis of what is wrong with it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from wakeful.recognizers.parakeet.words import DecodedWord, mean_logprob, sentences_of
from wakeful.speech.accounting import voiced_gaps
from wakeful.speech.repair import Problem
from wakeful.speech.results import Untranscribed
from wakeful.speech.windows import Window

# The mean log-probabilities of a token by which Parakeet's text is judged. Clear speech in its
# languages has a mean above -0.1, and speech in others mostly below -0.4.
_FOREIGN_LOGPROB = -0.22  # below it, a window gets a warning about its language
_IMPROBABLE_LOGPROB = -0.3  # below it, a brief sound is retried, and a gap's retry is refused
_FOREIGN_SENTENCE_LOGPROB = -0.45  # below it, a long sentence gets the warning
NOISE_LOGPROB = -0.6  # below it, a brief sound's retry is refused, or a cough would become a word
_FOREIGN_BRIEF_LOGPROB = -0.8  # below it, even a little voice gets the warning

MIN_FOREIGN_SECONDS = 1.5  # of voice; less is often unsure in any language
_MIN_SENTENCE_SECONDS = 2.5  # to be judged apart from its window; less may be little but names


@dataclass(frozen=True)
class ParakeetAttempt:
    window: Window
    words: list[DecodedWord]
    depth: int = 0
    untranscribed: list[Untranscribed] | None = None  # set once its gaps have been retried

    @property
    def text(self) -> str:
        return "".join(word.text for word in self.words)

    @cached_property
    def score(self) -> float:
        return mean_logprob(self.words)

    @property
    def trusted_words(self) -> list[DecodedWord]:
        is_failed_retry = self.depth and self.score < _IMPROBABLE_LOGPROB
        return [] if is_failed_retry and self.untranscribed is None else self.words

    @cached_property
    def gaps(self) -> list[Window]:
        return voiced_gaps(self.window, [(word.start, word.end) for word in self.trusted_words])


def diagnose(attempt: ParakeetAttempt) -> Problem:
    if attempt.untranscribed is not None:
        return Problem.NONE
    return Problem.among(
        (Problem.IMPROBABLE, attempt.score < _IMPROBABLE_LOGPROB),
        (Problem.NO_TEXT, not attempt.trusted_words),
        (Problem.GAP, bool(attempt.trusted_words and attempt.gaps)),
    )


def sounds_foreign(window: Window, words: Sequence[DecodedWord]) -> bool:
    """Whether the words are so unsure that the speech may be in a language that the model lacks."""
    is_long = window.voiced_seconds >= MIN_FOREIGN_SECONDS
    return mean_logprob(words) < (_FOREIGN_LOGPROB if is_long else _FOREIGN_BRIEF_LOGPROB) or any(
        sentence[-1].end - sentence[0].start >= _MIN_SENTENCE_SECONDS
        and mean_logprob(sentence) < _FOREIGN_SENTENCE_LOGPROB
        for sentence in sentences_of(words)
    )


def unsure_sentences(words: Sequence[DecodedWord]) -> list[tuple[float, float]]:
    """The times of those that may be in another language."""
    unsure = (each for each in sentences_of(words) if mean_logprob(each) < _FOREIGN_LOGPROB)
    return [(sentence[0].start, sentence[-1].end) for sentence in unsure]
