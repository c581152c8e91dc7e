"""What is known of a kind of speech model before one is loaded. It imports nothing heavy."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from pkgutil import resolve_name
from typing import TYPE_CHECKING

from wakeful.speech.options import Options

if TYPE_CHECKING:
    from wakeful.recognizers.speech_language import SpeechLanguageModel
    from wakeful.speech.recognizer import CheckpointRecognizer


@dataclass(frozen=True)
class Family:
    name: str
    author: str
    url: str
    short_names: Mapping[str, str]  # each to its Hugging Face id
    options: type[Options]
    likely_languages: Callable[[str], Sequence[str]]  # of a model, from its name alone
    recognizer: str  # its `Recognizer`, as "module:class"
    poor_logprob: float = -0.55  # a transcript with a lower mean has many errors
    accurate_model: str | None = None  # the short name to suggest when another model does badly

    @property
    def example(self) -> str:
        return f"a {self.name} model such as {next(iter(self.short_names))!r}"

    @property
    def recognizer_class(self) -> "type[CheckpointRecognizer]":
        found: type[CheckpointRecognizer] = resolve_name(self.recognizer)
        return found


class ModelRole(Enum):
    TRANSCRIBE = auto()
    CHAT = auto()
    SPEAK = auto()


@dataclass(frozen=True, kw_only=True)
class SpeechLanguageFamily(Family):
    """Language models that also hear and speak, so that one checkpoint can fill several roles."""

    model: str  # its `SpeechLanguageModel`, as "module:class"
    roles: Callable[[Mapping[str, object]], set[ModelRole]]  # of a checkpoint, from its config
    speakers: Sequence[str]  # the first is the default
    voice_folder: str  # within a checkpoint. Only speaking needs it, so it is fetched on demand.

    @property
    def model_class(self) -> "type[SpeechLanguageModel]":
        found: type[SpeechLanguageModel] = resolve_name(self.model)
        return found
