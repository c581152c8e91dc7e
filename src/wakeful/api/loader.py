"""Finds, loads, shares and unloads speech models, language models and voices.

A role's engine is imported when that role is first loaded, so that a command starts quickly.
"""

import gc
import os
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING

from wakeful import defaults
from wakeful.api.placement import DeviceRoles, assign_roles
from wakeful.api.speaker_model import SpeakerModel, speaker_folder
from wakeful.arguments import number
from wakeful.backends.cpu.threads import thread_count
from wakeful.errors import ModelError, OptionError
from wakeful.graph.protocols import OwnMemory
from wakeful.loading import Placement
from wakeful.models import silero
from wakeful.models.config import ModelConfig
from wakeful.recognizers import auto, registry
from wakeful.recognizers.family import Family, ModelRole, SpeechLanguageFamily
from wakeful.runtime.executable import Executable, devices_of
from wakeful.runtime.precedence import Precedence, Rank
from wakeful.system.pages import give_back_freed_memory
from wakeful.voice import piper
from wakeful.voice.protocol import Synthesizer, VoiceCard
from wakeful.voice.ranked import RankedVoice
from wakeful.weights.checkpoint import Checkpoint
from wakeful.weights.hub import Model, find_here, has_part, locate

if TYPE_CHECKING:
    from wakeful.api.local_chat import LocalChatModel
    from wakeful.api.local_speech import LocalSpeechModel
    from wakeful.api.text_engines import LoadedLanguageModel
    from wakeful.recognizers.speech_language import SpeechLanguageModel
    from wakeful.speech.recognizer import CheckpointRecognizer, Recognizer

_AUTOMATIC = Placement()
_LEAST_LANE_BYTES = 128 << 20  # on a GPU: a window's share of the working memory, or turbo's caches
# A language model that only transcribes or speaks holds one window or clause, and its result.
_ROLE_CONTEXT = 2048
_SPEAKER_SUFFIX = re.compile(r":([\w-]+)$")


@dataclass(frozen=True)
class ModelSet:
    """The models of a spoken conversation. One that was not asked for is None."""

    speech: "LocalSpeechModel | None"
    chat: "LocalChatModel | None"
    voice: Synthesizer | None


