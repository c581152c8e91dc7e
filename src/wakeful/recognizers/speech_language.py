"""What a speech language model must provide: a language model that also hears and speaks."""

from collections.abc import Mapping, Sequence
from typing import Any, Protocol

from wakeful.graph.structure import Graph
from wakeful.models.config import ModelConfig
from wakeful.models.language.decoder import LanguageModelSpec
from wakeful.runtime.planner import Plan
from wakeful.speech.recognizer import CheckpointRecognizer, Forecast, Planner
from wakeful.text.batcher import Batcher
from wakeful.text.chat_model import AudioPrompt
from wakeful.text.reply import Reply
from wakeful.voice.protocol import Synthesizer
from wakeful.weights.checkpoint import Checkpoint


class FramePlanner(Planner, Protocol):
    def for_frames(self, graph: Graph) -> Plan:
        """For a graph that runs once for each frame of generated audio."""


class SpeechLanguageModel(Protocol):
    """One loaded model, which all of its roles share. Its *backbone* is the language model."""

    def __init__(
        self, checkpoint: Checkpoint, backbone: Batcher, planner: FramePlanner
    ) -> None: ...

    @staticmethod
    def describe_backbone(config: ModelConfig, context: int | None) -> LanguageModelSpec: ...

    @staticmethod
    def forecast(checkpoint: Checkpoint, planner: FramePlanner, backbone: Forecast) -> Forecast:
        """Add the audio parts to the backbone's forecast."""

    def recognizer(self) -> CheckpointRecognizer: ...
    def voice(self, speaker: str) -> Synthesizer: ...
    def answer(
        self, messages: Sequence[Mapping[str, Any]], audio: AudioPrompt, max_tokens: int | None
    ) -> Reply[str]:
        """Hear the turns' own audio, and reply in text and audio together."""
