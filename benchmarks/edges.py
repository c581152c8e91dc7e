"""Words that are invented where the audio stops abruptly, and short clips that give no text.

The cuts of the aligned chapter follow a forced alignment. All other clips are cut at the times of
words that Parakeet is sure of in the whole recording, so their words are model-labelled.
"""

import argparse
import json
import random
import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from rapidfuzz.distance import Levenshtein

import wakeful
from benchmarks import command_line, corpus, report
from benchmarks.audio import SAMPLE_RATE, read_pcm16
from benchmarks.repair_switches import without
from benchmarks.scoring import score, total
from benchmarks.workspace import build_once, progress, work_folder

_MIN_CUT_SECONDS, _MAX_CUT_SECONDS = 1.5, 5.0
_MAX_SHORT_SECONDS = 3.0
_MIN_WORD_SECONDS = 0.3  # less, cut out of a sentence, is seldom a word to a listener either
_SURE_PROBABILITY = 0.9
_ACCENTED = (
    "longform/earnings22-4482311_3_62.flac",
    "longform/telephone-two-speakers.flac",
    "longform/ami-dev00.flac",
    "conversation/ami-ES2004a.flac",
    "conversation/ami-trn03.flac",
    "conversation/ami-trn05.flac",
    "conversation/ami-trn06.flac",
    "conversation/ami-trn09.flac",
    *(f"english/{chapter}-0001.flac" for chapter in ("1998-15444", "2033-164914", "367-130732")),
    *(f"english/{chapter}-0001.flac" for chapter in ("1688-142285", "2609-156975", "3080-5032")),
)


class TimedWord(NamedTuple):
    text: str
    start: float
    end: float
    probability: float = 1.0


@dataclass(frozen=True)
class Clip:
    path: Path
    start: float
    end: float
    text: str
    silence: tuple[float, float] = (0, 0)  # seconds before and after

    @property
    def pcm(self) -> NDArray[np.int16]:
        part = _pcm(self.path)[round(self.start * SAMPLE_RATE) : round(self.end * SAMPLE_RATE)]
        return np.pad(part, [round(seconds * SAMPLE_RATE) for seconds in self.silence])

    @classmethod
    def of(cls, path: Path, words: Sequence[TimedWord], silence: tuple[float, float]) -> "Clip":
        text = " ".join(word.text.strip() for word in words)
        return cls(path, words[0].start, words[-1].end, text, silence)


_pcm = cache(read_pcm16)
Timings = list[tuple[Path, list[TimedWord]]]


def aligned() -> Timings:
    folder = corpus.corpus_folder() / "english"
    entries = map(json.loads, (folder / "word_times.jsonl").read_text().splitlines())
    return [(folder / e["audio"], [TimedWord(*word) for word in e["words"]]) for e in entries]


def model_labelled() -> Timings:
    """Kept in the work folder, so that the clips stay the same when the code changes."""
    paths = [corpus.corpus_folder() / name for name in _ACCENTED]

    def write(target: Path) -> None:
        with wakeful.Transcriber("parakeet") as ears:
            results = [ears.transcribe(path, "en", word_timestamps=True) for path in paths]
        words = [[w for segment in result.segments for w in segment.words] for result in results]
        rows = [[(w.word, w.start, w.end, w.probability) for w in own] for own in words]
        target.write_text(json.dumps(rows))

    found = json.loads(build_once(work_folder() / "edges" / "word-times.json", write).read_text())
    return [(p, [TimedWord(*word) for word in own]) for p, own in zip(paths, found, strict=True)]


def _cuts(timings: Timings, silence: float = 0) -> Iterator[Clip]:
    """For each word, up to five seconds of speech that end with it."""
    for path, words in timings:
        for count, last in enumerate(words, 1):
            said = [word for word in words[:count] if last.end - word.start <= _MAX_CUT_SECONDS]
            is_sure = last.probability >= _SURE_PROBABILITY
            if said and is_sure and last.end - said[0].start >= _MIN_CUT_SECONDS:
                yield Clip.of(path, said, (0, silence))


