"""What has been said in a conversation, and how much of each answer was heard."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import Any

from wakeful.errors import OptionError
from wakeful.text.context_window import turns_of, without
from wakeful.text.parts import TurnAudio

Message = dict[str, Any]
MAX_ITEMS = 256
MAX_SYSTEM_ITEMS = MAX_ITEMS // 2  # they are never dropped, so they must leave room for turns


@dataclass(eq=False)
class HistoryItem:
    id: str
    message: Message
    clauses: list[tuple[str, float]] = field(default_factory=list)  # as spoken, with their seconds
    audio: TurnAudio | None = None  # a speech-to-speech model reads this in place of the text
    is_accepted: bool = False  # whether it has been in a prompt that fitted the model's context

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
        """After a turn is dropped the model must read all later ones again, which takes seconds.
        An endless conversation would pay that at every turn, so once full it drops half of them."""
        self.items: list[HistoryItem] = []
        self._is_endless = is_endless

    def add(self, item: HistoryItem, before: str | None = None) -> None:
        """Past `MAX_ITEMS`, the oldest turn is dropped."""
        if item.is_system and sum(other.is_system for other in self.items) >= MAX_SYSTEM_ITEMS:
            raise OptionError(f"the conversation has {MAX_SYSTEM_ITEMS} system items; delete one")
        self.items.insert(self.items.index(self.find(before)) if before else len(self.items), item)
        if len(self.items) > MAX_ITEMS:
            oldest, *later = turns_of([item.message for item in self.items])
            self.items = without(self.items, oldest if later else oldest[:1])
            self._make_room()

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

    def accept(self, asked: Collection[str], dropped: Collection[str]) -> None:
        """The model took a prompt of the items with these ids, less those that it had to drop."""
        self.items = [item for item in self.items if item.id not in dropped]
        for item in self.items:
            item.is_accepted |= item.id in asked
        if dropped:
            self._make_room()

    def _make_room(self) -> None:
        if self._is_endless:
            turns = turns_of([item.message for item in self.items])
            self.items = without(self.items, list(chain(*turns[: len(turns) // 2])))

    def refuse(self, asked: Collection[str], instruction_characters: int) -> bool:
        """A prompt was too long even without its old turns. Remove the item to blame: the longest
        new one that could not be dropped. None is to blame if the instructions are longer.

        Returns whether one was removed."""
        items = [item for item in self.items if item.id in asked]
        droppable = [at for turn in turns_of([i.message for i in items])[:-1] for at in turn]
        new = [item for item in without(items, droppable) if not item.is_accepted]
        longest = max(new, key=_characters, default=None)
        if not longest or _characters(longest) < instruction_characters:
            return False
        self.items.remove(longest)
        return True


def _characters(item: HistoryItem) -> int:
    return len(item.message["content"]) + len(str(item.message.get("tool_calls", "")))
