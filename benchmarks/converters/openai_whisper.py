"""A `.pt` file in openai-whisper's layout: the model's dimensions and its state dict."""

import json
import sys
from pathlib import Path

import torch
from safetensors.torch import load_file

# Pieces of the hub's tensor names and openai-whisper's, replaced in this order.
RENAMES = {
    "layers.": "blocks.",
    "self_attn_layer_norm": "attn_ln",
    "encoder_attn_layer_norm": "cross_attn_ln",
    "final_layer_norm": "mlp_ln",
    "encoder.layer_norm": "encoder.ln_post",
    "decoder.layer_norm": "decoder.ln",
    "self_attn": "attn",
    "encoder_attn": "cross_attn",
    "q_proj": "query",
    "k_proj": "key",
    "v_proj": "value",
    "out_proj": "out",
    "fc1": "mlp.0",
    "fc2": "mlp.2",
    "embed_tokens": "token_embedding",
    "embed_positions.weight": "positional_embedding",
}


def read_dimensions(checkpoint: Path) -> dict[str, int]:
    """In the order of whisper.cpp's file header."""
    config = json.loads((checkpoint / "config.json").read_text(encoding="utf-8"))
    return {
        "n_vocab": config["vocab_size"],
        "n_audio_ctx": config["max_source_positions"],
        "n_audio_state": config["d_model"],
        "n_audio_head": config["encoder_attention_heads"],
        "n_audio_layer": config["encoder_layers"],
        "n_text_ctx": config["max_target_positions"],
        "n_text_state": config["d_model"],
        "n_text_head": config["decoder_attention_heads"],
        "n_text_layer": config["decoder_layers"],
        "n_mels": config["num_mel_bins"],
    }


def read_state_dict(checkpoint: Path) -> dict[str, torch.Tensor]:
    return {
        _rename(name): tensor.float()
        for shard in sorted(checkpoint.glob("model*.safetensors"))
        for name, tensor in load_file(shard).items()
        if name != "proj_out.weight"  # tied to the token embedding
    }


def _rename(name: str) -> str:
    name = name.removeprefix("model.")
    for old, new in RENAMES.items():
        name = name.replace(old, new)
    return name


def convert(checkpoint: Path, target: Path) -> None:
    # f16, as OpenAI's own files are: the file's size counts towards the peak memory of loading.
    state = {name: tensor.half() for name, tensor in read_state_dict(checkpoint).items()}
    with target.open("wb") as file:
        torch.save({"dims": read_dimensions(checkpoint), "model_state_dict": state}, file)


if __name__ == "__main__":
    convert(*map(Path, sys.argv[1:]))
