"""Chat completions: OpenAI's, and our own, which takes `LanguageModel.chat`'s options."""

import json
import time
import uuid
from contextlib import aclosing, suppress
from typing import Any

from starlette.responses import Response

from wakeful.client import wire
from wakeful.server.exchange import Exchange, json_response
from wakeful.server.refusals import invalid, member
from wakeful.server.router import ChatRequest, Choice
from wakeful.text.chat_model import CHAT_OPTIONS, SAMPLING, Summary
from wakeful.text.tool_calls import ToolCall, ToolCallReader

# Known fields, and the only values of them that can be honoured.
_NEUTRAL: dict[str, tuple[object, ...]] = {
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


def _message(message: object) -> dict[str, Any]:
    """As chat templates expect it."""
    if not isinstance(message, dict) or message.get("role") not in _ROLES:
        raise invalid("messages", f"a message needs one of the roles {', '.join(_ROLES)}")
    message = {name: value for name, value in message.items() if value is not None}
    for call in member(message, "tool_calls", list):
        function = member(call if isinstance(call, dict) else {}, "function", dict, True)
        member(function, "name", str, is_required=True)
        with suppress(ValueError, RecursionError):
            function["arguments"] = json.loads(member(function, "arguments", str) or "{}")
    return message | {"role": "system" if message["role"] == "developer" else message["role"]}


def _question(body: dict[str, Any]) -> tuple[ChatRequest, list[str]]:
    """And the names of its tools."""
    for name, neutral in _NEUTRAL.items():
        if body.get(name) not in (None, *neutral):
            allowed = " or ".join(map(json.dumps, neutral)) or "null"
            raise invalid(name, f"{name} is supported only as {allowed}")
    options = {name: body.get(name) for name in (*SAMPLING, "stop", "max_tokens")}
    if body.get("max_completion_tokens") is not None:
        options["max_tokens"] = body["max_completion_tokens"]
    if type(options["seed"]) is int:
        options["seed"] %= 1 << 64
    tools = [] if body.get("tool_choice") == "none" else member(body, "tools", list)
    functions = [member(t if isinstance(t, dict) else {}, "function", dict, True) for t in tools]
    options |= {"tools": tools, "template_variables": member(body, "chat_template_kwargs", dict)}
    messages = list(map(_message, member(body, "messages", list, is_required=True)))
    question = ChatRequest(member(body, "model", str, is_required=True), messages, options)
    return question, [member(function, "name", str, is_required=True) for function in functions]


def _call(call: ToolCall) -> dict[str, Any]:
    return {"id": f"call_{uuid.uuid4().hex[:24]}", "type": "function", "function": call._asdict()}


def _usage(summary: Summary) -> dict[str, Any]:
    return {
        "prompt_tokens": summary.prompt_tokens,
        "completion_tokens": summary.generated_tokens,
        "total_tokens": summary.prompt_tokens + summary.generated_tokens,
        "prompt_tokens_details": {"cached_tokens": summary.cached_tokens},
    }


async def openai_chat(exchange: Exchange) -> Response | None:
    body = await exchange.json()
    is_streamed, (question, tools) = member(body, "stream", bool), _question(body)
    wants_usage = member(member(body, "stream_options", dict), "include_usage", bool)
    head: dict[str, Any] = {"id": f"chatcmpl-{uuid.uuid4().hex}", "created": int(time.time())}
    reader, pieces = ToolCallReader(tools), list[str]()

    async def send(choices: list[Any], usage: object = None, **more: Any) -> None:
        chunk = {**head, "object": "chat.completion.chunk", "choices": choices, **more}
        await exchange.emit(chunk | {"usage": usage} if wants_usage else chunk)

    async def add(delta: dict[str, Any], reason: str | None = None, **more: Any) -> None:
        pieces.append(delta.get("content", ""))
        if is_streamed and delta != {"content": ""}:
            await send([{"index": 0, "delta": delta, "finish_reason": reason}], **more)

    async with aclosing(exchange.daemon.answer(question)) as items:
        async for item in items:
            if isinstance(item, Choice):
                head["model"], why = item.model, item.reason
                if is_streamed:
                    await exchange.start_stream(x_wakeful_choice=why)
                await add({"role": "assistant", "content": ""})
            elif isinstance(item, str):
                await add({"content": reader.add(item)})
    assert isinstance(item, Summary)
    rest, found = reader.finish()
    calls = list(map(_call, found[:1] if body.get("parallel_tool_calls") is False else found))
    await add({"content": rest})
    for index, call in enumerate(calls):
        await add({"tool_calls": [{"index": index, **call}]})
    await add({}, reason := "tool_calls" if calls else item.finish_reason, devices=item.devices)
    if is_streamed:
        if wants_usage:
            await send([], _usage(item))
        return None
    message: dict[str, Any] = {"role": "assistant", "content": "".join(pieces)}
    if calls:
        message |= {"content": message["content"].strip() or None, "tool_calls": calls}
    choices = [{"index": 0, "message": message, "finish_reason": reason, "logprobs": None}]
    whole = {"object": "chat.completion", "choices": choices, "usage": _usage(item)}
    return json_response(head | whole | {"devices": item.devices}, x_wakeful_choice=why)


async def own_chat(exchange: Exchange) -> None:
    body = await exchange.json()
    if unknown := set(options := member(body, "options", dict)) - set(CHAT_OPTIONS):
        raise invalid("options", f"unknown option {min(unknown)!r}")
    question = ChatRequest(
        member(body, "model", str, is_required=True), body.get("messages"), options
    )
    async with aclosing(exchange.daemon.answer(question)) as items:
        async for item in items:
            if isinstance(item, Choice):
                await exchange.start_stream(x_wakeful_choice=item.reason)
            elif isinstance(item, str):
                await exchange.emit({"type": "text", "text": item})
            else:
                await exchange.emit(wire.encode(item))
