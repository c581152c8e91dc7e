"""Fast speech recognition and small language models on your own machine."""

from importlib import import_module
from typing import TYPE_CHECKING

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
from wakeful.speech.transcript import Segment, Transcript, Word
from wakeful.text.reply import Reply

if TYPE_CHECKING:
    from wakeful.api.language_model import LanguageModel
    from wakeful.api.transcriber import Transcriber
else:

    def __getattr__(name: str) -> type:
        # The engine is loaded on first use, so that `wakeful --help` does without NumPy.
        modules = {"LanguageModel": "language_model", "Transcriber": "transcriber"}
        if name not in modules:
            raise AttributeError(f"module 'wakeful' has no attribute {name!r}")
        return getattr(import_module(f"wakeful.api.{modules[name]}"), name)


__version__ = "0.1.0"
__all__ = [
    "AudioError",
    "DeviceError",
    "LanguageModel",
    "ModelError",
    "OptionError",
    "Reply",
    "Segment",
    "StorageError",
    "Transcriber",
    "Transcript",
    "WakefulError",
    "WakefulWarning",
    "Word",
]
