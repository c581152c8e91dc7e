"""Laying segments out as subtitle cues, whatever the file format."""

import math
import re
import unicodedata
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NamedTuple, Protocol

from wakeful.speech.output.plain_text import one_line
from wakeful.speech.output.style import SubtitleStyle
from wakeful.speech.results import Segment

LONG_PAUSE_MS = 2000
USUAL_LINE_WIDTH = 42  # gives a line count something to count when no other limit is set
EMPTY_CUE_MS = 100  # the length given to a cue that would have none
# Thai, Lao, Tibetan, Burmese, Khmer, Chinese and Japanese, which put no spaces between words.
UNSPACED_LETTER = re.compile(
    "[\u0e00-\u109f\u1780-\u17ff\u2e80-\u9fff\uf900-\ufaff\uff66-\uff9f\U00020000-\U0003ffff]"
)


class CueWord(NamedTuple):
    """A word, or part of one too long for a line. `text` may begin with one space."""

    text: str
    start_ms: int
    end_ms: int


@dataclass(frozen=True)
class Cue:
    start_ms: int
    end_ms: int
    lines: tuple[tuple[CueWord, ...], ...]
    label: str  # of its speaker or channel, or empty
    repeats_label: bool = False  # of the cue before, so that a viewer need not be shown it
    highlighted: tuple[int, int] | None = None  # line, and piece in it


def milliseconds(seconds: float) -> int:
    return max(round(seconds * 1000), 0)


def label_of(segment: Segment) -> str:
    """Who says it, as one line: its speaker or its channel. It is empty if neither is known."""
    if segment.speaker is not None:
        return one_line(segment.speaker)
    return "" if segment.channel is None else f"Channel {segment.channel + 1}"


class CueLayout(Protocol):
    """Makes cues that have a length, and that never overlap within a channel."""

    def cues(self, segment: Segment, label_width: int) -> Iterable[Cue]:
        """Those that are now settled. A label takes room on each first line."""

    def rest(self) -> Iterable[Cue]:
        """Those that were waiting for what followed them."""

    def settled_until(self, last: Segment) -> int:
        """No later cue starts before this many milliseconds."""


class PlainLayout:
    """Fills each line in turn. No cue spans two segments."""

    def __init__(self, style: SubtitleStyle) -> None:
        width, count, words = style.max_line_width, style.max_line_count, style.max_words_per_line
        if count and not width and not words:
            width = USUAL_LINE_WIDTH
        self._width = width
        self._line_count = count or math.inf
        self._line_words = words or math.inf
        # As in openai-whisper, a word limit with no line count is also the size of a cue.
        self._cue_words = words if words and not count else math.inf
        self._highlight = style.highlight_words
        self._ends_ms: dict[int | None, int] = {}

    def cues(self, segment: Segment, label_width: int) -> Iterator[Cue]:
        for lines in self._fill(cue_words(segment, self._width), label_width):
            start_ms = max(
                lines[0][0].start_ms,
                milliseconds(segment.start),
                self._ends_ms.get(segment.channel, 0),
            )
            end_ms = lines[-1][-1].end_ms
            if end_ms <= start_ms:
                end_ms = start_ms + EMPTY_CUE_MS
            self._ends_ms[segment.channel] = end_ms
            cue = Cue(start_ms, end_ms, tuple(map(tuple, lines)), label_of(segment))
            yield from highlight_in_turn(cue) if self._highlight else [cue]

    def rest(self) -> list[Cue]:
        return []

    def settled_until(self, last: Segment) -> int:
        return milliseconds(last.start)

    def _fill(self, pieces: Iterator[CueWord], label_width: int) -> Iterator[list[list[CueWord]]]:
        lines: list[list[CueWord]] = []
        used = 0  # characters on the last line
        for piece in pieces:
            goes_on = (
                bool(lines)
                and piece.start_ms - lines[-1][-1].end_ms <= LONG_PAUSE_MS
                and sum(map(len, lines)) < self._cue_words
            )
            used += len(piece.text)
            if goes_on and len(lines[-1]) < self._line_words and used <= (self._width or used):
                lines[-1].append(piece)
                continue
            if lines and not (goes_on and len(lines) < self._line_count):
                yield lines
                lines = []
            first = piece._replace(text=piece.text.lstrip(" "))
            used = len(first.text) + (0 if lines else label_width)
            lines.append([first])
        if lines:
            yield lines


def cue_words(segment: Segment, width: int | None) -> Iterator[CueWord]:
    """A segment's text in timed pieces. Where it has no word times, they share its time."""
    words = [CueWord(w.word, milliseconds(w.start), milliseconds(w.end)) for w in segment.words]
    if "".join(word.text for word in words).split() != segment.text.split():
        words = [CueWord(segment.text, milliseconds(segment.start), milliseconds(segment.end))]
    spaced = False
    for word in words:
        text = one_line(word.text, strip=False)
        parts = [
            part
            for token in re.findall(" ?[^ ]+", " " + text if spaced else text)
            for part in break_unspaced(token, width)
        ]
        yield from share_time(word, parts)
        spaced = text.endswith(" ") or (spaced and not parts)


def break_unspaced(token: str, width: int | None) -> Iterator[str]:
    """Cut a run of unspaced script down to the line width. Other words stay whole."""
    if width and UNSPACED_LETTER.search(token):
        while len(token) > (limit := width + token.startswith(" ")):
            # Accents and punctuation stay with the character before them, where there is room.
            cuts = range(limit, limit - width, -1)
            cut = next((i for i in cuts if unicodedata.category(token[i])[0] not in "MP"), limit)
            yield token[:cut]
            token = token[cut:]
    yield token


def share_time(word: CueWord, parts: list[str]) -> Iterator[CueWord]:
    """Divide a word's time among its parts, by their lengths."""
    total, done = sum(map(len, parts)), 0
    length_ms = max(word.end_ms - word.start_ms, 0)
    for part in parts:
        start_ms = word.start_ms + length_ms * done // total
        done += len(part)
        yield CueWord(part, start_ms, word.start_ms + length_ms * done // total)


def highlight_in_turn(cue: Cue) -> Iterator[Cue]:
    """Cover the cue's time with copies of it: one for each word, and a plain one between words."""
    changes: list[tuple[int, tuple[int, int] | None]] = [(cue.start_ms, None)]
    for row, line in enumerate(cue.lines):
        for column, piece in enumerate(line):
            for time_ms, place in ((piece.start_ms, (row, column)), (piece.end_ms, None)):
                changes.append((min(max(time_ms, changes[-1][0]), cue.end_ms), place))
    for (start_ms, place), (end_ms, _) in pairwise([*changes, (cue.end_ms, None)]):
        if start_ms < end_ms:
            yield replace(cue, start_ms=start_ms, end_ms=end_ms, highlighted=place)
