"""What a live session tells its owner. Times are seconds of the sound that it has been given."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:  # it needs NumPy, which a client does without
    from wakeful.graph.structure import Floats


@dataclass(frozen=True)
class Started:
    turn: int
    seconds: float


@dataclass(frozen=True)
class Stopped:
    turn: int
    seconds: float


@dataclass(frozen=True)
class Paused:
    """The voice has stopped, and the turn may be about to end. Only if the rules ask for it."""

    turn: int
    text: str  # what `Finished` will have, unless `Resumed` comes first
    phrases: "tuple[Floats, ...]" = field(default=(), compare=False, repr=False)  # as in `Finished`


@dataclass(frozen=True)
class Resumed:
    turn: int


@dataclass(frozen=True)
class Words:
    turn: int
    committed: str  # follows what was committed before, and never changes
    tentative: str  # replaces what was tentative before


@dataclass(frozen=True)
class Finished:
    turn: int
    text: str  # all that was committed
    language: str | None
    # The sound of the text, if it is of this process and at most two minutes long.
    phrases: "tuple[Floats, ...]" = field(default=(), compare=False, repr=False)


@dataclass(frozen=True)
class Missed:
    """Sound that gave no text, for one of the reasons of `Untranscribed`."""

    turn: int
    start: float
    end: float
    reason: str


LiveEvent = Started | Stopped | Paused | Resumed | Words | Finished | Missed | Exception

_NAMES = {
    Started: "speech_started",
    Stopped: "speech_stopped",
    Words: "words",
    Finished: "final",
    Missed: "untranscribed",
}


def public_fields(event: object) -> dict[str, Any] | None:
    """An event as `listen --json` and `Transcriber.listen` give it, if they do."""
    if type(event) not in _NAMES:
        return None
    fields = {n: round(v, 3) if isinstance(v, float) else v for n, v in vars(event).items()}
    fields.pop("phrases", None)
    return {"type": _NAMES[type(event)], **fields}
