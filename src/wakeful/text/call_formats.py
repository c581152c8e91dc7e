"""The ways in which models write a tool call, and earlier calls as their templates need them."""

import json
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from wakeful.errors import OptionError
from wakeful.text.messages import Message
from wakeful.text.tools import function_of


@dataclass(frozen=True)
class CallFormat:
    opener: str  # the marker before a call; if it is empty, a call is the whole reply
    closer: str
    keys: tuple[str, ...]  # the JSON keys that may hold the arguments; none for Python syntax
    is_native: bool = True  # whether the chat template renders tools itself

    def write(self, calls: list[tuple[str, Any]]) -> str:
        if not self.keys:
            listed = ", ".join(f"{name}({_keywords(arguments)})" for name, arguments in calls)
            return f"{self.opener}[{listed}]{self.closer}"
        bodies = (_json({"name": name, self.keys[0]: arguments}) for name, arguments in calls)
        return "\n".join(f"{self.opener}\n{body}\n{self.closer}" for body in bodies)


QWEN = CallFormat("<tool_call>", "</tool_call>", ("arguments", "parameters"))
LLAMA3 = CallFormat("", "", ("parameters",))
LFM2 = CallFormat("<|tool_call_start|>", "<|tool_call_end|>", ())
DESCRIBED = replace(QWEN, keys=("arguments",), is_native=False)
PYTHON_TAG = "<|python_tag|>"  # Llama 3 may write it before a call


def format_of(template: str, reads_tools: bool) -> CallFormat:
    if not reads_tools:
        return DESCRIBED
    if QWEN.opener in template:
        return QWEN
    if LFM2.opener in template or "List of tools" in template:
        return LFM2
    return LLAMA3 if "ipython" in template else QWEN


def _json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)


def _keywords(arguments: object) -> str:
    if not isinstance(arguments, dict):
        return str(arguments)
    return ", ".join(f"{name}={_json(value)}" for name, value in arguments.items())


def _with_parsed_calls(message: Message) -> Message:
    """Templates expect a call's arguments as an object. Text that is not JSON stays text."""
    calls = message.get("tool_calls")
    if not calls:
        return {name: value for name, value in message.items() if name != "tool_calls"}
    if not isinstance(calls, list) or not all(isinstance(call, dict) for call in calls):
        raise OptionError("a message's tool_calls must be a list of calls")
    parsed = []
    for call in calls:
        function = {"arguments": {}, **function_of(call)}
        if isinstance(function["arguments"], str):
            with suppress(ValueError, RecursionError):
                function["arguments"] = json.loads(function["arguments"] or "{}")
        parsed.append(call | {"function": function})
    return message | {"tool_calls": parsed}


def _as_text(message: Message, format: CallFormat) -> Message:
    functions = [call["function"] for call in message.get("tool_calls", ())]
    if not functions:
        return message
    calls = format.write([(str(f.get("name")), f["arguments"]) for f in functions])
    return {
        "role": message["role"],
        "content": "\n".join(filter(None, [message["content"], calls])),
    }


def _one_call_a_turn(messages: list[Message]) -> list[Message]:
    """Each call is followed by its own result."""
    turns: list[Message] = []
    at = 0
    while at < len(messages):
        message, results = messages[at], []
        at += 1
        if len(message.get("tool_calls", ())) < 2:
            turns.append(message)
            continue
        while at < len(messages) and messages[at]["role"] == "tool":
            results.append(messages[at])
            at += 1
        for call in message["tool_calls"]:
            turns.append(message | {"tool_calls": [call]})
            own = (n for n, r in enumerate(results) if r.get("tool_call_id") == call.get("id"))
            if results:
                turns.append(results.pop(next(own, 0)))
        turns += results
    return turns


def with_earlier_calls(messages: list[Message], format: CallFormat, template: str) -> list[Message]:
    messages = list(map(_with_parsed_calls, messages))
    if "tool_calls" not in template:
        return [_as_text(message, format) for message in messages]
    return _one_call_a_turn(messages) if format is LLAMA3 else messages
