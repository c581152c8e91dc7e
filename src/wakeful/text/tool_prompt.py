"""Describes tools, and their results, to a model whose chat template has no place for them."""

import json
from itertools import groupby
from typing import Any

from wakeful.text.call_formats import DESCRIBED, Message
from wakeful.text.tools import function_of

_INSTRUCTIONS = """You can call these tools:
{tools}

To call a tool, answer with:
{example}
If no tool is needed, answer in words."""


def with_tools(messages: list[Message], tools: list[Any]) -> list[Message]:
    """The tools come first: they stay cached when the rest of the system prompt changes."""
    listed = "\n".join(json.dumps(dict(function_of(tool)), ensure_ascii=False) for tool in tools)
    example = DESCRIBED.write([("tool name", {"argument name": "value"})])
    description = _INSTRUCTIONS.format(tools=listed, example=example)
    if messages[0]["role"] != "system":
        return [{"role": "system", "content": description}, *messages]
    return [
        {"role": "system", "content": f"{description}\n\n{messages[0]['content']}"},
        *messages[1:],
    ]


def with_results(messages: list[Message]) -> list[Message]:
    """A run of results becomes one turn of the user's."""
    turns: list[Message] = []
    for is_result, run in groupby(messages, lambda message: message["role"] == "tool"):
        if is_result:
            results = (
                f"<tool_response>\n{message['content']}\n</tool_response>" for message in run
            )
            turns.append({"role": "user", "content": "\n".join(results)})
        else:
            turns += run
    return turns
