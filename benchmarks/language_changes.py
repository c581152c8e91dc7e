"""How well Whisper follows a sentence in another language, in a recording that is in English.

Each multilingual clip is put between 12 s of English, and no language is given.
"""

import argparse
import time
import warnings
from unittest import mock

import numpy as np

import wakeful
from benchmarks import command_line, corpus, report
from benchmarks.audio import SAMPLE_RATE, read_samples
from benchmarks.scoring import score, total
from wakeful.recognizers.whisper import window_decoder
from wakeful.speech.languages import SURE_PROBABILITY

_OPENING_SECONDS, _BETWEEN_SECONDS, _PAUSE_SECONDS = 40, 12, 0.25
_USUAL = window_decoder._ALL_ENGLISH_PROBABILITY
# Whether rows may be merged, and the probability of English below which utterances are checked.
VARIANTS = {
    "by default": (None, _USUAL),
    "utterances checked only below 70%": (None, SURE_PROBABILITY),
    "no merged rows": (False, _USUAL),
}


def mixture(seed: int) -> list[corpus.Recording]:
    random = np.random.default_rng(seed)
    english, foreign = corpus.transcribed("english"), corpus.transcribed("multilingual")
    parts, at = [], int(random.integers(len(english)))
    for index in [None, *random.permutation(len(foreign))]:
        parts += [] if index is None else [foreign[index]]
        seconds = float(_OPENING_SECONDS if index is None else _BETWEEN_SECONDS)
        while seconds > 0:
            parts.append(english[at % len(english)])
            at, seconds = at + 1, seconds - parts[-1].seconds - _PAUSE_SECONDS
    return parts


def measure(model: wakeful.Transcriber, merged_rows: bool | None, mixtures: int) -> list[str]:
    followed, foreign, english, seconds = 0, [], [], 0.0
    for parts in map(mixture, range(mixtures)):
        pause = round(_PAUSE_SECONDS * SAMPLE_RATE)
        clips = [np.pad(read_samples(part.path), (0, pause)) for part in parts]
        start = time.process_time()
        segments = model.transcribe(np.concatenate(clips), merged_rows=merged_rows).segments
        seconds += time.process_time() - start
        ends = np.cumsum([len(clip) / SAMPLE_RATE for clip in clips])
        owners = np.searchsorted(ends, [(s.start + s.end) / 2 for s in segments], "right")
        for at, part in enumerate(parts):
            if part.language != "en":
                own = [s for s, owner in zip(segments, owners, strict=True) if owner == at]
                followed += any(s.language == part.language for s in own)
                foreign.append(score(part.text, "".join(s.text for s in own), part.language))
        said = " ".join(part.text for part in parts if part.language == "en")
        english.append(score(said, "".join(s.text for s in segments if s.language == "en")))
    rates = [f"{total(scores).percent:.1f}" for scores in (foreign, english)]
    return [f"{followed} of {len(foreign)}", *rates, f"{seconds:.0f}"]


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.language_changes", description=__doc__)
    parser.add_argument("--model", default="base")
    parser.add_argument("--threads", type=command_line.at_least(1), default=2)
    parser.add_argument("--mixtures", type=command_line.at_least(1), default=3)
    options = parser.parse_args()

    warnings.simplefilter("ignore", wakeful.WakefulWarning)
    model, rows = wakeful.Transcriber(options.model, threads=options.threads), []
    for name, (merged_rows, least) in VARIANTS.items():
        with mock.patch.object(window_decoder, "_ALL_ENGLISH_PROBABILITY", least):
            rows.append([name, *measure(model, merged_rows, options.mixtures)])
    header = ["", "Clips followed", "Their WER", "English WER", "Processor seconds"]
    print(report.markdown_table(header, rows))


if __name__ == "__main__":
    command_line.run(main)
