"""One request's decoding of windows, with retries for the speech that gave no text."""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import takewhile

import numpy as np

from wakeful.recognizers.parakeet import brief, capitals, edges
from wakeful.recognizers.parakeet.attempts import (
    MIN_FOREIGN_SECONDS,
    NOISE_LOGPROB,
    ParakeetAttempt,
    diagnose,
    sounds_foreign,
    unsure_sentences,
)
from wakeful.recognizers.parakeet.edges import Pauses
from wakeful.recognizers.parakeet.languages import TextLanguages
from wakeful.recognizers.parakeet.live import HEARD_PER_NEW_SECOND, new_tokens, window_to_hear
from wakeful.recognizers.parakeet.session import Decode, Encode, Passes
from wakeful.recognizers.parakeet.sound import Sound, sound_of
from wakeful.recognizers.parakeet.terms import boost
from wakeful.recognizers.parakeet.tokens import ParakeetTokens
from wakeful.recognizers.parakeet.words import (
    DecodedWord,
    mean_logprob,
    sentences_of,
    words_of,
)
from wakeful.speech.accounting import WindowResult
from wakeful.speech.languages import SURE_PROBABILITY, is_settled
from wakeful.speech.live_pass import LiveHypothesis, LivePass
from wakeful.speech.options import Options
from wakeful.speech.repair import Ladder, Problem, Repair, RepairSwitches
from wakeful.speech.results import Segment, Untranscribed
from wakeful.speech.vad import FrameLabel
from wakeful.speech.vocabulary import Vocabulary
from wakeful.speech.window_work import Preparing
from wakeful.speech.windows import Window

_MIN_SPLIT_SECONDS = 4.0
_EARLY_SECONDS = 0.12  # by which a word's first token may come before the word
_MIN_HINT_SHARE, _EXCERPT_FRAMES = 0.1, 110
_FOREIGN = (
    "some speech is unclear, or is not in one of Parakeet's languages, and its text may be "
    "missing or wrong; if it is in another, give its language"
)


