"""Parakeet TDT: its tokens, languages and decoding."""

from wakeful.recognizers.family import Family
from wakeful.speech.options import Options

_CODES = "bg cs da de el en es et fi fr hr hu it lt lv mt nl pl pt ro ru sk sl sv uk"
LANGUAGES = tuple(_CODES.split())

FAMILY = Family(
    name="Parakeet",
    author="NVIDIA",
    url="https://huggingface.co/nvidia/parakeet-tdt-0.6b-v3",
    short_names={
        "parakeet": "nvidia/parakeet-tdt-0.6b-v3",
        "parakeet-ultra": "moondream/parakeet-ultra",
    },
    options=Options,
    likely_languages=lambda _: LANGUAGES,
    recognizer="wakeful.recognizers.parakeet.recognizer:ParakeetRecognizer",
    poor_logprob=-0.15,
    accurate_model="parakeet",
)
