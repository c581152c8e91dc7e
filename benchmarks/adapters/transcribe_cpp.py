"""Parakeet on transcribe.cpp, which is built on ggml."""

import os

import transcribe_cpp

from benchmarks.adapters import Settings, Transcribe
from benchmarks.audio import read_windows


def load(model: str, threads: int, beam_size: int | None, settings: Settings) -> Transcribe:
    transcribe_cpp.set_log_callback(None)
    if not settings["flash_attn"]:
        os.environ["TRANSCRIBE_NO_FLASH"] = "1"
    engine = transcribe_cpp.Model(f"{model}/{settings['format']}.gguf", backend="cpu")
    session = engine.session(n_threads=threads)

    def transcribe(path: str, language: str | None) -> str:
        windows = read_windows(path, settings["window"])
        return " ".join(session.run(window, timestamps="none").text for window in windows)

    return transcribe
