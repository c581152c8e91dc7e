"""LFM2.5-Audio, as a `Recognizer`."""

from collections.abc import Mapping, Sequence
from typing import Any

from wakeful.audio.source import SAMPLE_RATE
from wakeful.errors import OptionError
from wakeful.graph.protocols import Scratch
from wakeful.graph.structure import Floats
from wakeful.models.config import ModelConfig
from wakeful.models.lfm2_audio import backbone
from wakeful.models.lfm2_audio.config import Lfm2AudioConfig
from wakeful.recognizers.lfm2_audio import LANGUAGES
from wakeful.recognizers.lfm2_audio.network import Lfm2AudioNetwork
from wakeful.recognizers.lfm2_audio.session import Lfm2AudioSession
from wakeful.recognizers.lfm2_audio.window_decoder import Lfm2AudioWindowDecoder
from wakeful.speech.options import Options
from wakeful.speech.recognizer import Recognizer, Traits

_WINDOW_SECONDS = 20  # the model gives no times, so each window becomes one segment


class Lfm2AudioRecognizer:
    """It is made from the loaded network, which the voice and the chat model may share."""

    traits = Traits(LANGUAGES, _WINDOW_SECONDS * SAMPLE_RATE, Options, times_words=False)

    def __init__(self, model: Lfm2AudioNetwork) -> None:
        self._model, self.programs = model, model.transcribing_programs

    @staticmethod
    def check_config(config: Mapping[str, Any], source: str) -> object:
        settings = ModelConfig(config, source)
        return Lfm2AudioConfig.read(settings), backbone.describe(settings)

    def encode(self, samples: Floats) -> Floats:
        return self._model.conformer.encode_all([samples], Scratch())[0]

    def accepts_draft(self, draft: Recognizer) -> bool:
        return False

    def new_session(self, lanes: int, width: int, draft: None) -> Lfm2AudioSession:
        return Lfm2AudioSession(self._model, lanes)

    def window_decoder(self, options: Options, languages: Sequence[str]) -> Lfm2AudioWindowDecoder:
        for name in ("word_timestamps", "vocabulary"):
            if getattr(options, name):
                raise OptionError(f"this model cannot honour {name}; Whisper and Parakeet can")
        return Lfm2AudioWindowDecoder(self._model.prompts.codec, options)
