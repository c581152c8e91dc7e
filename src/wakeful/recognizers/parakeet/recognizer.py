"""Parakeet, as a `Recognizer`."""

from collections.abc import Sequence

from wakeful.audio.source import SAMPLE_RATE
from wakeful.errors import ModelError
from wakeful.graph.protocols import Scratch
from wakeful.graph.structure import Floats
from wakeful.models.parakeet import ParakeetConfig
from wakeful.recognizers.parakeet.languages import TextLanguages
from wakeful.recognizers.parakeet.network import ParakeetNetwork, ParakeetPlans
from wakeful.recognizers.parakeet.session import ParakeetSession
from wakeful.recognizers.parakeet.tokens import ParakeetTokens
from wakeful.recognizers.parakeet.window_decoder import ParakeetWindowDecoder
from wakeful.speech.options import Options
from wakeful.speech.recognizer import Forecast, Planner, Recognizer, Traits
from wakeful.weights.checkpoint import Checkpoint

_WINDOW_SECONDS = 30


class ParakeetRecognizer(ParakeetNetwork):
    check_config = staticmethod(ParakeetConfig.from_json)

    def __init__(self, checkpoint: Checkpoint, planner: Planner) -> None:
        super().__init__(checkpoint, planner)
        self._folder, self._is_exact = checkpoint.folder, planner.is_exact
        self.tokens = ParakeetTokens(checkpoint, self.config.vocabulary)
        self.languages = TextLanguages(self.tokens.pieces)
        self.traits = Traits(self.languages.codes, _WINDOW_SECONDS * SAMPLE_RATE, Options)
        self.programs = [self.spectrogram, self.subsampler, self.encoder, self.decoder]

    @staticmethod
    def forecast(checkpoint: Checkpoint, planner: Planner) -> Forecast:
        return ParakeetPlans(checkpoint, planner).forecast()

    def encode(self, samples: Floats) -> Floats:
        return self.encode_all([samples], Scratch())[0]

    def accepts_draft(self, draft: Recognizer) -> bool:
        return False

    def new_session(self, lanes: int, width: int, draft: None) -> ParakeetSession:
        return ParakeetSession(self, lanes)

    def window_decoder(self, options: Options, languages: Sequence[str]) -> ParakeetWindowDecoder:
        if not any(self.tokens.pieces):
            raise ModelError(f"{self._folder} has no tokenizer.json, so it can only encode")
        return ParakeetWindowDecoder(
            self.tokens, self.languages, options, languages, self._is_exact
        )
