"""What a voice offers, whichever model makes it and wherever that runs."""

from collections.abc import Iterator
from typing import NamedTuple, Protocol

from wakeful.graph.structure import Floats


class Synthesizer(Protocol):
    """Any number of threads may use it at once."""

    @property
    def rate(self) -> int:
        """Samples a second."""

    def speak(self, clause: str, speed: float = 1.0) -> Iterator[Floats]:
        """Mono samples of plain words, in one or more blocks. Closing it gives up the rest."""


class VoiceCard(NamedTuple):
    """What is known of a voice before it has loaded."""

    language: str | None  # such as en_US
    author: str
    url: str
