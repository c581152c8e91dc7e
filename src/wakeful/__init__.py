"""Fast speech recognition on your own machine."""

from typing import TYPE_CHECKING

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

if TYPE_CHECKING:
    from wakeful.api import Transcriber
else:

    def __getattr__(name: str) -> type:
        # The engine is loaded on first use, so that `wakeful --help` does without NumPy.
        if name == "Transcriber":
            from wakeful.api import Transcriber

            return Transcriber
        raise AttributeError(f"module 'wakeful' has no attribute {name!r}")


__version__ = "0.1.0"
__all__ = [
    "AudioError",
    "DeviceError",
    "ModelError",
    "OptionError",
    "Segment",
    "StorageError",
    "Transcriber",
    "Transcript",
    "WakefulError",
    "WakefulWarning",
    "Word",
]
