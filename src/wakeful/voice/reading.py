"""Reads a whole text aloud."""

from collections.abc import Generator, Iterable

from wakeful import defaults
from wakeful.errors import OptionError
from wakeful.graph.structure import Floats
from wakeful.voice.clauses import sentences
from wakeful.voice.protocol import Synthesizer


def check_length(characters: int, limit: int = defaults.MAX_SPOKEN_CHARACTERS) -> None:
    if characters > limit:
        raise OptionError(f"the text to speak is over the limit of {limit:,} characters")


def check_text(text: str, limit: int = defaults.MAX_SPOKEN_CHARACTERS) -> None:
    check_length(len(text), limit)
    if next(sentences(text), None) is None:
        raise OptionError("there is nothing to say: the text has no words outside its markup")


def spoken(
    voice: Synthesizer, clauses: Iterable[str], speed: float = 1.0
) -> Generator[Floats, None, None]:
    for clause in clauses:
        yield from voice.speak(clause, speed)
