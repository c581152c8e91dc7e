"""The text-to-speech interface, for any model, local or in a daemon."""

from collections.abc import Iterator
from typing import NamedTuple, Protocol

from wakeful.graph.structure import Floats


class Synthesizer(Protocol):
    """Any number of threads may use it at once."""

    @property
    def rate(self) -> int:
        """Samples a second."""

    def speak(self, clause: str, speed: float = 1.0) -> Iterator[Floats]:
        """Speak text that has no markup, as blocks of mono samples. Closing it cancels the rest."""


class VoiceCard(NamedTuple):
    """What is known of a voice before it has loaded."""

    language: str | None  # such as en_US
    author: str
    url: str
