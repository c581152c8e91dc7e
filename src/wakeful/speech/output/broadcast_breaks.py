"""Cuts a passage into cues and lines, at the least cost for the passage as a whole."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import NamedTuple

from wakeful.sentences import ends_sentence
from wakeful.speech.output.line_breaks import break_cost
from wakeful.speech.output.subtitles import CueWord

MIN_CUE_MS, MAX_CUE_MS = 834, 7000
GAP_MS = 84  # between cues: two frames of film
MAX_SHIFT_MS = 150  # of a cue's start from its first word's, to give it or its neighbour time
_MS_PER_CHARACTER = 50
_MAX_CUE_WORDS = 64  # bounds the search, whatever the limits and the times

# Costs, on the scale of `break_cost`.
_PER_CUE, _PER_SECOND_LINE, _LINE_BREAK_SHARE = 3, 0.5, 0.6
_TOO_SHORT, _TOO_FAST, _PER_MISSING_SECOND = 120, 25, 60
_LONE_WORD, _LOPSIDED, _IMBALANCE = 70, 60, 12
_SENTENCE_IN_A_LINE, _PER_SECOND_OF_PAUSE = 4, 12
_PAUSE_MS = 400  # from which a break is as good as at a comma, and less good within a cue


class PassageWord(NamedTuple):
    word: CueWord
    language: str
    width: int  # of a line that holds it


@dataclass(frozen=True)
class CueShape:
    max_lines: int
    max_line_words: float
    first_label_width: int  # taken from the first line of the passage's first cue
    label_width: int  # and of each later cue


def reading_ms(characters: int) -> int:
    return characters * _MS_PER_CHARACTER


class PassageBreaks:
    def __init__(self, passage: Sequence[PassageWord], shape: CueShape, next_ms: float) -> None:
        """`next_ms` is when the speech after the passage starts."""
        self._passage, self._shape = passage, shape
        self._words = words = [item.word for item in passage]
        self._offsets = [0, *accumulate(len(word.text) for word in words)]
        # Where a line's text begins, since the space before its first word is dropped.
        self._text_offsets = [
            offset + word.text.startswith(" ")
            for offset, word in zip(self._offsets, words, strict=False)
        ]
        self._starts = [*(word.start_ms for word in words), next_ms]
        # These are by the index of the word that follows.
        self._pauses = [0, *(b.start_ms - a.end_ms for a, b in pairwise(words)), 0]
        self._opens_sentence = [True, *(ends_sentence(word.text) for word in words[:-1]), True]
        self._breaks = [0, *map(self._break_before, range(1, len(words))), 0]
        # Running totals of those, up to and including each index.
        self._sentences = list(accumulate(map(int, self._opens_sentence)))
        self._silent_ms = list(accumulate(max(pause - _PAUSE_MS, 0) for pause in self._pauses))

    def cues(self) -> list[list[list[CueWord]]]:
        """Each cue's lines."""
        count = len(self._words)
        costs = [0.0]  # of the best layout of so many words
        edges: list[tuple[int, ...]] = [()]  # of the lines of its last cue
        for end in range(1, count + 1):
            cost, lines = self._last_cue(costs, end)
            costs.append(cost)
            edges.append(lines)
        cues = []
        while count:
            cues.append([self._words[first:end] for first, end in pairwise(edges[count])])
            count = edges[count][0]
        return cues[::-1]

    def _last_cue(self, costs: list[float], end: int) -> tuple[float, tuple[int, ...]]:
        """The least cost of the words up to `end`, and the edges of the last cue's lines.

        Cues are tried after the cheapest layouts first, so that few need to be set in lines.
        Of two that cost the same, the shorter is taken.
        """
        best = math.inf
        edges: tuple[int, ...] = ()
        least_cue_cost = _PER_CUE + self._breaks[end]
        for before, first, width in sorted(self._openings(costs, end)):
            if before + least_cue_cost > best:
                break
            if (cost := before + self._cue_cost(first, end)) <= best:
                line_cost, lines = self._lines(first, end, width)
                if cost + line_cost < best or (cost + line_cost == best and lines > edges):
                    best, edges = cost + line_cost, lines
        return best, edges

    def _openings(self, costs: list[float], end: int) -> Iterator[tuple[float, int, int]]:
        """For each cue that may stop at `end`: the cost before it, its first word, its width."""
        earliest_ms = self._words[end - 1].end_ms - MAX_CUE_MS
        width = self._passage[end - 1].width
        yield costs[end - 1], end - 1, width
        for first in reversed(range(max(end - _MAX_CUE_WORDS, 0), end - 1)):
            width = min(width, self._passage[first].width)
            room = self._shape.max_lines * (width + 1)
            if self._starts[first] < earliest_ms or self._length(first, end) >= room:
                return
            yield costs[first], first, width

    def _break_before(self, at: int) -> float:
        before, after = self._passage[at - 1 : at + 1]
        cost = break_cost(before.word.text, after.word.text, before.language)
        return cost / 3 if self._pauses[at] >= _PAUSE_MS else cost

    def _length(self, first: int, end: int) -> int:
        return self._offsets[end] - self._text_offsets[first]

    def _cue_cost(self, first: int, end: int) -> float:
        cost = _PER_CUE + self._breaks[end]
        time_ms = self._starts[end] - GAP_MS - self._starts[first]
        needed_ms = reading_ms(self._length(first, end))
        if time_ms + MAX_SHIFT_MS < MIN_CUE_MS:
            cost += _TOO_SHORT
        if time_ms + MAX_SHIFT_MS < needed_ms:
            cost += _TOO_FAST
        cost += _PER_MISSING_SECOND * max(max(needed_ms, MIN_CUE_MS) - time_ms, 0) / 1000
        if end - first == 1 and not (self._opens_sentence[first] and self._opens_sentence[end]):
            cost += _LONE_WORD
        silent_ms = self._silent_ms[end - 1] - self._silent_ms[first]
        return cost + _PER_SECOND_OF_PAUSE * silent_ms / 1000

    def _lines(self, first: int, end: int, width: int) -> tuple[float, tuple[int, ...]]:
        """The cost and the edges of the best way to set a cue in as few lines as will hold it."""
        # By the first word that is not yet set: the best lines so far.
        ways: dict[int, tuple[float, tuple[int, ...]]] = {first: (0.0, (first,))}
        max_lines = self._shape.max_lines
        label_width = self._shape.label_width if first else self._shape.first_label_width
        for count in range(1, min(max_lines, end - first) + 1):
            room = width - (label_width if count == 1 else 0)
            last_stops = {start: self._last_stop(start, end, room) for start in ways}
            # A line is not tried if it leaves more words than the remaining lines can hold.
            if count == max_lines or end in last_stops.values():
                first_stop = end
            else:
                first_stop = self._first_start(end, width) if count + 1 == max_lines else first
            following: dict[int, tuple[float, tuple[int, ...]]] = {}
            for start, (cost, edges) in ways.items():
                for stop in range(max(start + 1, first_stop), last_stops[start] + 1):
                    total = cost + self._line_cost(start, stop, first, end, width)
                    if total < following.get(stop, (math.inf,))[0]:
                        following[stop] = total, (*edges, stop)
            if end in following:
                cost, edges = following[end]
                even = _IMBALANCE * (self._length(first, end) / width) ** 2 / count
                return max(cost - even, 0) + _PER_SECOND_LINE * (count - 1), edges
            ways = following
        return math.inf, ()

    def _last_stop(self, start: int, end: int, room: int) -> int:
        """The end of the longest line from `start`. One word always fits."""
        stop = bisect_right(self._offsets, self._text_offsets[start] + room) - 1
        return max(start + 1, int(min(stop, end, start + self._shape.max_line_words)))

    def _first_start(self, end: int, room: int) -> int:
        """The start of the longest line up to `end`."""
        start = bisect_left(self._text_offsets, self._offsets[end] - room)
        return min(end - 1, int(max(start, end - self._shape.max_line_words)))

    def _line_cost(self, start: int, stop: int, first: int, end: int, width: int) -> float:
        """Of the line from `start` to `stop`, in the cue from `first` to `end`."""
        share = self._length(start, stop) / width
        cost = _IMBALANCE * share**2  # a sum of squares is least when its parts are equal
        cost += _SENTENCE_IN_A_LINE * (self._sentences[stop - 1] - self._sentences[start])
        if (start, stop) != (first, end) and (stop - start == 1 or share < 1 / 3):
            cost += _LOPSIDED
        return cost + (_LINE_BREAK_SHARE * self._breaks[stop] if stop < end else 0)
