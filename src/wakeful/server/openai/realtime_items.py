"""A Realtime conversation's items, as the client knows them, kept in step with the history."""

import json
import uuid
from collections.abc import Callable
from typing import Any, NamedTuple

from wakeful.assistant.conversation import Conversation
from wakeful.assistant.history import MAX_ITEMS
from wakeful.server.parsing import check_field_size
from wakeful.server.refusals import invalid, member
from wakeful.text.messages import Message
from wakeful.text.parts import ToolCall

Item = dict[str, Any]
Post = Callable[..., None]  # an event's type, and its fields by name

_TEXT_TYPES = {"user": "input_text", "system": "input_text", "assistant": "output_text"}


def new_id(prefix: str) -> str:
    return f"{prefix}_{uuid.uuid4().hex[:24]}"


def _text(fields: dict[str, Any], name: str) -> str:
    return str(member(fields, name, str, is_required=True))


def _part_text(part: object) -> str:
    if isinstance(part, dict):
        for name in ("text", "transcript"):
            if isinstance(part.get(name), str):
                return _text(part, name)
    message = "an item holds only text; send sound with input_audio_buffer.append"
    raise invalid("item.content", message)


def _parsed(given: Item) -> tuple[Item, Message]:
    """A client's item as it is shown, and as the model reads it."""
    match kind := given.get("type"):
        case "message":
            if (role := _text(given, "role")) not in _TEXT_TYPES:
                raise invalid("item.role", f"the role must be one of {', '.join(_TEXT_TYPES)}")
            texts = list(map(_part_text, member(given, "content", list, is_required=True)))
            content = [{"type": _TEXT_TYPES[role], "text": text} for text in texts]
            shown: Item = {"role": role, "content": content}
            message: Message = {"role": role, "content": "\n".join(texts)}
        case "function_call":
            id = member(given, "call_id", str) or new_id("call")
            call = ToolCall(_text(given, "name"), _text(given, "arguments"), id)
            shown = {"name": call.name, "arguments": call.arguments, "call_id": id}
            message = {"role": "assistant", "tool_calls": [call.as_json()]}
        case "function_call_output":
            shown = {"call_id": _text(given, "call_id"), "output": _text(given, "output")}
            message = {"role": "tool", "tool_call_id": shown["call_id"], "content": shown["output"]}
        case _:
            kinds = "message, function_call or function_call_output"
            raise invalid("item.type", f"an item's type must be {kinds}")
    check_field_size("item", shown)
    try:
        json.dumps(message, ensure_ascii=False).encode()
    except UnicodeEncodeError as error:  # in the history, it would fail every response
        raise invalid("item", f"the item is not valid Unicode: {error.reason}") from None
    return {"type": kind, "object": "realtime.item", "status": "completed", **shown}, message


class _Entry(NamedTuple):
    item: Item
    key: str  # its id in the history, where an answer's words and calls are one message


class Items:
    """An item may outlive its message, which is dropped when the model's context fills."""

    def __init__(self, conversation: Conversation, post: Post) -> None:
        self._conversation, self._post = conversation, post
        self._entries: list[_Entry] = []

    def announce(self, item: Item, key: str, at: int | None = None) -> None:
        self._entries.insert(len(self._entries) if at is None else at, _Entry(item, key))
        self.post("added", item)
        if len(self._entries) > MAX_ITEMS:
            self._entries.remove(next(e for e in self._entries if e.item.get("role") != "system"))

    def post(self, verb: str, item: Item) -> None:
        ids = [entry.item["id"] for entry in self._entries]
        at = ids.index(item["id"]) if item["id"] in ids else 0
        previous = ids[at - 1] if at else None
        self._post(f"conversation.item.{verb}", item=item, previous_item_id=previous)

    @property
    def last_id(self) -> str | None:
        return self._entries[-1].item["id"] if self._entries else None

    def set_transcript(self, key: str, text: str) -> None:
        for entry in self._entries:
            if entry.key == key:
                entry.item["content"][0]["transcript"] = text

    def create(self, event: dict[str, Any]) -> None:
        given = member(event, "item", dict, is_required=True)
        item, message = _parsed(given)
        item["id"] = member(given, "id", str) or new_id("item")
        check_field_size("item", item)
        if any(entry.item["id"] == item["id"] for entry in self._entries):
            raise invalid("item.id", "the conversation already has an item with that id")
        calls = (e.item["call_id"] for e in self._entries if e.item["type"] == "function_call")
        if message["role"] == "tool" and item["call_id"] not in calls:
            raise invalid("item.call_id", f"the conversation has no call {item['call_id']!r:.80}")
        at = len(self._entries)
        if previous := member(event, "previous_item_id", str):
            at = 0 if previous == "root" else self._entries.index(self._find(previous)) + 1
        held = self._conversation.messages()
        before = next((entry.key for entry in self._entries[at:] if entry.key in held), None)
        key = new_id("item")
        self._conversation.add(key, message, before)
        self.announce(item, key, at)
        self.post("done", item)

    def delete(self, event: dict[str, Any]) -> None:
        entry = self._find(_text(event, "item_id"))
        item, key = entry
        if item["status"] == "in_progress":
            raise invalid("item_id", "that item is still being written; cancel its response first")
        self._entries.remove(entry)
        message = self._conversation.messages().get(key)
        if message and not any(other.key == key for other in self._entries):
            self._conversation.delete(key)
        elif message and item["type"] == "message":
            self._conversation.replace(key, message | {"content": ""})
        elif message:
            calls = [c for c in message.pop("tool_calls", ()) if c["id"] != item["call_id"]]
            self._conversation.replace(key, message | ({"tool_calls": calls} if calls else {}))
        self._post("conversation.item.deleted", item_id=item["id"])

    def truncate(self, event: dict[str, Any]) -> None:
        item, key = self._find(_text(event, "item_id"))
        if type(end_ms := event.get("audio_end_ms")) is not int or not 0 <= end_ms < 1 << 53:
            raise invalid("audio_end_ms", "audio_end_ms must be a whole number, from 0")
        if event.get("content_index") not in (None, 0) or not _is_spoken(item):
            raise invalid("item_id", "only the audio of an answer, at index 0, can be truncated")
        if key in self._conversation.messages():
            self._conversation.truncate(key, end_ms / 1000)
        done = {"item_id": item["id"], "content_index": 0, "audio_end_ms": end_ms}
        self._post("conversation.item.truncated", **done)

    def retrieve(self, event: dict[str, Any]) -> None:
        item, key = self._find(_text(event, "item_id"))
        if _is_spoken(item) and (message := self._conversation.messages().get(key)):
            item = item | {"content": [{"type": "output_audio", "transcript": message["content"]}]}
        self._post("conversation.item.retrieved", item=item)

    def _find(self, id: str) -> _Entry:
        for entry in self._entries:
            if entry.item["id"] == id:
                return entry
        raise invalid("item_id", f"the conversation has no item {id!r:.80}")


def _is_spoken(item: Item) -> bool:
    return any(part["type"] == "output_audio" for part in item.get("content", ()))
