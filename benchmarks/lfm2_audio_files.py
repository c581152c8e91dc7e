"""An LFM2.5-Audio checkpoint's small files: its published settings, and a tokenizer of bytes."""

import json
import os
import subprocess
from pathlib import Path

from tokenizers import Tokenizer, decoders, models, pre_tokenizers

from benchmarks.environments import NO_TELEMETRY, REPOSITORY
from benchmarks.shapes import SHAPES
from benchmarks.workspace import BenchmarkError

PEER_VARIABLE = "WAKEFUL_LIQUID_AUDIO"

PUBLISHED = {
    "architectures": ["Lfm2AudioForConditionalGeneration"],
    "codebooks": 8,
    "tie_audio_embeddings": False,
    "semantic_codebook_factor": 100,
    "codebook_weight": "log",
    "interleaved_n_text": 6,
    "interleaved_n_audio": 12,
    "preprocessor": {
        "sample_rate": 16000,
        "normalize": "per_feature",
        "window_size": 0.025,
        "window_stride": 0.01,
        "window": "hann",
        "features": 128,
        "n_fft": 512,
        "log": True,
        "frame_splicing": 1,
        "dither": 1e-5,
        "pad_to": 0,
        "pad_value": 0.0,
    },
    "encoder": {
        "feat_in": 128,
        "feat_out": -1,
        "n_layers": 17,
        "d_model": 512,
        "subsampling": "dw_striding",
        "subsampling_factor": 8,
        "subsampling_conv_channels": 256,
        "causal_downsampling": False,
        "reduction": None,
        "reduction_position": None,
        "reduction_factor": 1,
        "ff_expansion_factor": 4,
        "self_attention_model": "rel_pos",
        "n_heads": 8,
        "att_context_size": [-1, -1],
        "xscaling": False,
        "untie_biases": True,
        "pos_emb_max_len": 5000,
        "conv_kernel_size": 9,
        "conv_norm_type": "batch_norm",
        "conv_context_size": None,
        "dropout": 0.1,
        "dropout_pre_encoder": 0.1,
        "dropout_emb": 0,
        "dropout_att": 0.1,
    },
    "lfm": SHAPES["lfm2-1.2b"] | {"eos_token_id": 7},
    "depthformer": {"layers": 6, "dim": 1024, "tie": True},
    # This is the config.json of its own folder.
    "audio_detokenizer": {
        "model_type": "lfm2",
        "hidden_size": 512,
        "block_ff_dim": 3328,
        "num_hidden_layers": 8,
        "layer_types": ["conv", *["conv", "sliding_attention"] * 3, "conv"],
        "num_attention_heads": 16,
        "num_key_value_heads": 8,
        "sliding_window": 30,
        "output_size": 1282,
        "max_position_embeddings": 128000,
        "vocab_size": 65536,
        "norm_eps": 1e-5,
        "rope_theta": 1e6,
    },
}
_CONTROLS = {1: "startoftext", 6: "im_start", 7: "im_end", 128: "audio_start", 130: "text_end"}
_TEMPLATE = (
    "{{ bos_token }}{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n"
    "{% endfor %}{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)


def changed(config: dict, **changes: object) -> dict:
    """A section's changes are made within it."""
    return config | {n: config[n] | v if isinstance(v, dict) else v for n, v in changes.items()}


def write_small_files(folder: Path, config: dict) -> None:
    (folder / "audio_detokenizer").mkdir(parents=True)
    config = dict(config)
    (folder / "audio_detokenizer/config.json").write_text(
        json.dumps(config.pop("audio_detokenizer"))
    )
    (folder / "config.json").write_text(json.dumps(config))
    pieces = sorted(pre_tokenizers.ByteLevel.alphabet())
    for token, name in _CONTROLS.items():
        pieces.insert(token, f"<|{name}|>")
    pieces += (f"Ġw{token}" for token in range(len(pieces), config["lfm"]["vocab_size"]))
    codec = Tokenizer(models.BPE({piece: token for token, piece in enumerate(pieces)}, []))
    codec.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    codec.decoder = decoders.ByteLevel()
    codec.add_special_tokens([pieces[token] for token in _CONTROLS])
    codec.save(str(folder / "tokenizer.json"))
    settings = {"bos_token": pieces[1], "eos_token": pieces[7], "chat_template": _TEMPLATE}
    settings["tokenizer_class"] = "PreTrainedTokenizerFast"
    (folder / "tokenizer_config.json").write_text(json.dumps(settings))


def run_peer(*arguments: object) -> str:
    """Run `benchmarks.liquid_audio_peer`, and return what it prints."""
    if not (python := os.environ.get(PEER_VARIABLE)):
        raise BenchmarkError(f"{PEER_VARIABLE} must name a Python that has liquid-audio")
    command = [python, "-m", "benchmarks.liquid_audio_peer", *map(str, arguments)]
    variables = os.environ | NO_TELEMETRY | {"PYTHONPATH": ""}
    done = subprocess.run(command, cwd=REPOSITORY, env=variables, capture_output=True, text=True)
    if done.returncode:
        raise BenchmarkError(f"liquid-audio failed:\n{done.stderr[-3000:]}")
    return done.stdout
