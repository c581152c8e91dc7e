"""Decodes one window, and tries again in other ways until all its speech is accounted for."""

import math
import re
from collections.abc import Sequence, Sized
from dataclasses import dataclass, replace

import numpy as np

from wakeful.recognizers.whisper.attempts import MAX_TOKENS_PER_SECOND, Attempt
from wakeful.recognizers.whisper.brief_skips import brief_skips
from wakeful.recognizers.whisper.drafts import Drafter, DraftModel, EarlierHypothesis
from wakeful.recognizers.whisper.features import Pooling
from wakeful.recognizers.whisper.network import WhisperNetwork
from wakeful.recognizers.whisper.options import WhisperOptions
from wakeful.recognizers.whisper.rules import Rules
from wakeful.recognizers.whisper.search import Search
from wakeful.recognizers.whisper.segments import SegmentMaker
from wakeful.recognizers.whisper.session import Lane, Steps
from wakeful.recognizers.whisper.speech_probability import speech_probability
from wakeful.speech.accounting import WindowResult
from wakeful.speech.languages import language_name
from wakeful.speech.pitch import pitch_hertz
from wakeful.speech.second_opinion import MIN_SPEECH_PROBABILITY
from wakeful.speech.windows import Window

_MAX_DEPTH = 3  # of windows within windows, which caps the work that one window can cause
_MIN_SPLIT_SECONDS = 7.0
_MIN_POOLED_LOGPROB = -0.8
_MIN_KEPT_SHARE = 0.9  # of a first result's length; another that is shorter has skipped something
_SPARE_TOKENS = 24
_HARD_LOGPROB, _MIN_HARD_SECONDS = -0.42, 2.5  # on such speech a beam saves 1.4 points of WER
_CLEAR_LOGPROB = -0.25
_HIGH_HERTZ, _USUAL_HERTZ, _MAX_LOWERING = 290, 230, 1.6
_BRIEF_SECONDS, _MIN_BRIEF_LOGPROB = 1.5, -0.7
_NARROWLY = 1.4  # times the threshold of no speech, up to which a brief sound may yet be a word
_MIN_LANGUAGE_SECONDS = 5.0  # of voice, to say that it is not in the language given
# Translation copies English out fluently, so nothing else would show that the language is wrong.
_MIN_COPIED_SECONDS = 1.5
_TAIL_SECONDS = 0.8  # of voice, which a hypothesis may leave after its last timestamp
_HANGOVER_SECONDS = 0.1  # for which the detector goes on finding voice; no word is so short
_PUNCTUATION = re.compile(r"[.,?!。，？！、।؟،]")
_LONGEST_UNPUNCTUATED_WORDS = 35


def max_tokens(window: Window) -> int:
    return _SPARE_TOKENS + round(MAX_TOKENS_PER_SECOND * window.seconds)


def is_as_long(again: Sized, first: Sized) -> bool:
    return len(again) >= _MIN_KEPT_SHARE * len(first)


def is_unpunctuated(text: str) -> bool:
    return len(text.split()) > _LONGEST_UNPUNCTUATED_WORDS and not _PUNCTUATION.search(text)


@dataclass(frozen=True)
class Context:
    """What a window's parts inherit from it."""

    language: str
    prompt: tuple[int, ...] = ()
    banned: tuple[int, ...] = ()
    beams: int = 1
    depth: int = 0
    is_retry: bool = False  # the model has passed over this sound once already


