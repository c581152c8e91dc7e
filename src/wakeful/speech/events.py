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


@dataclass(frozen=True)
class Unlabelled:
    """Text that waits for its speakers, who are known only once the whole recording has been heard.

    All of it comes again, as labelled segments, just before the recording's last event.
    """

    segment: Segment


RecordingEvent = Segment | Unlabelled | Progress | Notice | Transcript
Event = RecordingEvent | AudioError
"""A recording's last event is its transcript, or the error that ended it."""
