"""The language models, with the tensor names of the hub's checkpoints."""

from collections.abc import Callable

from wakeful.models.config import ModelConfig
from wakeful.models.language import lfm2, llama
from wakeful.models.language.decoder import LanguageModelSpec

FAMILIES: dict[str, Callable[[ModelConfig, int | None], LanguageModelSpec]] = {
    "llama": llama.describe,
    "qwen2": llama.describe_qwen2,
    "qwen3": llama.describe_qwen3,
    "lfm2": lfm2.describe,
}


def describe(settings: ModelConfig, context: int | None = None) -> LanguageModelSpec:
    kind = settings.get("model_type")
    if not isinstance(kind, str) or kind not in FAMILIES:
        raise settings.refuse("model_type", f"but language models are: {', '.join(FAMILIES)}")
    settings.allow("architectures", *([kind.title() + end] for end in ("ForCausalLM", "Model")))
    return FAMILIES[kind](settings, context)
