"""Recordings whose speakers are known: real ones, and conversations joined from readers."""

import hashlib
import json
import math
import random
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache
from itertools import cycle, islice, pairwise
from pathlib import Path

import numpy as np

import wakeful
from benchmarks import corpus
from benchmarks.audio import SAMPLE_RATE, read_samples
from benchmarks.workspace import build_once, work_folder
from wakeful.graph.structure import Floats
from wakeful.sentences import MARKS, ends_with
from wakeful.speakers.turns import SpeakerTurn

_MIN_READER_SECONDS = 45
_MIN_TURN_SECONDS, _MAX_TURN_SECONDS = 0.2, 60
_MIN_FIRST_TURN_SECONDS = 5  # nobody could count a reader who says only a word
_MAX_GAP_SECONDS = 0.6
_REFERENCE_WORDS = 30


@dataclass(frozen=True)
class Conversation:
    name: str
    blocks: list[Floats]  # views of the corpus's files, so ten hours take little memory
    turns: list[SpeakerTurn]
    texts: dict[SpeakerTurn, str] = field(default_factory=dict)  # where they are known

    @property
    def seconds(self) -> float:
        return sum(map(len, self.blocks)) / SAMPLE_RATE

    @property
    def samples(self) -> Floats:
        return np.concatenate(self.blocks)

    @property
    def key(self) -> str:
        """Names what is kept of it in the work folder."""
        return f"{self.name}-{hashlib.sha256(self.samples).hexdigest()[:8]}"


def meetings() -> list[Conversation]:
    """The recordings that have an RTTM file, with the turns that their makers marked."""
    found = []
    for path in sorted((corpus.corpus_folder() / "conversation").glob("*.rttm")):
        rows = [line.split() for line in path.read_text().splitlines()]
        turns = [SpeakerTurn(float(r[3]), float(r[3]) + float(r[4]), r[7]) for r in rows]
        (audio,) = corpus.corpus_folder().glob(f"*/{path.stem}.flac")
        found.append(Conversation(path.stem, [read_samples(audio)], turns, _texts(audio)))
    return found


def shifted_meetings() -> list[Conversation]:
    """Each without its first seconds, which moves the windows."""

    def shifted(meeting: Conversation, by: float) -> Conversation:
        turns = [t for t in meeting.turns if t.end > by]
        moved = [SpeakerTurn(max(0, t.start - by), t.end - by, t.speaker) for t in turns]
        return Conversation(meeting.name, [meeting.samples[int(by * SAMPLE_RATE) :]], moved)

    return [shifted(meeting, by) for meeting in meetings() for by in (1.7, 2.9, 4.1)]


def _texts(audio: Path) -> dict[SpeakerTurn, str]:
    if (path := audio.with_suffix(".turns.jsonl")).exists():
        rows = [json.loads(line) for line in path.read_text().splitlines()]
    else:
        (entry,) = (e for e in corpus.read_manifest(audio.parent.name) if e["audio"] == audio.name)
        rows = entry.get("segments", [])
    return {SpeakerTurn(row["start"], row["end"], row["speaker"]): row["text"] for row in rows}


@cache
def readers() -> dict[str, list[Path]]:
    """The files of each reader who has enough of them to hold a conversation."""
    entries = defaultdict(list)
    for entry in corpus.read_manifest("english"):
        entries[entry["speaker"]].append(entry)
    return {
        reader: [corpus.corpus_folder() / "english" / entry["audio"] for entry in own]
        for reader, own in entries.items()
        if sum(entry["seconds"] for entry in own) >= _MIN_READER_SECONDS
    }


@cache
def _spoken_words(reader: str) -> list[tuple[str, Floats]]:
    """Each word with its sound, up to the middle of the pauses around it, by Parakeet's times."""
    samples = np.concatenate([read_samples(path) for path in readers()[reader]])

    def write(target: Path) -> None:
        with wakeful.Transcriber("parakeet") as ears:
            segments = ears.transcribe(samples, "en", word_timestamps=True).segments
        target.write_text(json.dumps([(w.word, w.start, w.end) for s in segments for w in s.words]))

    words = json.loads(build_once(work_folder() / "speakers" / f"{reader}.json", write).read_text())
    cuts = [round((one[2] + other[1]) / 2 * SAMPLE_RATE) for one, other in pairwise(words)]
    return [(word[0], sound) for word, sound in zip(words, np.split(samples, cuts), strict=True)]


def reference(reader: str) -> Floats:
    """The reader's first words: about ten seconds."""
    return np.concatenate([sound for _, sound in _spoken_words(reader)[:_REFERENCE_WORDS]])


def _turn(
    words: Iterator[tuple[str, Floats]], seconds: float, ends_clause: bool
) -> tuple[str, list[Floats]]:
    text, sounds = "", []
    for word, sound in words:
        text += word
        sounds.append(sound)
        seconds -= len(sound) / SAMPLE_RATE
        if seconds <= 0 and (not ends_clause or ends_with(text, MARKS)):
            break
    return text, sounds


def joined(
    reader_count: int, minutes: float, seed: int = 0, without_references: bool = False
) -> Conversation:
    """Turns of one word to a minute, as many short as long. Half stop in mid-clause.

    A reader who runs out of text starts again, so a long conversation repeats its sound.
    """
    draw = random.Random(f"{reader_count} {minutes:g} {seed}")
    chosen = draw.sample(sorted(readers()), reader_count)
    first = _REFERENCE_WORDS if without_references else 0
    words = {r: islice(cycle(_spoken_words(r)[first:]), draw.randrange(100), None) for r in chosen}
    silence = np.zeros(int(_MAX_GAP_SECONDS * SAMPLE_RATE), np.float32)
    blocks: list[Floats] = []
    turns: list[SpeakerTurn] = []
    texts, now = {}, 0.0
    while now < minutes * 60:
        seconds = math.exp(draw.uniform(math.log(_MIN_TURN_SECONDS), math.log(_MAX_TURN_SECONDS)))
        if len(turns) < reader_count:
            reader, seconds = chosen[len(turns)], max(seconds, _MIN_FIRST_TURN_SECONDS)
        else:
            reader = draw.choice([r for r in chosen if r != turns[-1].speaker] or chosen)
        text, sounds = _turn(words[reader], seconds, ends_clause=draw.random() < 0.5)
        gap = silence[: draw.randrange(len(silence))]
        turns.append(SpeakerTurn(now, now + sum(map(len, sounds)) / SAMPLE_RATE, reader))
        texts[turns[-1]] = text
        blocks += [*sounds, gap]
        now = turns[-1].end + len(gap) / SAMPLE_RATE
    return Conversation(f"{reader_count}-readers-{minutes:g}-min-{seed}", blocks, turns, texts)
