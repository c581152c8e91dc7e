"""Fast speech recognition and small language models on your own machine."""

from importlib import import_module

from wakeful import threads  # noqa: F401  (now, so that it acts after the program's exit handlers)
from wakeful.errors import (
    AudioError,
    DeviceError,
    ModelError,
    OptionError,
    StorageError,
    WakefulError,
    WakefulWarning,
)

# The rest is loaded on first use, so that `wakeful --help` does without NumPy, and so that the
# command is ready for Ctrl-C at once. Editors and type checkers read `__init__.pyi` instead.
_MODULES = {
    "Final": "speech.live.events",
    "LanguageModel": "api.language_model",
    "Reply": "text.reply",
    "Segment": "speech.results",
    "SpeakerTurn": "speakers.turns",
    "SpeechStarted": "speech.live.events",
    "SpeechStopped": "speech.live.events",
    "Transcriber": "api.transcriber",
    "Transcript": "speech.transcript",
    "Untranscribed": "speech.results",
    "UntranscribedAudio": "speech.live.events",
    "Voice": "api.voice",
    "Word": "speech.results",
    "Words": "speech.live.events",
}


def __getattr__(name: str) -> object:
    if name not in _MODULES:
        raise AttributeError(f"module 'wakeful' has no attribute {name!r}")
    return getattr(import_module(f"wakeful.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return [*globals(), *_MODULES]


__version__ = "0.1.0"
__all__ = [
    "AudioError",
    "DeviceError",
    "ModelError",
    "OptionError",
    "StorageError",
    "WakefulError",
    "WakefulWarning",
]
__all__ += _MODULES
