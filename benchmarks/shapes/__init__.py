"""Checkpoints with a real model's shape and random weights, for timing alone.

The speech models write made-up words at the rate of speech, so a whole job does the real work.
"""

import json
from pathlib import Path

import ml_dtypes
from safetensors.numpy import save_file

from benchmarks.shapes.configs import SHAPES
from benchmarks.shapes.noise import Arrays, random_arrays
from benchmarks.shapes.parakeet import make_parakeet
from benchmarks.shapes.whisper import make_whisper, write_whisper_tokenizer
from benchmarks.workspace import build_once, progress, work_folder
from wakeful.models import language
from wakeful.models.config import ModelConfig

__all__ = ["SHAPES", "is_speech", "random_checkpoint", "write_whisper_tokenizer"]

_SPEECH_MAKERS = {"parakeet_tdt": make_parakeet, "whisper": make_whisper}


def is_speech(name: str) -> bool:
    return SHAPES[name]["model_type"] in _SPEECH_MAKERS


def _make_language_model(name: str, folder: Path) -> Arrays:
    graph = language.describe(ModelConfig(SHAPES[name], name)).graph
    return random_arrays(graph.tensors, ml_dtypes.bfloat16)


def random_checkpoint(name: str) -> Path:
    def write(folder: Path) -> None:
        progress(f"making random weights in the shape of {name} ...")
        folder.mkdir()
        make = _SPEECH_MAKERS.get(SHAPES[name]["model_type"], _make_language_model)
        save_file(make(name, folder), folder / "model.safetensors", {"format": "pt"})
        (folder / "config.json").write_text(json.dumps(SHAPES[name]))

    return build_once(work_folder() / "models" / "made-up" / name, write)
