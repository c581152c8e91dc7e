"""openai-whisper on the CPU."""

import torch
import whisper

from benchmarks.adapters import Settings, Transcribe
from benchmarks.audio import read_samples


def load(model: str, threads: int, beam_size: int | None, settings: Settings) -> Transcribe:
    torch.set_num_threads(threads)
    engine = whisper.load_model(model, device="cpu")
    decoding = {"beam_size": beam_size} | settings

    # Given a path, it would start an ffmpeg process, which is slower and may not be installed.
    def transcribe(path: str, language: str | None) -> str:
        return engine.transcribe(read_samples(path), **{"language": language} | decoding)["text"]

    return transcribe
