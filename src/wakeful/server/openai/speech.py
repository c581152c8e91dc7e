"""`POST /v1/audio/speech`."""

import base64
from typing import Annotated, Literal

from msgspec import Meta, Struct

from wakeful import defaults
from wakeful.audio.encoding import FORMATS, stream_sound
from wakeful.errors import OptionError
from wakeful.server import limits
from wakeful.server.exchange import Exchange
from wakeful.server.names import means_voice_model
from wakeful.server.refusals import invalid, unknown_model
from wakeful.server.validation import parse_choice, validated
from wakeful.voice.clauses import sentences
from wakeful.voice.reading import check_text, spoken

_USAGE = {"input_tokens": 0, "output_tokens": 0, "total_tokens": 0}  # a voice has no tokens


class _CustomVoice(Struct, frozen=True):
    id: str = ""


class _SpeechBody(Struct):
    model: str
    input: str
    voice: str | _CustomVoice = ""
    speed: Annotated[float, Meta(ge=defaults.MIN_SPEED, le=defaults.MAX_SPEED)] = 1.0
    response_format: str = ""
    stream_format: Literal["audio", "sse"] = "audio"


async def speak(exchange: Exchange) -> None:
    daemon, body = exchange.daemon, validated(await exchange.json(), _SpeechBody)
    if (loaded := daemon.settings.voice) and not means_voice_model(body.model, loaded):
        raise unknown_model(body.model, [loaded])
    kind = FORMATS[parse_choice("response_format", body.response_format, FORMATS, "mp3")]
    is_events = body.stream_format == "sse"
    try:
        await daemon.workers.run(check_text, body.input, limits.SPEECH_CHARACTERS)
    except OptionError as error:
        raise invalid("input", str(error)) from None
    voice = await daemon.voice_named(body.voice if isinstance(body.voice, str) else body.voice.id)

    encoded = stream_sound(spoken(voice, sentences(body.input), body.speed), voice.rate, kind)
    if is_events:
        await exchange.start_stream()
    async for data in daemon.workers.pulled(encoded):
        if data and is_events:
            audio = base64.b64encode(data).decode()
            await exchange.emit({"type": "speech.audio.delta", "audio": audio})
        elif data:
            await exchange.send_bytes(data, kind.media_type)
    if is_events:
        await exchange.emit({"type": "speech.audio.done", "usage": _USAGE})
    else:
        await exchange.send_bytes(b"", kind.media_type, is_last=True)
