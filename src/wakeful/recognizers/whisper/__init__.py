"""Whisper: its features, tokens, search, fallback, word times and options."""

import re

from wakeful.recognizers.family import Family
from wakeful.recognizers.whisper.options import WhisperOptions
from wakeful.speech.languages import ALL_CODES

_ENGLISH_ONLY = re.compile(r"\.en$|^distil-(whisper/|large)")
_SIZES = ("base", "tiny", "small", "medium")
_SHORT_NAMES = {
    **{name: f"openai/whisper-{name}" for size in _SIZES for name in (size, f"{size}.en")},
    "large-v1": "openai/whisper-large",
    "large-v2": "openai/whisper-large-v2",
    "large-v3": "openai/whisper-large-v3",
    "large": "openai/whisper-large-v3",
    "large-v3-turbo": "openai/whisper-large-v3-turbo",
    "turbo": "openai/whisper-large-v3-turbo",
    **{
        f"distil-{name}": f"distil-whisper/distil-{name}"
        for name in ("small.en", "medium.en", "large-v2", "large-v3", "large-v3.5")
    },
}

FAMILY = Family(
    name="Whisper",
    author="OpenAI",
    url="https://github.com/openai/whisper",
    short_names=_SHORT_NAMES,
    options=WhisperOptions,
    likely_languages=lambda name: ["en"] if _ENGLISH_ONLY.search(name) else ALL_CODES,
    recognizer="wakeful.recognizers.whisper.recognizer:WhisperRecognizer",
    accurate_model="turbo",
)
