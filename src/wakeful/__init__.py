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
# command is ready for Ctrl-C at once. Even `typing` takes a while.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from wakeful.api.language_model import LanguageModel
    from wakeful.api.transcriber import Transcriber
    from wakeful.speech.transcript import Segment, Transcript, Word
    from wakeful.text.reply import Reply
else:
    _MODULES = {
        "LanguageModel": "api.language_model",
        "Reply": "text.reply",
        "Segment": "speech.transcript",
        "Transcriber": "api.transcriber",
        "Transcript": "speech.transcript",
        "Word": "speech.transcript",
    }

    def __getattr__(name: str) -> type:
        if name not in _MODULES:
            raise AttributeError(f"module 'wakeful' has no attribute {name!r}")
        return getattr(import_module(f"wakeful.{_MODULES[name]}"), name)

    def __dir__() -> list[str]:
        return [*globals(), *_MODULES]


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
