"""The events of a live session. Times are seconds from the start of the session's audio.

A turn is what a speaker says between two silences. Turns are numbered from 0.
"""

from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Literal, TypeAlias

if TYPE_CHECKING:  # it needs NumPy, which a client does without
    from wakeful.graph.structure import Floats


@dataclass(frozen=True)
class SpeechStarted:
    """A turn has begun."""

    type: Literal["speech_started"] = field(default="speech_started", kw_only=True)
    turn: int
    seconds: float


@dataclass(frozen=True)
class SpeechStopped:
    """A turn has ended. Its `Final` follows."""

    type: Literal["speech_stopped"] = field(default="speech_stopped", kw_only=True)
    turn: int
    seconds: float


@dataclass(frozen=True)
class Words:
    """More of a turn's text."""

    type: Literal["words"] = field(default="words", kw_only=True)
    turn: int
    committed: str  # follows what was committed before, and never changes
    tentative: str  # replaces what was tentative before


@dataclass(frozen=True)
class Final:
    """A turn's whole text: all of its committed words."""

    type: Literal["final"] = field(default="final", kw_only=True)
    turn: int
    text: str
    language: str | None


@dataclass(frozen=True)
class UntranscribedAudio:
    """Audio that gave no text, for one of the reasons of `Untranscribed`."""

    type: Literal["untranscribed"] = field(default="untranscribed", kw_only=True)
    turn: int
    start: float
    end: float
    reason: str


ListenEvent: TypeAlias = SpeechStarted | SpeechStopped | Words | Final | UntranscribedAudio
"""What `Transcriber.listen` yields, and `wakeful listen --json` prints."""


@dataclass(frozen=True)
class FinalWithAudio(Final):
    """A `Final` as a session emits it, for an assistant whose model takes audio."""

    # The audio of each phrase. Empty if the session is a daemon's, or the turn is over two minutes.
    phrases: "tuple[Floats, ...]" = field(default=(), compare=False, repr=False)


@dataclass(frozen=True)
class Paused:
    """The voice has stopped, and the turn may be about to end. Emitted only in a conversation."""

    turn: int
    text: str  # what the `Final` will have, unless `Resumed` comes first
    phrases: "tuple[Floats, ...]" = field(default=(), compare=False, repr=False)


@dataclass(frozen=True)
class Resumed:
    """The turn goes on, so the text of the last `Paused` no longer holds."""

    turn: int


LiveEvent: TypeAlias = (
    SpeechStarted
    | SpeechStopped
    | Words
    | FinalWithAudio
    | UntranscribedAudio
    | Paused
    | Resumed
    | Exception
)


def public_event(event: object) -> ListenEvent | None:
    """The event as users get it, with times in whole milliseconds; None if they do not get it."""
    match event:
        case SpeechStarted() | SpeechStopped():
            return replace(event, seconds=round(event.seconds, 3))
        case UntranscribedAudio():
            return replace(event, start=round(event.start, 3), end=round(event.end, 3))
        case Final():
            return Final(event.turn, event.text, event.language)
        case Words():
            return event
    return None