class Loader:
    """Owns the models that it loads. A checkpoint that fills several roles is loaded only once.

    Models that are `concurrent` will run at the same time. They take turns by `precedence`, and a
    chat model is warmed up as it loads.
    """

    def __init__(self, download_dir: Model | None = None, *, concurrent: bool = False) -> None:
        self.precedence = Precedence()
        self._download_dir, self._is_concurrent = download_dir, concurrent
        self._speech_models: list[LocalSpeechModel] = []
        self._language_models: list[LoadedLanguageModel] = []

    def speech(
        self,
        name: Model = defaults.SPEECH_MODEL,
        placement: Placement = _AUTOMATIC,
        *,
        batch_size: int | None = None,
        draft_model: Model | None = None,
        speaker_model: Model | None = None,
    ) -> "LocalSpeechModel":
        from wakeful.api.local_speech import LocalSpeechModel

        if batch_size is not None:
            batch_size = number("batch_size", batch_size, int, 1, defaults.MAX_BATCH_SIZE)
        speaker_model = speaker_folder(speaker_model)
        # Opened on first use, since a speech language model takes a language model's devices.
        open_devices = cache(partial(assign_roles, placement))

        def vet(folder: Path) -> None:
            if not isinstance(_checked_family(folder), SpeechLanguageFamily):
                open_devices()  # a device that cannot be had is refused before a download

        def load(model: Model) -> "tuple[Family, CheckpointRecognizer, DeviceRoles]":
            folder = locate(model, registry.short_names(), self._download_dir, vet)
            checkpoint = Checkpoint(folder)
            family = _checked_family(folder)
            if not isinstance(family, SpeechLanguageFamily):
                return family, family.recognizer_class(checkpoint, open_devices()), open_devices()
            shared, roles = self._speech_language_model(folder, placement)
            return family, shared.recognizer(), roles

        def is_here(model: str) -> bool:
            return find_here(registry.model_id(model), self._download_dir) is not None

        recognizer: Recognizer
        id = draft = None
        if name == auto.NAME and draft_model is None:
            from wakeful.recognizers.auto.members import Members
            from wakeful.recognizers.auto.recognizer import AutoRecognizer

            members = Members(lambda model: (registry.model_id(model), load(model)[1]), is_here)
            family, roles = registry.likely_family(auto.Specialty.EUROPEAN.model), open_devices()
            recognizer = AutoRecognizer(members)
        else:
            name = auto.DRAFTED_MODEL if name == auto.NAME else name
            family, recognizer, roles = load(name)
            id = registry.model_id(name)
            draft = None if draft_model is None else load(draft_model)[1]
            if draft and not recognizer.accepts_draft(draft):
                reason = "a draft needs the same tokens, and a model that decodes one at a time"
                raise ModelError(f"{draft_model} cannot draft for {name}: {reason}")
        graph, weights = silero.network()
        vad = Executable(roles.for_vad(graph), weights)
        batch_size = batch_size or _default_batch_size(recognizer, roles, placement)
        speakers = SpeakerModel(speaker_model, self._download_dir, roles)
        model = LocalSpeechModel(
            id, family, recognizer, draft, vad, roles, batch_size, self.precedence, speakers.request
        )
        self._speech_models.append(model)
        return model

    def chat(
        self,
        name: Model = defaults.LANGUAGE_MODEL,
        placement: Placement = _AUTOMATIC,
        *,
        context_length: int | None = None,
        conversations: int | None = None,
        draft_model: Model | None = None,
        speaks: bool = False,
    ) -> "LocalChatModel":
        """A model that `speaks` makes the audio of its own answers."""
        from wakeful.api.local_chat import LocalChatModel

        name = self._locate_speaking_model(name) if speaks else name
        loaded = self._language_model(name, placement, context_length, conversations, draft_model)
        model = LocalChatModel(loaded)
        if self._is_concurrent:
            loaded.batcher.engine.scratch.pause = partial(self.precedence.give_way, Rank.REPLY)
            model.warm_up(aloud=speaks)
        return model

    def voice(self, name: str | None = None, placement: Placement = _AUTOMATIC) -> Synthesizer:
        """`name` is a Piper voice, or a speech language model with an optional ":speaker"."""
        name = name or defaults.VOICE
        if _is_piper_voice(name):
            voice = piper.load(name, thread_count(placement.threads), self._download_dir)
        else:
            model, *suffix = _SPEAKER_SUFFIX.split(name)
            speaker = _checked_speaker(registry.likely_speaking_family(model), *suffix[:1])
            folder = self._locate_speaking_model(model)
            voice = self._speech_language_model(folder, placement)[0].voice(speaker)
        return RankedVoice(voice, self.precedence) if self._is_concurrent else voice

    def conversation(
        self,
        placement: Placement,
        *,
        speech: str | None,
        llm: str | None,
        voice: str | None,
        llm_precision: str | None = None,
        context_length: int | None = None,
        speaker_model: Model | None = None,
    ) -> ModelSet:
        """Load those that are named. The precision in `placement` is the speech model's."""
        voice_placement = replace(placement, precision=None)
        speech_model = chat_model = loaded_voice = None
        # A Piper voice goes first, so that a missing extra is reported before any long download.
        if voice and _is_piper_voice(voice):
            loaded_voice = self.voice(voice, voice_placement)
        # The chat model goes next, so that other roles can share it, with its long context.
        if llm:
            chat_model = self.chat(
                llm,
                replace(placement, precision=llm_precision),
                context_length=context_length,
                speaks=is_same_model(voice, llm),
            )
        if speech:
            speech_model = self.speech(speech, placement, speaker_model=speaker_model)
        if voice and not loaded_voice:
            loaded_voice = self.voice(voice, voice_placement)
        return ModelSet(speech_model, chat_model, loaded_voice)

    def fetch_language_model(self, name: Model) -> Path:
        """Download and check a language model that another process will load."""
        from wakeful.api.text_engines import read_spec

        folder = self._locate_language_model(name, read_spec)
        Checkpoint(folder).require(read_spec(folder).graph.tensors)
        return folder.absolute()

    def can_speak(self, name: str) -> bool:
        """Whether a language model can be its own voice. Nothing is downloaded."""
        hub_ids = registry.speech_language_names()
        if name in hub_ids or name in hub_ids.values():
            return True
        with suppress(ModelError):  # whoever loads it will say why
            if folder := find_here(name, self._download_dir):
                family = _speaking_family(folder)
            else:
                family = registry.likely_speaking_family(name)
            return bool(family and has_part(name, family.voice_folder, self._download_dir))
        return False

    def close(self) -> None:
        """End the models' threads, and free the memory of those that the caller no longer holds."""
        while self._speech_models:
            self._speech_models.pop().close()
        self._language_models.clear()
        gc.collect()  # engines and their callbacks form reference cycles
        give_back_freed_memory()

    def _language_model(
        self,
        name: Model,
        placement: Placement,
        context_length: int | None,
        conversations: int | None = None,
        draft_model: Model | None = None,
    ) -> "LoadedLanguageModel":
        from wakeful.api.text_engines import EngineBuilder, LoadedLanguageModel, share_tokens

        builder = EngineBuilder(placement, context_length, conversations)
        folder = self._locate_language_model(name, partial(builder.check, name))
        checkpoint, batcher = builder.build(name, folder)
        generation = checkpoint.optional_json("generation_config.json")
        draft = None
        if draft_model is not None:
            vet = partial(builder.check, draft_model, is_draft=True)
            folder = self._locate_language_model(draft_model, vet)
            draft_checkpoint, draft = builder.build(draft_model, folder, is_draft=True)
            if not share_tokens(draft_checkpoint, checkpoint):
                raise ModelError(f"{draft_model} cannot draft for {name}: their tokens differ")
        loaded = LoadedLanguageModel(
            checkpoint, batcher, draft, builder.roles, placement.precision, generation
        )
        self._language_models.append(loaded)
        return loaded

    def _locate_language_model(self, name: Model, vet: Callable[[Path], object]) -> Path:
        names = registry.speech_language_names()
        return locate(name, names, self._download_dir, vet, for_chat=True)

    def _locate_speaking_model(self, name: Model) -> Path:
        """Find a speech language model, with the part of it that makes audio."""
        names = registry.speech_language_names()

        def vet(folder: Path) -> None:
            if not _speaking_family(folder):
                raise ModelError(f"{name} is no model that speaks, such as {next(iter(names))}")

        part = registry.likely_speaking_family(name).voice_folder
        vet(folder := locate(name, names, self._download_dir, vet, part, for_chat=True))
        return folder

    def _speech_language_model(
        self, folder: Path, placement: Placement
    ) -> "tuple[SpeechLanguageModel, DeviceRoles]":
        """The one that is loaded, if its precision will do, or else a new one."""
        from wakeful.api.text_engines import read_spec

        for loaded in reversed(self._language_models):
            is_same = loaded.checkpoint.folder.samefile(folder)
            if is_same and placement.precision in (None, loaded.precision):
                break
        else:
            context = min(_ROLE_CONTEXT, read_spec(folder).context)
            loaded = self._language_model(folder, placement, context)
        assert loaded.speech_language_model
        return loaded.speech_language_model, loaded.roles


