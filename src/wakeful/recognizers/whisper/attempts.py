"""One decoding of a window, and the diagnosis of what is wrong with it."""

import math
import re
import zlib
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean

import numpy as np

from wakeful.recognizers.whisper import cutoffs
from wakeful.recognizers.whisper.features import RowLayout
from wakeful.recognizers.whisper.options import WhisperOptions
from wakeful.recognizers.whisper.pieces import TimedTokens, read_pieces, without_reheard
from wakeful.recognizers.whisper.rules import Hypothesis
from wakeful.recognizers.whisper.search import Search
from wakeful.recognizers.whisper.session import Lane
from wakeful.recognizers.whisper.skips import Coverage, SkipEvidence, skip_evidence
from wakeful.recognizers.whisper.tokens import SECONDS_PER_TIMESTAMP, WhisperTokens
from wakeful.speech.accounting import WindowResult
from wakeful.speech.pitch import pitch_hertz
from wakeful.speech.repair import Problem
from wakeful.speech.windows import Window

_MIN_HARD_SECONDS = 2.5  # of voice
_HIGH_HERTZ = 290
_RUN_TOKENS = 10
_LOOP_PIECES = 2  # that are heard again; after just one, the model still has its place
_PUNCTUATION = re.compile(r"[.,?!。，？！、।؟،]")
_LONGEST_UNPUNCTUATED_WORDS = 35


@dataclass(frozen=True)
class DecodingContext:
    """What a window's parts inherit from it."""

    language: str
    prompt: tuple[int, ...] = ()
    banned: tuple[int, ...] = ()
    depth: int = 0
    is_retry: bool = False  # the model has skipped this audio once already
    least_logprob: float = -math.inf  # of text that is to be kept
    merges: bool = False  # whether rows are merged, where the request's pooling does not do so


