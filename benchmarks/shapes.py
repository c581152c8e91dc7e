"""Checkpoints with a real model's shape and random weights, for timing alone."""

import json
from pathlib import Path

import ml_dtypes
import numpy as np
from safetensors.numpy import save_file

from benchmarks.workspace import build_once, progress, work_folder
from wakeful.models import language
from wakeful.models.language.settings import Settings

SHAPES = {
    "qwen1.5-1.8b": {
        "model_type": "qwen2",
        "hidden_size": 2048,
        "intermediate_size": 5504,
        "num_hidden_layers": 24,
        "num_attention_heads": 16,
        "num_key_value_heads": 16,
        "vocab_size": 151936,
        "max_position_embeddings": 32768,
        "rms_norm_eps": 1e-6,
        "rope_theta": 1e6,
    },
    "lfm2-1.2b": {
        "model_type": "lfm2",
        "hidden_size": 2048,
        "block_ff_dim": 12288,
        "num_hidden_layers": 16,
        "full_attn_idxs": [2, 5, 8, 10, 12, 14],
        "conv_L_cache": 3,
        "num_attention_heads": 32,
        "num_key_value_heads": 8,
        "vocab_size": 65536,
        "max_position_embeddings": 128000,
        "norm_eps": 1e-5,
        "rope_theta": 1e6,
    },
}


def random_checkpoint(name: str) -> Path:
    def write(folder: Path) -> None:
        progress(f"making random weights in the shape of {name} ...")
        rng, arrays = np.random.default_rng(0), {}
        for tensor in language.describe(Settings(SHAPES[name], name)).graph.tensors:
            values = 0.02 * rng.standard_normal(tensor.shape, np.float32) + ("norm" in tensor.name)
            arrays[tensor.name] = values.astype(ml_dtypes.bfloat16)
        folder.mkdir()
        save_file(arrays, folder / "model.safetensors", {"format": "pt"})
        (folder / "config.json").write_text(json.dumps(SHAPES[name]))

    return build_once(work_folder() / "models" / "random" / name, write)
