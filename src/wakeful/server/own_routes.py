"""The /wakeful routes, which have every option and event. They are framed as OpenAI's are."""

from dataclasses import replace
from typing import Any, BinaryIO

from msgspec import Struct
from starlette.responses import PlainTextResponse, Response

from wakeful.client import wire
from wakeful.recognizers.advice import advice
from wakeful.recognizers.options import parse_options
from wakeful.server import limits
from wakeful.server.exchange import Exchange, json_response
from wakeful.server.forms import Form, read_form
from wakeful.server.openai.chat import choice_header
from wakeful.server.openai.diarized import known_speakers_of
from wakeful.server.openai.transcriptions import model_of
from wakeful.server.parsing import check_option_sizes, parse_object
from wakeful.server.refusals import invalid
from wakeful.server.router import ChatRequest, ModelChoice
from wakeful.server.validation import JsonObject, validated
from wakeful.speech.languages import language_name
from wakeful.speech.options import Options
from wakeful.speech.output.writers import SubtitleStyle, Writer, make_writer, rendered
from wakeful.speech.transcript import Transcript
from wakeful.text.options import ChatOptions
from wakeful.text.parts import AudioPiece
from wakeful.text.reply import Summary

_MAX_NAME_CHARACTERS = 255  # of a recording, which RTTM repeats on every line


def _options(form: Form) -> Options:
    options = parse_object(form.text("options") or "{}")
    form.fields.pop("options", None)  # it may be large
    check_option_sizes(options)
    return replace(parse_options(options), known_speakers=known_speakers_of(form))


async def transcribe(exchange: Exchange) -> None:
    """Stream a recording's events, and last any advice, if the field `advice` asks for it."""
    daemon = exchange.daemon
    async with read_form(
        exchange, options=limits.OPTIONS_BYTES, known_speaker_references=limits.REFERENCES_BYTES
    ) as form:
        model, wants_advice = model_of(form), form.boolean("advice")
        options = await daemon.workers.run_sized(form.size, _options, form)
        async with daemon.transcribe(model, form.file, options) as events:
            await exchange.start_stream()
            async for event in events:
                await exchange.emit(wire.encode(event))
    if wants_advice and isinstance(event, Transcript) and (message := advice(event, options)):
        await exchange.emit({"type": "advice", "message": message})


async def abilities(exchange: Exchange) -> Response:
    """The speech model's languages, and whether it can translate and time its words."""
    transcriber = await exchange.daemon.speech_model(wire.OPENAI_SPEECH_ALIAS)

    names = {code: language_name(code).title() for code in transcriber.recognizer.traits.languages}
    can = {
        "translates": transcriber.honours(parse_options({"task": "translate"})),
        "times_words": transcriber.honours(Options(word_timestamps=True)),
    }
    return json_response({"languages": names, **can})


async def render(exchange: Exchange) -> Response:
    """Write a transcript that the page has kept. The file has its events, one a line."""
    async with read_form(exchange) as form:
        style = SubtitleStyle(subtitle_style=form.text("subtitle_style") or "plain")
        writer = make_writer(form.text("format"), style, form.text("name")[:_MAX_NAME_CHARACTERS])
        workers = exchange.daemon.workers
        run = workers.run_large if exchange.body_bytes > limits.SMALL_REQUEST_BYTES else workers.run
        return PlainTextResponse(await run(_rendered, form.file, writer))


def _rendered(file: BinaryIO, writer: Writer) -> str:
    try:
        *_, transcript = wire.decode(map(parse_object, file.read().splitlines()))
        if isinstance(transcript, Transcript):
            return rendered(transcript, writer)
    except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError):
        pass  # a field is missing, or of another type
    raise invalid("file", "the file is not a transcript's events")


class _OwnChatBody(Struct):
    model: str
    messages: Any = None
    options: JsonObject = {}


async def chat(exchange: Exchange) -> None:
    body = validated(await exchange.json(), _OwnChatBody)
    workers = exchange.daemon.workers
    options = await workers.run_sized(exchange.body_bytes, ChatOptions.from_json, body.options)
    async with exchange.daemon.chat(ChatRequest(body.model, body.messages, options)) as events:
        async for event in events:
            if isinstance(event, ModelChoice):
                await exchange.start_stream(choice_header(event))
            elif isinstance(event, Summary):
                await exchange.emit(wire.encode(event))
            elif not isinstance(event, AudioPiece):
                await exchange.emit(wire.encode_part(event))
