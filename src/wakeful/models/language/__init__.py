"""The language models, with the tensor names of the hub's checkpoints."""

from collections.abc import Callable

from wakeful.models.config import ModelConfig
from wakeful.models.language import lfm2, llama, qwen
from wakeful.models.language.decoder import Description

FAMILIES: dict[str, Callable[[ModelConfig, int | None], Description]] = {
    "llama": llama.describe,
    "qwen2": qwen.describe_qwen2,
    "qwen3": qwen.describe_qwen3,
    "lfm2": lfm2.describe,
}


def text_settings(settings: ModelConfig) -> ModelConfig:
    """LFM2-Audio keeps its text backbone under `lfm`, in its settings and in its tensors."""
    return settings.section("lfm") if settings.get("lfm") else settings


def describe(settings: ModelConfig, context: int | None = None) -> Description:
    if (backbone := text_settings(settings)) is not settings:
        settings.allow("quantization_config")
        return lfm2.describe(backbone, context, prefix="lfm", takes_embeddings=True)
    kind = settings.get("model_type")
    if not isinstance(kind, str) or kind not in FAMILIES:
        raise settings.refuse("model_type", f"but language models are: {', '.join(FAMILIES)}")
    settings.allow("architectures", *([kind.title() + end] for end in ("ForCausalLM", "Model")))
    return FAMILIES[kind](settings, context)
