"""Qwen, which is Llama with biases (Qwen1.5, 2 and 2.5) or with a norm per head (Qwen3).

Their `sliding_window` means nothing without `use_sliding_window`, which is refused.
"""

from wakeful.models.config import ModelConfig
from wakeful.models.language.decoder import LanguageModelSpec
from wakeful.models.language.llama import stack


def describe_qwen2(settings: ModelConfig, context: int | None) -> LanguageModelSpec:
    settings.allow("attention_bias", True)
    settings.allow("mlp_bias", False)
    return stack(settings, context, "qkv")


def describe_qwen3(settings: ModelConfig, context: int | None) -> LanguageModelSpec:
    settings.allow("mlp_bias", False)
    biased = "qkvo" if settings.flag("attention_bias", False) else ""
    return stack(settings, context, biased, norms=("q_norm", "k_norm"), head_size=128)
