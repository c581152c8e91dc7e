"""Gives each word its speaker, and cuts segments where the speaker changes.

Word times and turns are each a little off, so the speakers are the best path through the words:
a word gains by lying in its speaker's turn, and a change costs less at punctuation or a pause.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate, groupby, pairwise

from rapidfuzz.distance import Levenshtein

from wakeful.sentences import CLAUSE_MARKS, ends_sentence, ends_with
from wakeful.speakers.turns import SpeakerTurn
from wakeful.speech.results import Segment, Word

# A word that lies wholly in one speaker's turn gains 1 for that speaker.
_CHANGE_COST, _CHANGE_COST_AT_CLAUSE, _CHANGE_COST_AT_SENTENCE = 1.2, 0.5, 0.02
_PAUSE_SECONDS = 0.5  # makes a change as cheap as a sentence's end does
_MARGIN_SECONDS = 0.02  # around a word, so that one with no length lies somewhere
_NEAREST_GAIN = 0.3  # of a word in no turn, for the speaker of the nearest


def with_speakers(segments: Sequence[Segment], turns: Sequence[SpeakerTurn]) -> list[Segment]:
    """A segment with no words stays whole. With no turns, nothing has a speaker."""
    if not turns:
        return list(segments)
    labelled: dict[int, list[Segment]] = {}
    for channel in {segment.channel for segment in segments}:
        own = {i: segment for i, segment in enumerate(segments) if segment.channel == channel}
        words = [word for segment in own.values() for word in _words(segment)]
        speakers = iter(_best_path(words, _gains(words, turns)))
        for index, segment in own.items():
            labelled[index] = _cut(segment, [next(speakers) for _ in _words(segment)])
    return [part for index in sorted(labelled) for part in labelled[index]]


def _words(segment: Segment) -> Sequence[Word]:
    return segment.words or [Word(segment.text, segment.start, segment.end, 1.0)]


def _gains(words: Sequence[Word], turns: Sequence[SpeakerTurn]) -> list[dict[str, float]]:
    """For each word, the share of it in which each speaker speaks."""
    waiting = sorted(turns, key=lambda turn: turn.start, reverse=True)
    begun: list[SpeakerTurn] = []
    gains: list[dict[str, float]] = [{} for _ in words]
    for word, gain in sorted(zip(words, gains, strict=True), key=lambda pair: pair[0].start):
        start, end = word.start - _MARGIN_SECONDS, max(word.start, word.end) + _MARGIN_SECONDS
        while waiting and waiting[-1].start < end:
            begun.append(waiting.pop())
        last_end = max((turn.end for turn in begun), default=start)
        begun = [turn for turn in begun if turn.end > start or turn.end == last_end]
        overlaps = [
            (min(t.end, end) - max(t.start, start), t.speaker) for t in begun + waiting[-1:]
        ]
        for seconds, speaker in overlaps:
            if seconds > 0:
                gain[speaker] = gain.get(speaker, 0) + seconds / (end - start)
        if not gain:
            gain[max(overlaps)[1]] = _NEAREST_GAIN
    return gains


def _change_cost(before: Word, after: Word) -> float:
    if ends_sentence(before.word):
        return _CHANGE_COST_AT_SENTENCE
    cost = _CHANGE_COST_AT_CLAUSE if ends_with(before.word, CLAUSE_MARKS) else _CHANGE_COST
    pause = min(1, max(0, after.start - before.end) / _PAUSE_SECONDS)
    return cost + pause * (_CHANGE_COST_AT_SENTENCE - cost)


def _best_path(words: Sequence[Word], gains: Sequence[dict[str, float]]) -> list[str]:
    """Viterbi. A word may have only a speaker who is heard in it or in a word beside it."""
    totals: dict[str, float] = {}
    origins: list[dict[str, str]] = []
    for index, gain in enumerate(gains):
        near = dict.fromkeys(s for beside in gains[max(0, index - 1) : index + 2] for s in beside)
        leader = max(totals, key=totals.__getitem__, default="")
        changed = totals[leader] - _change_cost(words[index - 1], words[index]) if index else 0
        origins.append({s: s if totals.get(s, changed) > changed else leader for s in near})
        totals = {s: max(totals.get(s, changed), changed) + gain.get(s, 0) for s in near}
    path = [max(totals, key=totals.__getitem__)]
    for origin in reversed(origins[1:]):
        path.append(origin[path[-1]])
    return path[::-1]


def _cut(segment: Segment, speakers: Sequence[str]) -> list[Segment]:
    words = tuple(replace(w, speaker=s) for w, s in zip(segment.words, speakers, strict=False))
    if len(set(speakers)) == 1:
        return [replace(segment, words=words, speaker=speakers[0])]
    runs = [tuple(run) for _, run in groupby(words, key=lambda word: word.speaker)]
    # Words do not record their tokens, so the parts have none.
    return [
        replace(
            segment,
            start=segment.start if run is runs[0] else run[0].start,
            end=segment.end if run is runs[-1] else run[-1].end,
            text=text,
            words=run,
            tokens=(),
            speaker=run[0].speaker,
        )
        for run, text in zip(runs, _texts(segment.text, runs), strict=True)
    ]


def _texts(text: str, runs: Sequence[Sequence[Word]]) -> list[str]:
    """Divides the segment's own text, which may differ from its words, by aligning the two."""
    spoken = ["".join(word.word for word in run) for run in runs]
    blocks = Levenshtein.opcodes("".join(spoken), text)
    cuts = []
    for at in accumulate(map(len, spoken[:-1])):
        places = (
            min(b.dest_start + at - b.src_start, b.dest_end) for b in blocks if at < b.src_end
        )
        cuts.append(next(places, len(text)))
    return [text[start:end] for start, end in pairwise([0, *cuts, len(text)])]
