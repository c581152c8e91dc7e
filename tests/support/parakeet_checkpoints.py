"""Small random Parakeet checkpoints, with the tensor names and shapes that transformers saves."""

import json
import zlib

import numpy as np
from tokenizers import Tokenizer, decoders, models, pre_tokenizers

from support.media import load_clip
from support.whisper_checkpoints import DTYPES, save_weights
from wakeful.graph.protocols import Scratch

LETTERS = "abcdefghijklmnopqrstuvwxyz" + "бвгджзиклмнптя" + "βγδεζηθλμπ"
MERGES = [*(("▁", letter) for letter in "abstwвдпδπ"), ("h", "e"), ("▁t", "he"), ("▁д", "я")]
PIECES = ["<unk>", "<pad>", "▁", *".,?'", *LETTERS, *map("".join, MERGES), "<blank>"]
BLANK = len(PIECES) - 1

_ENCODER = {
    "model_type": "parakeet_encoder",
    "hidden_size": 32,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "intermediate_size": 48,
    "conv_kernel_size": 9,
    "num_mel_bins": 128,
    "subsampling_conv_channels": 8,
    "attention_bias": False,
    "convolution_bias": False,
    "scale_input": False,
}
# What differs from the usual shape: in the encoder, and in the rest.
VARIANTS = {
    "v3": ({}, {}),
    "biased": ({"attention_bias": True, "convolution_bias": True, "scale_input": True}, {}),
    "other-size": (
        {
            "hidden_size": 42,
            "num_hidden_layers": 3,
            "num_attention_heads": 6,
            "conv_kernel_size": 5,
            "num_mel_bins": 80,
            "subsampling_conv_channels": 5,
            "convolution_bias": True,
        },
        {"decoder_hidden_size": 17, "num_decoder_layers": 1, "durations": [0, 1, 2]},
    ),
}
# Larger weights make the tokens depend on the sound, and on the tokens before them.
_GAINS = {"encoder.subsampling.layers": 3, "encoder_projector": 3}
_GAINS |= {"decoder.embedding": 8, "decoder.lstm": 2, "decoder.decoder_projector": 8}


def _layer(name, *shape, bias=True):
    return {f"{name}.weight": shape} | ({f"{name}.bias": shape[:1]} if bias else {})


def _encoder_shapes(config):
    width, inner = config["hidden_size"], config["intermediate_size"]
    heads, channels = config["num_attention_heads"], config["subsampling_conv_channels"]
    shapes = _layer("subsampling.linear", width, channels * config["num_mel_bins"] // 8)
    for number in (0, 2, 3, 5, 6):
        kernel = (channels, 1, 1) if number in (3, 6) else (1, 3, 3)
        shapes |= _layer(f"subsampling.layers.{number}", channels, *kernel)
    block, bias = {}, config["attention_bias"]
    for name in ("feed_forward1", "feed_forward2"):
        block |= _layer(f"{name}.linear1", inner, width, bias=bias)
        block |= _layer(f"{name}.linear2", width, inner, bias=bias)
    for part in "qkvo":
        block |= _layer(f"self_attn.{part}_proj", width, width, bias=bias)
    block |= _layer("self_attn.relative_k_proj", width, width, bias=False)
    block |= {f"self_attn.bias_{letter}": (heads, width // heads) for letter in "uv"}
    bias = config["convolution_bias"]
    block |= _layer("conv.pointwise_conv1", 2 * width, width, 1, bias=bias)
    block |= _layer("conv.depthwise_conv", width, 1, config["conv_kernel_size"], bias=bias)
    block |= _layer("conv.pointwise_conv2", width, width, 1, bias=bias)
    block |= _layer("conv.norm", width)
    block |= {f"conv.norm.running_{moment}": (width,) for moment in ("mean", "var")}
    for name in ("feed_forward1", "self_att", "conv", "feed_forward2", "out"):
        block |= _layer(f"norm_{name}", width)
    for index in range(config["num_hidden_layers"]):
        shapes |= {f"layers.{index}.{name}": shape for name, shape in block.items()}
    return {f"encoder.{name}": shape for name, shape in shapes.items()}


def _decoder_shapes(config):
    width, size = config["decoder_hidden_size"], config["vocab_size"]
    shapes = _layer("encoder_projector", width, config["encoder_config"]["hidden_size"])
    shapes |= _layer("decoder.embedding", size, width, bias=False)
    shapes |= _layer("decoder.decoder_projector", width, width)
    shapes |= _layer("joint.head", size + len(config["durations"]), width)
    for index in range(config["num_decoder_layers"]):
        for side in ("ih", "hh"):
            shapes[f"decoder.lstm.weight_{side}_l{index}"] = 4 * width, width
            shapes[f"decoder.lstm.bias_{side}_l{index}"] = (4 * width,)
    return shapes


def _random(name, shape, seed):
    values = np.random.default_rng([seed, zlib.crc32(name.encode())]).standard_normal(shape)
    if name.endswith("running_var"):
        return np.exp(values / 2)
    if len(shape) == 1:
        return values / (4 if name.startswith("encoder.") else 16) + name.endswith("weight")
    gain = next((gain for prefix, gain in _GAINS.items() if name.startswith(prefix)), 1)
    return gain * values / np.sqrt(np.prod(shape[1:]))


def _write_tokenizer(folder):
    vocabulary = {piece: token for token, piece in enumerate(PIECES)}
    tokenizer = Tokenizer(models.BPE(vocabulary, MERGES, unk_token="<unk>"))
    tokenizer.pre_tokenizer, tokenizer.decoder = pre_tokenizers.Metaspace(), decoders.Metaspace()
    tokenizer.save(str(folder / "tokenizer.json"))


def windows(*rows):
    """Speech that gives so many encoded rows, the last of each from less than its 80 ms."""
    clip = load_clip("sample")[16_000:]
    return [np.resize(np.roll(clip, 999 * count), 1280 * count - 300) for count in rows]


def emissions(network, encoded):
    """Each window's tokens, each with its row and its duration."""
    bias = np.zeros(network.config.vocabulary, np.float32)
    found = network.decode_all(encoded, [()] * len(encoded), bias, Scratch())
    return [[[one.token, one.row, one.duration] for one in window] for window in found]


def config_of(variant="v3", **changes):
    in_encoder, in_rest = VARIANTS[variant]
    config = {
        "model_type": "parakeet_tdt",
        "encoder_config": _ENCODER | in_encoder,
        "vocab_size": len(PIECES),
        "blank_token_id": BLANK,
        "pad_token_id": PIECES.index("<pad>"),
        "decoder_hidden_size": 24,
        "num_decoder_layers": 2,
        "durations": [0, 1, 2, 3, 4],
        "max_symbols_per_step": 10,
    }
    return config | in_rest | changes


def write_checkpoint(folder, variant="v3", dtype="f32", shards=1, seed=0, **changes):
    config = config_of(variant, **changes)
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "config.json").write_text(json.dumps(config))
    _write_tokenizer(folder)
    shapes = _encoder_shapes(config["encoder_config"]) | _decoder_shapes(config)
    arrays = {name: _random(name, shape, seed) for name, shape in shapes.items()}
    # No token is always ahead, the blank wins on some rows, and decoding seldom stays on a row.
    arrays["joint.head.weight"] -= arrays["joint.head.weight"].mean(axis=1, keepdims=True)
    arrays["joint.head.bias"][[config["blank_token_id"], config["vocab_size"]]] += 1.5, -1
    save_weights(folder, {name: a.astype(DTYPES[dtype]) for name, a in arrays.items()}, shards)
    return folder
