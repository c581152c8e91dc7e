"""What a voice offers, whichever model makes it and wherever that runs."""

from collections.abc import Iterator
from typing import Protocol

from wakeful.graph.structure import Floats


class Voice(Protocol):
    """Any number of threads may use it at once."""

    @property
    def rate(self) -> int:
        """Samples a second."""

    def speak(self, clause: str, speed: float = 1.0) -> Iterator[Floats]:
        """Mono samples of plain words, in one or more blocks. Closing it gives up the rest."""
