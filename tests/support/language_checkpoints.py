"""Small random language models of each family, with a tokenizer whose tokens are bytes."""

import json
from itertools import pairwise

import numpy as np
from tokenizers import Tokenizer, decoders, models, pre_tokenizers

from support import op_table
from support.whisper_checkpoints import DTYPES, save_weights
from wakeful.defaults import PRUNING_BUDGET
from wakeful.models import language
from wakeful.models.config import ModelConfig

SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
VOCABULARY = 330
END = 257
# Of logits on an NPU: int8's error, and what pruning may add. With a deviation of 1, a KL
# divergence is half the squared error.
PREFILL_ERROR = (0.12**2 + 2 * PRUNING_BUDGET) ** 0.5
TEMPLATE = (
    "{% if tools %}<|start|>tools\n{{ tools | tojson }}<|end|>{% endif %}"
    "{% for m in messages %}<|start|>{{ m.role }}\n{{ m.content }}<|end|>{% endfor %}"
    "{% if add_generation_prompt %}<|start|>assistant\n{% endif %}"
)
COMMON = {
    "hidden_size": 48,
    "intermediate_size": 100,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "vocab_size": VOCABULARY,
    "max_position_embeddings": 700,
    "eos_token_id": END,
}
LLAMA3_ROPE = {
    "rope_type": "llama3",
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 64,
}
LFM2 = {"model_type": "lfm2", "num_hidden_layers": 4, "block_multiple_of": 16, "norm_eps": 1e-2}
FAMILIES = {
    "llama": {"model_type": "llama", "tie_word_embeddings": True, "rms_norm_eps": 1e-2},
    "llama-biased": {
        "model_type": "llama",
        "attention_bias": True,
        "mlp_bias": True,
        "num_key_value_heads": 1,
        "rope_parameters": {"rope_type": "linear", "factor": 3.0, "rope_theta": 500.0},
    },
    "llama3": {
        "model_type": "llama",
        "head_dim": 32,
        "rope_theta": 5e3,
        "rope_scaling": LLAMA3_ROPE,
    },
    "qwen2": {"model_type": "qwen2", "num_key_value_heads": 4, "sliding_window": 8},
    "qwen3": {"model_type": "qwen3", "head_dim": 80, "rope_theta": 1e6},
    "lfm2": LFM2 | {"full_attn_idxs": [2], "block_ff_dim": 130},
    "lfm2-biased": LFM2
    | {
        "layer_types": ["full_attention", "conv", "full_attention", "conv"],
        "conv_bias": True,
        "conv_L_cache": 4,
        "block_auto_adjust_ff_dim": False,
    },
}


def write_tokenizer(folder, template=TEMPLATE):
    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    codec = Tokenizer(models.BPE({character: at for at, character in enumerate(alphabet)}, []))
    codec.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    codec.decoder = decoders.ByteLevel()
    codec.add_special_tokens(["<|start|>", "<|end|>"])
    codec.save(str(folder / "tokenizer.json"))
    settings = {"chat_template": template, "eos_token": {"content": "<|end|>"}}
    (folder / "tokenizer_config.json").write_text(json.dumps(settings))


def write_model(folder, family="llama", dtype="f32", shards=1, seed=0, **changes):
    config = COMMON | FAMILIES[family] | changes
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "config.json").write_text(json.dumps(config))
    graph = language.describe(ModelConfig(config, family)).graph
    arrays = op_table.random_arrays(np.random.default_rng(seed), graph)
    save_weights(folder, {name: a.astype(DTYPES[dtype]) for name, a in arrays.items()}, shards)
    write_tokenizer(folder)
    return folder


def write_untokenized(folder, family):
    """With no tokenizer it is calibrated on random tokens, which is what the tests then give it."""
    (write_model(folder, family) / "tokenizer.json").unlink()
    return folder


def change_config(folder, **changes):
    path = folder / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def random_tokens(count, seed=0):
    return np.random.default_rng(seed).integers(VOCABULARY, size=count).tolist()


def write_scripted(folder, *pieces, template=TEMPLATE, special=()):
    """Whatever it is asked, it surely answers with these pieces, a token each."""
    write_model(folder, tie_word_embeddings=False, max_position_embeddings=4096)
    write_tokenizer(folder, template)
    codec = Tokenizer.from_file(str(folder / "tokenizer.json"))
    codec.add_special_tokens(list(special))
    codec.add_tokens([piece for piece in pieces if piece not in special])
    codec.save(str(folder / "tokenizer.json"))
    graph = language.describe(
        ModelConfig(json.loads((folder / "config.json").read_text()), "")
    ).graph
    arrays = {t.name: np.full(t.shape, len(t.shape) == 1, np.float32) for t in graph.tensors}
    script = [*codec.encode("\n").ids, *map(codec.token_to_id, pieces), END]
    for channel, (before, after) in enumerate(pairwise(script)):
        arrays["model.embed_tokens.weight"][before, channel] = 1
        arrays["lm_head.weight"][after, channel] = 5
    save_weights(folder, arrays, 1)
    return folder
