"""OpenAI's chat completions."""

import json
import time
import uuid
from contextlib import suppress
from typing import Any

from starlette.responses import Response

from wakeful.server.exchange import Exchange, json_response
from wakeful.server.parsing import check_value_count, parse_json
from wakeful.server.refusals import RefusalError, invalid, member
from wakeful.server.router import ChatRequest, Choice
from wakeful.text.chat_model import SAMPLING, Summary
from wakeful.text.messages import ROLES
from wakeful.text.parts import (
    CallPiece,
    Reasoning,
    ReplyPart,
    ToolCall,
    whole_calls,
    whole_reasoning,
)

# Known fields, and the only values of them that can be honoured.
_SUPPORTED_VALUES: dict[str, tuple[object, ...]] = {
    "n": (1,),
    "logprobs": (False,),
    "top_logprobs": (0,),
    "logit_bias": ({},),
    "continue_final_message": (False,),
    "modalities": (["text"],),
    "functions": ([],),
    "audio": (),
}
_ANY_OBJECT = {"type": "object"}


def _function(tool_or_call: object) -> Any:
    fields = tool_or_call if isinstance(tool_or_call, dict) else {}
    return member(fields, "function", dict, is_required=True)


def _message(message: object) -> dict[str, Any]:
    """Check a message, and give it the shape that chat templates expect."""
    if not isinstance(message, dict) or message.get("role") not in ROLES:
        raise invalid("messages", f"a message needs one of the roles {', '.join(ROLES)}")
    message = {name: value for name, value in message.items() if value is not None}
    for call in member(message, "tool_calls", list):
        member(_function(call), "name", str, is_required=True)
    return message


def _parse_arguments(messages: list[dict[str, Any]]) -> None:
    """Templates expect a call's arguments as an object. Text that is not JSON stays text."""
    calls = (call for message in messages for call in message.get("tool_calls", ()))
    functions = list(map(_function, calls))
    texts = [member(function, "arguments", str) or "{}" for function in functions]
    check_value_count(*texts)
    for function, text in zip(functions, texts, strict=True):
        with suppress(RefusalError):
            function["arguments"] = parse_json(text)


def _schema(body: dict[str, Any]) -> object:
    format = member(body, "response_format", dict)
    kind = format.get("type", "text")
    if kind == "json_schema":
        return member(format, "json_schema", dict, is_required=True).get("schema", _ANY_OBJECT)
    if kind not in ("text", "json_object"):
        raise invalid("response_format", "its type must be text, json_object or json_schema")
    return format.get("schema", _ANY_OBJECT) if kind == "json_object" else None


def _request(body: dict[str, Any]) -> ChatRequest:
    for name, values in _SUPPORTED_VALUES.items():
        if body.get(name) not in (None, *values):
            allowed = " or ".join(map(json.dumps, values)) or "null"
            raise invalid(name, f"{name} is supported only as {allowed}")
    options = {
        name: body.get(name) for name in (*SAMPLING, "stop", "max_tokens", "reasoning_effort")
    }
    if body.get("max_completion_tokens") is not None:
        options["max_tokens"] = body["max_completion_tokens"]
    if type(options["seed"]) is int:
        options["seed"] %= 1 << 64
    # Other servers take -1 for no limit, and pass over an empty stop.
    options["max_tokens"] = None if options["max_tokens"] == -1 else options["max_tokens"]
    options["top_k"] = 0 if options["top_k"] == -1 else options["top_k"]
    stops = options["stop"] if isinstance(options["stop"], list) else [member(body, "stop", str)]
    tools = member(body, "tools", list)
    for tool in tools if body.get("tool_choice") != "none" else ():
        member(_function(tool), "name", str, is_required=True)
    parallel = body.get("parallel_tool_calls")
    options |= {
        "stop": [stop for stop in stops if stop != ""],
        "tools": tools,
        "tool_choice": None if body.get("tool_choice") == "" else body.get("tool_choice"),
        "parallel_tool_calls": True if parallel is None else parallel,
        "json_schema": _schema(body),
        "template_variables": member(body, "chat_template_kwargs", dict),
    }
    messages = list(map(_message, member(body, "messages", list, is_required=True)))
    _parse_arguments(messages)
    return ChatRequest(member(body, "model", str, is_required=True), messages, options)


def _delta(part: ReplyPart, calls: int) -> dict[str, Any]:
    """`calls` is the number that are whole so far."""
    if isinstance(part, str):
        return {"content": part}
    if isinstance(part, Reasoning):
        return {"reasoning_content": part.text}
    assert isinstance(part, CallPiece)
    if part.arguments:
        return {"tool_calls": [{"index": calls, "function": {"arguments": part.arguments}}]}
    return {"tool_calls": [{"index": calls, **ToolCall(part.name, "", part.id).as_json()}]}


def _whole_message(parts: list[ReplyPart]) -> dict[str, Any]:
    text = "".join(part for part in parts if isinstance(part, str))
    message: dict[str, Any] = {"role": "assistant", "content": text}
    if calls := whole_calls(parts):
        message |= {"content": text.strip() or None, "tool_calls": [c.as_json() for c in calls]}
    if reasoning := whole_reasoning(parts):
        message["reasoning_content"] = reasoning
    return message


def _usage(summary: Summary) -> dict[str, Any]:
    return {
        "prompt_tokens": summary.prompt_tokens,
        "completion_tokens": summary.generated_tokens,
        "total_tokens": summary.prompt_tokens + summary.generated_tokens,
        "prompt_tokens_details": {"cached_tokens": summary.cached_tokens},
    }


def choice_header(choice: Choice) -> dict[str, str]:
    return {"x-wakeful-choice": choice.reason}


async def complete_chat(exchange: Exchange) -> Response | None:
    body = await exchange.json()
    is_streamed = member(body, "stream", bool)
    request = await exchange.daemon.workers.run_sized(exchange.body_bytes, _request, body)
    wants_usage = member(member(body, "stream_options", dict), "include_usage", bool)
    head: dict[str, Any] = {"id": f"chatcmpl-{uuid.uuid4().hex}", "created": int(time.time())}
    parts: list[ReplyPart] = []
    calls = 0

    async def send(choices: list[Any], usage: object = None, **more: Any) -> None:
        chunk = {**head, "object": "chat.completion.chunk", "choices": choices, **more}
        await exchange.emit(chunk | {"usage": usage} if wants_usage else chunk)

    async def add(delta: dict[str, Any], reason: str | None = None, **more: Any) -> None:
        if is_streamed:
            await send([{"index": 0, "delta": delta, "finish_reason": reason}], **more)

    async with exchange.daemon.chat(request) as events:
        async for event in events:
            if isinstance(event, Choice):
                head["model"] = event.model
                headers = choice_header(event)
                if is_streamed:
                    await exchange.start_stream(headers)
                await add({"role": "assistant", "content": ""})
            elif not isinstance(event, Summary):
                parts.append(event)
                if isinstance(event, CallPiece) and event.is_last:
                    calls += 1
                else:
                    await add(_delta(event, calls))
    assert isinstance(event, Summary)
    reason = "tool_calls" if calls and event.finish_reason == "stop" else event.finish_reason
    await add({}, reason, devices=event.devices)
    if is_streamed:
        if wants_usage:
            await send([], _usage(event))
        return None
    message = _whole_message(parts)
    choices = [{"index": 0, "message": message, "finish_reason": reason, "logprobs": None}]
    whole = {"object": "chat.completion", "choices": choices, "usage": _usage(event)}
    return json_response(head | whole | {"devices": event.devices}, headers)
