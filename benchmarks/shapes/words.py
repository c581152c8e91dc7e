"""Made-up text, as pieces that never repeat."""

from collections.abc import Iterator, Sequence
from itertools import count, cycle, product

_SYLLABLES = ["".join(pair) for pair in product("bdfghklmnprstvwz", "aeiou")]
_STRIDE = 2473  # has no factor in common with the number of syllables, so it skips no spelling


def spelling(number: int) -> str:
    """Each number has its own, and neighbours are not alike."""
    base = len(_SYLLABLES)
    length = next(length for length in count(2) if number < base**length)
    mixed = number * _STRIDE
    return "".join(_SYLLABLES[mixed // base**place % base] for place in range(length))


def piece_forms(word_lengths: Sequence[int], sentence_words: int) -> Iterator[tuple[str, str]]:
    """For each token of endless sentences, what goes before its spelling, and what after."""
    for word, length in enumerate(cycle(word_lengths)):
        place = word % sentence_words
        mark = {sentence_words // 2: ",", sentence_words - 1: "."}.get(place, "")
        for at in range(length):
            start = " " if place else " T"
            yield "" if at else start, mark if at == length - 1 else ""