def is_same_model(first: str | None, second: str | None) -> bool:
    """Whether two roles name one language model. If the chat model is also the voice, it hears
    and answers in audio directly."""
    if not (first and second):
        return False
    hub_ids = registry.speech_language_names()
    return Path(hub_ids.get(first, first)) == Path(hub_ids.get(second, second))


def voice_card(name: str) -> VoiceCard:
    if _is_piper_voice(name):
        return piper.card(name)
    family = registry.likely_speaking_family(name)
    return VoiceCard(family.likely_languages(name)[0], family.author, family.url)


def _is_piper_voice(name: str) -> bool:
    """Piper's voices are bare names and .onnx files. A folder or a hub id is a language model."""
    model = _SPEAKER_SUFFIX.sub("", name)
    is_folder = os.path.isdir(os.path.expanduser(model))  # noqa: PTH111, PTH112 (never raise)
    is_hub_id = "/" in model and ".onnx" not in model
    return not (model in registry.speech_language_names() or is_folder or is_hub_id)


def _checked_speaker(family: SpeechLanguageFamily, speaker: str | None = None) -> str:
    if speaker and speaker not in family.speakers:
        raise OptionError(f"no speaker {speaker!r}; choose from: {', '.join(family.speakers)}")
    return speaker or family.speakers[0]


def _speaking_family(folder: Path) -> SpeechLanguageFamily | None:
    return registry.speech_language_family(ModelConfig.in_folder(folder).values, ModelRole.SPEAK)


def _checked_family(folder: Path) -> Family:
    """The family of a speech model, if its graphs can honour its config.json."""
    config = ModelConfig.in_folder(folder)
    family = registry.family_of(config.values, config.source)
    family.recognizer_class.check_config(config.values, config.source)
    return family


def _default_batch_size(recognizer: "Recognizer", roles: DeviceRoles, placement: Placement) -> int:
    programs = recognizer.programs  # of which `auto` has none yet
    gpu = roles.decoder
    if roles.is_on_gpu and isinstance(gpu, OwnMemory) and (free := gpu.free_memory()) is not None:
        caches = {cache for program in programs for cache in program.graph.caches}
        # Twice, since a lane has a self-attention cache for each beam or sample.
        lane = max(_LEAST_LANE_BYTES, 2 * sum(map(gpu.footprint, caches)))
        # A third each for the daemon's two batches, and for whatever else uses the GPU.
        return min(max(1, free // 3 // lane), defaults.MAX_BATCH_SIZE)
    is_on_cpu = devices_of(programs) == ["cpu"] if programs else not roles.accelerator
    if is_on_cpu and thread_count(placement.threads) <= defaults.FEW_THREADS:
        return defaults.BATCH_SIZE_ON_FEW_THREADS
    return defaults.BATCH_SIZE
