"""One request's decoding of windows: their languages, their prompts, and live phrases."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from weakref import WeakSet

from wakeful.recognizers.whisper.attempts import DecodingContext, is_unpunctuated
from wakeful.recognizers.whisper.detection import LanguageDetector, utterances
from wakeful.recognizers.whisper.fallback import FallbackDecoder
from wakeful.recognizers.whisper.features import Pooling
from wakeful.recognizers.whisper.live import LiveDecoder, wake_prompt
from wakeful.recognizers.whisper.network import WhisperNetwork
from wakeful.recognizers.whisper.options import WhisperOptions
from wakeful.recognizers.whisper.scripts import Script, script_for
from wakeful.recognizers.whisper.session import Lane, MergedWindow, Steps
from wakeful.recognizers.whisper.speech_probability import speech_probability
from wakeful.recognizers.whisper.tokens import SECONDS_PER_TIMESTAMP
from wakeful.speech.abrupt import abrupt_edges
from wakeful.speech.accounting import WindowResult
from wakeful.speech.languages import (
    SURE_PROBABILITY,
    is_settled,
    language_code,
    script_of,
)
from wakeful.speech.live_pass import LiveHypothesis, LivePass
from wakeful.speech.results import Segment
from wakeful.speech.window_work import Preparing
from wakeful.speech.windows import Window

_MAX_TRUSTED_TEMPERATURE = 0.5
# A sentence in another language leaves most windows below this, and merged rows may translate it.
_ALL_ENGLISH_PROBABILITY = 0.98
_REACH = 0.4  # seconds around the places that some tokens attended to
_CHANGED = (
    "the language changes, and each segment is in the one that was heard; "
    "give a language to keep to one"
)
_MAX_VERIFIED_SECONDS = 6.0  # Whisper judges only how the audio begins


class WhisperWindowDecoder(Preparing):
    def __init__(
        self,
        network: WhisperNetwork,
        options: WhisperOptions,
        languages: Sequence[str],
        pooling: Pooling | None,
        merges_english: bool,
    ) -> None:
        """With `merges_english`, rows are merged once a recording is known to be in English."""
        self._options, self._languages, self._merges_english = options, languages, merges_english
        # The windows that decided the language. Their text uses the same encoding, unmerged.
        self._deciding = WeakSet[Window]()
        self._fallback = FallbackDecoder(network, options, pooling)
        self._live, self.switches = LiveDecoder(self._fallback), self._fallback.switches
        self.text_of, self.whole_words = network.tokens.decode, network.tokens.whole_words
        self.detects_language_first = not options.detects_per_utterance
        self.is_sequential = options.condition_on_previous_text
        # Without pooling, a short window costs as much as a whole one.
        self.max_verified_seconds = (
            _MAX_VERIFIED_SECONDS
            if pooling
            else network.config.max_source_positions * SECONDS_PER_TIMESTAMP - 1
        )
        tags = [options.language] if options.language else options.languages
        codes = {language_code(tag, languages): script_of(tag) for tag in tags}
        self._scripts = {code: script_for(network.tokens, code, codes[code]) for code in codes}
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

    def speech_probability(self, lane: Lane, window: Window) -> Steps[float]:
        given = self._languages[0] if len(self._languages) == 1 else None
        layout = self._fallback.network.layout(window.samples, self._fallback.pooling)
        lane.hold(window.normalized_samples, layout)
        return speech_probability(lane, window, given)

    def detect_language(self, lane: Lane, window: Window) -> Steps[dict[str, float]]:
        self._deciding.add(window)
        return self._detector.probabilities(lane, window)

    def prepare(self, window: Window) -> None:
        _ = window.normalized_samples, abrupt_edges(window)  # which it keeps

    def transcribe(
        self, lane: Lane, window: Window, language: str | None, previous: WindowResult | None
    ) -> Steps[WindowResult]:
        prompt = self._prompt(previous)
        if language is None:
            merges = self._merges_english and len(utterances(window)) > 1
            merged = self._encode_merged(lane, window) if merges else None
            result = yield from self._by_utterance(lane, window, None, prompt, merged)
        elif len(self._languages) == 1:
            result = yield from self._in_language(lane, window, language, prompt)
        else:
            result = yield from self._following_changes(lane, window, language, prompt)
        if self.is_sequential:
            result.history = self._history(previous, result.segments)
        return result

    def _in_language(
        self,
        lane: Lane,
        window: Window,
        language: str,
        prompt: tuple[int, ...],
        merges: bool = False,
    ) -> Steps[WindowResult]:
        context = replace(self._context(language, prompt), merges=merges)
        return self._fallback.transcribe(lane, window, context)

    def _encode_merged(self, lane: Lane, window: Window) -> MergedWindow:
        layout = self._fallback.network.layout(window.samples, self._fallback.pooling, merges=True)
        return lane.session.encode_merged(window.normalized_samples, layout)

    def _by_utterance(
        self,
        lane: Lane,
        window: Window,
        usual: str | None,
        prompt: tuple[int, ...],
        merged: MergedWindow | None,
    ) -> Steps[WindowResult]:
        result = WindowResult()
        parts = yield from self._detector.split_by_language(
            lane, window, result.votes, usual, merged
        )
        merges = merged is not None and parts == [("en", window)]
        if merged and merges:
            lane.hold_merged(merged)
        for code, part in parts:
            result.append((yield from self._in_language(lane, part, code, prompt, merges)))
        if usual and any(segment.language != usual for segment in result.segments):
            result.warnings.append(_CHANGED)
        return result

    def _following_changes(
        self, lane: Lane, window: Window, usual: str, prompt: tuple[int, ...]
    ) -> Steps[WindowResult]:
        """Detecting a whole window's language is cheap, but misses a sentence or two in another.
        Such sentences decode badly, so each span that did has its language detected alone."""
        merges = self._merges_english and usual == "en" and window not in self._deciding
        if merges:
            lane.hold_merged(merged := self._encode_merged(lane, window))
            found = yield from self._detector.of_held(lane)
            if found.get(usual, 0) < _ALL_ENGLISH_PROBABILITY:
                return (yield from self._by_utterance(lane, window, usual, prompt, merged))
            del merged  # megabytes, which the lane's cache now stands for
        else:
            found = yield from self._detector.probabilities(lane, window, is_careful=False)
        if found.get(usual, 0) >= SURE_PROBABILITY:
            result = yield from self._in_language(lane, window, usual, prompt, merges)
            result.votes.add(found, window.voiced_seconds)
            missed = [(span.start, span.end) for span in result.untranscribed]
            for start, end in result.doubtful + missed:
                part = window.part(window.frame_at(start - _REACH), window.frame_at(end + _REACH))
                if (yield from self._detector.sure_change(lane, part, usual)):
                    break
            else:
                return result
        return (yield from self._by_utterance(lane, window, usual, prompt, None))

    def extend(self, lane: Lane, live: LivePass) -> Steps[LiveHypothesis]:
        language, is_sure = live.language, True
        if language is None:
            found = yield from self._detector.probabilities(lane, live.window, live.is_final)
            language = next(iter(found))
            is_sure = is_settled(found[language], live.window.voiced_seconds)
        elif len(self._languages) > 1 and not live.committed:
            changed = yield from self._detector.sure_change(lane, live.window, language)
            if changed:
                language, live = changed, replace(live, context=(), draft=())
        prompt = self._initial_prompt
        if live.wake_phrase and language == "en":  # it would translate any other language
            prompt += wake_prompt(self._fallback.network.tokens, live.wake_phrase)
        hypothesis = yield from self._live.extend(lane, live, self._context(language, prompt))
        return replace(hypothesis, language=language, is_language_sure=is_sure)

    def _context(self, language: str, prompt: tuple[int, ...]) -> DecodingContext:
        script = self._scripts.get(language, Script())
        return DecodingContext(
            language, (script.prompt + prompt)[-self._prompt_room :], script.banned
        )

    def _prompt(self, previous: WindowResult | None) -> tuple[int, ...]:
        if previous is None or not previous.history:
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
        return (*((previous and previous.history) or before), *tokens)[-self._prompt_room :]
