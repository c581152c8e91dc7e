"""What a reply is made of: words, reasoning and tool calls."""

from collections.abc import Iterable
from typing import NamedTuple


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


Part = str | Reasoning | CallPiece


def whole_calls(parts: Iterable[Part]) -> list[ToolCall]:
    """The calls that were not cut off."""
    calls, arguments = [], ""
    for piece in (part for part in parts if isinstance(part, CallPiece)):
        arguments += piece.arguments
        if piece.is_last:
            calls.append(ToolCall(piece.name, arguments, piece.id))
            arguments = ""
    return calls


def whole_reasoning(parts: Iterable[Part]) -> str:
    return "".join(part.text for part in parts if isinstance(part, Reasoning))
