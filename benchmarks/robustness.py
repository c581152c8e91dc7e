"""Tabulates word errors on damaged speech: with the voice detector, without it, and for a peer."""

import argparse
from dataclasses import dataclass, replace
from functools import partial

import jiwer

import wakeful
from benchmarks import command_line, corpus, report
from benchmarks.accuracy import transcribe_all
from benchmarks.audio import write_flac
from benchmarks.corpus import Recording
from benchmarks.degradations import CONDITIONS, degraded
from benchmarks.engines import ENGINES
from benchmarks.scoring import score, split_units, total
from benchmarks.workspace import build_once, work_folder

_SLACK_SECONDS = 0.3  # of a word's times


@dataclass(frozen=True)
class Outcome:
    percent: float
    percent_without_detector: float
    lost: int  # see `lost_words`
    listed: int  # those of them that lie inside `untranscribed`


def recordings(condition: str, count: int, seed: int = 0) -> list[Recording]:
    """Utterances from all through `english/`, each damaged in its own way."""
    english = [r for r in corpus.transcribed("english") if r.seconds < 15]
    folder = work_folder() / "audio" / f"{condition}-{seed}"
    found = []
    for recording in english[:: len(english) // count][:count]:
        write = partial(write_flac, pcm=degraded(recording, condition, seed))
        path = build_once(folder / f"{recording.path.stem}.flac", write)
        found.append(replace(recording, path=path))
    return found


def _aligned(recording: Recording, heard: list[str], kind: str) -> dict[int, int]:
    """For each of the reference's words that has this fate, its place among those heard."""
    (chunks,) = jiwer.process_words(
        " ".join(split_units(recording.text)), " ".join(heard)
    ).alignments
    return {
        at: chunk.hyp_start_idx + at - chunk.ref_start_idx
        for chunk in chunks
        if chunk.type == kind
        for at in range(chunk.ref_start_idx, chunk.ref_end_idx)
    }


def lost_words(
    recording: Recording, result: wakeful.Transcript, without: wakeful.Transcript
) -> list[wakeful.Word]:
    """Those that are right without the detector, and with it are left out and in no segment."""
    timed = [(u, w) for s in without.segments for w in s.words for u in split_units(w.word)]
    right = _aligned(recording, [unit for unit, _ in timed], "equal")
    left_out = _aligned(recording, split_units(result.text), "delete")
    words = [timed[right[at]][1] for at in left_out if at in right]
    return [w for w in words if not _is_inside(w, [(s.start, s.end) for s in result.segments])]


def _is_inside(word: wakeful.Word, spans: list[tuple[float, float]]) -> bool:
    middle = (word.start + word.end) / 2
    return any(start - _SLACK_SECONDS <= middle <= end + _SLACK_SECONDS for start, end in spans)


def measure(transcriber: wakeful.Transcriber, damaged: list[Recording]) -> Outcome:
    run = partial(transcriber.transcribe_many, [r.path for r in damaged], language="en")
    results, unfiltered = list(run()), list(run(vad=False, word_timestamps=True))
    lost = listed = 0
    for recording, result, without in zip(damaged, results, unfiltered, strict=True):
        words = lost_words(recording, result, without)
        lost += len(words)
        listed += sum(_is_inside(word, list(result.untranscribed)) for word in words)
    percents = [
        total(score(r.text, t.text) for r, t in zip(damaged, found, strict=True)).percent
        for found in (results, unfiltered)
    ]
    return Outcome(*percents, lost, listed)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.robustness", description=__doc__)
    parser.add_argument("--models", nargs="+", default=["base", "parakeet"])
    parser.add_argument("--conditions", nargs="+", choices=CONDITIONS, default=list(CONDITIONS))
    parser.add_argument("--utterances", type=command_line.at_least(1), default=20)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--threads", type=command_line.at_least(1), default=2)
    parser.add_argument("--no-peer", action="store_true", help="leave faster-whisper out")
    options = parser.parse_args()

    sets = {name: recordings(name, options.utterances, options.seed) for name in options.conditions}
    header, rows = ["Errors, %"], {name: [name] for name in sets}
    for model in options.models:
        transcriber = wakeful.Transcriber(model, threads=options.threads)
        header += [model, "Detector off", "Lost words; listed"]
        for name, damaged in sets.items():
            found = measure(transcriber, damaged)
            rows[name] += [f"{found.percent:.1f}", f"{found.percent_without_detector:.1f}"]
            rows[name].append(f"{found.lost}; {found.listed}")
    if not options.no_peer:
        header.append("faster-whisper base")
        setup = argparse.Namespace(model="base", beam_size=None, threads=options.threads)
        everything = [recording for damaged in sets.values() for recording in damaged]
        texts = transcribe_all(ENGINES["faster-whisper-batched"], everything, setup)
        for name, damaged in sets.items():
            rows[name].append(f"{total(score(r.text, texts[r]) for r in damaged).percent:.1f}")
    print(report.markdown_table(header, list(rows.values())))


if __name__ == "__main__":
    command_line.run(main)
