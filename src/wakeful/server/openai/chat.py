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
from wakeful.text.tool_calls import ToolCall, ToolCallReader

# Known fields, and the only values of them that can be honoured.
_SUPPORTED_VALUES: dict[str, tuple[object, ...]] = {
    "n": (1,),
    "logprobs": (False,),
    "top_logprobs": (0,),
    "frequency_penalty": (0,),
    "presence_penalty": (0,),
    "logit_bias": ({},),
    "response_format": ({"type": "text"},),
    "tool_choice": ("auto", "none"),
    "modalities": (["text"],),
    "functions": ([],),
    "audio": (),
}
_ROLES = "system", "developer", "user", "assistant", "tool"


def _function(tool_or_call: object) -> Any:
    fields = tool_or_call if isinstance(tool_or_call, dict) else {}
    return member(fields, "function", dict, is_required=True)


def _message(message: object) -> dict[str, Any]:
    """Check a message, and give it the shape that chat templates expect."""
    if not isinstance(message, dict) or message.get("role") not in _ROLES:
        raise invalid("messages", f"a message needs one of the roles {', '.join(_ROLES)}")
    message = {name: value for name, value in message.items() if value is not None}
    for call in member(message, "tool_calls", list):
        member(_function(call), "name", str, is_required=True)
    return message | {"role": "system" if message["role"] == "developer" else message["role"]}


def _parse_arguments(messages: list[dict[str, Any]]) -> None:
    """Templates expect a call's arguments as an object. Text that is not JSON stays text."""
    calls = (call for message in messages for call in message.get("tool_calls", ()))
    functions = list(map(_function, calls))
    texts = [member(function, "arguments", str) or "{}" for function in functions]
    check_value_count(*texts)
    for function, text in zip(functions, texts, strict=True):
        with suppress(RefusalError):
            function["arguments"] = parse_json(text)


def _request(body: dict[str, Any]) -> tuple[ChatRequest, list[str]]:
    """Check a request's body, and return the request and the names of its tools."""
    for name, values in _SUPPORTED_VALUES.items():
        if body.get(name) not in (None, *values):
            allowed = " or ".join(map(json.dumps, values)) or "null"
            raise invalid(name, f"{name} is supported only as {allowed}")
    options = {name: body.get(name) for name in (*SAMPLING, "stop", "max_tokens")}
    if body.get("max_completion_tokens") is not None:
        options["max_tokens"] = body["max_completion_tokens"]
    if type(options["seed"]) is int:
        options["seed"] %= 1 << 64
    tools = [] if body.get("tool_choice") == "none" else member(body, "tools", list)
    functions = list(map(_function, tools))
    options |= {"tools": tools, "template_variables": member(body, "chat_template_kwargs", dict)}
    messages = list(map(_message, member(body, "messages", list, is_required=True)))
    _parse_arguments(messages)
    request = ChatRequest(member(body, "model", str, is_required=True), messages, options)
    return request, [member(function, "name", str, is_required=True) for function in functions]


def _call(call: ToolCall) -> dict[str, Any]:
    return {"id": f"call_{uuid.uuid4().hex[:24]}", "type": "function", "function": call._asdict()}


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
    request, tools = await exchange.daemon.workers.run_sized(exchange.body_bytes, _request, body)
    wants_usage = member(member(body, "stream_options", dict), "include_usage", bool)
    head: dict[str, Any] = {"id": f"chatcmpl-{uuid.uuid4().hex}", "created": int(time.time())}
    reader = ToolCallReader(tools)
    pieces: list[str] = []

    async def send(choices: list[Any], usage: object = None, **more: Any) -> None:
        chunk = {**head, "object": "chat.completion.chunk", "choices": choices, **more}
        await exchange.emit(chunk | {"usage": usage} if wants_usage else chunk)

    async def add(delta: dict[str, Any], reason: str | None = None, **more: Any) -> None:
        pieces.append(delta.get("content", ""))
        if is_streamed and delta != {"content": ""}:
            await send([{"index": 0, "delta": delta, "finish_reason": reason}], **more)

    async with exchange.daemon.chat(request) as events:
        async for event in events:
            if isinstance(event, Choice):
                head["model"] = event.model
                headers = choice_header(event)
                if is_streamed:
                    await exchange.start_stream(headers)
                await add({"role": "assistant", "content": ""})
            elif isinstance(event, str):
                await add({"content": reader.add(event)})
    assert isinstance(event, Summary)
    rest, found = reader.finish()
    calls = list(map(_call, found[:1] if body.get("parallel_tool_calls") is False else found))
    await add({"content": rest})
    for index, call in enumerate(calls):
        await add({"tool_calls": [{"index": index, **call}]})
    reason = "tool_calls" if calls else event.finish_reason
    await add({}, reason, devices=event.devices)
    if is_streamed:
        if wants_usage:
            await send([], _usage(event))
        return None
    message: dict[str, Any] = {"role": "assistant", "content": "".join(pieces)}
    if calls:
        message |= {"content": message["content"].strip() or None, "tool_calls": calls}
    choices = [{"index": 0, "message": message, "finish_reason": reason, "logprobs": None}]
    whole = {"object": "chat.completion", "choices": choices, "usage": _usage(event)}
    return json_response(head | whole | {"devices": event.devices}, headers)
