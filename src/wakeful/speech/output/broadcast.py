"""Cues by broadcasters' rules. A passage is one speaker's or channel's speech between long pauses.

Speakers take turns on the screen, so each is named only in their passage's first cue.
"""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from wakeful.sentences import ends_sentence
from wakeful.speech.output.broadcast_breaks import (
    GAP_MS,
    MAX_CUE_MS,
    MAX_SHIFT_MS,
    MIN_CUE_MS,
    CueShape,
    PassageBreaks,
    PassageWord,
    reading_ms,
)
from wakeful.speech.output.line_breaks import unbreakable_runs
from wakeful.speech.output.style import SubtitleStyle
from wakeful.speech.output.subtitles import (
    EMPTY_CUE_MS,
    LONG_PAUSE_MS,
    UNSPACED_LETTER,
    USUAL_LINE_WIDTH,
    Cue,
    CueWord,
    cue_words,
    highlight_in_turn,
    label_of,
    milliseconds,
)
from wakeful.speech.results import Segment

_LINES, _CJK_LINE_WIDTH = 2, 16
_CJK_LETTER = re.compile(
    "[\u1100-\u11ff\u2e80-\u9fff\uac00-\ud7af\uf900-\ufaff\uff66-\uff9f\U00020000-\U0003ffff]"
)
_LINGER_MS = 500  # after the last word
_FLICKER_MS = 400  # a longer gap than `GAP_MS` is closed, up to this
# Unbroken speech is set at the end of a sentence after so many words, so that text keeps coming.
_LONG_PASSAGE_WORDS = 400


@dataclass
class _Channel:
    label: str
    shape: CueShape
    passage: list[PassageWord] = field(default_factory=list)
    free_ms: int = 0  # from which another cue may be shown

    def is_over(self, next_ms: int) -> bool:
        if not self.passage:
            return False
        last = self.passage[-1].word
        is_long = len(self.passage) >= _LONG_PASSAGE_WORDS and ends_sentence(last.text)
        return is_long or next_ms - last.end_ms > LONG_PAUSE_MS


class BroadcastLayout:
    def __init__(self, style: SubtitleStyle) -> None:
        self._style = style
        self._channels: dict[int | None, _Channel] = {}

    def cues(self, segment: Segment, label_width: int) -> Iterator[Cue]:
        style, start_ms = self._style, milliseconds(segment.start)
        label, later_width = label_of(segment), 0 if segment.channel is None else label_width
        lines, line_words = style.max_line_count or _LINES, style.max_words_per_line or math.inf
        shape = CueShape(lines, line_words, label_width, later_width)
        own = self._channels.setdefault(segment.channel, _Channel(label, shape))
        for other in self._channels.values():
            if other is not own and other.is_over(start_ms):
                yield from self._set(other, start_ms)
        for item in self._words_of(segment):
            start_ms = max(
                start_ms, item.word.start_ms, *(w.word.start_ms for w in own.passage[-1:])
            )
            if own.is_over(start_ms) or own.label != label:
                yield from self._set(own, start_ms)
                own.label, own.shape = label, shape
            word = CueWord(item.word.text, start_ms, max(item.word.end_ms, start_ms))
            own.passage.append(item._replace(word=word))

    def rest(self) -> Iterator[Cue]:
        for channel in self._channels.values():
            yield from self._set(channel, math.inf)

    def settled_until(self, last: Segment) -> int:
        held = (c.passage[0].word.start_ms for c in self._channels.values() if c.passage)
        return min([milliseconds(last.start), *held]) - MAX_SHIFT_MS

    def _words_of(self, segment: Segment) -> Iterator[PassageWord]:
        words = list(cue_words(segment, None))
        text = "".join(word.text for word in words)
        starts_ms, ends_ms = _letter_times(words)
        if text and text[0] != " " and not UNSPACED_LETTER.match(text):
            text, starts_ms, ends_ms = f" {text}", starts_ms[:1] + starts_ms, ends_ms[:1] + ends_ms
        is_cjk = 3 * len(_CJK_LETTER.findall(text)) > len(text)
        width = self._style.max_line_width or (_CJK_LINE_WIDTH if is_cjk else USUAL_LINE_WIDTH)
        first = 0
        for run in unbreakable_runs(text, segment.language, width):
            word = CueWord(run, starts_ms[first], ends_ms[first + len(run) - 1])
            yield PassageWord(word, segment.language, width)
            first += len(run)

    def _set(self, channel: _Channel, next_ms: float) -> Iterator[Cue]:
        """Lay out a channel's passage. Its next speech starts at `next_ms`, or later."""
        passage, channel.passage = channel.passage, []
        cues = [
            tuple((line[0]._replace(text=line[0].text.lstrip(" ")), *line[1:]) for line in lines)
            for lines in PassageBreaks(passage, channel.shape, next_ms).cues()
        ]
        for lines, (start_ms, end_ms) in zip(cues, _times(cues, next_ms), strict=True):
            start_ms = max(start_ms, channel.free_ms)
            end_ms = max(end_ms, start_ms + EMPTY_CUE_MS)
            channel.free_ms = end_ms + GAP_MS
            repeats_label = lines is not cues[0] and not channel.shape.label_width
            cue = Cue(start_ms, end_ms, lines, channel.label, repeats_label)
            yield from highlight_in_turn(cue) if self._style.highlight_words else [cue]


def _letter_times(words: list[CueWord]) -> tuple[list[int], list[int]]:
    """When each letter starts and ends, if it has an equal share of its word's time."""
    starts_ms, ends_ms = [], []
    for text, start_ms, end_ms in words:
        edges = [start_ms + (end_ms - start_ms) * at // len(text) for at in range(len(text) + 1)]
        starts_ms += edges[:-1]
        ends_ms += edges[1:]
    return starts_ms, ends_ms


def _times(
    cues: list[tuple[tuple[CueWord, ...], ...]], next_ms: float
) -> Iterator[tuple[int, int]]:
    """Each cue's start and end. One that lacks time starts early, and then delays the next."""
    needs = [
        min(max(reading_ms(sum(len(w.text) for line in c for w in line)), MIN_CUE_MS), MAX_CUE_MS)
        for c in cues
    ]
    spoken = [*(lines[0][0].start_ms for lines in cues), next_ms]
    wanted = list(spoken)
    for at in reversed(range(len(cues))):
        in_time = wanted[at + 1] - GAP_MS - needs[at]
        wanted[at] = max(min(spoken[at], in_time), spoken[at] - MAX_SHIFT_MS, 0)
    free = 0.0
    for at, lines in enumerate(cues):
        start = max(wanted[at], free)
        limit = wanted[at + 1] - GAP_MS
        end = max(lines[-1][-1].end_ms + _LINGER_MS, start + needs[at])
        if end > limit - _FLICKER_MS:
            end = max(limit, min(start + needs[at], spoken[at + 1] + MAX_SHIFT_MS - GAP_MS))
        end = min(end, start + MAX_CUE_MS)
        free = end + GAP_MS
        yield int(start), int(end)
