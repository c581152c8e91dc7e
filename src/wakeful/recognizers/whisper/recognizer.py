"""Whisper, as a `Recognizer`."""

from collections.abc import Sequence
from dataclasses import replace

from wakeful.errors import OptionError
from wakeful.graph.protocols import Scratch
from wakeful.graph.structure import Floats
from wakeful.models.whisper import WhisperConfig
from wakeful.recognizers.whisper.features import SAMPLES_PER_POSITION, validated_pooling
from wakeful.recognizers.whisper.network import WhisperNetwork, WhisperPlans
from wakeful.recognizers.whisper.options import WhisperOptions
from wakeful.recognizers.whisper.session import WhisperSession
from wakeful.recognizers.whisper.window_decoder import WhisperWindowDecoder
from wakeful.speech.recognizer import Forecast, Planner, Recognizer, Traits
from wakeful.weights.checkpoint import Checkpoint

_TURBO_SHAPE = (128, 32, 4)  # mel bins, encoder layers, decoder layers


class WhisperRecognizer(WhisperNetwork):
    check_config = staticmethod(WhisperConfig.from_json)

    def __init__(self, checkpoint: Checkpoint, planner: Planner) -> None:
        super().__init__(checkpoint, planner)
        window_samples = self.config.max_source_positions * SAMPLES_PER_POSITION
        codes, own_language = self.tokens.language_codes, self.tokens.own_language
        self.traits = Traits(codes, window_samples, WhisperOptions, own_language)
        self.programs = [self.spectrogram, self.encoder, self.cross_keys, self.decoder]

    @staticmethod
    def forecast(checkpoint: Checkpoint, planner: Planner) -> Forecast:
        return WhisperPlans(checkpoint, planner).forecast()

    def encode(self, samples: Floats) -> Floats:
        (step,) = self.encoder_inputs([(samples, self.layout(samples, None))], Scratch())
        return self.encoder.run(step, {}, Scratch())["encoded"]

    def accepts_draft(self, draft: Recognizer) -> bool:
        def shape(network: WhisperNetwork) -> tuple[int, ...]:
            tokens, config = network.tokens, network.config
            positions = config.max_source_positions, config.max_target_positions
            return tokens.size, tokens.end, tokens.first_timestamp, *positions

        return isinstance(draft, WhisperNetwork) and shape(draft) == shape(self)

    def new_session(self, lanes: int, width: int, draft: WhisperNetwork | None) -> WhisperSession:
        drafts = WhisperSession(draft, lanes, 1) if draft else None
        return WhisperSession(self, lanes, width, drafts)

    def window_decoder(
        self, options: WhisperOptions, languages: Sequence[str]
    ) -> WhisperWindowDecoder:
        tokens, config = self.tokens, self.config
        if options.multilingual and tokens.is_english_only:
            raise OptionError("this model knows English only, so it cannot be multilingual")
        shape = config.num_mel_bins, config.encoder_layers, config.decoder_layers
        if options.task == "translate" and (tokens.is_english_only or shape == _TURBO_SHAPE):
            raise OptionError("English-only and turbo models were not trained to translate")
        if any(token >= tokens.size for token in options.suppress_tokens):
            raise OptionError(f"suppress_tokens must be below this model's {tokens.size} tokens")
        pooling = validated_pooling(config)
        if options.pooled_padding and not pooling:
            raise OptionError(
                "pooled padding has been validated only for tiny, base, small and turbo"
            )
        pools = not self.is_exact if options.pooled_padding is None else options.pooled_padding
        if options.merged_rows and not (pools and self.merging_encoder):
            raise OptionError(
                "merged_rows needs pooled padding, int8, the CPU and a validated size"
            )
        # Merging costs accuracy in other languages and in telling them apart, and whoever asks
        # for a beam has chosen accuracy over speed.
        wanted = options.beams == 1 if options.merged_rows is None else options.merged_rows
        merges_english = bool(wanted and pools and self.merging_encoder)
        if pooling and merges_english and (options.merged_rows or list(languages) == ["en"]):
            pooling = replace(pooling, merges=True)
        pooling = pooling if pools else None
        return WhisperWindowDecoder(
            self, options, languages, pooling, merges_english and "en" in languages
        )
