"""Piper's voices. Its library is GPL, and so comes only with the `voice` extra."""

import os
from importlib.util import find_spec

from wakeful.errors import OptionError
from wakeful.voice.piper.downloads import language_of, locate_voice
from wakeful.voice.protocol import Synthesizer, VoiceCard


def check_installed() -> None:
    if not all(find_spec(module) for module in ("piper", "onnx", "onnxruntime")):
        raise OptionError("speaking needs the voice extra: pip install 'wakeful[voice]'")


def load(name: str, threads: int, download_dir: str | os.PathLike[str] | None) -> Synthesizer:
    check_installed()
    network = locate_voice(name, download_dir)
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # read when it is imported, and it may report then
    from wakeful.voice.piper.synthesis import PiperVoice

    return PiperVoice(network, threads, download_dir)


def card(name: str) -> VoiceCard:
    return VoiceCard(language_of(name), "Piper", "https://github.com/OHF-Voice/piper1-gpl")
