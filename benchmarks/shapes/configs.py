"""Real models' shapes, as the contents of their `config.json`."""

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


def _parakeet(width: int, layers: int, channels: int, predictor_width: int, words: int) -> dict:
    encoder = {
        "model_type": "parakeet_encoder",
        "hidden_size": width,
        "intermediate_size": 4 * width,
        "num_hidden_layers": layers,
        "num_attention_heads": 8,
        "conv_kernel_size": 9,
        "num_mel_bins": 128,
        "subsampling_conv_channels": channels,
        "attention_bias": False,
        "convolution_bias": False,
        "scale_input": False,
    }
    return {
        "model_type": "parakeet_tdt",
        "encoder_config": encoder,
        "vocab_size": words + 1,
        "blank_token_id": words,
        "pad_token_id": 1,
        "decoder_hidden_size": predictor_width,
        "num_decoder_layers": 2,
        "durations": [0, 1, 2, 3, 4],
        "max_symbols_per_step": 10,
    }


SHAPES["parakeet"] = _parakeet(1024, 24, 256, 640, 8192)
SHAPES |= {"base": _whisper(512, 6, 6, 80), "large-v3-turbo": _whisper(1280, 32, 4, 128)}
# For trying a benchmark out.
SHAPES["toy-parakeet"] = _parakeet(64, 2, 8, 320, 512)
SHAPES["toy-whisper"] = _whisper(128, 1, 1, 80)
SHAPES["toy-qwen"] = SHAPES["qwen1.5-1.8b"] | {
    "hidden_size": 64,
    "num_hidden_layers": 1,
    "vocab_size": 999,
}

# Each is a layer and a head, as in the real checkpoints' `generation_config.json`.
ALIGNMENT_HEADS = {
    "base": [(3, 1), (4, 2), (4, 3), (4, 7), (5, 1), (5, 2), (5, 4), (5, 6)],
    "large-v3-turbo": [(2, 4), (2, 11), (3, 3), (3, 6), (3, 11), (3, 14)],
    "toy-whisper": [(0, 1)],
}
