"""Finds the words of a transcript that look like the user's names and jargon."""

import heapq
import math
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Generator, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

import numpy as np

from wakeful.sentences import SENTENCE_MARKS

_MIN_LIKENESS = 0.7
# In a longer list, some term is like almost any word. The likeness that chance gives is then that
# of the term at this rank.
_MAX_SHORT_LIST, _CHANCE_RANK = 1000, 4
_LEAST_CHANCE_LIKENESS = 0.5
_MAX_WORDS = 6
_MAX_SPELLINGS = 12  # tried per window, however often each is said
_MAX_COMPARED = 1 << 20  # pairs of a span and a term whose likeness is held at once
_MIN_LONG_LETTERS = 6
_ALIKE = str.maketrans("cqzyivw", "kkseeff")
# A word, or one character of a script that has no spaces.
_WORD = re.compile(
    r"[\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff]|[^\W\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff]+"
)

Need = TypeVar("Need")


def _letters(text: str) -> str:
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKD", text.casefold())))


def _sounds(text: str) -> str:
    """A rough key under which spellings of one sound fall together."""
    key = _letters(text).replace("ph", "f").replace("qu", "kw").replace("x", "ks").translate(_ALIKE)
    return re.sub(r"(.)\1+", r"\1", key)


@dataclass(frozen=True)
class TermMatch:
    likeness: float
    closeness: float  # 0 at the likeness that chance gives, and 1 if they sound the same
    piece: int
    start: int  # characters within the piece
    end: int
    term: str
    heard: str  # the words that are there now
    starts_sentence: bool

    @property
    def spelling(self) -> tuple[str, str]:
        """What the mentions of a term that were misspelled alike have in common."""
        return self.heard.casefold(), self.term

    @property
    def is_spelled(self) -> bool:
        # A sentence may capitalise it.
        return self.term in (self.heard, self.heard[0].lower() + self.heard[1:])

    @property
    def differs_only_in_case(self) -> bool:
        return self.heard.casefold() == self.term.casefold()

    @property
    def is_phrase(self) -> bool:
        return len(_WORD.findall(self.heard)) > 1

    @property
    def is_name(self) -> bool:
        """Whether the model wrote a capital that the start of a sentence does not explain."""
        letters = re.sub(r"\bI\b", "i", self.heard)  # nor English's pronoun
        return any(map(str.isupper, letters[1:] if self.starts_sentence else letters))

    @property
    def may_be_ordinary(self) -> bool:
        """Whether it could be a common word here and the term elsewhere, as "will" is."""
        is_long = len(self.heard) >= _MIN_LONG_LETTERS and not self.differs_only_in_case
        return not (self.is_phrase or self.is_name or is_long)


class _WordRun(NamedTuple):
    piece: int
    start: int
    end: int
    words: int
    text: str
    key: str


class Vocabulary:
    def __init__(self, terms: Sequence[str]) -> None:
        cleaned = (" ".join(term.split()) for term in terms)
        self._terms = dict.fromkeys(term for term in cleaned if _letters(term))
        # Terms and their keys, by the most words that they may stand for. So a long term adds
        # long spans to its own comparisons only.
        self._groups: dict[int, tuple[list[str], list[str]]] = defaultdict(lambda: ([], []))
        for term in self._terms:
            members, keys = self._groups[max(_MAX_WORDS, len(_WORD.findall(term)) + 1)]
            members.append(term)
            keys.append(_sounds(term))
        # The logarithm of how much less likely each term is to be said than one of a short list.
        self.dilution = math.log(max(1, len(self._terms) / _MAX_SHORT_LIST))

    def matches(self, pieces: Sequence[str]) -> list[TermMatch]:
        """The places that are worth a trial, in the order of the text. No two overlap."""
        spans = list(_word_runs(pieces, max(self._groups, default=0)))
        found = []
        for span, (likeness, term, chance) in self._likest_terms(spans).items():
            lead = pieces[span.piece][: span.start].rstrip(" \"'«“„(¿¡-")
            starts_sentence = not lead or lead[-1] in SENTENCE_MARKS
            if span.text in self._terms:  # the list may hold both Marc and Mark
                term, chance = span.text, 0
            if likeness > chance:
                scores = likeness, (likeness - chance) / (1 - chance)
                place = span.piece, span.start, span.end
                found.append(TermMatch(*scores, *place, term, span.text, starts_sentence))

        apart: list[TermMatch] = []
        for match in sorted(found, key=lambda match: (-match.closeness, match.start - match.end)):
            if not any(_overlap(match, other) for other in apart):
                apart.append(match)
        misspelled = [match for match in apart if not match.is_spelled]
        tried = list(dict.fromkeys(match.spelling for match in misspelled))[:_MAX_SPELLINGS]
        chosen = (match for match in misspelled if match.spelling in tried)
        return sorted(chosen, key=lambda match: (match.piece, match.start))

    def _likest_terms(self, spans: Sequence[_WordRun]) -> dict[_WordRun, tuple[float, str, float]]:
        """For each span that is like a term: the likeness, the term, and what chance gives."""
        from rapidfuzz import distance, process

        best: dict[_WordRun, tuple[float, str]] = {}
        highest: dict[_WordRun, list[float]] = defaultdict(
            lambda: [_LEAST_CHANCE_LIKENESS] * _CHANCE_RANK
        )
        for most_words, (terms, keys) in self._groups.items():
            near = [span for span in spans if span.words <= most_words]
            count = max(1, _MAX_COMPARED // max(1, len(near)))
            for first in range(0, len(terms), count):
                likeness = process.cdist(
                    [span.key for span in near],
                    keys[first : first + count],
                    scorer=distance.Indel.normalized_similarity,
                    score_cutoff=_MIN_LIKENESS,
                )
                for row in np.flatnonzero(likeness.any(axis=1)):
                    span, column = near[row], int(likeness[row].argmax())
                    if span not in best or likeness[row, column] > best[span][0]:
                        best[span] = float(likeness[row, column]), terms[first + column]
                    if self.dilution:
                        alike = likeness[row][likeness[row] > 0].tolist()
                        highest[span] = heapq.nlargest(_CHANCE_RANK, highest[span] + alike)
        return {span: (*best[span], highest[span][-1]) for span in spans if span in best}


def _word_runs(pieces: Sequence[str], most_words: int) -> Iterator[_WordRun]:
    for index, piece in enumerate(pieces):
        words = list(_WORD.finditer(piece))
        for at, first in enumerate(words):
            for count, last in enumerate(words[at : at + most_words], 1):
                text = piece[first.start() : last.end()]
                yield _WordRun(index, first.start(), last.end(), count, text, _sounds(text))


def _overlap(a: TermMatch, b: TermMatch) -> bool:
    return a.piece == b.piece and a.start < b.end and b.start < a.end


def confirm(
    matches: Sequence[TermMatch],
    is_heard: Callable[[TermMatch, Sequence[TermMatch]], Generator[Need, Any, bool]],
) -> Generator[Need, Any, list[TermMatch]]:
    """The matches at which the term was said. One mention vouches for those that are like it.

    `is_heard` asks the model about a match, and is given those before it that were confirmed.
    """
    confirmed: list[TermMatch] = []

    def is_vouched_for(match: TermMatch) -> bool:
        is_repeat = any(other.spelling == match.spelling for other in confirmed)
        return is_repeat and not match.may_be_ordinary

    for match in matches:
        if is_vouched_for(match) or (yield from is_heard(match, confirmed)):
            confirmed.append(match)
    return [match for match in matches if match in confirmed or is_vouched_for(match)]
