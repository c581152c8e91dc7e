"""Finds the tool calls in a reply, in the ways that Qwen, Llama 3 and LFM2 write them."""

import ast
import json
import re
from collections.abc import Collection
from typing import Any, NamedTuple

from wakeful.text.stops import before_any_beginning

_WRAPPERS = re.compile(r"</?tool_call>|<\|(?:tool_call_start|tool_call_end|python_tag)\|>")
_OPENINGS = "<tool_call>", "<|tool_call_start|>", "<|python_tag|>", '{"name"', '{"type"'


class ToolCall(NamedTuple):
    name: str
    arguments: str  # JSON


class ToolCallReader:
    """Passes text on until a call may begin. What turns out to be none is text after all."""

    def __init__(self, names: Collection[str]) -> None:
        self._names, self._held, self._is_open = names, "", False
        self._openings = [*_OPENINGS, *(f"[{name}(" for name in names)] if names else []

    def add(self, piece: str) -> str:
        self._held = held = self._held + piece
        if self._is_open:
            return ""
        found = [held.index(opening) for opening in self._openings if opening in held]
        safe = min(found) if found else before_any_beginning(held, self._openings)
        self._is_open = bool(found)
        self._held = held[safe:]
        return held[:safe]

    def finish(self) -> tuple[str, list[ToolCall]]:
        """The rest of the text, and the calls."""
        calls, texts = [], []
        for part in _WRAPPERS.split(self._held):
            found = self._calls(part.strip())
            calls += found
            texts += [] if found else [part]
        return ("".join(texts).strip(), calls) if calls else (self._held, [])

    def _calls(self, text: str) -> list[ToolCall]:
        try:
            found = _python_calls(text) if text.startswith("[") else _json_calls(text)
            if all(name in self._names and isinstance(given, dict) for name, given in found):
                return [ToolCall(name, json.dumps(given, allow_nan=False)) for name, given in found]
        except (ValueError, SyntaxError, TypeError, LookupError, RecursionError, MemoryError):
            pass
        return []


def _json_calls(text: str) -> list[tuple[str, Any]]:
    calls = []
    while text:
        call, end = json.JSONDecoder().raw_decode(text)
        name, given = call["name"], call.get("arguments", call.get("parameters", {}))
        calls.append((name, json.loads(given) if isinstance(given, str) else given))
        text = text[end:].lstrip(" \n;")
    return calls


def _python_calls(text: str) -> list[tuple[str, Any]]:
    """The calls in a Python list, which is parsed and never run."""
    body = ast.parse(text, mode="eval").body
    calls = []
    for call in body.elts if isinstance(body, ast.List) else ():
        if not isinstance(call, ast.Call) or call.args:
            raise ValueError("not a call with named arguments")
        arguments = {given.arg: ast.literal_eval(given.value) for given in call.keywords}
        calls.append((ast.unparse(call.func), arguments))
    return calls
