"""Word and character error rates, after Whisper's text normalisers."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cache

import jiwer
from whisper_normalizer.basic import BasicTextNormalizer
from whisper_normalizer.english import EnglishTextNormalizer

SCORED_BY_CHARACTER = ("zh", "ja")


@dataclass(frozen=True)
class Score:
    errors: int  # substitutions, deletions and insertions
    units: int  # the reference's words, or its characters

    @property
    def percent(self) -> float:
        return 100 * self.errors / max(self.units, 1)


def score(reference: str, hypothesis: str, language: str = "en") -> Score:
    expected, heard = split_units(reference, language), split_units(hypothesis, language)
    if not expected or not heard:
        return Score(len(expected) + len(heard), len(expected))
    edits = jiwer.process_words(" ".join(expected), " ".join(heard))
    return Score(edits.substitutions + edits.deletions + edits.insertions, len(expected))


def total(scores: Iterable[Score]) -> Score:
    """All errors over all units, so that a long file counts for more than a short one."""
    scores = list(scores)
    return Score(sum(s.errors for s in scores), sum(s.units for s in scores))


def split_units(text: str, language: str = "en") -> list[str]:
    """The normalised words, or characters for the languages written without spaces."""
    words = _normaliser(language)(text).split()
    return list("".join(words)) if language in SCORED_BY_CHARACTER else words


@cache
def _normaliser(language: str) -> Callable[[str], str]:
    if language == "en":
        return EnglishTextNormalizer()
    basic = BasicTextNormalizer()
    if language == "zh":
        # Whisper writes either script, and the references are in simplified characters.
        from opencc import OpenCC

        simplifier = OpenCC("t2s")
        return lambda text: basic(simplifier.convert(text))
    return basic