class ParakeetWindowDecoder(Preparing):
    detects_language_first = is_sequential = False
    max_verified_seconds = 6.0

    def __init__(
        self,
        tokens: ParakeetTokens,
        languages: TextLanguages,
        options: Options,
        allowed: Sequence[str],
        is_exact: bool,
    ) -> None:
        self._is_exact = is_exact
        self._tokens, self._options = tokens, options
        self._languages, self._allowed = languages, allowed
        self._bias = languages.bias(tuple(allowed))
        self._vocabulary = Vocabulary(options.vocabulary) if options.vocabulary else None
        self.text_of, self.whole_words = tokens.text_of, tokens.whole_words
        self.warnings: list[str] = []
        self.switches = RepairSwitches()
        repairs = [Repair("said twice", Problem.IMPROBABLE, self._retry_said_twice)]
        if options.vad:
            repairs += [
                Repair("between pauses", Problem.NO_TEXT, self._retry_between_pauses),
                Repair("halves", Problem.NO_TEXT, self._retry_in_halves, divides=True),
                Repair("gaps", Problem.GAP, self._retry_gaps, divides=True),
            ]
        self._ladder = Ladder(diagnose, repairs, self.switches)

    def speech_probability(self, lane: int, window: Window) -> Passes[float]:
        """The model has no cheaper pass than a whole one, so of sound that is nothing like a
        voice, it hears just the part that is most like one. It is mute on some speech that is cut
        at both ends, so if there is any hint of a voice, it then hears the whole."""
        hints, parts = window.labels >= FrameLabel.HINT, [window]
        if hints.mean() < _MIN_HINT_SHARE and len(hints) > _EXCERPT_FRAMES:
            first = int(np.convolve(hints, np.hanning(_EXCERPT_FRAMES), "valid").argmax())
            excerpt = window.part(first, first + _EXCERPT_FRAMES)
            parts = [excerpt, window] if hints.any() else [excerpt]
        for part in parts:
            plain = Decode((yield Encode(part.normalized_samples)), self._bias)
            if words := words_of((yield plain), self._tokens, float):
                break
        # It writes a noise as one word, such as "Yeah", so a word or two must be surer than many.
        return math.exp(mean_logprob(words) * max(1, 4 - len(words)))

    def detect_language(self, lane: int, window: Window) -> Passes[dict[str, float]]:
        return self._language_of((yield from self._decode(window)))

    def prepare(self, window: Window) -> None:
        if not brief.is_brief(window):
            window.prepared[Pauses.AT_ABRUPT_EDGES] = self._sound_of(window, Pauses.AT_ABRUPT_EDGES)

    def transcribe(
        self, lane: int, window: Window, language: str | None, previous: WindowResult | None
    ) -> Passes[WindowResult]:
        words, untranscribed = yield from self._with_retries(window)
        result = WindowResult(untranscribed=untranscribed)
        if self._is_foreign(window, words):
            result.warnings.append(_FOREIGN)
            result.doubtful = unsure_sentences(words)
        if not words:
            return result
        found, logprob = self._language_of(words), mean_logprob(words)
        if not language:
            result.votes.add(found, window.voiced_seconds)
        sentences, usual = sentences_of(words, window.breaks), next(iter(found))
        for sentence in sentences:
            own = self._language_of(sentence) if len(sentences) > 1 else found
            language, probability = next(iter(own.items()))
            language = language if probability >= SURE_PROBABILITY else usual
            result.segments.append(self._segment(window, sentence, language, logprob))
        return result

    def extend(self, lane: int, live: LivePass) -> Passes[LiveHypothesis]:
        """The phrase is decoded freely, and what follows the committed words is kept."""
        own, window = live.window, window_to_hear(live)
        untranscribed: list[Untranscribed] = []
        if live.is_final:
            heard, untranscribed = yield from self._with_retries(window)
        else:
            heard = yield from self._decode(window, may_go_on=True)
        new = new_tokens(live, heard, self._tokens)
        words = [word for word in heard if (word.start + word.end) / 2 >= own.start]
        tokens = live.committed + tuple(each.token for each in new)
        found = self._languages.probabilities(self.text_of(tokens), self._allowed)
        language, probability = next(iter(found.items()))
        is_sure = len(self._allowed) == 1 or is_settled(probability, own.voiced_seconds)
        if live.language and not is_sure:
            language, is_sure = live.language, True
        # Whether a phrase opens a sentence shows only in the words before it.
        has_lead = window.start < live.open_from or not live.context
        # A few names are unsure too, so a warning also needs the phrases before to be so.
        warns = live.is_final and self._is_foreign(window, heard)
        return LiveHypothesis(
            tokens,
            language,
            is_sure,
            live.still_open(untranscribed),
            times=tuple(each.time for each in new),
            sure_tokens=len(list(takewhile(lambda each: each.is_sure, new))) if has_lead else 0,
            rest_seconds=window.seconds / HEARD_PER_NEW_SECOND,
            is_doubtful=self._is_foreign(own, words),
            warnings=[_FOREIGN] if warns else [],
        )

    def _decode(self, window: Window, may_go_on: bool = False) -> Passes[list[DecodedWord]]:
        """`may_go_on` is for a live phrase whose end is only the end of what has come so far."""
        if brief.is_brief(window) and self.switches.use("sound alone"):
            return self._one_pass(brief.sound_alone(window), Pauses.NONE)
        return self._one_pass(window, Pauses.NONE if may_go_on else Pauses.AT_ABRUPT_EDGES)

    def _one_pass(self, window: Window, pauses: Pauses) -> Passes[list[DecodedWord]]:
        sound = window.prepared.pop(pauses, None) or self._sound_of(window, pauses)
        plain = Decode((yield Encode(sound.samples)), self._bias)
        start, end, delay = window.start, round(window.end, 3), sound.delay
        restored = sound.shortened.time_of

        def time_of(offset: float) -> float:
            time = restored(start + (offset - delay) if offset > delay else start)
            return time if time <= end else end

        words = words_of((yield plain), self._tokens, time_of)
        if capitals.has_run_of_capitals(words) and self.switches.use("small letters"):
            small = replace(plain, bias=capitals.against_capitals(self._bias, self._tokens))
            again = words_of((yield small), self._tokens, time_of)
            if mean_logprob(again) > mean_logprob(words):
                plain, words = small, again
        spoken = edges.without_late_words(words, sound.shortened.window, sound.abrupt_end, delay)
        if len(spoken) < len(words) and self.switches.use("late words"):
            words = spoken
        if self._vocabulary:
            words = yield from boost(self._vocabulary, self._tokens, plain, words)
        return words

    def _sound_of(self, window: Window, pauses: Pauses) -> Sound:
        return sound_of(window, pauses, self._is_exact, self.switches)

    def _with_retries(
        self, window: Window, depth: int = 0
    ) -> Passes[tuple[list[DecodedWord], list[Untranscribed]]]:
        attempt = ParakeetAttempt(window, (yield from self._decode(window)), depth)
        attempt = yield from self._ladder.repair(attempt)
        words = attempt.trusted_words
        if attempt.untranscribed is not None or not self._options.vad:
            return words, attempt.untranscribed or []
        gaps = attempt.gaps if words else _halves(window) or [window]
        return words, [span for gap in gaps for span in WindowResult.unheard(gap).untranscribed]

    def _retry_said_twice(self, attempt: ParakeetAttempt) -> Passes[ParakeetAttempt | None]:
        if not brief.is_brief(attempt.window):
            return None
        once, twice = brief.said_twice(attempt.window)
        words = [
            replace(word, end=min(word.end, round(once.end, 3)))
            for word in (yield from self._one_pass(twice, Pauses.NONE))
            if word.start < once.end - _EARLY_SECONDS
        ]
        return replace(attempt, words=words) if mean_logprob(words) > NOISE_LOGPROB else attempt

    def _retry_between_pauses(self, attempt: ParakeetAttempt) -> Passes[ParakeetAttempt | None]:
        window = attempt.window
        window = brief.sound_alone(window) if brief.is_brief(window) else window
        words = yield from self._one_pass(window, Pauses.AT_BOTH_EDGES)
        return replace(attempt, words=words) if mean_logprob(words) > NOISE_LOGPROB else attempt

    def _retry_in_halves(self, attempt: ParakeetAttempt) -> Passes[ParakeetAttempt | None]:
        halves = _halves(attempt.window)
        return (yield from self._retry_parts(attempt, halves)) if halves else None

    def _retry_gaps(self, attempt: ParakeetAttempt) -> Passes[ParakeetAttempt]:
        return self._retry_parts(attempt, attempt.gaps)

    def _retry_parts(
        self, attempt: ParakeetAttempt, parts: list[Window]
    ) -> Passes[ParakeetAttempt]:
        words, untranscribed = attempt.trusted_words, []
        for part in parts:
            found, missed = yield from self._with_retries(part, attempt.depth + 1)
            words = _merged(words, found)
            untranscribed += missed
        return replace(attempt, words=words, untranscribed=untranscribed)

    def _is_foreign(self, window: Window, words: Sequence[DecodedWord]) -> bool:
        if words:
            return sounds_foreign(window, words)
        return self._options.vad and window.voiced_seconds >= MIN_FOREIGN_SECONDS

    def _language_of(self, words: Sequence[DecodedWord]) -> dict[str, float]:
        return self._languages.probabilities("".join([word.text for word in words]), self._allowed)

    def _segment(
        self, window: Window, sentence: Sequence[DecodedWord], language: str, logprob: float
    ) -> Segment:
        """`logprob` is the mean log-probability of the window."""
        return Segment(
            start=sentence[0].start,
            end=sentence[-1].end,
            text="".join([word.text for word in sentence]),
            words=tuple(map(DecodedWord.as_word, sentence))
            if self._options.word_timestamps
            else (),
            language=language,
            tokens=tuple([emission.token for word in sentence for emission in word.emissions]),
            window_start=round(window.start, 3),
            avg_logprob=logprob,
        )


def _halves(window: Window) -> list[Window]:
    """Those that have voice, or none if the window is too short to divide."""
    is_long = window.seconds >= _MIN_SPLIT_SECONDS
    return [half for half in window.halves() if half.voiced.any()] if is_long else []


def _merged(known: list[DecodedWord], found: list[DecodedWord]) -> list[DecodedWord]:
    """A gap is cut with a margin, so a retry can find its neighbours' words again."""
    new = [a for a in found if not any(a.start < b.end and b.start < a.end for b in known)]
    return sorted(known + new, key=lambda word: word.start)
