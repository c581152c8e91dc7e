"""Small random Whisper checkpoints, in the shapes and layouts that real ones come in."""

import json

import ml_dtypes
import numpy as np
from safetensors.numpy import save_file

from benchmarks.shapes import write_whisper_tokenizer
from support import op_table
from wakeful.models import whisper

DTYPES = {"f32": np.float32, "f16": np.float16, "bf16": ml_dtypes.bfloat16}
# The id of the end token, the number of languages, and what differs from the usual shape.
FAMILIES = {
    "multilingual": (50257, 99, {}),
    "english": (50256, 99, {}),
    "v3": (50257, 100, {"num_mel_bins": 128}),
    "turbo": (50257, 100, {"num_mel_bins": 128, "encoder_layers": 3, "decoder_layers": 1}),
}


def write_checkpoint(folder, family="multilingual", dtype="f32", shards=1, seed=0, **changes):
    end, language_count, shape = FAMILIES[family]
    size = write_whisper_tokenizer(folder, end, language_count)
    config = {
        "model_type": "whisper",
        "d_model": 32,
        "num_mel_bins": 80,
        "vocab_size": size,
        "encoder_layers": 2,
        "encoder_attention_heads": 2,
        "encoder_ffn_dim": 48,
        "max_source_positions": 1500,
        "decoder_layers": 2,
        "decoder_attention_heads": 4,
        "decoder_ffn_dim": 80,
        "max_target_positions": 448,
    }
    config |= shape | changes
    (folder / "config.json").write_text(json.dumps(config))

    sizes, rng, arrays = (
        whisper.WhisperConfig.from_json(config, ""),
        np.random.default_rng(seed),
        {},
    )
    for graph in (
        whisper.encoder(sizes),
        whisper.cross_keys(sizes),
        whisper.decoder(sizes, end, ()),
    ):
        arrays |= op_table.random_arrays(rng, graph)
    save_weights(folder, {name: a.astype(DTYPES[dtype]) for name, a in arrays.items()}, shards)
    return folder


def save_weights(folder, arrays, shards=1):
    if shards == 1:
        return save_file(arrays, folder / "model.safetensors", {"format": "pt"})
    files = [f"model-{index + 1:05}-of-{shards:05}.safetensors" for index in range(shards)]
    homes = {name: files[index % shards] for index, name in enumerate(arrays)}
    for file in files:
        own = {name: array for name, array in arrays.items() if homes[name] == file}
        save_file(own, folder / file, {"format": "pt"})
    index = {"metadata": {}, "weight_map": homes}
    return (folder / "model.safetensors.index.json").write_text(json.dumps(index))
