"""Loads a voice on this machine."""

import os

from wakeful import defaults
from wakeful.voice.downloads import locate_voice
from wakeful.voice.piper import PiperVoice
from wakeful.voice.protocol import Voice


def load_voice(
    name: str | None = None,
    threads: int | None = None,
    download_dir: str | os.PathLike[str] | None = None,
) -> Voice:
    return PiperVoice(locate_voice(name or defaults.VOICE, download_dir), threads or 2)
