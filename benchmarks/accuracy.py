"""Tabulates each engine's error rates on the groups of the corpus."""

import argparse
import hashlib
from contextlib import ExitStack
from functools import cache, partial
from pathlib import Path

from benchmarks import command_line, report
from benchmarks.corpus import GROUPS, Recording
from benchmarks.engines import Engine, is_parakeet
from benchmarks.report import Results
from benchmarks.scoring import Score, score, total
from benchmarks.worker import Worker
from benchmarks.workspace import build_once, progress, work_folder


def transcribe_all(
    engine: Engine, recordings: list[Recording], options: argparse.Namespace
) -> dict[Recording, str]:
    """A peer's transcripts are cached, and it is loaded only if one is missing."""
    setup = (engine.adapter, engine.versions(), engine.settings, options.model, options.beam_size)
    with ExitStack() as stack:

        @cache
        def worker() -> Worker:
            return stack.enter_context(
                Worker(engine, options.model, options.threads, options.beam_size)
            )

        def transcribe(recording: Recording) -> str:
            run = worker().transcribe(recording)
            progress(f"{engine.name}: {recording.name} in {run.seconds:.2f} s")
            return run.text

        def write(recording: Recording, target: Path) -> None:
            target.write_bytes(transcribe(recording).encode())

        def recall(recording: Recording) -> str:
            path = build_once(_cache_path(setup, recording), partial(write, recording))
            return path.read_bytes().decode()

        return {r: recall(r) if engine.peer else transcribe(r) for r in recordings}


def _cache_path(setup: tuple, recording: Recording) -> Path:
    key = repr((setup, recording.language)).encode() + recording.path.read_bytes()
    return work_folder() / "transcripts" / f"{hashlib.sha256(key).hexdigest()[:24]}.txt"


def score_group(recordings: list[Recording], texts: dict[Recording, str]) -> Results:
    scores = {r: score(r.text, texts[r], r.language) for r in recordings}
    return {
        "total": _fields(total(scores.values())),
        "languages": {
            language: _fields(total(scores[r] for r in recordings if r.language == language))
            for language in sorted({r.language for r in recordings})
        },
        "files": {r.name: _fields(scores[r]) | {"text": texts[r]} for r in recordings},
    }


def _fields(result: Score) -> Results:
    return {"errors": result.errors, "units": result.units, "percent": result.percent}


def table(results: Results, per_file: bool) -> str:
    def row(label: str, cells: list[Results]) -> list[str]:
        return [label, str(cells[0]["units"]), *(f"{cell['percent']:.2f}" for cell in cells)]

    engines = results["engines"]
    rows = []
    for name in engines[0]["groups"]:
        groups = [engine["groups"][name] for engine in engines]
        rows.append(row(f"**{name}**" if per_file else name, [g["total"] for g in groups]))
        for breakdown in ("languages", "files"):
            if per_file and len(parts := groups[0][breakdown]) > 1:
                rows += [row(part, [g[breakdown][part] for g in groups]) for part in parts]
    return report.markdown_table(["Errors, %", "Units", *(e["name"] for e in engines)], rows)


def group_names(text: str) -> list[str]:
    names = text.split(",")
    if unknown := [name for name in names if name not in GROUPS]:
        raise argparse.ArgumentTypeError(f"{unknown[0]!r} is not one of {','.join(GROUPS)}")
    return names


def main() -> None:
    parser = command_line.comparison_parser("accuracy", __doc__)
    parser.add_argument(
        "--groups",
        type=group_names,
        help=f"of {','.join(GROUPS)}; default: those that suit the model, but the longest three",
    )
    parser.add_argument("--per-file", action="store_true", help="add each language and each file")
    options = parser.parse_args()

    engines = command_line.chosen_engines(options)
    unsuited = "multilingual" if is_parakeet(options.model) else "european"
    left_out = "rotations", "shifts", "conversation-shifts", unsuited
    names = options.groups or [name for name in GROUPS if name not in left_out]
    groups = {name: GROUPS[name]() for name in names}
    recordings = list(dict.fromkeys(r for group in groups.values() for r in group))
    results = report.conditions(options) | {"engines": [report.identity(e) for e in engines]}
    for engine, entry in zip(engines, results["engines"], strict=True):
        texts = transcribe_all(engine, recordings, options)
        entry["groups"] = {name: score_group(group, texts) for name, group in groups.items()}

    print(table(results, options.per_file), end="\n\n")
    print("Units are words, or characters for Chinese and Japanese.")
    print(report.describe_conditions(results))
    if options.json:
        report.write_json(options.json, results)


if __name__ == "__main__":
    command_line.run(main)
