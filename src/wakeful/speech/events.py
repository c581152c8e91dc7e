"""What a transcription tells its caller as it goes."""

from dataclasses import dataclass

from wakeful.errors import AudioError
from wakeful.speech.results import Segment
from wakeful.speech.transcript import Transcript


@dataclass(frozen=True)
class Progress:
    seconds: float
    expected_seconds: float | None


@dataclass(frozen=True)
class Notice:
    """A warning. The transcript repeats it."""

    message: str


Event = Segment | Progress | Notice | Transcript | AudioError
"""A recording's last event is its transcript, or the error that ended it."""
