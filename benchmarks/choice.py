"""What the model `auto` gives beside the models that it chooses among, and what choosing costs."""

import argparse
import time
import warnings
from statistics import median

import wakeful
from benchmarks import command_line, corpus, report
from benchmarks.corpus import Recording
from benchmarks.scoring import score, total
from benchmarks.workspace import progress
from wakeful.recognizers.parakeet import LANGUAGES


def errors_by_language(models: list[str], threads: int) -> str:
    """No model is told the language."""
    clips = corpus.transcribed("multilingual")
    languages = sorted({clip.language for clip in clips})
    rows = {code: [code, ""] for code in languages}
    for model in models:
        with wakeful.Transcriber(model, threads=threads) as ears:
            for code in languages:
                if model == "parakeet" and code not in LANGUAGES:
                    rows[code].append("")
                    continue
                own = [clip for clip in clips if clip.language == code]
                pairs = zip(own, ears.transcribe_many(clip.path for clip in own), strict=True)
                found = total(score(clip.text, result.text, code) for clip, result in pairs)
                rows[code][1] = str(found.units)
                rows[code].append(str(found.errors))
                progress(f"{model}: {code} {found.errors}")
    return report.markdown_table(["Errors", "Units", *models], list(rows.values()))


def cost_of_choosing(threads: int, runs: int) -> str:
    auto, alone = (wakeful.Transcriber(model, threads=threads) for model in ("auto", "parakeet"))

    def in_turn(recording: Recording, run: int) -> tuple[float, float]:
        seconds = {}
        for ears in (auto, alone) if run % 2 else (alone, auto):
            start = time.perf_counter()
            ears.transcribe(recording.path)
            seconds[ears] = time.perf_counter() - start
        return seconds[auto], seconds[alone]

    def row(label: str, recordings: list[Recording]) -> list[str]:
        pairs = [in_turn(recording, run) for run, recording in enumerate(recordings)]
        return [
            label,
            f"{1000 * median(own for _, own in pairs):.0f} ms",
            f"{1000 * median(chosen - own for chosen, own in pairs):+.0f} ms",
            f"{median(chosen / own - 1 for chosen, own in pairs):+.1%}",
            f"{1000 * max(chosen - own for chosen, own in pairs):+.0f} ms",
        ]

    in_turn(corpus.short_clips()[0], 0)
    rows = [
        row("The recording", [corpus.benchmark_recording()] * runs),
        row("A short clip", corpus.short_clips()),
    ]
    return report.markdown_table(["Median", "Parakeet", "`auto`", "Share", "At worst"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.choice", description=__doc__)
    parser.add_argument("--models", nargs="*", default=["auto", "parakeet", "turbo", "small"])
    parser.add_argument("--runs", type=command_line.at_least(0), default=5, help="of the recording")
    parser.add_argument("--threads", type=command_line.at_least(1), default=2)
    options = parser.parse_args()
    warnings.simplefilter("ignore", wakeful.WakefulWarning)

    if options.models:
        print(errors_by_language(options.models, options.threads), end="\n\n")
    if options.runs:
        print(cost_of_choosing(options.threads, options.runs))


if __name__ == "__main__":
    command_line.run(main)
