"""LFM2.5-Audio, as a `SpeechLanguageModel`."""

from collections.abc import Mapping, Sequence
from typing import Any

from wakeful.models.lfm2_audio import backbone, detokenizer
from wakeful.recognizers.lfm2_audio import SPEAKERS
from wakeful.recognizers.lfm2_audio.answers import answer
from wakeful.recognizers.lfm2_audio.network import Lfm2AudioNetwork, Lfm2AudioPlans
from wakeful.recognizers.lfm2_audio.recognizer import Lfm2AudioRecognizer
from wakeful.recognizers.lfm2_audio.voice import Lfm2AudioVoice
from wakeful.recognizers.speech_language import FramePlanner
from wakeful.speech.conformer_encoder import MAX_ROWS, ROW_SECONDS
from wakeful.speech.recognizer import Forecast
from wakeful.text.batcher import Batcher
from wakeful.text.chat_model import AudioPrompt
from wakeful.text.reply import Reply
from wakeful.weights.checkpoint import Checkpoint


class Lfm2Audio:
    describe_backbone = staticmethod(backbone.describe)

    def __init__(self, checkpoint: Checkpoint, backbone: Batcher, planner: FramePlanner) -> None:
        self.network = Lfm2AudioNetwork(checkpoint, backbone, planner)

    @staticmethod
    def forecast(checkpoint: Checkpoint, planner: FramePlanner, backbone: Forecast) -> Forecast:
        parts, (text_plans, figures) = Lfm2AudioPlans(checkpoint, planner), backbone
        plans = [*parts.conformer.in_order, *text_plans]
        encoding_speed = MAX_ROWS * ROW_SECONDS / parts.conformer.timeline(1).seconds
        figures = figures | {"encoder, times real time": encoding_speed}
        if (checkpoint.folder / detokenizer.FOLDER).is_dir():
            speaking = [parts.frames()[0], parts.waveform()[0]]
            steps_per_frame = 1 + parts.config.text_run / parts.config.frame_run
            frame_seconds = text_plans[-1].seconds() * steps_per_frame
            frame_seconds += sum(plan.seconds() for plan in speaking)
            plans += speaking
            figures["an answer, times real time"] = detokenizer.FRAME_SECONDS / frame_seconds
        return plans, figures

    def recognizer(self) -> Lfm2AudioRecognizer:
        return Lfm2AudioRecognizer(self.network)

    def voice(self, speaker: str) -> Lfm2AudioVoice:
        return Lfm2AudioVoice(self.network, SPEAKERS[speaker])

    def answer(
        self, messages: Sequence[Mapping[str, Any]], audio: AudioPrompt, max_tokens: int | None
    ) -> Reply[str]:
        return answer(self.network, messages, audio, max_tokens)
