"""One request's decoding of windows: their languages, their prompts, and live phrases."""

from collections.abc import Sequence
from functools import cached_property

from wakeful.recognizers.whisper import live as live_decoding
from wakeful.recognizers.whisper.detection import LanguageDetector
from wakeful.recognizers.whisper.fallback import Context, FallbackDecoder, is_unpunctuated
from wakeful.recognizers.whisper.features import Pooling
from wakeful.recognizers.whisper.network import WhisperNetwork
from wakeful.recognizers.whisper.options import WhisperOptions
from wakeful.recognizers.whisper.session import Lane, Steps
from wakeful.speech.accounting import WindowResult
from wakeful.speech.languages import is_settled
from wakeful.speech.live.passes import LiveHypothesis, LivePass
from wakeful.speech.transcript import Segment
from wakeful.speech.windows import Window

_MAX_TRUSTED_TEMPERATURE = 0.5


class WhisperWindowDecoder:
    def __init__(
        self,
        network: WhisperNetwork,
        options: WhisperOptions,
        languages: Sequence[str],
        pooling: Pooling | None,
    ) -> None:
        self._options, self._languages = options, languages
        self._fallback = FallbackDecoder(network, options, pooling)
        self.text_of, self.whole_words = network.tokens.decode, network.tokens.whole_words
        self.detects_language_first = not options.detects_per_utterance
        self.is_sequential = options.condition_on_previous_text
        self.warnings: list[str] = []
        if options.word_timestamps and not network.knows_alignment_heads:
            self.warnings.append("the checkpoint names no alignment heads, so word times are rough")

        self._prompt_room = network.config.max_target_positions // 2 - 1
        text = (options.initial_prompt or "").strip()
        initial = network.tokens.encode(f" {text}") if text else []
        self._initial_prompt = tuple(initial[-self._prompt_room :])
        if len(initial) > self._prompt_room:
            self.warnings.append(
                f"the initial prompt has {len(initial)} tokens and only the last "
                f"{self._prompt_room} fit; give a long list of terms as the vocabulary"
            )

    @cached_property
    def _detector(self) -> LanguageDetector:
        return LanguageDetector(self._fallback.network, self._languages, self._fallback.pooling)

    def detect_language(self, lane: Lane, window: Window) -> Steps[dict[str, float]]:
        return self._detector.probabilities(lane, window)

    def transcribe(
        self, lane: Lane, window: Window, language: str | None, previous: WindowResult | None
    ) -> Steps[WindowResult]:
        result, prompt = WindowResult(), self._prompt(previous)
        if language:
            parts = [(language, window)]
        else:
            parts = yield from self._detector.split_by_language(lane, window, result.votes)
        for code, part in parts:
            result.append((yield from self._fallback.transcribe(lane, part, Context(code, prompt))))
        if self.is_sequential:
            result.history = self._history(previous, result.segments)
        return result

    def extend(self, lane: Lane, live: LivePass) -> Steps[LiveHypothesis]:
        window, language, is_sure = live.window_with_context(), live.language, True
        if language is None:
            found = yield from self._detector.probabilities(lane, window, live.is_thorough)
            language = next(iter(found))
            is_sure = is_settled(found[language], window.voiced_seconds)
        context = Context(language, self._initial_prompt)
        new = yield from live_decoding.new_tokens(self._fallback, lane, live, window, context)
        return LiveHypothesis(live.committed + new, language, is_sure)

    def _prompt(self, previous: WindowResult | None) -> tuple[int, ...]:
        if previous is None:
            return self._initial_prompt
        carried = self._initial_prompt if self._options.carry_initial_prompt else ()
        excess = len(previous.history) + len(carried) - self._prompt_room
        return carried + previous.history[max(0, excess) :]

    def _history(self, previous: WindowResult | None, segments: list[Segment]) -> tuple[int, ...]:
        """The text that the next window follows. A bad window does not pass its style on."""
        threshold = self._options.compression_ratio_threshold
        if is_unpunctuated("".join(segment.text for segment in segments)) or any(
            segment.temperature > _MAX_TRUSTED_TEMPERATURE
            or (threshold is not None and segment.compression_ratio > threshold)
            for segment in segments
        ):
            return ()
        before = () if self._options.carry_initial_prompt else self._initial_prompt
        tokens = [token for segment in segments for token in segment.tokens]
        return (*(previous.history if previous else before), *tokens)[-self._prompt_room :]
