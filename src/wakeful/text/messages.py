"""Checks what callers give as a conversation, and makes it plain data for a template."""

from collections.abc import Callable, Mapping
from typing import Any

from wakeful.errors import OptionError
from wakeful.text.parts import ToolCall

Message = dict[str, Any]  # in OpenAI's form

SYSTEM_ROLES = "system", "developer"  # the second is OpenAI's newer name for the first
ROLES = *SYSTEM_ROLES, "user", "assistant", "tool"
_MAX_DEPTH = 64


def json_copy(
    value: object,
    change_text: Callable[[str], str],
    name: str = "a message or tool",
    depth: int = 0,
) -> Any:
    """A copy that holds only JSON's types, so that a template can call no object's methods."""
    if depth > _MAX_DEPTH:
        raise OptionError(f"{name} is nested more than {_MAX_DEPTH} deep")
    if isinstance(value, str):
        return change_text(str.__str__(value))
    if isinstance(value, ToolCall):
        value = value.as_json()
    if isinstance(value, Mapping):
        return {
            change_text(str(k)): json_copy(v, change_text, name, depth + 1)
            for k, v in value.items()
        }
    if isinstance(value, list | tuple):
        return [json_copy(item, change_text, name, depth + 1) for item in value]
    if value is None or type(value) in (bool, int, float):
        return value
    raise OptionError(f"{name} holds only JSON's types, not {type(value).__name__}")


def checked_messages(messages: object) -> list[Message]:
    if isinstance(messages, str):
        return [{"role": "user", "content": messages}]
    if not isinstance(messages, list | tuple) or not messages:
        raise OptionError("messages must be a text, or a list of at least one message")
    # An empty turn would teach a small model to say nothing.
    said = [(n, message) for n, message in enumerate(messages, 1) if not _is_empty_turn(message)]
    return [_checked_message(message, number) for number, message in said or [(1, messages[0])]]


def _is_empty_turn(message: object) -> bool:
    if not isinstance(message, Mapping) or message.get("role") != "assistant":
        return False
    return message.get("content") is None and not message.get("tool_calls")


def _checked_message(message: object, number: int) -> Message:
    if not isinstance(message, Mapping) or not isinstance(message.get("role"), str):
        raise OptionError(f'message {number} must be like {{"role": "user", "content": "..."}}')
    if (role := message["role"]) not in ROLES:
        raise OptionError(
            f"the role of message {number} must be one of {', '.join(ROLES)}, not {role!r:.80}"
        )
    content = message.get("content")
    if content is None and message.get("tool_calls"):
        content = ""
    if isinstance(content, list) and all(map(_is_text_part, content)):
        content = "\n".join(part["text"] for part in content)
    if not isinstance(content, str):
        raise OptionError(f"the content of message {number} must be text")
    return {**message, "role": "system" if role in SYSTEM_ROLES else role, "content": content}


def _is_text_part(part: object) -> bool:
    return isinstance(part, Mapping) and isinstance(part.get("text"), str)