def _short_clips(timings: Timings, counts: Sequence[int]) -> Iterator[Clip]:
    """Runs of words: alone, before silence, or between silences."""
    chance = random.Random(0)
    for path, words in timings:
        for first in range(len(words)):
            said = words[first : first + chance.choice(counts)]
            is_sure = all(word.probability >= _SURE_PROBABILITY for word in said)
            if is_sure and _MIN_WORD_SECONDS <= said[-1].end - said[0].start <= _MAX_SHORT_SECONDS:
                yield Clip.of(path, said, chance.choice([(0, 0), (0, 1), (0.5, 0.5)]))


GROUPS: dict[str, Callable[[], Iterator[Clip]]] = {
    "cut": lambda: _cuts(aligned()),
    "cut-then-silence": lambda: _cuts(aligned(), silence=1),
    "words": lambda: _short_clips(aligned() + model_labelled(), [1]),
    "phrases": lambda: _short_clips(model_labelled(), range(2, 10)),
}


def clips(group: str, count: int, seed: int = 0) -> list[Clip]:
    found = list(GROUPS[group]())
    random.Random(seed).shuffle(found)
    return found[:count]


def gains_a_word(said: str, heard: str) -> bool:
    """Whether taking its last words off brings what was heard nearer to what was said, both in
    words and in letters. So a misheard word is no gain, even as two: "pick it" for "picket"."""
    wanted, found = _letters(said), _letters(heard)

    def distances(count: int) -> tuple[int, int]:
        kept = found[:count]
        return Levenshtein.distance(wanted, kept), Levenshtein.distance(
            *map("".join, (wanted, kept))
        )

    words, letters = distances(len(found))
    return any(w < words and n < letters for w, n in map(distances, range(1, len(found))))


def _letters(text: str) -> list[str]:
    """Those of each word."""
    words = ("".join(filter(str.isalnum, word)) for word in text.casefold().split())
    return [word for word in words if word]


@dataclass(frozen=True)
class EdgeCounts:
    clips: int
    gained: int
    lost: int  # clips with text that lacks the last word
    empty: int
    late: int  # clips with a word that starts at the end of the audio, or ends after it
    wer: float


def measure(ears: wakeful.Transcriber, chosen: Sequence[Clip], language: str | None) -> EdgeCounts:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", wakeful.WakefulWarning)
        audio = (clip.pcm for clip in chosen)
        results = list(ears.transcribe_many(audio, language=language, word_timestamps=True))
    pairs = [(clip.text, result.text) for clip, result in zip(chosen, results, strict=True)]
    late = sum(
        any(
            word.start >= round(result.duration, 3) or word.end > round(result.duration, 3)
            for segment in result.segments
            for word in segment.words
        )
        for result in results
    )
    return EdgeCounts(
        clips=len(chosen),
        gained=sum(gains_a_word(*pair) for pair in pairs),
        lost=sum(gains_a_word(heard, said) for said, heard in pairs if heard),
        empty=sum(not heard for _, heard in pairs),
        late=late,
        wer=total(score(*pair) for pair in pairs).percent,
    )


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.edges", description=__doc__)
    parser.add_argument("--models", nargs="+", default=["base", "parakeet", "auto"])
    parser.add_argument("--groups", nargs="+", choices=GROUPS, default=list(GROUPS))
    parser.add_argument("--clips", type=command_line.at_least(1), default=200, help="of each group")
    parser.add_argument("--language", help="by default it is detected")
    parser.add_argument("--without", nargs="+", default=[], help="repairs to turn off")
    parser.add_argument("--threads", type=command_line.at_least(1), default=2)
    options = parser.parse_args()

    rows = []
    for model in options.models:
        with without(options.without), wakeful.Transcriber(model, threads=options.threads) as ears:
            for group in options.groups:
                found = measure(ears, clips(group, options.clips), options.language)
                counts = found.clips, found.gained, found.lost, found.empty, found.late
                rows.append([f"{model}: {group}", *map(str, counts), f"{found.wer:.1f}"])
                progress("  ".join(rows[-1]))
    header = ["Clips", "Number", "Gain a word", "Lose one", "Empty", "Past the end", "WER %"]
    print(report.markdown_table(header, rows))


if __name__ == "__main__":
    command_line.run(main)