class FallbackDecoder:
    def __init__(
        self, network: WhisperNetwork, options: WhisperOptions, pooling: Pooling | None
    ) -> None:
        self.network, self.options, self.pooling = network, options, pooling
        self._tokens = network.tokens
        self._maker = SegmentMaker(network.tokens, options)
        self.vocabulary = self._maker.vocabulary
        self._trusts_attention = (
            options.vad and network.knows_alignment_heads and options.task == "transcribe"
        )

    def transcribe(self, lane: Lane, window: Window, context: Context) -> Steps[WindowResult]:
        is_guess = context.is_retry and not window.is_sure_voice
        if (
            is_guess
            and (yield from self.speech_probability(lane, window, context.language))
            < MIN_SPEECH_PROBABILITY
        ):
            return WindowResult()
        attempt = yield from self._first_attempt(lane, window, context)
        if (yield from self._is_silence(lane, attempt, context)):
            return self._unheard(window)
        deeper = replace(context, depth=context.depth + 1)
        is_sparse = self.options.vad and attempt.is_sparse
        if self._can_split(window, context) and (self._repeats(attempt) or is_sparse):
            # Whisper keeps its place better in half as much speech, with no need to sample.
            result = WindowResult()
            for half in window.halves():
                if half.voiced.any():
                    result.append((yield from self.transcribe(lane, half, deeper)))
            return result
        attempt = yield from self._lower(lane, attempt, context)
        attempt = yield from self._widen(lane, attempt, context)
        attempt = yield from self._fall_back(lane, attempt, context)
        if not attempt.pieces or (context.is_retry and self._is_unsure(attempt)):
            return self._unheard(window)
        if is_unpunctuated(attempt.text) and not context.prompt:
            attempt = yield from self._punctuate(lane, attempt, context)
        result = WindowResult((yield from self._maker.segments(lane, attempt, context.language)))
        result.doubtful = [(gap.start, gap.end) for gap in attempt.gaps]
        result.doubtful += filter(None, [attempt.least_likely_span])
        result.untranscribed = brief_skips(attempt)
        result.warnings = self._language_warnings(attempt, context)
        for gap in attempt.gaps:
            if context.depth < _MAX_DEPTH:
                found = yield from self.transcribe(lane, gap, replace(deeper, is_retry=True))
            else:
                found = self._unheard(gap)
            result.insert(found)
        return result

    def speech_probability(self, lane: Lane, window: Window, language: str | None) -> Steps[float]:
        lane.hold(
            window.normalized_samples, self.network.layout(window.normalized_samples, self.pooling)
        )
        return speech_probability(lane, window, language)

    def _language_warnings(self, attempt: Attempt, context: Context) -> list[str]:
        heard, given = attempt.sure_language, context.language
        is_copied = self.options.task == "translate" and heard == "en"
        least_seconds = _MIN_COPIED_SECONDS if is_copied else _MIN_LANGUAGE_SECONDS
        is_enough = attempt.window.voiced_seconds >= least_seconds
        if not (self.options.language and is_enough and heard and heard != given):
            return []
        heard, given = language_name(heard).title(), language_name(given).title()
        return [f"some speech sounds like {heard}; it was taken as {given}, which was asked for"]

    def _unheard(self, window: Window) -> WindowResult:
        return WindowResult.unheard(window) if self.options.vad else WindowResult()

    def _can_split(self, window: Window, context: Context) -> bool:
        return window.seconds >= _MIN_SPLIT_SECONDS and context.depth < _MAX_DEPTH

    def _first_attempt(self, lane: Lane, window: Window, context: Context) -> Steps[Attempt]:
        """Decode with any shortcuts, and again with the whole window if that looks wrong."""
        samples, temperature = window.normalized_samples, self.options.temperature[0]
        layout = self.network.layout(samples, self.pooling).for_text()
        lane.hold(samples, layout)
        attempt = yield from self._decode(lane, window, context, temperature)
        if layout.has_shortcut and self._is_doubtful(attempt):
            lane.hold(samples, self.network.layout(samples, None).for_text())
            earlier = attempt.hypothesis.tokens
            attempt = yield from self._decode(lane, window, context, temperature, earlier)
        return attempt

    def _is_doubtful(self, attempt: Attempt) -> bool:
        return (
            self._repeats(attempt)
            or attempt.avg_logprob < _MIN_POOLED_LOGPROB
            or attempt.is_sparse
            or bool(attempt.gaps)
        )

    def _is_unsure(self, attempt: Attempt) -> bool:
        threshold = self.options.logprob_threshold
        return threshold is not None and attempt.avg_logprob < threshold

    def _is_silence(self, lane: Lane, attempt: Attempt, context: Context) -> Steps[bool]:
        """Whisper's test of silence. Confident text does not outweigh it on a retry. It is often
        wrong both ways about a brief sound, so there it is checked."""
        options, window = self.options, attempt.window
        if options.no_speech_threshold is None:
            return False
        is_silent = attempt.no_speech_prob > options.no_speech_threshold and (
            context.is_retry or options.logprob_threshold is None or self._is_unsure(attempt)
        )
        is_odd = is_silent or attempt.avg_logprob < _MIN_BRIEF_LOGPROB
        if is_odd and options.vad and window.voiced_seconds < _BRIEF_SECONDS:
            held = lane.held
            is_noise = (
                yield from self.speech_probability(lane, window, context.language)
            ) < MIN_SPEECH_PROBABILITY
            if held and not is_noise:
                lane.hold(*held)
            is_narrow = attempt.no_speech_prob < _NARROWLY * options.no_speech_threshold
            return is_noise or (is_silent and (context.is_retry or not is_narrow))
        return is_silent

    def _repeats(self, attempt: Attempt) -> bool:
        threshold = self.options.compression_ratio_threshold
        return not attempt.ended or (
            threshold is not None and attempt.compression_ratio > threshold
        )

    def _may_try_harder(self, window: Window) -> bool:
        options, is_long = self.options, window.voiced_seconds >= _MIN_HARD_SECONDS
        return is_long and not self.network.is_exact and options.is_greedy and options.sequences > 1

    def needs_beam(self, window: Window, mean_logprob: float) -> bool:
        return self._may_try_harder(window) and mean_logprob < _HARD_LOGPROB

    def _lower(self, lane: Lane, attempt: Attempt, context: Context) -> Steps[Attempt]:
        """Hear a very high voice again, nearer to those that Whisper was trained on."""
        window, held = attempt.window, lane.held
        if not (held and self._may_try_harder(window) and attempt.text_logprob < _CLEAR_LOGPROB):
            return attempt
        if (pitch := pitch_hertz(window) or 0) < _HIGH_HERTZ:
            return attempt
        samples, layout = held
        lane.hold(samples, replace(layout, lowering=min(pitch / _USUAL_HERTZ, _MAX_LOWERING)))
        again = yield from self._decode(lane, window, context, 0)
        is_whole = is_as_long(again.text, attempt.text) and not self._repeats(again)
        if is_whole and again.text_logprob > attempt.text_logprob:
            return again
        lane.hold(samples, layout)
        return attempt

    def _widen(self, lane: Lane, attempt: Attempt, context: Context) -> Steps[Attempt]:
        """Search speech that is hard to make out again, with a beam as wide as the sampling."""
        if not self.needs_beam(attempt.window, attempt.text_logprob):
            return attempt
        wide = replace(context, beams=self.options.sequences)
        again = yield from self._decode(lane, attempt.window, wide, 0)
        is_whole = is_as_long(again.text, attempt.text) and not self._repeats(again)
        return again if is_whole else attempt

    def _fall_back(self, lane: Lane, attempt: Attempt, context: Context) -> Steps[Attempt]:
        """Raise the temperature until the result passes, or else keep the likeliest that ended.

        A true repeat fails at every temperature, and so is kept in its likeliest form.
        """
        attempts = [attempt]
        for temperature in self.options.temperature[1:]:
            if not self._repeats(attempt) and not self._is_unsure(attempt):
                return attempt
            attempt = yield from self._decode(lane, attempt.window, context, temperature)
            attempts.append(attempt)
        return max(attempts, key=lambda tried: (tried.ended, tried.avg_logprob))

    def _punctuate(self, lane: Lane, attempt: Attempt, context: Context) -> Steps[Attempt]:
        """Decode again after a few of its own words, punctuated: it copies its prompt's style."""
        words = attempt.text.split()
        middle = words[len(words) // 2 :]
        example = f" {' '.join(middle[:2]).capitalize()}, {' '.join(middle[4:7])}."
        room = self.network.config.max_target_positions // 4
        prompted = replace(context, prompt=tuple(self._tokens.encode(example)[-room:]))
        again = yield from self._decode(lane, attempt.window, prompted, attempt.temperature)
        is_whole = is_as_long(again.text.split(), words) and not self._repeats(again)
        return again if is_whole and not is_unpunctuated(again.text) else attempt

    def _decode(
        self,
        lane: Lane,
        window: Window,
        context: Context,
        temperature: float,
        earlier: Sequence[int] = (),
    ) -> Steps[Attempt]:
        options, tokens = self.options, self._tokens
        insists = options.vad and not context.is_retry
        speech_until = window.speech_until(_TAIL_SECONDS) if insists else 0.0
        silent_from = window.voice_end - _HANGOVER_SECONDS if insists and self.pooling else math.inf
        rules = Rules(tokens, options, speech_until, context.banned, silent_from)
        prompt = [tokens.previous, *context.prompt] if context.prompt else []
        prompt += tokens.opening(context.language, options.task, not options.without_timestamps)
        limit = min(self.network.config.max_target_positions - len(prompt) - 1, max_tokens(window))
        stops_loops = self._can_split(window, context)
        search = Search(lane, rules, prompt, limit, stops_loops, options.length_penalty)
        if temperature > 0:
            seed = options.seed, window.first_sample, len(window.samples), round(temperature * 1000)
            found = yield from search.sample(
                temperature, options.best_of, np.random.default_rng(seed)
            )
        elif (beams := max(options.beams, context.beams)) > 1:
            found = yield from search.beam(beams, options.patience or 1.0)
        else:
            drafter: Drafter | None = None
            if earlier:
                drafter = EarlierHypothesis(rules, earlier)
            elif lane.draft:
                lane.draft.hold(
                    window.normalized_samples,
                    self.network.layout(window.normalized_samples, self.pooling),
                )
                drafter = DraftModel(rules, lane.draft, prompt)
            elif not options.without_timestamps:  # most windows open at 0.00, which saves a step
                drafter = EarlierHypothesis(rules, [rules.tokens.first_timestamp])
            found = yield from search.greedy(drafter)
        return Attempt(
            window,
            found,
            tokens,
            temperature,
            search.no_speech_prob,
            self._trusts_attention,
            search.sure_language,
        )
