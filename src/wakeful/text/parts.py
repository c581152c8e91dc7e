"""What a reply is made of: words, reasoning, tool calls and audio."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:  # it needs NumPy, which a client does without
    from wakeful.graph.structure import Floats


class Reasoning(NamedTuple):
    text: str


class ToolCall(NamedTuple):
    name: str
    arguments: str  # JSON
    id: str

    def as_json(self) -> dict[str, object]:
        """In OpenAI's form, which is also that of chat templates."""
        function = {"name": self.name, "arguments": self.arguments}
        return {"id": self.id, "type": "function", "function": function}


class CallPiece(NamedTuple):
    """More of a call's arguments. A call's first piece has none."""

    id: str
    name: str
    arguments: str
    is_last: bool = False


@dataclass(eq=False)
class TurnAudio:
    """A turn's audio for a speech-to-speech model: samples, replaced by embeddings once encoded."""

    phrases: "tuple[Floats, ...]" = ()
    rows: list[int] = field(default_factory=list)


class AudioPiece(NamedTuple):
    """More of a speech-to-speech model's audio. A reply that has any begins with such a part."""

    samples: "Floats"
    rate: int
    whole: TurnAudio  # all of the reply so far, for later turns


ReplyPart = str | Reasoning | CallPiece | AudioPiece


def whole_calls(parts: Iterable[ReplyPart]) -> list[ToolCall]:
    """The calls that were not cut off."""
    calls, arguments = [], ""
    for piece in (part for part in parts if isinstance(part, CallPiece)):
        arguments += piece.arguments
        if piece.is_last:
            calls.append(ToolCall(piece.name, arguments, piece.id))
            arguments = ""
    return calls


def whole_reasoning(parts: Iterable[ReplyPart]) -> str:
    return "".join(part.text for part in parts if isinstance(part, Reasoning))
