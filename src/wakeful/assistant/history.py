"""What has been said in a conversation, and how much of each answer was heard."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace

from wakeful.errors import OptionError
from wakeful.text.context_window import older_half, oldest_turn, oversized_message, without
from wakeful.text.messages import Message
from wakeful.text.parts import TurnAudio

MAX_ITEMS = 256
MAX_SYSTEM_ITEMS = MAX_ITEMS // 2  # they are never dropped, so they must leave room for turns


@dataclass(eq=False)
class HistoryItem:
    id: str
    message: Message
    clauses: list[tuple[str, float]] = field(default_factory=list)  # as spoken, with their seconds
    audio: TurnAudio | None = None  # a speech-to-speech model reads this in place of the text
    has_fitted: bool = False  # whether it has been in a prompt that fitted the model's context

    @property
    def is_system(self) -> bool:
        return bool(self.message["role"] == "system")

    @property
    def seconds(self) -> float:
        return sum(seconds for _, seconds in self.clauses)

    def truncate(self, heard_seconds: float) -> None:
        """Keep the words that had been spoken by then, taking a clause's to be evenly spread."""
        heard, left = [], heard_seconds
        if heard_seconds < self.seconds or not self.clauses:
            self.audio = None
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
    def __init__(self, is_endless: bool = False) -> None:
        """When an endless conversation is full, it drops half of its turns at once."""
        self.items: list[HistoryItem] = []
        self._is_endless = is_endless

    def add(self, item: HistoryItem, before: str | None = None) -> None:
        """Past `MAX_ITEMS`, the oldest turn is dropped."""
        if item.is_system and sum(other.is_system for other in self.items) >= MAX_SYSTEM_ITEMS:
            raise OptionError(f"the conversation has {MAX_SYSTEM_ITEMS} system items; delete one")
        self.items.insert(self.items.index(self.find(before)) if before else len(self.items), item)
        if len(self.items) > MAX_ITEMS:
            self._drop(oldest_turn(_messages(self.items)))

    def find(self, id: str) -> HistoryItem:
        for item in self.items:
            if item.id == id:
                return item
        raise OptionError(f"the conversation has no item {id!r:.80}")

    def for_prompt(self) -> list[HistoryItem]:
        """Copies of the items, without answers that were interrupted before their first word."""
        return [
            replace(item, message=dict(m))
            for item in self.items
            if (m := item.message)["content"] or m["role"] == "tool" or m.get("tool_calls")
        ]

    def accept(self, prompt: Sequence[HistoryItem], dropped: Collection[int]) -> None:
        """The model took a prompt of these items, without those at the `dropped` indexes."""
        ids = [item.id for item in prompt]
        for item in self.items:
            item.has_fitted |= item.id in ids
        if gone := {ids[at] for at in dropped}:
            self._drop([at for at, item in enumerate(self.items) if item.id in gone])

    def refuse(self, prompt: Sequence[HistoryItem], instruction_characters: int) -> bool:
        """The model refused a prompt as too long. Remove the item to blame, if there is one."""
        ids = {item.id for item in prompt}
        items = [item for item in self.items if item.id in ids]
        have_fitted = [at for at, item in enumerate(items) if item.has_fitted]
        index = oversized_message(_messages(items), have_fitted, instruction_characters)
        if index is not None:
            self.items.remove(items[index])
        return index is not None

    def _drop(self, indexes: Collection[int]) -> None:
        self.items = without(self.items, indexes)
        if self._is_endless:
            self.items = without(self.items, older_half(_messages(self.items)))


def _messages(items: Sequence[HistoryItem]) -> list[Message]:
    return [item.message for item in items]
