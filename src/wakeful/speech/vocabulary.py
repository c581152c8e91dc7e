"""Finds the words of a transcript that look like the user's names and jargon."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

_MIN_LIKENESS = 0.7
_MAX_WORDS = 6
_MAX_TRIALS = 12  # per window
_ALIKE = str.maketrans("cqkzxyivwf", "kkksseefff")
# A word, or one character of a script that has no spaces.
_WORD = re.compile(
    r"[\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff]|[^\W\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff]+"
)


def _letters(text: str) -> str:
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKD", text.casefold())))


def _sounds(text: str) -> str:
    """A rough key under which spellings of one sound fall together."""
    key = _letters(text).replace("ph", "f").replace("qu", "kw").replace("x", "ks").translate(_ALIKE)
    return re.sub(r"(.)\1+", r"\1", key)


@dataclass(frozen=True)
class TermMatch:
    likeness: float
    piece: int
    start: int  # characters within the piece
    end: int
    term: str


class Vocabulary:
    def __init__(self, terms: Sequence[str]) -> None:
        cleaned = (" ".join(term.split()) for term in terms)
        self._terms = list(dict.fromkeys(term for term in cleaned if _letters(term)))
        self._keys = [_sounds(term) for term in self._terms]
        longest = max((len(_WORD.findall(term)) for term in self._terms), default=0)
        self._most_words = max(_MAX_WORDS, longest + 1)

    def matches(self, pieces: Sequence[str]) -> list[TermMatch]:
        """The likest first, and no two that overlap."""
        from rapidfuzz import distance, process

        spans = []
        for index, piece in enumerate(pieces):
            words = list(_WORD.finditer(piece))
            for at, word in enumerate(words):
                spans += [
                    (index, word.start(), last.end()) for last in words[at : at + self._most_words]
                ]
        if not spans or not self._terms:
            return []
        keys = [_sounds(pieces[index][start:end]) for index, start, end in spans]
        likeness = process.cdist(
            keys,
            self._keys,
            scorer=distance.Indel.normalized_similarity,
            score_cutoff=_MIN_LIKENESS,
        )
        found = [
            TermMatch(float(likeness[row, best]), *spans[row], self._terms[best])
            for row, best in enumerate(np.argmax(likeness, axis=1))
            if likeness[row, best]
        ]
        kept: list[TermMatch] = []
        for match in sorted(found, key=lambda match: (-match.likeness, match.start - match.end)):
            if not any(
                k.piece == match.piece and k.start < match.end and match.start < k.end for k in kept
            ):
                kept.append(match)
        return [match for match in kept if not _is_spelled(pieces[match.piece], match)][
            :_MAX_TRIALS
        ]


def _is_spelled(piece: str, match: TermMatch) -> bool:
    words = piece[match.start : match.end]
    return match.term in (words, words[0].lower() + words[1:])  # a sentence may capitalise it
