"""The /wakeful routes, which have every option and event. They are framed as OpenAI's are."""

from typing import Any

from wakeful.client import wire
from wakeful.server import limits
from wakeful.server.exchange import Exchange
from wakeful.server.forms import Form, read_form
from wakeful.server.openai.chat import choice_header
from wakeful.server.openai.transcriptions import model_of, rendered
from wakeful.server.parsing import check_field_size, parse_object
from wakeful.server.refusals import invalid, member
from wakeful.server.router import ChatRequest, Choice
from wakeful.speech.output.writers import make_writer
from wakeful.speech.transcript import Transcript
from wakeful.text.chat_model import CHAT_OPTIONS, Summary
from wakeful.text.parts import Spoken


def _options(form: Form) -> dict[str, Any]:
    options = parse_object(form.text("options") or "{}")
    form.fields.pop("options", None)  # it may be large
    if len(options) > limits.FORM_FIELDS:
        raise invalid("options", f"there are over {limits.FORM_FIELDS:,} options")
    for name, value in options.items():
        check_field_size("an option's name", name)
        if name != "vocabulary" or not isinstance(value, list):  # which has limits of its own
            check_field_size(name, value)
    return options


async def transcribe(exchange: Exchange) -> None:
    """Stream a recording's events, and last the files that the field `formats` names."""
    daemon = exchange.daemon
    async with read_form(exchange, options=limits.OPTIONS_BYTES) as form:
        model = model_of(form)
        options = await daemon.workers.run_sized(form.held_bytes, _options, form)
        writers = {name: make_writer(name) for name in set(form.texts("formats"))}
        async with daemon.transcribe(model, form.file, options) as events:
            await exchange.start_stream()
            async for event in events:
                await exchange.emit(wire.encode(event))
    if writers and isinstance(event, Transcript):
        files = {n: await daemon.workers.run(rendered, event, w) for n, w in writers.items()}
        await exchange.emit({"type": "files", **files})


async def chat(exchange: Exchange) -> None:
    body = await exchange.json()
    options = member(body, "options", dict)
    if unknown := set(options).difference(CHAT_OPTIONS):
        raise invalid("options", f"unknown option {min(unknown)!r}")
    model = member(body, "model", str, is_required=True)
    wants_parts = member(body, "parts", bool)  # other clients take any other event for the summary
    async with exchange.daemon.chat(ChatRequest(model, body.get("messages"), options)) as events:
        async for event in events:
            if isinstance(event, Choice):
                await exchange.start_stream(choice_header(event))
            elif isinstance(event, str):
                await exchange.emit({"type": "text", "text": event})
            elif isinstance(event, Summary):
                await exchange.emit(wire.encode(event))
            elif wants_parts and not isinstance(event, Spoken):
                await exchange.emit(wire.encode_part(event))
