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


@dataclass(slots=True)  # a frozen one takes three times as long to make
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
    pieces = tokens.pieces
    written = tuple([emission for emission in emissions if pieces[emission.token]])
    texts = [pieces[emission.token] for emission in written]
    firsts = [at for at, text in enumerate(texts) if text[0] == " " or not at]
    words = []
    time, timed_row = 0.0, -1  # a word mostly starts where the one before it ends
    for first, following in pairwise([*firsts, len(written)]):
        if not (text := "".join(texts[first:following]).lstrip()):
            continue
        at = following - 1
        while at > first and not tokens.is_spoken(written[at].token):
            at -= 1
        row, end = written[first].row, written[at].row + (written[at].duration or 1)
        if following < len(written) and written[following].row < end:
            end = written[following].row
        start = time if row == timed_row else time_of(row * ROW_SECONDS)
        time, timed_row = time_of(end * ROW_SECONDS), end
        words.append(DecodedWord(" " + text, start, time, written[first:following]))
    return words


def mean_logprob(words: Sequence[DecodedWord]) -> float:
    logprobs = [emission.logprob for word in words for emission in word.emissions]
    return sum(logprobs) / len(logprobs) if logprobs else -math.inf


def sentences_of(
    words: Sequence[DecodedWord], breaks: Sequence[float] = ()
) -> list[Sequence[DecodedWord]]:
    """A sentence is also cut at each of the times in `breaks`."""
    ends = {
        at
        for at, word in enumerate(words[:-1], 1)
        if not word.text[-1].isalpha() and _ends_sentence(word, words[at])
    }
    if breaks:
        sides = [bisect(breaks, (word.start + word.end) / 2) for word in words]
        ends.update(at for at in range(1, len(words)) if sides[at - 1] != sides[at])
    starts = sorted(ends)
    return [words[first:end] for first, end in pairwise([0, *starts, len(words)]) if words]


def _ends_sentence(word: DecodedWord, following: DecodedWord) -> bool:
    if not ends_with(word.text, _END_MARKS) or following.text[1].islower():
        return False
    return not may_be_abbreviation(word.text) or following.start - word.end >= _SURE_PAUSE_SECONDS