@dataclass(frozen=True)
class Attempt:
    """How a window is to be decoded and, once it has been, what was found."""

    window: Window
    context: DecodingContext
    options: WhisperOptions
    layout: RowLayout
    search: Search
    hypothesis: Hypothesis = Hypothesis()  # noqa: RUF009
    temperature: float = 0.0
    drops_reheard: bool = False  # whether to look for text that is given twice for the same audio
    result: WindowResult | None = None  # set by a repair that leaves nothing more to do

    @property
    def depth(self) -> int:
        return self.context.depth

    @property
    def tokens(self) -> WhisperTokens:
        return self.search.rules.tokens

    def encoded_lane(self) -> Lane:
        """Its lane, with the window encoded again if a retry has used the lane since."""
        self.search.lane.hold(self.window.normalized_samples, self.layout)
        return self.search.lane

    @property
    def ended(self) -> bool:
        return self.hypothesis.tokens[-1] == self.tokens.end

    @property
    def avg_logprob(self) -> float:
        return self.hypothesis.logprob / len(self.hypothesis.tokens)

    @cached_property
    def text_logprob(self) -> float:
        """The mean without the timestamps, which are never sure."""
        found = zip(self.hypothesis.tokens, self.hypothesis.logprobs, strict=False)
        return fmean([logprob for token, logprob in found if token < self.tokens.end] or [0])

    @property
    def score(self) -> float:
        """A runaway loop is sure of each token, so it ranks last, as does no text at all."""
        return self.text_logprob if self.ended and self.text else -math.inf

    @cached_property
    def text(self) -> str:
        return self.tokens.decode(self.hypothesis.tokens).strip()

    @cached_property
    def compression_ratio(self) -> float:
        data = self.text.encode()
        return len(data) / len(zlib.compress(data))

    @property
    def loops(self) -> bool:
        most = self.options.compression_ratio_threshold
        if not self.ended or most is None:
            return not self.ended
        reheard = len(self._pieces) - len(self._heard_once)
        return self.compression_ratio > most or reheard >= _LOOP_PIECES

    @property
    def is_improbable(self) -> bool:
        least = self.options.logprob_threshold
        return least is not None and self.avg_logprob < least

    @property
    def is_silence(self) -> bool:
        """Whisper's no-speech test. Confident text overrules it, except in a retry."""
        options, threshold = self.options, self.options.no_speech_threshold
        if threshold is None or self.search.no_speech_prob <= threshold:
            return False
        return self.context.is_retry or options.logprob_threshold is None or self.is_improbable

    @property
    def has_trusted_text(self) -> bool:
        return bool(self.coverage.pieces) and not self.is_guess

    @property
    def is_guess(self) -> bool:
        """Whether it is unsure text for audio that the model has skipped once already."""
        is_unsure = self.is_improbable or self.text_logprob < self.context.least_logprob
        return self.context.is_retry and is_unsure

    @cached_property
    def coverage(self) -> Coverage:
        return Coverage(self.window, self._heard_once, self.tokens, self._evidence)

    @property
    def _evidence(self) -> SkipEvidence:
        return skip_evidence(self.options, self.search.lane.session.network.knows_alignment_heads)

    @property
    def has_word_places(self) -> bool:
        """Whether each token's attention shows where it was said."""
        network = self.search.lane.session.network
        return network.knows_alignment_heads and self.options.task == "transcribe"

    @cached_property
    def _pieces(self) -> list[TimedTokens]:
        return read_pieces(self.hypothesis, self.window, self.tokens)

    @cached_property
    def _heard_once(self) -> list[TimedTokens]:
        if self.drops_reheard and self._evidence is SkipEvidence.ATTENTION:
            return without_reheard(self._pieces, self.window, self.tokens)
        return self._pieces

    @property
    def least_likely_span(self) -> tuple[float, float] | None:
        """The times of a run of tokens that are too improbable for speech that was understood."""
        found = self.hypothesis
        each = zip(found.tokens, found.attention_peaks, found.logprobs, strict=False)
        text = [(peak, logprob) for token, peak, logprob in each if token < self.tokens.end]
        if len(text) < _RUN_TOKENS:
            return None
        peaks, logprobs = np.array(text).T
        means = np.convolve(logprobs, np.ones(_RUN_TOKENS) / _RUN_TOKENS, "valid")
        if means.min() >= cutoffs.IMPROBABLE_LOGPROB:
            return None
        times = self.window.start + peaks[means.argmin() :][:_RUN_TOKENS] * SECONDS_PER_TIMESTAMP
        times = times[times < self.window.end]  # attention that rests on the padding shows no place
        return (float(times.min()), float(times.max())) if len(times) else None


def diagnose(attempt: Attempt) -> Problem:
    if attempt.result:
        return Problem.NONE
    window, coverage, has_text = attempt.window, attempt.coverage, attempt.has_trusted_text
    is_unclear = is_below(cutoffs.CLEAR_LOGPROB, attempt, window)
    may_be_prompted = has_text and not attempt.context.prompt
    # Sampling skipped audio until something passes for text would only find a fluent invention.
    is_worth_sampling = attempt.is_improbable and not attempt.context.is_retry
    return Problem.among(
        (Problem.NO_SPEECH, attempt.is_silence),
        (Problem.NO_TEXT, not has_text),
        (Problem.LOOP, attempt.loops),
        (Problem.GAP, has_text and bool(coverage.gaps)),
        (Problem.SPARSE, coverage.is_sparse),
        (Problem.HARD, is_below(cutoffs.HARD_LOGPROB, attempt, window)),
        (Problem.IMPROBABLE, is_worth_sampling),
        (Problem.HIGH_PITCH, is_unclear and (pitch_hertz(window) or 0) >= _HIGH_HERTZ),
        (Problem.UNPUNCTUATED, may_be_prompted and is_unpunctuated(attempt.text)),
    )


def is_below(cutoff: float, attempt: Attempt, speech: Window) -> bool:
    """Whether its text is less likely than this, on enough speech for that to show a problem."""
    return speech.voiced_seconds >= _MIN_HARD_SECONDS and attempt.text_logprob < cutoff


def is_unpunctuated(text: str) -> bool:
    return len(text.split()) > _LONGEST_UNPUNCTUATED_WORDS and not _PUNCTUATION.search(text)
