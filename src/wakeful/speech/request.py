"""Options, checked against a model and made into the objects that honour them."""

from collections.abc import Sequence
from functools import cached_property

from wakeful.errors import OptionError
from wakeful.graph.protocols import Scratch
from wakeful.recognizers.whisper.detection import LanguageDetector
from wakeful.recognizers.whisper.features import validated_pooling
from wakeful.recognizers.whisper.session import Engine
from wakeful.recognizers.whisper.window_decoder import WhisperWindowDecoder, is_unpunctuated
from wakeful.runtime.executable import Executable
from wakeful.speech.languages import language_code
from wakeful.speech.options import Options
from wakeful.speech.transcript import Segment
from wakeful.speech.voice import VoiceDetector, sounding
from wakeful.speech.windows import WindowCutter

_TURBO_SHAPE = (128, 32, 4)  # mel bins, encoder layers, decoder layers
_MOST_TRUSTED_TEMPERATURE = 0.5


class SpeechRequest:
    def __init__(self, options: Options, engine: Engine, voice: Executable, exact: bool) -> None:
        self.options, self._engine, self._voice = options, engine, voice
        self.warnings: list[str] = []
        self.tokens, config = (tokens := engine.tokens), engine.config

        asked = [options.language] if options.language is not None else options.languages
        codes = [language_code(language, tokens.language_codes) for language in asked]
        self._allowed = list(dict.fromkeys(codes)) or tokens.language_codes
        self.language = self._allowed[0] if len(self._allowed) == 1 else None
        if options.multilingual and not tokens.multilingual:
            raise OptionError("this model knows English only, so it cannot be multilingual")
        shape = config.num_mel_bins, config.encoder_layers, config.decoder_layers
        if options.task == "translate" and (not tokens.multilingual or shape == _TURBO_SHAPE):
            raise OptionError("English-only and turbo models were not trained to translate")
        if any(token >= tokens.size for token in options.suppress_tokens):
            raise OptionError(f"suppress_tokens must be below this model's {tokens.size} tokens")
        if options.word_timestamps and not engine.knows_alignment_heads:
            self.warnings.append("the checkpoint names no alignment heads, so word times are rough")

        self.pooling = validated_pooling(config)
        if options.pooled_padding and not self.pooling:
            raise OptionError("pooled padding has been validated only for tiny, base and small")
        if exact if options.pooled_padding is None else not options.pooled_padding:
            self.pooling = None
        self.listener = WhisperWindowDecoder(engine, options, self.pooling)

        self._prompt_room = config.max_target_positions // 2 - 1
        text = (options.initial_prompt or "").strip()
        self._initial = tuple(tokens.encode(f" {text}")) if text else ()
        if len(self._initial) > self._prompt_room:
            self.warnings.append(
                f"the initial prompt has {len(self._initial)} tokens and only the last "
                f"{self._prompt_room} fit; give a long list of terms as the vocabulary"
            )
            self._initial = self._initial[-self._prompt_room :]

    @property
    def devices(self) -> list[str]:
        """As they are now: a device that has failed is no longer among them."""
        return self._engine.devices

    @cached_property
    def detector(self) -> LanguageDetector:
        return LanguageDetector(self._engine, self._allowed, self.pooling)

    def cutter(self, scratch: Scratch, first_sample: int) -> WindowCutter:
        options = self.options
        detect = VoiceDetector(self._voice, scratch).probabilities if options.vad else sounding
        return WindowCutter(
            detect, options.vad_threshold, self._engine.window_samples, first_sample
        )

    def prompt(self, history: tuple[int, ...] | None) -> tuple[int, ...]:
        """A window's earlier text. `history` is None for a channel's first window."""
        if history is None:
            return self._initial
        carried = self._initial if self.options.carry_initial_prompt else ()
        return carried + history[max(0, len(history) + len(carried) - self._prompt_room) :]

    def history(self, before: tuple[int, ...] | None, heard: Sequence[Segment]) -> tuple[int, ...]:
        """The text that the next window follows. A bad window does not pass its style on."""
        if before is None:
            before = () if self.options.carry_initial_prompt else self._initial
        threshold = self.options.compression_ratio_threshold
        text = "".join(segment.text for segment in heard)
        if is_unpunctuated(text) or any(
            segment.temperature > _MOST_TRUSTED_TEMPERATURE
            or (threshold is not None and segment.compression_ratio > threshold)
            for segment in heard
        ):
            return ()
        return (*before, *(t for segment in heard for t in segment.tokens))[-self._prompt_room :]
