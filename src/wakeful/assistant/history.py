"""What has been said in a conversation, and how much of each answer was heard."""

from dataclasses import dataclass, field, replace
from typing import Any

from wakeful.errors import OptionError
from wakeful.text.parts import TurnSound

Message = dict[str, Any]
_MAX_ITEMS = 200


@dataclass(eq=False)
class Item:
    id: str
    message: Message
    clauses: list[tuple[str, float]] = field(default_factory=list)  # as spoken, with their seconds
    sound: TurnSound | None = None  # for a model that hears; it stands for all of the message

    @property
    def seconds(self) -> float:
        return sum(seconds for _, seconds in self.clauses)

    def truncate(self, heard_seconds: float) -> None:
        """Keep the words that had been spoken by then, taking a clause's to be evenly spread."""
        heard, left = [], heard_seconds
        if heard_seconds < self.seconds or not self.clauses:
            self.sound = None
        for clause, seconds in self.clauses:
            if left >= seconds:
                heard.append(clause)
            elif left > 0:
                cut = int(len(clause) * left / seconds)
                heard.append(
                    clause[: cut + 1].rpartition(" ")[0] if " " in clause else clause[:cut]
                )
            left -= seconds
        self.message["content"] = " ".join(filter(None, heard))


class History:
    def __init__(self) -> None:
        self.items: list[Item] = []

    def add(self, item: Item, before: str | None = None) -> None:
        self.items.insert(self.items.index(self.find(before)) if before else len(self.items), item)
        if len(self.items) > _MAX_ITEMS:
            self.drop_older_half()

    def find(self, id: str) -> Item:
        for item in self.items:
            if item.id == id:
                return item
        raise OptionError(f"the conversation has no item {id!r:.80}")

    def said(self) -> list[Item]:
        """Copies, without the answers of which nothing was heard."""
        return [
            replace(item, message=dict(m))
            for item in self.items
            if (m := item.message)["content"] or m["role"] == "tool" or m.get("tool_calls")
        ]

    def drop_older_half(self) -> bool:
        """Whole turns, and many at once, so that the prefix cache stays useful between drops.
        The last of the user's turns is always kept. Returns whether anything went."""
        starts = [at for at, item in enumerate(self.items) if at and item.message["role"] == "user"]
        half = len(self.items) // 2
        cut = next((at for at in starts if at >= half), starts[-1] if starts else 0)
        if not cut and len(self.items) > _MAX_ITEMS:
            cut = half
        del self.items[:cut]
        return bool(cut)
