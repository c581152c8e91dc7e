"""Wakeful."""

import os

import wakeful
from benchmarks.adapters import Settings, Transcribe

CONSTRUCTOR_KEYS = ("precision", "device", "batch_size", "draft_model", "speaker_model")
VARIABLES = {"isa": "WAKEFUL_ISA", "disable": "WAKEFUL_DISABLE"}


def export_variables(settings: Settings) -> Settings:
    """Puts in the environment those that are given there, and returns the rest."""
    os.environ |= {VARIABLES[key]: value for key, value in settings.items() if key in VARIABLES}
    return {key: value for key, value in settings.items() if key not in VARIABLES}


def load(model: str, threads: int, beam_size: int | None, settings: Settings) -> Transcribe:
    settings = export_variables(settings)
    construction = {key: value for key, value in settings.items() if key in CONSTRUCTOR_KEYS}
    decoding = {key: value for key, value in settings.items() if key not in CONSTRUCTOR_KEYS}
    if beam_size:
        decoding.setdefault("beam_size", beam_size)
    transcriber = wakeful.Transcriber(model, threads=threads, **construction)
    return lambda path, language: (
        transcriber.transcribe(path, **{"language": language} | decoding).text
    )
