"""OpenAI's chat completions."""

import time
import uuid
from contextlib import suppress
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct
from starlette.responses import Response

from wakeful.server.exchange import Exchange, json_response
from wakeful.server.parsing import check_value_count, parse_json
from wakeful.server.refusals import RefusalError, invalid
from wakeful.server.router import ChatRequest, ModelChoice
from wakeful.server.validation import JsonObject, refuse_unsupported, validated
from wakeful.text.messages import ROLES
from wakeful.text.options import ChatOptions
from wakeful.text.parts import (
    CallPiece,
    Reasoning,
    ReplyPart,
    ToolCall,
    whole_calls,
    whole_reasoning,
)
from wakeful.text.reply import Summary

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
_PENALTIES = "repetition_penalty", "frequency_penalty", "presence_penalty"
_SAMPLING = "temperature", "top_k", "top_p", "min_p", *_PENALTIES, "seed"
_PASSED_ON = *_SAMPLING, "max_tokens", "reasoning_effort", "parallel_tool_calls"
_ANY_OBJECT = {"type": "object"}


class Function(Struct):
    name: str
    arguments: str = ""  # of a call


class _ToolOrCall(Struct):
    function: Function


class _MessageCalls(Struct):
    tool_calls: list[JsonObject] = []


class _ResponseFormat(Struct, frozen=True):
    type: Annotated[
        Literal["text", "json_object", "json_schema"], Meta(title="response_format")
    ] = "text"
    json_schema: JsonObject | None = None
    schema: Any = None  # not OpenAI's; it goes with json_object


class _StreamOptions(Struct, frozen=True):
    include_usage: bool = False


class _ChatBody(Struct):
    """`ChatOptions` checks the other fields, and the model checks the messages' content."""

    model: str
    messages: list[JsonObject]
    stream: bool = False
    stream_options: _StreamOptions = _StreamOptions()
    stop: str | list[Any] = []
    tools: list[Any] = []
    tool_choice: Any = None
    response_format: _ResponseFormat = _ResponseFormat()
    chat_template_kwargs: JsonObject = {}


def _messages(given: list[JsonObject]) -> list[JsonObject]:
    """Check the messages, and give them the shape that chat templates expect."""
    if any(message.get("role") not in ROLES for message in given):
        raise invalid("messages", f"a message needs one of the roles {', '.join(ROLES)}")
    calls = [call for message in given for call in validated(message, _MessageCalls).tool_calls]
    # Templates expect a call's arguments as an object. Text that is not JSON stays text.
    texts = [validated(call, _ToolOrCall).function.arguments or "{}" for call in calls]
    check_value_count(*texts)
    for call, text in zip(calls, texts, strict=True):
        with suppress(RefusalError):
            call["function"]["arguments"] = parse_json(text)
    return [{name: value for name, value in m.items() if value is not None} for m in given]


def _schema(format: _ResponseFormat) -> object:
    if format.type == "json_object":
        return _ANY_OBJECT if format.schema is None else format.schema
    if format.type == "text":
        return None
    if format.json_schema is None:
        raise invalid("json_schema", "json_schema must be an object")
    return format.json_schema.get("schema", _ANY_OBJECT)


def _parse(body: JsonObject) -> tuple[_ChatBody, ChatRequest]:
    refuse_unsupported(body, _SUPPORTED_VALUES)
    fields = validated(body, _ChatBody)
    for tool in fields.tools if fields.tool_choice != "none" else ():
        validated(tool if isinstance(tool, dict) else {}, _ToolOrCall)
    options = {name: body.get(name) for name in _PASSED_ON}
    if body.get("max_completion_tokens") is not None:
        options["max_tokens"] = body["max_completion_tokens"]
    if type(options["seed"]) is int:
        options["seed"] %= 1 << 64
    # Other servers take -1 for no limit, and pass over an empty stop.
    stops = [fields.stop] if isinstance(fields.stop, str) else fields.stop
    options |= {
        "max_tokens": None if options["max_tokens"] == -1 else options["max_tokens"],
        "top_k": 0 if options["top_k"] == -1 else options["top_k"],
        "stop": [stop for stop in stops if stop != ""],
        "tools": fields.tools,
        "tool_choice": None if fields.tool_choice == "" else fields.tool_choice,
        "json_schema": _schema(fields.response_format),
        "template_variables": fields.chat_template_kwargs,
    }
    messages = _messages(fields.messages)
    return fields, ChatRequest(fields.model, messages, ChatOptions.from_json(options))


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


def choice_header(choice: ModelChoice) -> dict[str, str]:
    return {"x-wakeful-choice": choice.reason}


async def complete_chat(exchange: Exchange) -> Response | None:
    body = await exchange.json()
    fields, request = await exchange.daemon.workers.run_sized(exchange.body_bytes, _parse, body)
    is_streamed, wants_usage = fields.stream, fields.stream_options.include_usage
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
            if isinstance(event, ModelChoice):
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
