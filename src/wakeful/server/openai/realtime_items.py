"""A Realtime conversation's items, as the client knows them, kept in step with the history."""

import json
import uuid
from collections.abc import Callable
from typing import Annotated, Any, Literal, NamedTuple

from msgspec import Meta, Struct

from wakeful.assistant.conversation import Conversation
from wakeful.assistant.history import MAX_ITEMS
from wakeful.server.parsing import check_field_size
from wakeful.server.refusals import invalid
from wakeful.server.validation import JsonObject, validated
from wakeful.text.messages import Message
from wakeful.text.parts import ToolCall

Item = dict[str, Any]
Post = Callable[..., None]  # an event's type, and its fields by name


class ConversationEvent(Struct):
    """A client's event about an item or a response. Each type of event uses a few of the fields."""

    type: str
    item: Item | None = None
    item_id: str = ""
    previous_item_id: str = ""
    content_index: Any = 0
    audio_end_ms: Annotated[int, Meta(ge=0, le=(1 << 53) - 1)] | None = None
    response: JsonObject = {}
    response_id: str = ""


class _NewItem(Struct):
    type: Annotated[
        Literal["message", "function_call", "function_call_output"], Meta(title="item.type")
    ]
    id: str = ""


class _MessageItem(Struct):
    role: Annotated[Literal["user", "system", "assistant"], Meta(title="item.role")]
    content: list[Any]


class _CallItem(Struct):
    name: str
    arguments: str
    call_id: str = ""


class _OutputItem(Struct):
    call_id: str
    output: str


def new_id(prefix: str) -> str:
    return f"{prefix}_{uuid.uuid4().hex[:24]}"


def _part_text(part: object) -> str:
    if isinstance(part, dict):
        for name in ("text", "transcript"):
            if isinstance(part.get(name), str):
                return str(part[name])
    message = "an item holds only text; send sound with input_audio_buffer.append"
    raise invalid("item.content", message)


def _parsed(given: Item) -> tuple[Item, Message]:
    """A client's item as it is shown, and as the model reads it."""
    new = validated(given, _NewItem)
    match new.type:
        case "message":
            said = validated(given, _MessageItem)
            texts = list(map(_part_text, said.content))
            kind = "output_text" if said.role == "assistant" else "input_text"
            shown: Item = {"role": said.role, "content": [{"type": kind, "text": t} for t in texts]}
            message: Message = {"role": said.role, "content": "\n".join(texts)}
        case "function_call":
            asked = validated(given, _CallItem)
            call = ToolCall(asked.name, asked.arguments, asked.call_id or new_id("call"))
            shown = {"name": call.name, "arguments": call.arguments, "call_id": call.id}
            message = {"role": "assistant", "tool_calls": [call.as_json()]}
        case "function_call_output":
            result = validated(given, _OutputItem)
            shown = {"call_id": result.call_id, "output": result.output}
            message = {"role": "tool", "tool_call_id": result.call_id, "content": result.output}
    shown |= {"id": new.id or new_id("item"), "type": new.type}
    shown |= {"object": "realtime.item", "status": "completed"}
    check_field_size("item", shown)
    try:
        json.dumps(message, ensure_ascii=False).encode()
    except UnicodeEncodeError as error:  # in the history, it would fail every response
        raise invalid("item", f"the item is not valid Unicode: {error.reason}") from None
    return shown, message


class _Entry(NamedTuple):
    item: Item
    key: str  # its id in the history, where an answer's words and calls are one message


class ConversationItems:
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

    def create(self, event: ConversationEvent) -> None:
        if event.item is None:
            raise invalid("item", "item must be an object")
        item, message = _parsed(event.item)
        if any(entry.item["id"] == item["id"] for entry in self._entries):
            raise invalid("item.id", "the conversation already has an item with that id")
        calls = (e.item["call_id"] for e in self._entries if e.item["type"] == "function_call")
        if message["role"] == "tool" and item["call_id"] not in calls:
            raise invalid("item.call_id", f"the conversation has no call {item['call_id']!r:.80}")
        at = len(self._entries)
        if previous := event.previous_item_id:
            at = 0 if previous == "root" else self._entries.index(self._find(previous)) + 1
        held = self._conversation.messages()
        before = next((entry.key for entry in self._entries[at:] if entry.key in held), None)
        key = new_id("item")
        self._conversation.add(key, message, before)
        self.announce(item, key, at)
        self.post("done", item)

    def delete(self, event: ConversationEvent) -> None:
        entry = self._find(event.item_id)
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

    def truncate(self, event: ConversationEvent) -> None:
        item, key = self._find(event.item_id)
        if (end_ms := event.audio_end_ms) is None:
            raise invalid("audio_end_ms", "audio_end_ms must be a whole number, from 0")
        if event.content_index != 0 or not _is_spoken(item):
            raise invalid("item_id", "only the audio of an answer, at index 0, can be truncated")
        if key in self._conversation.messages():
            self._conversation.truncate(key, end_ms / 1000)
        done = {"item_id": item["id"], "content_index": 0, "audio_end_ms": end_ms}
        self._post("conversation.item.truncated", **done)

    def retrieve(self, event: ConversationEvent) -> None:
        item, key = self._find(event.item_id)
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
