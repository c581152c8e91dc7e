"""The language model inside: an LFM2, under `lfm` in both the config and the tensors."""

from wakeful.models.config import ModelConfig
from wakeful.models.language import lfm2
from wakeful.models.language.decoder import LanguageModelSpec


def describe(config: ModelConfig, context: int | None = None) -> LanguageModelSpec:
    config.allow("quantization_config")
    return lfm2.describe(config.section("lfm"), context, prefix="lfm", takes_embeddings=True)
