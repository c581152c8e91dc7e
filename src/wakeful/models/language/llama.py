"""Llama (Touvron et al., 2023): Llama 2 and 3, and SmolLM2.

Qwen is Llama with biases (Qwen1.5, 2 and 2.5) or with a norm per head (Qwen3). Its `sliding_window`
means nothing without `use_sliding_window`, which is refused.
"""

from collections.abc import Sequence

from wakeful.models.config import ModelConfig
from wakeful.models.language.decoder import Decoder, LanguageModelSpec


def describe(settings: ModelConfig, context: int | None) -> LanguageModelSpec:
    settings.allow("sliding_window")
    biased = "qkvo" if settings.flag("attention_bias", False) else ""
    return _stack(settings, context, biased, mlp_bias=settings.flag("mlp_bias", False))


def describe_qwen2(settings: ModelConfig, context: int | None) -> LanguageModelSpec:
    settings.allow("attention_bias", True)
    settings.allow("mlp_bias", False)
    return _stack(settings, context, "qkv")


def describe_qwen3(settings: ModelConfig, context: int | None) -> LanguageModelSpec:
    settings.allow("mlp_bias", False)
    biased = "qkvo" if settings.flag("attention_bias", False) else ""
    return _stack(settings, context, biased, norms=("q_norm", "k_norm"), head_size=128)


def _stack(
    settings: ModelConfig,
    context: int | None,
    biased: str,
    mlp_bias: bool = False,
    norms: Sequence[str] = (),
    head_size: int | None = None,
) -> LanguageModelSpec:
    layers = settings.size("num_hidden_layers", limit=256)
    inner = settings.size("intermediate_size")
    settings.layer_types(["full_attention"] * layers, "full_attention")
    epsilon = settings.real("rms_norm_eps", 1e-6)
    decoder = Decoder(settings, context, layers, epsilon, theta=1e4, head_size=head_size)
    for index in range(layers):
        layer = f"model.layers.{index}"
        normed = decoder.normed(f"{layer}.input_layernorm")
        decoder.attend(normed, f"{layer}.self_attn", "o_proj", biased, norms)
        names = [f"{layer}.mlp.{part}_proj" for part in ("gate", "up", "down")]
        norm = f"{layer}.post_attention_layernorm"
        decoder.feed_forward(norm, names, inner, index == layers - 1, mlp_bias)
    return decoder.finish("model.norm", settings.flag("tie_word_embeddings", False))
