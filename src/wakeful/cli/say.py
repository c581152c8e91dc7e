"""`wakeful say`."""

import sys
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from wakeful import defaults
from wakeful.arguments import number
from wakeful.audio.encoding import FORMATS, SoundFormat, write_sound
from wakeful.audio.playback import Loudspeaker
from wakeful.cli.opening import open_voice
from wakeful.cli.piped_text import piped_text
from wakeful.errors import AudioError, OptionError
from wakeful.files import atomic_write
from wakeful.graph.structure import Floats
from wakeful.voice.clauses import sentences
from wakeful.voice.reading import check_text, spoken

_MAX_AHEAD_SECONDS = 20  # of sound that waits in memory to be played


def run(**flags: Any) -> None:
    speed = number("speed", flags["speed"], float, defaults.MIN_SPEED, defaults.MAX_SPEED)
    output: Path | None = flags["output"]
    kind = _format_of(output) if output else None
    text = _text(flags["text"])
    if output and kind:
        with atomic_write(output) as file:
            voice = open_voice(flags)
            write_sound(spoken(voice, sentences(text), speed), voice.rate, kind, file)
    else:
        with _loudspeaker() as loudspeaker:
            voice = open_voice(flags)
            _play(spoken(voice, sentences(text), speed), voice.rate, loudspeaker)


def _format_of(path: Path) -> SoundFormat:
    if not (kind := FORMATS.get(path.suffix.lower().removeprefix("."))):
        suffixes = ", ".join(f".{name}" for name in FORMATS)
        raise OptionError(f"{path} has no known format's suffix; use one of {suffixes}")
    return kind


def _text(given: str | None) -> str:
    if given is None and sys.stdin.isatty():
        raise OptionError("there is nothing to say: give some text, or pipe it in")
    text = piped_text() if given is None or given == "-" else given
    check_text(text)
    return text


def _loudspeaker() -> Loudspeaker:
    try:
        return Loudspeaker()
    except AudioError as error:
        raise AudioError(f"{error}; or write a file with -o") from error


def _play(blocks: Iterable[Floats], rate: int, loudspeaker: Loudspeaker) -> None:
    sound_ends = 0.0  # on the monotonic clock
    for block in blocks:
        loudspeaker.play(block, rate)
        now = time.monotonic()
        sound_ends = max(sound_ends, now) + len(block) / rate
        time.sleep(max(0, sound_ends - now - _MAX_AHEAD_SECONDS))
    loudspeaker.wait()
