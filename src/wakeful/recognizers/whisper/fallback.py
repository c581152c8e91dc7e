"""Decodes one window, and repairs the result with Whisper's ladder of retries."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import TypeVar

import numpy as np

from wakeful.audio.source import SAMPLE_RATE
from wakeful.recognizers.whisper import cutoffs
from wakeful.recognizers.whisper.attempts import Attempt, DecodingContext, diagnose
from wakeful.recognizers.whisper.drafts import Drafter, DraftModel, EarlierHypothesis
from wakeful.recognizers.whisper.endings import without_late_words
from wakeful.recognizers.whisper.features import Pooling
from wakeful.recognizers.whisper.network import WhisperNetwork
from wakeful.recognizers.whisper.options import RETRY_BEAMS, WhisperOptions
from wakeful.recognizers.whisper.pieces import MAX_TOKENS_PER_SECOND
from wakeful.recognizers.whisper.rules import Rules
from wakeful.recognizers.whisper.search import Search
from wakeful.recognizers.whisper.segments import result_of
from wakeful.recognizers.whisper.session import Lane, Steps
from wakeful.speech.abrupt import abrupt_edges
from wakeful.speech.accounting import WindowResult
from wakeful.speech.pitch import pitch_hertz
from wakeful.speech.repair import MAX_DEPTH, Ladder, Problem, Repair, RepairSwitches
from wakeful.speech.vocabulary import Vocabulary
from wakeful.speech.windows import Window

_MIN_SPLIT_SECONDS = 7.0
_SPARE_TOKENS = 24
_USUAL_HERTZ, _MAX_LOWERING = 230, 1.6
_TAIL_SECONDS = 0.8  # of voice, which a hypothesis may leave after its last timestamp
_HANGOVER_SECONDS = 0.1  # for which VAD goes on finding voice; no word is so short

AnyAttempt = TypeVar("AnyAttempt", bound=Attempt)


def max_tokens(window: Window) -> int:
    return _SPARE_TOKENS + round(MAX_TOKENS_PER_SECOND * window.seconds)


class FallbackDecoder:
    def __init__(
        self, network: WhisperNetwork, options: WhisperOptions, pooling: Pooling | None
    ) -> None:
        self.network, self.options, self.pooling = network, options, pooling
        self.vocabulary = Vocabulary(options.vocabulary) if options.vocabulary else None
        self.switches = RepairSwitches()
        self.retries_hard_speech = options.retries_hard_speech and not network.is_exact
        self._ladder = Ladder(diagnose, self._repairs(), self.switches)

    def _repairs(self) -> list[Repair[Attempt]]:
        lost = Problem.LOOP | Problem.SPARSE
        doubtful = lost | Problem.GAP | Problem.NO_TEXT | Problem.IMPROBABLE
        repairs = [
            Repair("whole window", doubtful, self.retry_without_shortcuts),
            Repair("drop silence", Problem.NO_SPEECH, self._drop),
            Repair("halves", lost, self._retry_in_halves, divides=True),
        ]
        if self.retries_hard_speech:
            repairs.append(Repair("pitch shift", Problem.HIGH_PITCH, self._retry_pitch_shifted))
            repairs.append(Repair("beam", Problem.HARD, self.retry_with_beam))
        for temperature in self.options.temperature[1:]:
            sample = partial(self.decode, temperature=temperature)
            repairs.append(Repair("temperature", Problem.LOOP | Problem.IMPROBABLE, sample))
        repairs.append(Repair("punctuated prompt", Problem.UNPUNCTUATED, self._retry_prompted))
        repairs.append(Repair("gaps", Problem.GAP, self._retry_gaps, divides=True))
        return repairs

    def transcribe(
        self, lane: Lane, window: Window, context: DecodingContext
    ) -> Steps[WindowResult]:
        layout = self.network.layout(window.samples, self.pooling, context.merges).for_text()
        search, drops = self._search(lane, window, context), self.switches.use("reheard text")
        attempt = Attempt(window, context, self.options, layout, search, drops_reheard=drops)
        attempt = yield from self.decode(attempt, self.options.temperature[0])
        attempt = yield from self._ladder.repair(attempt)
        if attempt.result:
            return attempt.result
        if not attempt.has_trusted_text:
            return self._untranscribed(window)
        result = yield from result_of(attempt, self.vocabulary)
        for gap in attempt.coverage.gaps:
            result.insert(self._untranscribed(gap))
        return result

    def decode(
        self,
        attempt: AnyAttempt,
        temperature: float = 0,
        beams: int | None = None,
        draft: Sequence[int] | None = None,
    ) -> Steps[AnyAttempt]:
        """Run the attempt's search afresh. `draft` is a guess at its tokens, to save steps."""
        options, window, lane = self.options, attempt.window, attempt.encoded_lane()
        search, beams = replace(attempt.search, sure_language=None), beams or options.beams
        if temperature > 0:
            seed = options.seed, window.first_sample, len(window.samples), round(temperature * 1000)
            random = np.random.default_rng(seed)
            found = yield from search.sample(temperature, options.best_of, random)
        elif beams > 1:
            found = yield from search.beam(beams, options.patience or 1.0)
        else:
            drafter: Drafter | None = None
            if draft is not None:
                drafter = EarlierHypothesis(search.rules, draft)
            elif lane.draft:
                layout = self.network.layout(window.samples, self.pooling)
                lane.draft.hold(window.normalized_samples, layout)
                drafter = DraftModel(search.rules, lane.draft, search.prompt)
            elif not options.without_timestamps:  # most windows open at 0.00, which saves a step
                drafter = EarlierHypothesis(search.rules, [attempt.tokens.first_timestamp])
            found = yield from search.greedy(drafter)
        decoded = replace(attempt, search=search, hypothesis=found, temperature=temperature)
        return self._without_late_words(decoded)

    def _without_late_words(self, attempt: AnyAttempt) -> AnyAttempt:
        if not (attempt.ended and attempt.has_word_places):
            return attempt
        end = abrupt_edges(attempt.window)[1] or len(attempt.window.samples)
        found = without_late_words(attempt.hypothesis, end / SAMPLE_RATE, attempt.tokens)
        is_changed = found is not attempt.hypothesis and self.switches.use("late words")
        return replace(attempt, hypothesis=found) if is_changed else attempt

    def _search(self, lane: Lane, window: Window, context: DecodingContext) -> Search:
        options, tokens = self.options, self.network.tokens
        speech_until, silent_from = 0.0, math.inf
        if options.vad and not context.is_retry:
            speech_until = window.speech_until(_TAIL_SECONDS)
            if not self.network.is_exact:  # saves the step that would give the end token
                silent_from = window.voice_end - _HANGOVER_SECONDS
        rules = Rules(tokens, options, speech_until, context.banned, silent_from)
        prompt = [tokens.previous, *context.prompt] if context.prompt else []
        prompt += tokens.opening(context.language, options.task, not options.without_timestamps)
        limit = min(self.network.config.max_target_positions - len(prompt) - 1, max_tokens(window))
        can_be_halved = window.seconds >= _MIN_SPLIT_SECONDS and context.depth < MAX_DEPTH
        return Search(lane, rules, prompt, limit, can_be_halved, options.length_penalty)

    def _untranscribed(self, window: Window) -> WindowResult:
        return WindowResult.unheard(window) if self.options.vad else WindowResult()

    def retry_without_shortcuts(self, attempt: AnyAttempt) -> Steps[AnyAttempt | None]:
        if not attempt.layout.has_shortcut:
            return None
        layout = self.network.layout(attempt.window.samples, None).for_text()
        whole = replace(attempt, layout=layout)
        return (yield from self.decode(whole, attempt.temperature, draft=attempt.hypothesis.tokens))

    def _drop(self, attempt: Attempt) -> Steps[Attempt]:
        yield from ()
        return replace(attempt, result=self._untranscribed(attempt.window))

    def _retry_in_halves(self, attempt: Attempt) -> Steps[Attempt | None]:
        """Whisper keeps its place better in half as much speech, with no need to sample."""
        if attempt.window.seconds < _MIN_SPLIT_SECONDS:
            return None
        result, context = WindowResult(), replace(attempt.context, depth=attempt.depth + 1)
        for half in attempt.window.halves():
            if half.voiced.any():
                result.append((yield from self.transcribe(attempt.search.lane, half, context)))
        return replace(attempt, result=result)

    def _retry_pitch_shifted(self, attempt: Attempt) -> Steps[Attempt]:
        """Shift a very high voice down, nearer to those that Whisper was trained on."""
        lowering = min((pitch_hertz(attempt.window) or 0) / _USUAL_HERTZ, _MAX_LOWERING)
        return self.decode(replace(attempt, layout=replace(attempt.layout, lowering=lowering)))

    def retry_with_beam(self, attempt: AnyAttempt) -> Steps[AnyAttempt]:
        """At most sizes without merged rows, which lose too much of speech that is this hard."""
        is_kept = self.pooling and self.pooling.retries_merged
        layout = attempt.layout if is_kept else replace(attempt.layout, merges=False)
        return self.decode(replace(attempt, layout=layout), beams=RETRY_BEAMS)

    def _retry_prompted(self, attempt: Attempt) -> Steps[Attempt]:
        """Prompt it with a few of its own words, punctuated: Whisper copies its prompt's style."""
        words = attempt.text.split()
        middle = words[len(words) // 2 :]
        example = f" {' '.join(middle[:2]).capitalize()}, {' '.join(middle[4:7])}."
        room = self.network.config.max_target_positions // 4
        prompted = replace(attempt.context, prompt=tuple(attempt.tokens.encode(example)[-room:]))
        search = self._search(attempt.search.lane, attempt.window, prompted)
        return self.decode(replace(attempt, search=search), attempt.temperature)

    def _retry_gaps(self, attempt: Attempt) -> Steps[Attempt]:
        result = yield from result_of(attempt, self.vocabulary)
        context = replace(attempt.context, depth=attempt.depth + 1, is_retry=True)
        # In conversation, what is skipped is mostly laughter, murmurs and people talking at once.
        # Where all the text is unsure, as in a language that the model knows badly, less is asked.
        if self.options.logprob_threshold is not None and self.switches.use("no guesses in gaps"):
            least = min(cutoffs.GUESSED_LOGPROB, 2 * attempt.text_logprob)
            context = replace(context, least_logprob=least)
        for gap in attempt.coverage.gaps:
            result.insert((yield from self.transcribe(attempt.search.lane, gap, context)))
        return replace(attempt, result=result)
