"""Counts the turns that are ended inside a sentence, and measures the wait after a request."""

import argparse
import re
from collections.abc import Iterator, Sequence

import numpy as np
from rapidfuzz.distance import Levenshtein

from benchmarks import corpus, home
from benchmarks.audio import SAMPLE_RATE, read_samples
from benchmarks.scoring import split_units
from benchmarks.sentence_ends import SENTENCE_ENDS
from benchmarks.spoken_turns import VOICES, spoken, turns
from benchmarks.workspace import progress
from wakeful.api.loader import Loader
from wakeful.api.local_speech import LocalSpeechModel
from wakeful.loading import Placement

_AUDIBLE = 0.02  # of the peak: the last sample above this ends the last word


def words_reached(reference: Sequence[str], heard: str) -> int:
    """How many of the reference's words come nearest, in letters, to what was heard."""

    def letters(text: str) -> str:
        return "".join(split_units(text))

    said = letters(heard)
    return min(
        range(len(reference) + 1),
        key=lambda count: Levenshtein.distance(letters(" ".join(reference[:count])), said),
    )


def early_ends(model: LocalSpeechModel, recording: corpus.Recording) -> Iterator[bool]:
    """For each turn, whether it was ended inside a sentence. The file's own end is no pause."""
    words, heard = recording.text.split(), ""
    ends = {at for at, word in enumerate(words, 1) if re.search(r"[.?!]\W*$", word)}
    ends.update(SENTENCE_ENDS.get(recording.path.stem, ()))
    found = turns(model, read_samples(recording.path))
    for turn in found:
        heard += f" {turn.text}"
        is_early = turn is not found[-1] and words_reached(words, heard) not in ends
        if is_early:
            progress(f"  {recording.name} at {turn.end:.1f} s: {turn.text[-60:]}")
        yield is_early


def wait_seconds(model: LocalSpeechModel, samples: np.ndarray) -> float:
    """From the last word to the end of the turn."""
    last = np.flatnonzero(np.abs(samples) > _AUDIBLE * np.abs(samples).max())[-1]
    return turns(model, samples)[-1].end - last / SAMPLE_RATE


def _report_waits(model: LocalSpeechModel, name: str, clips: Sequence[np.ndarray]) -> None:
    waits = 1e3 * np.array([wait_seconds(model, clip) for clip in clips])
    prompt = np.count_nonzero(waits < 1000)
    print(f"{name}: median wait {np.median(waits):.0f} ms; {prompt} of {len(waits)} under 1 s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["english", "requests"])
    parser.add_argument("--model", default="base")
    parser.add_argument("--threads", type=int)
    options = parser.parse_args()
    model = Loader().speech(options.model, Placement(threads=options.threads))
    if options.part == "english":
        early = [end for file in corpus.transcribed("english") for end in early_ends(model, file)]
        print(f"{sum(early)} of {len(early)} turns ended inside a sentence ({np.mean(early):.1%})")
        return
    requests = [*home.questions("held-out"), *(c.text for c in home.commands("held-out"))]
    for name, is_question in ("questions", True), ("commands", False):
        texts = [text for text in requests if text.endswith("?") == is_question]
        clips = [spoken(text, VOICES[at % len(VOICES)]) for at, text in enumerate(texts)]
        _report_waits(model, name, clips)
    _report_waits(model, "read statements", [read_samples(c.path) for c in corpus.short_clips()])


if __name__ == "__main__":
    main()
