"""`POST /v1/audio/speech`."""

import base64
from typing import Any

from wakeful import defaults
from wakeful.arguments import number
from wakeful.audio.encoding import FORMATS, stream_sound
from wakeful.errors import OptionError
from wakeful.server import limits
from wakeful.server.exchange import Exchange
from wakeful.server.names import means_voice_model
from wakeful.server.refusals import invalid, member, unknown_model
from wakeful.voice.clauses import sentences
from wakeful.voice.reading import check_text, spoken

_USAGE = {"input_tokens": 0, "output_tokens": 0, "total_tokens": 0}  # a voice has no tokens


def _choice(body: dict[str, Any], name: str, choices: list[str], default: str) -> str:
    if (chosen := member(body, name, str) or default) not in choices:
        raise invalid(name, f"{name} must be one of {', '.join(choices)}")
    return str(chosen)


def _speed(body: dict[str, Any]) -> float:
    given = 1 if body.get("speed") is None else body["speed"]
    try:
        return float(number("speed", given, float, defaults.MIN_SPEED, defaults.MAX_SPEED))
    except OptionError as error:
        raise invalid("speed", str(error)) from None


def _voice_name(body: dict[str, Any]) -> str:
    given = body.get("voice")
    return str(member(given, "id", str) if isinstance(given, dict) else member(body, "voice", str))


async def speak(exchange: Exchange) -> None:
    daemon, body = exchange.daemon, await exchange.json()
    model, loaded = member(body, "model", str, is_required=True), daemon.settings.voice
    if loaded and not means_voice_model(model, loaded):
        raise unknown_model(model, [loaded])
    text, speed = member(body, "input", str, is_required=True), _speed(body)
    kind = FORMATS[_choice(body, "response_format", list(FORMATS), "mp3")]
    is_events = _choice(body, "stream_format", ["audio", "sse"], "audio") == "sse"
    try:
        await daemon.workers.run(check_text, text, limits.SPEECH_CHARACTERS)
    except OptionError as error:
        raise invalid("input", str(error)) from None
    voice = await daemon.voice_named(_voice_name(body))

    encoded = stream_sound(spoken(voice, sentences(text), speed), voice.rate, kind)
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
