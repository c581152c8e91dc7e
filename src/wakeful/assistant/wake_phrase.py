"""Finds the wake phrase at the start of a transcript."""

import re

from rapidfuzz import fuzz

from wakeful.errors import OptionError

_MIN_SIMILARITY_PERCENT = 85  # so that a name may be misspelt
_WORD = re.compile(r"[^\W\u0e00-\U0002ffff]+|\w")  # in an unspaced script, any character


def _letters(text: str) -> str:
    return "".join(filter(str.isalnum, text.casefold()))


def check_phrase(phrase: str | None) -> None:
    if phrase is not None and not _letters(phrase):
        raise OptionError("the wake phrase has no words")


def after_phrase(text: str, phrase: str) -> str | None:
    """What follows the phrase, if the text begins with it, whatever its spaces and punctuation."""
    wanted = _letters(phrase)
    if _letters(text)[:1] != wanted[0]:  # or a short word before it would pass for a misspelling
        return None
    ends = [word.end() for word in _WORD.finditer(text[: 4 * len(phrase)])]
    scored = [(fuzz.ratio(_letters(text[:end]), wanted), end) for end in ends]
    similarity, end = max(scored, default=(0, 0))
    if similarity < _MIN_SIMILARITY_PERCENT:
        return None
    return re.sub(r"^[\s.,!?:;。，！？、-]+", "", text[end:])
