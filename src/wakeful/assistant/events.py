"""What a conversation tells its owner. `turn` is the speaker's latest turn.

One answer is under way at a time. Its events lie between its `AnswerStarted` and its `AnswerDone`.
"""

from dataclasses import dataclass

from wakeful.graph.structure import Floats
from wakeful.speech.events import Notice
from wakeful.text.parts import CallPiece
from wakeful.text.reply import Summary


@dataclass(frozen=True)
class AnswerStarted:
    turn: int
    item: str  # its id in the history


@dataclass(frozen=True)
class AnswerText:
    turn: int
    text: str  # the next piece


@dataclass(frozen=True)
class AnswerAudio:
    """The conversation assumes that it plays at once, or straight after the audio before it."""

    turn: int
    samples: Floats
    rate: int


@dataclass(frozen=True)
class AnswerCall:
    turn: int
    piece: CallPiece


@dataclass(frozen=True)
class AnswerDone:
    """The answer has been generated, though its audio may still be playing."""

    turn: int
    text: str  # the whole answer
    summary: Summary  # its finish_reason may also be "interrupted" or "failed"


@dataclass(frozen=True)
class Interrupted:
    """The answer's audio must stop now."""

    turn: int
    heard: str  # what the history keeps of it


AnswerEvent = AnswerStarted | AnswerText | AnswerAudio | AnswerCall | AnswerDone
AssistantEvent = AnswerEvent | Interrupted | Notice | Exception
