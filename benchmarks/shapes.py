"""Checkpoints with a real model's shape and random weights, for timing alone."""

import json
from pathlib import Path

import ml_dtypes
import numpy as np
from safetensors.numpy import save_file

from benchmarks.workspace import build_once, progress, work_folder
from wakeful.models import language, whisper
from wakeful.models.config import ModelConfig
from wakeful.speech.languages import ALL_CODES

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


def _whisper(width: int, encoder_layers: int, decoder_layers: int, mel_bins: int) -> dict:
    sizes = {"d_model": width, "num_mel_bins": mel_bins, "vocab_size": 51866}
    sizes |= {"max_source_positions": 1500, "max_target_positions": 448}
    for side, layers in (("encoder", encoder_layers), ("decoder", decoder_layers)):
        sizes |= {f"{side}_layers": layers, f"{side}_ffn_dim": 4 * width}
        sizes[f"{side}_attention_heads"] = width // 64
    return {"model_type": "whisper", **sizes}


SHAPES |= {"base": _whisper(512, 6, 6, 80), "large-v3-turbo": _whisper(1280, 32, 4, 128)}
# For trying a benchmark out.
SHAPES["toy-whisper"] = _whisper(64, 1, 1, 80)
SHAPES["toy-qwen"] = SHAPES["qwen1.5-1.8b"] | {
    "hidden_size": 64,
    "num_hidden_layers": 1,
    "vocab_size": 999,
}


def write_whisper_tokenizer(folder: Path, end: int, languages: int) -> int:
    """Of made-up words. Returns the vocabulary's size."""
    codes = ["en", *sorted(set(ALL_CODES) - {"en", "yue"}), "yue"][:languages]
    names = ["endoftext", "startoftranscript", *codes, "translate", "transcribe", "startoflm"]
    names += ["startofprev", "nospeech" if languages == 100 else "nocaptions", "notimestamps"]
    pieces = {"Ġ": 0} | {f"Ġw{token}": token for token in range(1, end)}
    added = [{"content": f"<|{name}|>", "id": token} for token, name in enumerate(names, end)]
    tokenizer = {"model": {"vocab": pieces, "merges": []}, "added_tokens": added}
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
    return end + len(names) + 1501


def _tensors(name: str) -> set:
    if SHAPES[name]["model_type"] != "whisper":
        return set(language.describe(ModelConfig(SHAPES[name], name)).graph.tensors)
    config = whisper.WhisperConfig.from_json(SHAPES[name], name)
    graphs = whisper.encoder(config), whisper.cross_keys(config), whisper.decoder(config, 1, ())
    return {tensor for graph in graphs for tensor in graph.tensors}


def random_checkpoint(name: str) -> Path:
    def write(folder: Path) -> None:
        progress(f"making random weights in the shape of {name} ...")
        rng, arrays = np.random.default_rng(0), {}
        for tensor in sorted(_tensors(name), key=lambda tensor: tensor.name):
            values = 0.02 * rng.standard_normal(tensor.shape, np.float32) + ("norm" in tensor.name)
            arrays[tensor.name] = values.astype(ml_dtypes.bfloat16)
        folder.mkdir()
        if SHAPES[name]["model_type"] == "whisper":
            write_whisper_tokenizer(folder, 50257, 100)
        save_file(arrays, folder / "model.safetensors", {"format": "pt"})
        (folder / "config.json").write_text(json.dumps(SHAPES[name]))

    return build_once(work_folder() / "models" / "random" / name, write)
