"""Describes tools, and their results, to a model whose chat template has no place for them."""

import json
from itertools import groupby
from typing import Any

from wakeful.text.call_formats import DESCRIBED
from wakeful.text.messages import Message
from wakeful.text.tools import function_of

# A small model is sensitive to every word here: benchmarks/home_commands.py measures a change.
_INSTRUCTIONS = """You are a helpful assistant. You have access to the following tools:
<tools>
{tools}
</tools>

To call a tool, reply in this format:
<tool_call>
{{"name": <function-name>, "arguments": <args-json-object>}}
</tool_call>"""

_RESULT = "<tool_response>\n{}\n</tool_response>"

# The user's and the assistant's turns. Without them, SmolLM2 stops calling tools once a system
# prompt follows the list; without their results, it answers a result with another call. The grammar
# keeps a model from calling the tools that are made up here.
_EXAMPLES = (
    (
        "Email Sam that I'm late.",
        DESCRIBED.write([("send_email", {"to": "Sam", "text": "I'm late."})]),
    ),
    (_RESULT.format('{"sent": true}'), "I sent the email to Sam."),
    ("What is the longest river in Africa?", "The Nile."),
    (
        "Could you move my meeting to Friday?",
        DESCRIBED.write([("move_meeting", {"day": "Friday"})]),
    ),
    (_RESULT.format("Error: Friday is full"), "I couldn't move it, because Friday is full."),
    ("How many legs does a spider have?", "A spider has eight legs."),
    ("Make the font bigger.", DESCRIBED.write([("change_font", {"size": "larger"})])),
    (_RESULT.format("ok"), "The font is bigger now."),
)


def with_tools(messages: list[Message], tools: list[Any]) -> list[Message]:
    """Put the tools before the system prompt, so that they stay cached when it changes.

    The examples go after it, since they have no effect anywhere else."""
    listed = "\n".join(json.dumps(dict(function_of(tool)), ensure_ascii=False) for tool in tools)
    system = _INSTRUCTIONS.format(tools=listed)
    if messages[0]["role"] == "system":
        system, messages = f"{system}\n\n{messages[0]['content']}", messages[1:]
    turns: list[Message] = [{"role": "system", "content": system}]
    for request, answer in _EXAMPLES:
        turns += [{"role": "user", "content": request}, {"role": "assistant", "content": answer}]
    return turns + messages


def with_results(messages: list[Message]) -> list[Message]:
    """Turn each run of tool results into one user message."""
    turns: list[Message] = []
    for is_result, run in groupby(messages, lambda message: message["role"] == "tool"):
        if is_result:
            results = (_RESULT.format(message["content"]) for message in run)
            turns.append({"role": "user", "content": "\n".join(results)})
        else:
            turns += run
    return turns
