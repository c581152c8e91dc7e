"""What each repair is worth: the word errors with everything on, and with one repair off.

Each window is decoded once with everything on, and again only for the repairs that it used.
"""

import argparse
import copy
import hashlib
import json
import math
import pickle
import warnings
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from unittest import mock

import jiwer
import numpy as np

import wakeful
from benchmarks import command_line, corpus, repair_switches, report, robustness
from benchmarks.audio import SAMPLE_RATE, read_pcm16, read_samples, write_flac
from benchmarks.corpus import Recording
from benchmarks.degradations import CONDITIONS
from benchmarks.paced import final_text, live_events
from benchmarks.scoring import split_units
from benchmarks.workspace import build_once, progress, work_folder


def damaged(count: int) -> list[list[Recording]]:
    return [robustness.recordings(condition, count) for condition in CONDITIONS]


def joined_damaged(count: int) -> list[Recording]:
    """One long recording for each kind of damage."""
    return [corpus.join(name, own) for name, own in zip(CONDITIONS, damaged(count), strict=True)]


def excerpt(path: Path, start: float, end: float, text: str) -> Recording:
    """A brief sound between two half seconds of silence."""

    def write(target: Path) -> None:
        pcm = read_pcm16(path)[round(start * SAMPLE_RATE) : round(end * SAMPLE_RATE)]
        write_flac(target, np.pad(pcm, SAMPLE_RATE // 2))

    name = f"{path.stem}-{start:.2f}.flac"
    built = build_once(work_folder() / "audio" / "excerpts" / name, write)
    return Recording(name, built, text, "en", end - start + 1)


def single_words() -> list[Recording]:
    folder = corpus.corpus_folder() / "english"
    entries = map(json.loads, (folder / "word_times.jsonl").read_text().splitlines())
    return [
        excerpt(folder / entry["audio"], start, end, word)
        for entry in entries
        for word, start, end in entry["words"]
        if end - start >= 0.45
    ]


def nonspeech() -> list[Recording]:
    """Each whole, and its first dozen bursts of 0.6 s."""
    found = []
    for entry in corpus.read_manifest("nonspeech"):
        path = corpus.corpus_folder() / "nonspeech" / entry["audio"]
        found.append(Recording(entry["audio"], path, "", "en", entry["seconds"]))
        starts = range(min(12, int(entry["seconds"])))
        found += [excerpt(path, start, start + 0.6, "") for start in starts]
    return found


@dataclass(frozen=True)
class Group:
    recordings: Callable[[], list[Recording]]
    detects_language: bool = False
    is_live: bool = False


GROUPS = {
    "cuts": Group(corpus.rotations),
    "damaged": Group(lambda: [recording for own in damaged(40) for recording in own]),
    "damaged-joined": Group(partial(joined_damaged, 16), detects_language=True),
    "short": Group(corpus.short_clips),
    "words": Group(single_words),
    "conversation": Group(corpus.conversations, detects_language=True),
    "longform": Group(partial(corpus.transcribed, "longform"), detects_language=True),
    "multilingual": Group(partial(corpus.transcribed, "multilingual"), detects_language=True),
    "nonspeech": Group(nonspeech, detects_language=True),
    "live": Group(
        lambda: [
            corpus.benchmark_recording(),
            *corpus.transcribed("conversation"),
            *joined_damaged(8),
        ],
        is_live=True,
    ),
}


class RememberingDecoder:
    """A `WindowDecoder` with one repair off, which reuses results that this cannot change."""

    def __init__(self, make: Callable, cache: dict, setup: tuple, off: str | None, fired: Counter):
        self._make, self._cache, self._setup = make, cache, setup
        self._off, self._fired, self._plain = off, fired, make()

    def __getattr__(self, name: str):
        return getattr(self._plain, name)

    def transcribe(self, lane, window, language, previous):
        given = window, (language,)
        return self._recall(*given, lambda own: own.transcribe(lane, window, language, previous))

    def extend(self, lane, live):
        given = live.window_with_context(), (live.language, live.committed, live.is_final)
        return self._recall(*given, lambda own: own.extend(lane, live))

    def _recall(self, window, details: tuple, decode: Callable):
        audio = hashlib.sha256(window.samples.tobytes() + window.voiced.tobytes()).hexdigest()
        key = *self._setup, audio, window.first_sample, *details
        known = self._cache.get((key, None))
        off = None if known and self._off not in known[1] else self._off
        if (key, off) not in self._cache:
            with repair_switches.without([off] if off else []):
                decoder = self._make()
            self._cache[key, off] = (yield from decode(decoder)), decoder.switches.fired
        result, fired = self._cache[key, off]
        self._fired.update(fired)
        return copy.deepcopy(result)


@dataclass(frozen=True)
class Outcome:
    errors: int
    invented: int  # the errors that are insertions
    units: int
    fired: Counter


class Trial:
    def __init__(self, model: str, threads: int, cache: dict) -> None:
        self._model, self._cache = model, cache
        self._transcriber = wakeful.Transcriber(model, threads=threads)
        self._kind = type(self._transcriber._model.recognizer)

    def run(self, group: Group, recording: Recording, off: str | None = None) -> Outcome:
        fired, original = Counter(), self._kind.window_decoder

        def remembering(recognizer, options, languages):
            make, setup = (
                partial(original, recognizer, options, languages),
                (self._model, options.language),
            )
            return RememberingDecoder(make, self._cache, setup, off, fired)

        with mock.patch.object(self._kind, "window_decoder", remembering):
            if group.is_live:
                samples = read_samples(recording.path)
                text = final_text(live_events(self._transcriber, samples, recording.language))
            else:
                language = None if group.detects_language else recording.language
                text = self._transcriber.transcribe(recording.path, language).text
        said, heard = (split_units(own, recording.language) for own in (recording.text, text))
        if not said or not heard:
            return Outcome(len(said) + len(heard), len(heard), len(said), fired)
        edits = jiwer.process_words(" ".join(said), " ".join(heard))
        errors = edits.substitutions + edits.deletions + edits.insertions
        return Outcome(errors, edits.insertions, len(said), fired)


def row(rule: str, label: str, pairs: list[tuple[Outcome, Outcome]]) -> list[str]:
    """The noise is the 95% range of the sum, had each recording's change a random sign."""
    changes = [off.errors - on.errors for on, off in pairs]
    noise = 1.96 * math.hypot(*changes)
    units = sum(on.units for on, _ in pairs)
    return [
        f"{rule}: {label}",
        str(sum(on.fired[rule] for on, _ in pairs)),
        f"{sum(changes):+} ± {noise:.0f}",
        f"{100 * sum(changes) / units:+.2f} ± {100 * noise / units:.2f}" if units else "",
        f"{sum(off.invented - on.invented for on, off in pairs):+}",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.repairs", description=__doc__)
    parser.add_argument("--model", default="base")
    parser.add_argument("--threads", type=command_line.at_least(1), default=2)
    parser.add_argument("--groups", nargs="+", choices=GROUPS, default=list(GROUPS))
    parser.add_argument("--rules", nargs="*", help="by default, each repair that is used")
    parser.add_argument(
        "--cache", type=Path, help="keeps decoded windows between runs of the same code"
    )
    options = parser.parse_args()
    wanted = None if options.rules is None else repair_switches.checked(options.rules)
    warnings.simplefilter("ignore", wakeful.WakefulWarning)

    cache = (
        pickle.loads(options.cache.read_bytes()) if options.cache and options.cache.exists() else {}
    )
    trial = Trial(options.model, options.threads, cache)
    totals, pairs = [], {}
    for name in options.groups:
        group = GROUPS[name]
        results = {recording: trial.run(group, recording) for recording in group.recordings()}
        used = {rule for outcome in results.values() for rule in outcome.fired}
        rules = used if wanted is None else used & wanted
        errors, units = (
            sum(getattr(o, field) for o in results.values()) for field in ("errors", "units")
        )
        totals.append(
            [name, str(units), str(errors), f"{100 * errors / units:.2f}" if units else ""]
        )
        progress(" ".join(totals[-1]))
        for rule in sorted(rules):
            pairs.setdefault(rule, {})[name] = own = [
                (on, trial.run(group, recording, rule) if on.fired[rule] else on)
                for recording, on in results.items()
            ]
            progress("  ".join(row(rule, name, own)))
        if options.cache:
            options.cache.write_bytes(pickle.dumps(cache))

    rows = []
    for rule, groups in sorted(pairs.items()):
        rows += [row(rule, name, own) for name, own in groups.items()]
        rows.append(row(rule, "all these", [pair for own in groups.values() for pair in own]))
    print(report.markdown_table(["Everything on", "Units", "Errors", "WER %"], totals), end="\n\n")
    print(
        report.markdown_table(
            ["With one off", "Uses", "Errors", "WER points", "Invented words"], rows
        )
    )
    print("\nA plus means more errors without the repair. The cuts share their speech, so their")
    print("noise is that of cutting it, and not that of other speech.")


if __name__ == "__main__":
    command_line.run(main)
