"""Parakeet TDT as Q8_0 and BF16 files for transcribe.cpp, which runs every convolution in f32."""

import json
import re
import sys
from pathlib import Path

import gguf
import numpy as np
from numpy.typing import NDArray
from safetensors.numpy import load_file

# Patterns in the hub's tensor names and what transcribe.cpp has for them, replaced in this order.
RENAMES = {
    r"encoder\.subsampling\.layers": "enc.pre_encode.conv",
    r"encoder\.subsampling\.linear": "enc.pre_encode.out",
    r"encoder\.layers": "enc.blocks",
    r"feed_forward": "ff",
    r"self_attn?": "attn",
    r"relative_k_proj": "linear_pos",
    r"\bo_proj": "linear_out",
    r"\b([qkv])_proj": r"linear_\1",
    r"bias_([uv])": r"pos_bias_\1",
    r"wise_conv": "wise",
    r"conv\.norm": "conv.bn",
    r"encoder_projector": "joint.enc",
    r"decoder\.decoder_projector": "joint.pred",
    r"joint\.head": "joint.out",
    r"decoder\.embedding": "pred.embed",
    r"decoder\.lstm\.weight_ih_l(\d)": r"pred.lstm.\1.Wx",
    r"decoder\.lstm\.weight_hh_l(\d)": r"pred.lstm.\1.Wh",
    r"decoder\.lstm\.bias_ih_l(\d)": r"pred.lstm.\1.bias",
}


def read_settings(checkpoint: Path) -> dict[str, object]:
    config = _read_json(checkpoint / "config.json")
    encoder = config["encoder_config"]
    mel = _read_json(checkpoint / "processor_config.json")["feature_extractor"]
    return {
        "parakeet.encoder.n_layers": encoder["num_hidden_layers"],
        "parakeet.encoder.d_model": encoder["hidden_size"],
        "parakeet.encoder.n_heads": encoder["num_attention_heads"],
        "parakeet.encoder.d_ff": encoder["intermediate_size"],
        "parakeet.encoder.conv_kernel": encoder["conv_kernel_size"],
        "parakeet.encoder.subsampling_factor": encoder["subsampling_factor"],
        "parakeet.encoder.subsampling_channels": encoder["subsampling_conv_channels"],
        "parakeet.encoder.pos_emb_max_len": encoder["max_position_embeddings"],
        "parakeet.encoder.use_bias": encoder["attention_bias"],
        "parakeet.encoder.xscaling": encoder["scale_input"],
        "parakeet.predictor.hidden": config["decoder_hidden_size"],
        "parakeet.predictor.n_layers": config["num_decoder_layers"],
        "parakeet.predictor.vocab": config["vocab_size"],
        "parakeet.joint.hidden": config["decoder_hidden_size"],
        "parakeet.joint.num_extra_outputs": len(config["durations"]),
        "parakeet.joint.activation": config["hidden_act"],
        "parakeet.tdt.durations": config["durations"],
        "parakeet.tdt.max_symbols": config["max_symbols_per_step"],
        "frontend.type": "mel",
        "frontend.num_mels": mel["feature_size"],
        "frontend.sample_rate": mel["sampling_rate"],
        "frontend.n_fft": mel["n_fft"],
        "frontend.win_length": mel["win_length"],
        "frontend.hop_length": mel["hop_length"],
        "frontend.window": "hann",
        "frontend.normalize": "per_feature",
        "frontend.dither": 0.0,
        "frontend.pre_emphasis": mel["preemphasis"],
        "frontend.f_min": 0.0,
        "frontend.f_max": mel["sampling_rate"] / 2,
    }


def read_tensors(checkpoint: Path) -> dict[str, NDArray[np.float32]]:
    shards = checkpoint.glob("model*.safetensors")
    tensors = {name: values for shard in shards for name, values in load_file(shard).items()}
    return {
        _rename(name): values + tensors[name.replace("_ih", "_hh")] if "bias_ih" in name else values
        for name, values in tensors.items()
        if "bias_hh" not in name and "num_batches_tracked" not in name
    }


def _rename(name: str) -> str:
    for old, new in RENAMES.items():
        name = re.sub(old, new, name)
    return name


def _read_json(path: Path) -> dict:
    return json.loads(path.read_text(encoding="utf-8"))


def write(checkpoint: Path, target: Path, format: gguf.GGMLQuantizationType) -> None:
    writer = gguf.GGUFWriter(target, "parakeet")
    for key, value in read_settings(checkpoint).items():
        kind = gguf.GGUFValueType.get_type(value)
        unsigned = kind == gguf.GGUFValueType.INT32
        writer.add_key_value(f"stt.{key}", value, gguf.GGUFValueType.UINT32 if unsigned else kind)
    ids = _read_json(checkpoint / "tokenizer.json")["model"]["vocab"]
    writer.add_tokenizer_model("bpe")
    writer.add_token_list([*sorted(ids, key=ids.get), "<blank>"])
    writer.add_unk_token_id(ids["<unk>"])
    writer.add_uint32("tokenizer.ggml.blank_token_id", len(ids))
    for name, values in read_tensors(checkpoint).items():
        if values.ndim == 2 and "pos_bias" not in name:
            writer.add_tensor(name, gguf.quantize(values, format), raw_dtype=format)
        else:
            writer.add_tensor(name, values)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def convert(checkpoint: Path, target: Path) -> None:
    target.mkdir()
    for name in ("Q8_0", "BF16"):
        write(checkpoint, target / f"{name}.gguf", gguf.GGMLQuantizationType[name])


if __name__ == "__main__":
    convert(*map(Path, sys.argv[1:]))
