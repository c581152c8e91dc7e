"""Compiles a language model for the loader, and sizes its KV cache to the free memory."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from wakeful.api.placement import DeviceRoles, assign_roles
from wakeful.api.prefill import load_prefill
from wakeful.arguments import number
from wakeful.errors import DeviceError
from wakeful.loading import Placement
from wakeful.models import language
from wakeful.models.config import ModelConfig
from wakeful.models.language.decoder import LanguageModelSpec, token_ids
from wakeful.recognizers import registry
from wakeful.recognizers.family import ModelRole
from wakeful.runtime.executable import Executable
from wakeful.runtime.memory import free_memory, reserve_memory, with_as_many_as_fit
from wakeful.system.sizes import describe_size
from wakeful.text.batcher import Batcher
from wakeful.text.engine import TextEngine
from wakeful.weights.checkpoint import Checkpoint
from wakeful.weights.hub import Model

if TYPE_CHECKING:
    from wakeful.recognizers.speech_language import SpeechLanguageModel

_DEFAULT_CONVERSATIONS = 4
_MAX_CONVERSATIONS = 64
_MAX_CONTEXT = 1 << 20


@dataclass(frozen=True)
class LoadedLanguageModel:
    checkpoint: Checkpoint
    batcher: Batcher
    draft: Batcher | None
    roles: DeviceRoles
    precision: str | None  # as it was asked for
    generation_config: Mapping[str, Any]  # the sampling that the checkpoint recommends

    @property
    def end_tokens(self) -> set[int]:
        recommended = token_ids(self.generation_config.get("eos_token_id"))
        return {*self.batcher.engine.model.end_tokens, *recommended}

    @cached_property
    def speech_language_model(self) -> "SpeechLanguageModel | None":
        """The whole model, if this is the backbone of one that also hears and speaks."""
        family = registry.speech_language_family(self.checkpoint.config, ModelRole.TRANSCRIBE)
        return family.model_class(self.checkpoint, self.batcher, self.roles) if family else None


class EngineBuilder:
    """Builds the engine of a model, and then that of its draft model in the memory that is left."""

    def __init__(
        self, placement: Placement, context_length: int | None, conversations: int | None
    ) -> None:
        if context_length is not None:
            context_length = number("context_length", context_length, int, 2, _MAX_CONTEXT)
        if conversations is not None:
            conversations = number("conversations", conversations, int, 1, _MAX_CONVERSATIONS)
        self._context_length, self._conversations = context_length, conversations
        self.roles, self._threads = assign_roles(placement, for_text=True), placement.threads
        self._free = free_memory()

    def check(
        self, name: Model, folder: Path, is_draft: bool = False
    ) -> tuple[LanguageModelSpec, int]:
        """The model's spec and the conversations that fit. It needs only config.json."""
        spec = read_spec(folder, None if is_draft else self._context_length)
        asked = self._conversations
        if self.roles.decodes_on_gpu:  # a GPU reports its own lack of memory
            return spec, asked or _DEFAULT_CONVERSATIONS
        weights, slot = self._footprint(spec)
        if weights + (asked or 1) * slot > self._free:
            raise DeviceError(
                f"{os.fspath(name)} will not fit in memory: its weights take "
                f"{describe_size(weights)} and {asked or 1} x {spec.context:,} tokens of context "
                f"{describe_size((asked or 1) * slot)}, but {describe_size(self._free)} is free; "
                "try int4, a shorter context or a smaller model"
            )
        fitting = (self._free - weights) // max(slot, 1) or 1
        return spec, asked or min(_DEFAULT_CONVERSATIONS, fitting)

    def build(
        self, name: Model, folder: Path, is_draft: bool = False
    ) -> tuple[Checkpoint, Batcher]:
        spec, conversations = self.check(name, folder, is_draft)
        checkpoint = Checkpoint(folder)
        checkpoint.require(spec.graph.tensors)
        roles = self.roles.with_decoder_for(spec.one_token)
        program = Executable(roles.for_decoding(spec.one_token), checkpoint)
        self._free -= roles.host.footprint(spec.graph)
        prefill = None if is_draft else load_prefill(roles, checkpoint, spec, self._threads)
        engine = with_as_many_as_fit(
            lambda slots: TextEngine(spec, program, slots, prefill), conversations, "conversations"
        )
        if not roles.decodes_on_gpu:
            weights, slot = self._footprint(spec)
            reserve_memory(engine, weights + (self._conversations or 1) * slot)
        return checkpoint, Batcher(engine)

    def _footprint(self, spec: LanguageModelSpec) -> tuple[int, int]:
        """The bytes of the weights, and of one conversation's full context."""
        host = self.roles.host
        return host.footprint(spec.graph), sum(map(host.footprint, spec.graph.caches))


def read_spec(folder: Path, context_length: int | None = None) -> LanguageModelSpec:
    """The language model in a folder, which may be the backbone of a speech language model."""
    config = ModelConfig.in_folder(folder)
    if family := registry.speech_language_family(config.values, ModelRole.CHAT):
        return family.model_class.describe_backbone(config, context_length)
    return language.describe(config, context_length)


def share_tokens(first: Checkpoint, second: Checkpoint) -> bool:
    if not all((checkpoint.folder / "tokenizer.json").exists() for checkpoint in (first, second)):
        return first.config.get("vocab_size") == second.config.get("vocab_size")
    from wakeful.weights.codec import load_codec

    ours, theirs = (load_codec(c).get_vocab(with_added_tokens=False) for c in (first, second))
    return bool(ours == theirs)
