"""Transcriptions and translations: OpenAI's, and our own, which has every option and event."""

import math
from collections.abc import AsyncIterator
from contextlib import aclosing, asynccontextmanager
from typing import Any, BinaryIO

from starlette.datastructures import FormData, UploadFile
from starlette.responses import PlainTextResponse, Response

from wakeful.client import wire
from wakeful.defaults import TEMPERATURES
from wakeful.server import limits
from wakeful.server.exchange import Exchange, json_response
from wakeful.server.refusals import invalid, parse_object
from wakeful.speech.languages import CLOSING_MARKS, OPENING_MARKS, language_name
from wakeful.speech.output.writers import FORMATS, make_writer
from wakeful.speech.transcript import Segment, Transcript

_FORMATS = "json", "text", "srt", "vtt", "verbose_json"
_SEGMENT_FIELDS = "start end text tokens temperature avg_logprob compression_ratio no_speech_prob"
_PUNCTUATION = OPENING_MARKS + CLOSING_MARKS


class _Form:
    def __init__(self, data: FormData) -> None:
        self._data = data
        if not isinstance(upload := data.get("file"), UploadFile):
            raise invalid("file", "the audio must be uploaded as the multipart part `file`")
        self.file: BinaryIO = upload.file
        self.model = self.text("model")
        if not self.model:
            raise invalid("model", "a model is required; whisper-1 names the loaded one")

    def text(self, name: str) -> str:
        return "".join(self.texts(name)[-1:])

    def texts(self, name: str) -> list[str]:
        return [
            v for key in (name, f"{name}[]") for v in self._data.getlist(key) if isinstance(v, str)
        ]


@asynccontextmanager
async def _form_of(exchange: Exchange, fields: int) -> AsyncIterator[_Form]:
    """A large upload is spooled to a file that has no name, and so cannot be left behind."""
    sizes = {"max_fields": fields, "max_part_size": limits.FORM_BYTES // fields}
    if not exchange.request.headers.get("content-type", "").startswith("multipart/form-data"):
        raise invalid(None, "the body must be multipart/form-data")
    async with exchange.request.form(max_files=1, **sizes) as data:
        yield _Form(data)


def _options(form: _Form, task: str) -> dict[str, Any]:
    for name in ("include", "known_speaker_names", "known_speaker_references"):
        if form.texts(name):
            raise invalid(name, f"{name} is not supported")
    try:
        first = float(form.text("temperature") or 0)
    except ValueError:
        first = math.nan
    if not 0 <= first <= 1:
        raise invalid("temperature", "temperature must be a number from 0 to 1")
    return {
        "task": task,
        "language": form.text("language") or None,
        "languages": form.texts("languages"),
        "initial_prompt": form.text("prompt") or None,
        "vocabulary": form.texts("keywords"),
        "temperature": [first, *(higher for higher in TEMPERATURES if higher > first)],
    }


def _rendered(transcript: Transcript, format: str) -> str:
    writer = make_writer(format)
    return "".join(map(writer.add, transcript.segments)) + writer.finish(transcript)


def _verbose(transcript: Transcript, task: str, granularities: list[str]) -> dict[str, Any]:
    language = "en" if task == "translate" else transcript.language or "en"
    body: dict[str, Any] = {"task": task, "language": language_name(language)}
    body["duration"] = transcript.duration
    if granularities != ["word"]:
        body["segments"] = [
            {"id": index, "seek": round(100 * fields["window_start"])}
            | {name: fields[name] for name in _SEGMENT_FIELDS.split()}
            for index, fields in enumerate(map(wire.encode, transcript.segments))
        ]
    if "word" in granularities:
        body["words"] = [
            {
                "word": w.word.strip(f" {_PUNCTUATION}") or w.word.strip(),
                "start": w.start,
                "end": w.end,
            }
            for segment in transcript.segments
            for w in segment.words
        ]
    return body


async def openai_audio(exchange: Exchange, task: str) -> Response | None:
    async with _form_of(exchange, limits.FORM_FIELDS) as form:
        format, granularities = (
            form.text("response_format") or "json",
            form.texts("timestamp_granularities"),
        )
        is_streamed = form.text("stream").lower() in ("true", "1")
        if format not in (offered := _FORMATS[:2] if is_streamed else _FORMATS):
            raise invalid("response_format", f"response_format must be one of {', '.join(offered)}")
        if granularities and (format != "verbose_json" or set(granularities) - {"word", "segment"}):
            raise invalid("timestamp_granularities", "word and segment need verbose_json")
        options = _options(form, task) | {"word_timestamps": "word" in granularities}
        async with aclosing(exchange.daemon.transcribe(form.model, form.file, options)) as events:
            await anext(events)
            if is_streamed:
                await exchange.start_stream()
            is_first = True
            async for result in events:
                if is_streamed and isinstance(result, Segment):
                    delta, is_first = result.text.lstrip() if is_first else result.text, False
                    await exchange.emit({"type": "transcript.text.delta", "delta": delta})
    assert isinstance(result, Transcript)
    if is_streamed:
        await exchange.emit({"type": "transcript.text.done", "text": result.text})
        return None
    if format in ("text", "srt", "vtt"):
        return PlainTextResponse(
            f"{result.text}\n" if format == "text" else _rendered(result, format)
        )
    body = _verbose(result, task, granularities) if format == "verbose_json" else {}
    usage = {"type": "duration", "seconds": math.ceil(result.duration)}
    return json_response(body | {"text": result.text, "usage": usage, "devices": result.devices})


async def own_transcribe(exchange: Exchange) -> None:
    """`formats` names the files that the last event is to hold."""
    async with _form_of(exchange, 2 + len(FORMATS)) as form:
        options, formats = parse_object(form.text("options") or "{}"), set(form.texts("formats"))
        list(map(make_writer, formats))  # refuses an unknown one before the work
        async with aclosing(exchange.daemon.transcribe(form.model, form.file, options)) as events:
            await anext(events)
            await exchange.start_stream()
            async for event in events:
                await exchange.emit(wire.encode(event))
    if formats and isinstance(event, Transcript):
        await exchange.emit({"type": "files", **{name: _rendered(event, name) for name in formats}})
