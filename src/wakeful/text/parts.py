"""What a reply is made of: words, reasoning, tool calls and sound."""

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
class TurnSound:
    """A turn as a model that hears it takes it: as samples, until it has them in its own rows."""

    phrases: "tuple[Floats, ...]" = ()
    rows: list[int] = field(default_factory=list)


class Spoken(NamedTuple):
    """More of a reply's own sound. A reply that has any begins with such a part."""

    samples: "Floats"
    rate: int
    whole: TurnSound  # all of the reply so far, for later turns


Part = str | Reasoning | CallPiece | Spoken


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
