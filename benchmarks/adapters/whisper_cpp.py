"""whisper.cpp, through pywhispercpp."""

import ctypes
import sysconfig
from pathlib import Path

from benchmarks.adapters import Settings, Transcribe
from benchmarks.audio import read_samples

LIBRARIES = ("ggml-base", "ggml-cpu", "ggml", "whisper")  # each needs those before it


def load(model: str, threads: int, beam_size: int | None, settings: Settings) -> Transcribe:
    _preload_libraries()
    from pywhispercpp.model import Model

    decoding = {"greedy": {"best_of": 1}, "print_progress": False} | settings
    context = {"use_gpu": False, "flash_attn": decoding.pop("flash_attn")}
    if beam_size:
        decoding["beam_search"] = {"beam_size": beam_size, "patience": -1.0}
    engine = Model(
        model,
        params_sampling_strategy=1 if beam_size else 0,
        redirect_whispercpp_logs_to=None,
        context_params=context,
        n_threads=threads,
        **decoding,
    )

    def transcribe(path: str, language: str | None) -> str:
        segments = engine.transcribe(read_samples(path), language=language or "auto")
        return " ".join(segment.text for segment in segments)

    return transcribe


def _preload_libraries() -> None:
    """Built from source, the extension looks for its libraries in pip's deleted build folder."""
    for name in LIBRARIES:
        for library in Path(sysconfig.get_path("platlib")).glob(f"lib{name}.so.?"):
            ctypes.CDLL(str(library))
