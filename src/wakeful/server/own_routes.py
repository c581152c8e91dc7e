"""The /wakeful routes, which have every option and event. They are framed as OpenAI's are."""

from wakeful.client import wire
from wakeful.server.exchange import Exchange
from wakeful.server.openai.chat import choice_header
from wakeful.server.openai.transcriptions import read_upload, rendered
from wakeful.server.refusals import invalid, member, parse_object
from wakeful.server.router import ChatRequest, Choice
from wakeful.speech.output.writers import FORMATS, make_writer
from wakeful.speech.transcript import Transcript
from wakeful.text.chat_model import CHAT_OPTIONS


async def transcribe(exchange: Exchange) -> None:
    """Stream a recording's events, and last the files that the field `formats` names."""
    async with read_upload(exchange, max_fields=2 + len(FORMATS)) as form:
        options = parse_object(form.text("options") or "{}")
        writers = {name: make_writer(name) for name in set(form.texts("formats"))}
        async with exchange.daemon.transcribe(form.model, form.file, options) as events:
            await exchange.start_stream()
            async for event in events:
                await exchange.emit(wire.encode(event))
    if writers and isinstance(event, Transcript):
        files = {name: rendered(event, writer) for name, writer in writers.items()}
        await exchange.emit({"type": "files", **files})


async def chat(exchange: Exchange) -> None:
    body = await exchange.json()
    options = member(body, "options", dict)
    if unknown := set(options).difference(CHAT_OPTIONS):
        raise invalid("options", f"unknown option {min(unknown)!r}")
    model = member(body, "model", str, is_required=True)
    async with exchange.daemon.chat(ChatRequest(model, body.get("messages"), options)) as events:
        async for event in events:
            if isinstance(event, Choice):
                await exchange.start_stream(choice_header(event))
            elif isinstance(event, str):
                await exchange.emit({"type": "text", "text": event})
            else:
                await exchange.emit(wire.encode(event))
