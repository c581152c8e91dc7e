"""One request's choice of a model for each window and each live phrase.

The options decide if they can. Otherwise a small model detects the language, and what the European
model cannot transcribe goes to the general one.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from wakeful.recognizers.auto import Specialty
from wakeful.recognizers.auto.members import Members
from wakeful.recognizers.auto.session import AutoLane
from wakeful.recognizers.auto.specialists import TOKENS_PER_MEMBER, Specialist
from wakeful.speech.accounting import WindowResult
from wakeful.speech.languages import SURE_PROBABILITY, is_settled
from wakeful.speech.live_pass import LiveHypothesis, LivePass
from wakeful.speech.options import Options
from wakeful.speech.recognizer import Work
from wakeful.speech.repair import Ladder, Problem, Repair, RepairSwitches
from wakeful.speech.vad import FRAME_SECONDS
from wakeful.speech.window_work import Preparing
from wakeful.speech.windows import Window

_EXCERPT_SECONDS = 5.0  # of voice, from which a language is detected
_BRIEF_SECONDS = 3.0  # of voice; the text of less says little about its language
_MIN_CHANGE_SECONDS = 1.5  # of voice, to leave the language that has been spoken so far
_MARGIN_SECONDS = 0.2  # around a span that is tried again


@dataclass(frozen=True)
class _AutoAttempt:
    lane: AutoLane
    window: Window
    language: str | None  # that was given, or that the recording began in
    result: WindowResult
    depth: int = 0

    @property
    def text(self) -> str:
        return "".join(segment.text for segment in self.result.segments)

    @property
    def score(self) -> float:
        return min((segment.avg_logprob for segment in self.result.segments), default=-math.inf)


class AutoWindowDecoder(Preparing):
    max_verified_seconds = 6.0

    def __init__(
        self,
        members: Members,
        options: Options,
        languages: Sequence[str],
        european: Sequence[str],
        specialty: Specialty | None,
    ) -> None:
        """`specialty` is the one that the options call for, or None if the audio is to decide."""
        self._members, self._options, self._specialty = members, options, specialty
        self._languages, self._european = tuple(languages), european
        self._specialists: dict[tuple[Specialty, tuple[str, ...]], Specialist] = {}
        # Loaded now, so that a model's refusal of an option comes before any work.
        first = specialty or Specialty.DETECTING
        self._first = Specialist(members.get(first), options, languages)
        self._specialists[first, self._languages] = self._first
        self.warnings = self._first.decoder.warnings
        self.is_sequential = self._first.decoder.is_sequential
        self.detects_language_first = not specialty or self._first.decoder.detects_language_first
        self.switches = RepairSwitches()
        repairs = [Repair("other model", Problem.GAP, self._retry_on_the_detector, divides=True)]
        if not specialty:
            foreign = Repair("other language", Problem.HARD, self._retry_if_foreign, divides=True)
            repairs.insert(0, foreign)
        self._ladder = Ladder(_diagnose, repairs, self.switches)

    def speech_probability(self, lane: AutoLane, window: Window) -> Work[float]:
        return self._first.speech_probability(lane, window)

    def detect_language(self, lane: AutoLane, window: Window) -> Work[dict[str, float]]:
        """Another language than the European model's is confirmed by the model that will take it,
        unless the detector is unsure and the European model can make the speech out."""
        if self._specialty:
            return (yield from self._first.detect_language(lane, window))
        excerpt = _excerpt(window)
        found = yield from self._first.detect_language(lane, excerpt)
        if next(iter(found)) in self._european:
            return found
        is_sure = next(iter(found.values())) >= SURE_PROBABILITY
        if not (is_sure or is_settled(self._foreign_share(found), excerpt.voiced_seconds)):
            european = yield from self._specialist(Specialty.EUROPEAN)
            if not _diagnose_result((yield from european.transcribe(lane, excerpt, None))):
                return {code: p for code, p in found.items() if code in self._european}
        general = yield from self._specialist(Specialty.GENERAL)
        return (yield from general.detect_language(lane, window))

    def prepare(self, window: Window) -> None:
        """For the model that was last called in, which is likely to take this window too."""
        latest = list(self._specialists.values())[-1]
        if isinstance(latest.decoder, Preparing):
            latest.decoder.prepare(window)

    def transcribe(
        self, lane: AutoLane, window: Window, language: str | None, previous: WindowResult | None
    ) -> Work[WindowResult]:
        if self._specialty:
            result = yield from self._first.transcribe(lane, window, language, previous)
            if self._specialty is not Specialty.EUROPEAN:
                return result
        else:
            assert language  # it has been detected first
            if language not in self._european:
                found = yield from self._first.detect_language(lane, _excerpt(window))
                if not self._is_surely_european(found, window):
                    general = yield from self._specialist(Specialty.GENERAL)
                    return (yield from general.transcribe(lane, window, language))
                language = next(code for code in found if code in self._european)
            result = yield from self._in_a_european_language(lane, window, language)
        attempt = _AutoAttempt(lane, window, language, result)
        return (yield from self._ladder.repair(attempt)).result

    def _in_a_european_language(
        self, lane: AutoLane, window: Window, usual: str
    ) -> Work[WindowResult]:
        if window.voiced_seconds < _BRIEF_SECONDS:
            # Left to itself, the model may write an English "stop" as "стоп".
            found = yield from self._first.detect_language(lane, window)
            if found.get(usual, 0) >= SURE_PROBABILITY and self.switches.use("script"):
                european = yield from self._specialist(Specialty.EUROPEAN, usual)
                result = yield from european.transcribe(lane, window, usual)
                result.votes.add(found, window.voiced_seconds)
                return result
        european = yield from self._specialist(Specialty.EUROPEAN)
        given = usual if european.decoder.detects_language_first else None
        return (yield from european.transcribe(lane, window, given))

    def _retry_if_foreign(self, attempt: _AutoAttempt) -> Work[_AutoAttempt | None]:
        lane, result = attempt.lane, attempt.result
        for start, end in result.doubtful + [(s.start, s.end) for s in result.untranscribed]:
            part = _excerpt(_between(attempt.window, start, end))
            if part.voiced_seconds < _MIN_CHANGE_SECONDS:
                continue
            found = yield from self._first.detect_language(lane, part)
            if self._foreign_share(found) >= SURE_PROBABILITY:
                general = yield from self._specialist(Specialty.GENERAL)
                again = yield from general.transcribe(lane, attempt.window, attempt.language)
                return replace(attempt, result=again, depth=1)
        return None

    def _retry_on_the_detector(self, attempt: _AutoAttempt) -> Work[_AutoAttempt]:
        """The European model gives nothing for some brief or accented speech."""
        written = {segment.language for segment in attempt.result.segments}
        language = written.pop() if len(written) == 1 else attempt.language
        detector = yield from self._specialist(Specialty.DETECTING, language)
        first = attempt.result
        result = replace(first, untranscribed=[], models=list(first.models))
        gaps = [_between(attempt.window, start, end) for start, end in first.untranscribed]
        for part in gaps if first.segments else [attempt.window]:
            result.insert((yield from detector.transcribe(attempt.lane, part, language)))
        if result.segments and not first.segments:
            result.warnings = []  # they were of the text that was missing
        return replace(attempt, result=result, depth=1)

    def extend(self, lane: AutoLane, live: LivePass) -> Work[LiveHypothesis]:
        if live.committed:
            return (yield from self._author_of(live.committed, live.language).extend(lane, live))
        if self._specialty is Specialty.EUROPEAN:
            return (yield from self._or_on_the_detector(lane, live, self._first))
        if self._specialty:
            return (yield from self._first.extend(lane, live))
        return (yield from self._extend_by_language(lane, live))

    def _extend_by_language(self, lane: AutoLane, live: LivePass) -> Work[LiveHypothesis]:
        """The general model is large and slow, and an accent can mislead the detector. So it takes
        over only if the European model cannot make the speech out."""
        window, usual = live.window, live.language
        found = yield from self._first.detect_language(lane, _excerpt(window))
        language, probability = next(iter(found.items()))
        is_sure = is_settled(probability, window.voiced_seconds)
        if usual and not is_sure:
            language = usual
        elif usual and language != usual:
            live = replace(live, context=())
        if usual and usual not in self._european and language not in self._european:
            general = yield from self._specialist(Specialty.GENERAL)
            return (yield from general.extend(lane, replace(live, language=language)))

        likeliest = next(c for c in (language, *found, *self._languages) if c in self._european)
        is_known = usual == likeliest or found.get(likeliest, 0) >= SURE_PROBABILITY
        european = yield from self._european_for(window, likeliest if is_known else None)
        is_enough = window.voiced_seconds >= _MIN_CHANGE_SECONDS or (live.is_final and not usual)
        live = replace(live, language=likeliest)
        if not is_enough or self._foreign_share(found) < SURE_PROBABILITY:
            heard = yield from self._or_on_the_detector(lane, live, european)
            return replace(heard, is_language_sure=is_sure or bool(usual))
        heard = yield from european.extend(lane, live)
        if heard.tokens and not heard.is_doubtful:
            return replace(heard, is_language_sure=False)
        general = yield from self._specialist(Specialty.GENERAL)
        return (yield from general.extend(lane, replace(live, context=(), language=None)))

    def _european_for(self, window: Window, language: str | None) -> Work[Specialist]:
        """Brief speech is kept to the language that it is known to be in. Left to itself, the
        model may write an English "stop" as "стоп"."""
        is_kept = (
            language and window.voiced_seconds < _BRIEF_SECONDS and self.switches.use("script")
        )
        return self._specialist(Specialty.EUROPEAN, language if is_kept else None)

    def _or_on_the_detector(
        self, lane: AutoLane, live: LivePass, european: Specialist
    ) -> Work[LiveHypothesis]:
        """The European model gives nothing for some brief or accented speech."""
        found = yield from european.extend(lane, live)
        if found.tokens or not live.is_final or not self.switches.use("other model"):
            return found
        detector = yield from self._specialist(Specialty.DETECTING, live.language)
        return (yield from detector.extend(lane, live))

    def text_of(self, tokens: Sequence[int]) -> str:
        return self._author_of(tokens).text_of(tokens) if tokens else ""

    def whole_words(self, tokens: Sequence[int], limit: int) -> int:
        return self._author_of(tokens).whole_words(tokens, limit) if tokens else 0

    def _author_of(self, tokens: Sequence[int], language: str | None = None) -> Specialist:
        """The tokens may be of an earlier request in the same live session."""
        known = [each for each in list(self._specialists.values()) if each.wrote(tokens)]
        if known := [each for each in known if not language or language in each.languages]:
            return max(known, key=lambda each: len(each.languages))
        member = self._members.loaded[tokens[0] // TOKENS_PER_MEMBER]
        return Specialist(member, Options(), member.recognizer.traits.languages)

    def _specialist(self, specialty: Specialty, language: str | None = None) -> Work[Specialist]:
        """The model's decoder for one language, or for all that the request allows."""
        languages = (language,) if language else self._languages
        if (specialty, languages) not in self._specialists:
            if not (loading := self._members.fetch(specialty)).done():
                yield loading
            options = replace(self._options, languages=()) if language else self._options
            self._specialists[specialty, languages] = Specialist(
                loading.result(), options, languages
            )
        return self._specialists[specialty, languages]

    def _foreign_share(self, found: dict[str, float]) -> float:
        return 1 - sum(p for code, p in found.items() if code in self._european)

    def _is_surely_european(self, found: dict[str, float], window: Window) -> bool:
        is_enough = window.voiced_seconds >= _BRIEF_SECONDS
        return is_enough and 1 - self._foreign_share(found) >= SURE_PROBABILITY


def _diagnose(attempt: _AutoAttempt) -> Problem:
    return Problem.NONE if attempt.depth else _diagnose_result(attempt.result)


def _diagnose_result(result: WindowResult) -> Problem:
    return Problem.among(
        (Problem.HARD, bool(result.doubtful or result.untranscribed)),
        (Problem.GAP, bool(result.untranscribed)),
    )


def _excerpt(window: Window) -> Window:
    """The window's start. A short window is given whole, so that its encoding can be used again."""
    if window.voiced_seconds <= _EXCERPT_SECONDS:
        return window
    end = np.flatnonzero(window.voiced)[round(_EXCERPT_SECONDS / FRAME_SECONDS) - 1]
    return window.part(0, int(end) + 1).trimmed()


def _between(window: Window, start: float, end: float) -> Window:
    return window.part(
        window.frame_at(start - _MARGIN_SECONDS), window.frame_at(end + _MARGIN_SECONDS)
    )
