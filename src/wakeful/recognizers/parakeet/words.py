"""Emitted tokens as timed words, and words as sentences."""

import math
from bisect import bisect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise

from wakeful.recognizers.parakeet.network import Emission
from wakeful.recognizers.parakeet.tokens import ParakeetTokens
from wakeful.sentences import SENTENCE_MARKS, ends_with, may_be_abbreviation
from wakeful.speech.conformer_encoder import ROW_SECONDS
from wakeful.speech.results import Word

_END_MARKS = SENTENCE_MARKS + ";"  # which is Greek's question mark
_SURE_PAUSE_SECONDS = 0.5  # after which even an abbreviation has ended its sentence


@dataclass(frozen=True)
class DecodedWord:
    text: str  # with its leading space and its punctuation
    start: float
    end: float
    emissions: tuple[Emission, ...]

    @property
    def tokens(self) -> list[int]:
        return [emission.token for emission in self.emissions]

    @property
    def letters(self) -> str:
        return "".join(filter(str.isalnum, self.text.casefold()))

    def as_word(self) -> Word:
        probabilities = [math.exp(min(0.0, emission.logprob)) for emission in self.emissions]
        return Word(self.text, self.start, self.end, sum(probabilities) / len(probabilities))


def words_of(
    emissions: Sequence[Emission], tokens: ParakeetTokens, time_of: Callable[[float], float]
) -> list[DecodedWord]:
    """Each word runs from its first token's row to the end of its last spoken token's duration."""
    groups: list[list[Emission]] = []
    for emission in emissions:
        if not tokens.pieces[emission.token]:
            continue
        if not groups or tokens.starts_word(emission.token):
            groups.append([])
        groups[-1].append(emission)

    words = []
    for group, following in pairwise([*groups, []]):
        last = next((e for e in reversed(group) if tokens.is_spoken(e.token)), group[0])
        end = last.row + max(1, last.duration)
        end = min(end, following[0].row) if following else end
        text = " " + tokens.text_of([emission.token for emission in group]).lstrip()
        if text.strip():
            start, stop = time_of(group[0].row * ROW_SECONDS), time_of(end * ROW_SECONDS)
            words.append(DecodedWord(text, start, stop, tuple(group)))
    return words


def mean_logprob(words: Sequence[DecodedWord]) -> float:
    logprobs = [emission.logprob for word in words for emission in word.emissions]
    return sum(logprobs) / len(logprobs) if logprobs else -math.inf


def sentences_of(
    words: Sequence[DecodedWord], breaks: Sequence[float] = ()
) -> list[Sequence[DecodedWord]]:
    """A sentence is also cut at each of the times in `breaks`."""
    sides = [bisect(breaks, (word.start + word.end) / 2) for word in words]
    starts = [
        at
        for at, pair in enumerate(pairwise(words), 1)
        if _ends_sentence(*pair) or sides[at - 1] != sides[at]
    ]
    return [words[first:end] for first, end in pairwise([0, *starts, len(words)]) if words]


def _ends_sentence(word: DecodedWord, following: DecodedWord) -> bool:
    if not ends_with(word.text, _END_MARKS) or following.text[1].islower():
        return False
    return not may_be_abbreviation(word.text) or following.start - word.end >= _SURE_PAUSE_SECONDS
