"""What became of a window's speech: the text that it gave, and the voice that gave none."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from wakeful.speech.languages import LanguageVotes
from wakeful.speech.results import Segment, Untranscribed, Word
from wakeful.speech.vad import FRAME_SECONDS, FrameLabel, runs
from wakeful.speech.windows import Window

SLACK_FRAMES = 10  # a model's times are this loose, so voice this near its text counts as covered
_MIN_GAP_SECONDS = 0.6  # of voice
_MAX_ECHOED_WORDS = 4


@dataclass
class WindowResult:
    segments: list[Segment] = field(default_factory=list)
    untranscribed: list[Untranscribed] = field(default_factory=list)
    votes: LanguageVotes = field(default_factory=LanguageVotes)  # if its language was detected
    warnings: list[str] = field(default_factory=list)  # a recording gives each once
    doubtful: list[tuple[float, float]] = field(default_factory=list)  # spans that decoded badly
    models: list[str] = field(default_factory=list)  # that wrote it, if a recogniser has several
    history: tuple[int, ...] = ()  # the tokens that a sequential decoder's next window follows

    @classmethod
    def unheard(cls, window: Window) -> "WindowResult":
        """No text, with all of the window's voice listed as untranscribed."""
        frames = np.flatnonzero(window.voiced).tolist()
        if not frames:
            return cls()
        start, end = window.time_of(frames[0]), window.time_of(frames[-1] + 1)
        reason = "no_text" if window.is_sure_voice else "unclear"
        return cls(untranscribed=[Untranscribed(round(start, 3), round(end, 3), reason)])

    def append(self, later: "WindowResult") -> None:
        self.segments += later.segments
        self.untranscribed += later.untranscribed
        self.doubtful += later.doubtful
        self.warnings += later.warnings

    def insert(self, retried: "WindowResult") -> None:
        """Merge in the result of retrying a gap between the segments."""
        self.segments = fit_between(self.segments, retried.segments)
        self.untranscribed += retried.untranscribed
        self.models += retried.models


def voiced_gaps(window: Window, covered: Iterable[tuple[float, float]]) -> list[Window]:
    """The voiced parts of a window outside the covered times, each from one pause to another."""
    free = np.ones(len(window.voiced), bool)
    for start, end in _joined(covered):
        free[window.frame_at(start) : window.frame_at(end)] = False

    def nearest_pause(frame: int) -> int:
        if frame in (0, len(free)):
            return frame
        return window.best_cut(max(0, frame - SLACK_FRAMES), frame + SLACK_FRAMES)

    gaps = []
    for first, end in runs(free):
        if (end - first) * FRAME_SECONDS < _MIN_GAP_SECONDS:
            continue
        inner_first = first + SLACK_FRAMES if first > 0 else first
        inner_end = end - SLACK_FRAMES if end < len(free) else end
        voiced = window.voiced[inner_first : max(inner_first, inner_end)]
        if np.count_nonzero(voiced) * FRAME_SECONDS >= _MIN_GAP_SECONDS:
            gaps.append(window.part(nearest_pause(first), nearest_pause(end)).trimmed())
    return gaps


def _joined(spans: Iterable[tuple[float, float]]) -> Iterator[tuple[float, float]]:
    """The same times, with each span that adjoins the one before it made part of that."""
    first = last = 0.0
    for start, end in spans:
        if not first <= last == start <= end:
            yield first, last
            first = start
        last = end
    yield first, last


def unclear_spans(window: Window, result: WindowResult) -> list[Untranscribed]:
    """The sound that the second opinion left in doubt, and that the result says nothing of."""
    unclear = window.labels == FrameLabel.UNCLEAR
    if not unclear.any():
        return []
    covered: list[Segment | Untranscribed] = [*result.segments, *result.untranscribed]
    for span in covered:
        unclear[window.frame_at(span.start) : window.frame_at(span.end)] = False
    return [
        Untranscribed(window.time_of(first), window.time_of(end), "unclear")
        for first, end in runs(unclear, 3 * SLACK_FRAMES)
        if end - first >= SLACK_FRAMES or not result.segments
    ]


def without_overlaps(spans: Iterable[Untranscribed]) -> tuple[Untranscribed, ...]:
    """In order. A stretch that several windows or retries listed for one reason is listed once."""
    merged: list[Untranscribed] = []
    for span in sorted(spans, key=tuple):
        if merged and span.start <= merged[-1].end and span.reason == merged[-1].reason:
            last = merged.pop()
            span = Untranscribed(last.start, max(last.end, span.end), span.reason)
        merged.append(span)
    return tuple(merged)


def clamp_words(words: Sequence[Word], start: float, end: float) -> tuple[Word, ...]:
    return tuple(
        replace(word, start=min(max(word.start, start), end), end=min(max(word.end, start), end))
        for word in words
    )


def _words(*segments: Segment) -> list[str]:
    return [word for segment in segments for word in re.findall(r"\w+", segment.text.casefold())]


def fit_between(known: list[Segment], found: list[Segment]) -> list[Segment]:
    """Merge what a retry found into what was known, in order and with no overlap.

    A loose timestamp can leave a segment's own first or last words in the gap beside it. A retry
    that found just those again adds nothing.
    """
    merged = sorted(known + found, key=lambda segment: segment.start)
    kept: list[Segment] = []
    for index, segment in enumerate(merged):
        words = _words(segment)
        if any(segment is new for new in found) and len(words) <= _MAX_ECHOED_WORDS:
            before = _words(*(other for other in merged[:index][-1:] if other in known))
            after = _words(*(other for other in merged[index + 1 :][:1] if other in known))
            if words in (before[-len(words) :], after[: len(words)]):
                continue
        if kept and kept[-1].end > segment.start:
            words_before = clamp_words(kept[-1].words, 0.0, segment.start)
            kept[-1] = replace(kept[-1], end=segment.start, words=words_before)
        kept.append(segment)
    return kept
