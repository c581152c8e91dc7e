"""A Llama, Qwen2 or LFM2 checkpoint as Q8_0 and Q4_0 files, rounded by llama.cpp itself.

They hold no tokenizer, since the benchmark passes token ids.
"""

import json
import sys
from collections.abc import Callable
from pathlib import Path

import gguf
import ml_dtypes  # noqa: F401  (teaches NumPy bfloat16)
import numpy as np
from safetensors.numpy import load_file


def write_settings(writer: gguf.GGUFWriter, config: dict, tensors: dict[str, np.ndarray]) -> None:
    layers, key_heads = config["num_hidden_layers"], config["num_key_value_heads"]
    gate = next(
        t for name, t in tensors.items() if name.endswith(("gate_proj.weight", "w1.weight"))
    )
    writer.add_block_count(layers)
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(len(gate))
    writer.add_head_count(config["num_attention_heads"])
    if config["model_type"] == "lfm2":
        key_heads = [key_heads * (layer in config["full_attn_idxs"]) for layer in range(layers)]
        writer.add_shortconv_l_cache(config["conv_L_cache"])
    writer.add_head_count_kv(key_heads)
    writer.add_layer_norm_rms_eps(config.get("rms_norm_eps") or config["norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_vocab_size(config["vocab_size"])


def write_f16(
    source: Path, target: Path, write_tokenizer: Callable[[gguf.GGUFWriter], None]
) -> None:
    config = json.loads((source / "config.json").read_text())
    tensors = {n: t for file in source.glob("*.safetensors") for n, t in load_file(file).items()}
    kind, size = config["model_type"], config["hidden_size"] // config["num_attention_heads"]
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH[kind.upper()], config["num_hidden_layers"])
    writer = gguf.GGUFWriter(target, kind)
    write_settings(writer, config, tensors)
    write_tokenizer(writer)
    for name in sorted(tensors):
        tensor = tensors.pop(name).astype(np.float32)
        if kind == "llama" and name.endswith(("q_proj.weight", "k_proj.weight")):
            # Its Llama turns neighbouring channels, where the hub's turns a head's two halves.
            tensor = tensor.reshape(-1, 2, size // 2, tensor.shape[1]).swapaxes(1, 2)
            tensor = tensor.reshape(-1, tensor.shape[-1])
        stored = tensor.astype(np.float16) if tensor.ndim == 2 else tensor.squeeze()
        writer.add_tensor(names.get_name(name, try_suffixes=(".weight", ".bias")), stored)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def main(source: Path, target: Path) -> None:
    import llama_cpp  # late, since `gguf_chat` shares this module and needs no compiler

    target.mkdir()
    whole = target / "f16.gguf"
    write_f16(source, whole, lambda writer: writer.add_tokenizer_model("none"))
    for name in ("Q8_0", "Q4_0"):
        options = llama_cpp.llama_model_quantize_default_params()
        options.ftype = getattr(llama_cpp, f"LLAMA_FTYPE_MOSTLY_{name}")
        if llama_cpp.llama_model_quantize(bytes(whole), bytes(target / f"{name}.gguf"), options):
            sys.exit(f"llama.cpp could not make {name}")
    whole.unlink()


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
