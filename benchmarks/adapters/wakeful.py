"""Wakeful."""

import wakeful
from benchmarks.adapters import Settings, Transcribe

CONSTRUCTOR_KEYS = ("precision", "device", "batch_size", "draft_model")


def load(model: str, threads: int, beam_size: int | None, settings: Settings) -> Transcribe:
    construction = {key: value for key, value in settings.items() if key in CONSTRUCTOR_KEYS}
    decoding = {key: value for key, value in settings.items() if key not in CONSTRUCTOR_KEYS}
    if beam_size:
        decoding.setdefault("beam_size", beam_size)
    transcriber = wakeful.Transcriber(model, threads=threads, **construction)
    return lambda path, language: (
        transcriber.transcribe(path, **{"language": language} | decoding).text
    )
