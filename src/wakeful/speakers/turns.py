"""A speaker's turn. It needs no NumPy, since a daemon's clients do without."""

from dataclasses import dataclass


@dataclass(frozen=True)
class SpeakerTurn:
    """A stretch in which one person speaks. Those of different people may overlap."""

    start: float
    end: float
    speaker: str
