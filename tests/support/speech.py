"""Recordings put together from the synthetic clips, and how to judge their transcripts."""

import json
from difflib import SequenceMatcher

import numpy as np

from benchmarks.scoring import score, split_units
from support.media import TEXTS, load_clip, silence
from wakeful.speech.vad import FrameLabel, VoiceDetector

# Whisper tiny mishears a word in each of the last two.
SENTENCES = [f"sentence-{index:02}" for index in (0, 3, 4, 5, 1, 2)]


def join(*parts):
    """Each part is a clip's name, samples, or seconds of silence."""
    return np.concatenate(
        [
            load_clip(part) if isinstance(part, str) else part if np.ndim(part) else silence(part)
            for part in parts
        ]
    )


def said(*names):
    return " ".join(TEXTS[name] for name in names)


def errors(text, *names):
    return score(said(*names), text).errors


def words(text):
    return split_units(text)


def aligned_words(corpus):
    """Each recording that has a forced alignment, with its words' texts, starts and ends."""
    entries = map(json.loads, (corpus / "english/word_times.jsonl").read_text().splitlines())
    return [(corpus / "english" / entry["audio"], entry["words"]) for entry in entries]


def word_start_offsets(transcriber, corpus):
    """For each word that was heard rightly, its start less the alignment's."""
    paths, alignments = zip(*aligned_words(corpus), strict=True)
    results = transcriber.transcribe_many(paths, language="en", word_timestamps=True)
    offsets = []
    for aligned, result in zip(alignments, results, strict=True):
        heard = [word for segment in result.segments for word in segment.words]
        keys = ["".join(filter(str.isalpha, word.word.lower())) for word in heard]
        expected = ["".join(filter(str.isalpha, word)) for word, _, _ in aligned]
        for i, j, size in SequenceMatcher(None, expected, keys, False).get_matching_blocks():
            offsets += [heard[j + k].start - aligned[i + k][1] for k in range(size)]
    return offsets


def melody(seconds):
    """Plucked notes, with harmonics."""
    time = np.arange(4000) / 16_000
    pitches = 220 * 2 ** (np.random.default_rng(0).choice([0, 2, 4, 7, 9, 12], 4 * seconds) / 12)
    notes = [sum(np.sin(2 * np.pi * n * f * time) / n for n in range(1, 6)) for f in pitches]
    return np.float32(0.2 * np.array(notes) * np.exp(-8 * time)).ravel()


def deafen(monkeypatch):
    """Makes the detector take every voice for other sound."""
    labels = VoiceDetector.labels
    monkeypatch.setattr(
        VoiceDetector,
        "labels",
        lambda *a, **k: np.minimum(labels(*a, **k), np.int8(FrameLabel.SOUND)),
    )


def answering(value):
    """A recogniser's work that gives this at once."""

    def work(*_):
        yield from ()
        return value

    return work
