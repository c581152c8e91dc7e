"""OpenAI's transcriptions and translations."""

import math
import re
from typing import Any

from starlette.responses import PlainTextResponse, Response

from wakeful.client import wire
from wakeful.defaults import TEMPERATURES
from wakeful.recognizers.options import parse_options
from wakeful.server import limits
from wakeful.server.exchange import Exchange, json_response
from wakeful.server.forms import Form, read_form
from wakeful.server.openai.diarized import NAMES, REFERENCES, DiarizedSegments, known_speakers_of
from wakeful.server.refusals import invalid
from wakeful.server.validation import parse_choice
from wakeful.speech.languages import CLOSING_MARKS, OPENING_MARKS, language_name
from wakeful.speech.options import Options
from wakeful.speech.output.writers import make_writer, rendered
from wakeful.speech.results import Segment
from wakeful.speech.transcript import Transcript

_FORMATS = "json", "text", "srt", "vtt", "verbose_json"
_DIARIZED = "diarized_json"
_SEGMENT_FIELDS = "start end text tokens temperature avg_logprob compression_ratio no_speech_prob"


def model_of(form: Form) -> str:
    if not form.texts("model"):
        alias = wire.OPENAI_SPEECH_ALIAS
        raise invalid("model", f"a model is required; {alias} names the loaded one")
    return form.text("model")


def _hotwords(form: Form) -> list[str]:
    """faster-whisper's free text as terms: between commas or lines if it has any, else words."""
    terms: list[str] = []
    for text in form.texts("hotwords"):
        parts = re.split(r"[,，、\n]", text.strip())
        terms += parts if len(parts) > 1 else text.split()
    return [term.strip() for term in terms if term.strip()]


def _options(form: Form, task: str, word_timestamps: bool, speakers: bool) -> Options:
    if form.texts("include"):
        raise invalid("include", "include is not supported")
    for name in (NAMES, REFERENCES, "speaker_count"):
        if form.texts(name) and not speakers:
            raise invalid(name, f"{name} needs the response_format {_DIARIZED}")
    try:
        speaker_count = int(form.text("speaker_count")) if form.text("speaker_count") else None
    except ValueError:
        raise invalid("speaker_count", "speaker_count must be a whole number") from None
    try:
        first = float(form.text("temperature") or 0)
    except ValueError:
        first = math.nan
    if not 0 <= first <= 1:
        raise invalid("temperature", "temperature must be a number from 0 to 1")
    given = {
        "task": task,
        "word_timestamps": word_timestamps,
        "speakers": speakers,
        "speaker_count": speaker_count,
        "known_speakers": known_speakers_of(form),
        "language": form.text("language") or None,
        "languages": form.texts("languages"),
        "initial_prompt": form.text("prompt") or None,
        "vocabulary": form.texts("keywords") + _hotwords(form),
        "vad": form.boolean("vad_filter", default=True),
        "temperature": [first, *(higher for higher in TEMPERATURES if higher > first)],
    }
    return parse_options(given)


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
        words = (word for segment in transcript.segments for word in segment.words)
        body["words"] = [{"word": _bare(w.word), "start": w.start, "end": w.end} for w in words]
    return body


def _bare(word: str) -> str:
    return word.strip(f" {OPENING_MARKS}{CLOSING_MARKS}") or word.strip()


async def transcribe(exchange: Exchange, task: str = "transcribe") -> Response | None:
    async with read_form(exchange, known_speaker_references=limits.REFERENCES_BYTES) as form:
        model = model_of(form)
        granularities = form.texts("timestamp_granularities")
        is_streamed = form.boolean("stream")
        offered = [*(_FORMATS[:2] if is_streamed else _FORMATS)]
        offered += [_DIARIZED] if task == "transcribe" else []
        format = parse_choice("response_format", form.text("response_format"), offered, "json")
        if granularities and (format != "verbose_json" or set(granularities) - {"word", "segment"}):
            raise invalid("timestamp_granularities", "word and segment need verbose_json")
        options = await exchange.daemon.workers.run_sized(
            form.size, _options, form, task, "word" in granularities, format == _DIARIZED
        )
        async with exchange.daemon.transcribe(model, form.file, options) as events:
            if is_streamed:
                await exchange.start_stream()
            is_first, diarized = True, DiarizedSegments(options)
            async for result in events:
                if is_streamed and isinstance(result, Segment):
                    text = result.text.lstrip() if is_first else result.text
                    is_first, delta = False, {"type": "transcript.text.delta", "delta": text}
                    if options.speakers:
                        segment = diarized.fields(result)
                        await exchange.emit(delta | {"segment_id": segment["id"]})
                        await exchange.emit(segment)
                    else:
                        await exchange.emit(delta)
    assert isinstance(result, Transcript)
    if is_streamed:
        await exchange.emit({"type": "transcript.text.done", "text": result.text})
        return None
    return await exchange.daemon.workers.run(
        _response, result, format, task, granularities, diarized
    )


def _response(
    result: Transcript, format: str, task: str, granularities: list[str], diarized: DiarizedSegments
) -> Response:
    if format == "text":
        return PlainTextResponse(f"{result.text}\n")
    if format in ("srt", "vtt"):
        return PlainTextResponse(rendered(result, make_writer(format)))
    body = _verbose(result, task, granularities) if format == "verbose_json" else {}
    if format == _DIARIZED:
        segments = list(map(diarized.fields, result.segments))
        body = {"task": task, "duration": result.duration, "segments": segments}
    usage = {"type": "duration", "seconds": math.ceil(result.duration)}
    body |= {"text": result.text, "usage": usage}
    return json_response(body | {"models": result.models, "devices": result.devices})
