"""Runs the engines in turn on the same audio, and tabulates speed, latency, errors and memory."""

import time
from contextlib import ExitStack
from statistics import median

from benchmarks import command_line, corpus, report
from benchmarks.corpus import Recording
from benchmarks.report import Results
from benchmarks.scoring import score, total
from benchmarks.worker import Run, Worker
from benchmarks.workspace import progress

# Intel's OpenMP spins for 0.2 s after its last job, which would slow the next engine.
SETTLE_SECONDS = 0.3
CLIPS_PER_TURN = 10


def take_turns(workers: list[Worker], turns: list[list[Recording]]) -> dict[Worker, list[Run]]:
    """One engine works at a time, so that a drift in the machine's speed reaches all alike."""
    runs: dict[Worker, list[Run]] = {worker: [] for worker in workers}
    for number, turn in enumerate(turns, 1):
        for worker in workers:
            time.sleep(SETTLE_SECONDS)
            for recording in turn:
                run = worker.transcribe(recording)
                runs[worker].append(run)
                progress(
                    f"[{number}/{len(turns)}] {worker.engine.name}: {recording.name} in "
                    f"{run.seconds:.3f} s, {recording.seconds / run.seconds:.1f}x real time"
                )
    return runs


def summarise(
    recording: Recording, runs: list[Run], clips: list[Recording], clip_runs: list[Run]
) -> Results:
    results: Results = {
        "run_seconds": [run.seconds for run in runs],
        "short_clip_seconds": [run.seconds for run in clip_runs],
        "peak_memory_mb": max(run.peak_memory_bytes for run in runs + clip_runs) / 1e6,
    }
    if speeds := [recording.seconds / run.seconds for run in runs]:
        results["times_real_time"] = {
            "median": median(speeds),
            "min": min(speeds),
            "max": max(speeds),
        }
        results["wer_percent"] = total(score(recording.text, run.text) for run in runs).percent
    if clips:
        heard = zip(clips, clip_runs, strict=True)
        results["short_clip_wer_percent"] = total(
            score(c.text, run.text) for c, run in heard
        ).percent
    return results


def table(results: Results) -> str:
    """The ratio is that of the first Wakeful engine's median speed to each engine's."""
    ours = next((engine for engine in results["engines"] if engine["is_wakeful"]), None)

    def cells(engine: Results) -> dict[str, str]:
        row = {"Engine": engine["name"]}
        if speed := engine.get("times_real_time"):
            row["Times real time"] = f"{speed['median']:.1f}"
            row["Min-max"] = f"{speed['min']:.1f}-{speed['max']:.1f}"
            if ours:
                ratio = ours["times_real_time"]["median"] / speed["median"]
                row["Wakeful's ratio"] = f"{ratio:.2f}x"
            row["WER %"] = f"{engine['wer_percent']:.2f}"
        if latencies := engine["short_clip_seconds"]:
            row["Short clip, median"] = f"{1000 * median(latencies):,.0f} ms"
            row["Slowest"] = f"{1000 * max(latencies):,.0f} ms"
            row["Their WER %"] = f"{engine['short_clip_wer_percent']:.2f}"
        return row | {"Peak memory": f"{engine['peak_memory_mb']:,.0f} MB"}

    rows = [cells(engine) for engine in results["engines"]]
    return report.markdown_table(list(rows[0]), [list(row.values()) for row in rows])


def main() -> None:
    parser = command_line.comparison_parser("speed", __doc__)
    parser.add_argument("--runs", type=command_line.at_least(0), default=5, help="of the recording")
    parser.add_argument(
        "--short-clips",
        type=command_line.at_least(0),
        metavar="N",
        help="time only the first N short clips; the default is all",
    )
    options = parser.parse_args()
    if options.runs == options.short_clips == 0:
        parser.error("there is nothing to time")

    engines = command_line.chosen_engines(options)
    recording = corpus.benchmark_recording()
    warm_up = corpus.short_clips()[0]
    clips = corpus.short_clips()[: options.short_clips]
    identities = [report.identity(engine) for engine in engines]
    workers = [Worker(e, options.model, options.threads, options.beam_size) for e in engines]

    with ExitStack() as stack:
        for worker in workers:
            progress(f"loading {worker.engine.name} ...")
            if worker.engine.peer is None:
                # Wakeful packs its weights on first use. Like a peer's conversion, that is
                # done by another process, so that it does not count towards peak memory.
                with worker:
                    worker.transcribe(warm_up)
            stack.enter_context(worker).transcribe(warm_up)
        runs = take_turns(workers, [[recording]] * options.runs)
        starts = range(0, len(clips), CLIPS_PER_TURN)
        clip_runs = take_turns(workers, [clips[i : i + CLIPS_PER_TURN] for i in starts])

    results = report.conditions(options) | {
        "recording_seconds": recording.seconds,
        "short_clips": [clip.name for clip in clips],
        "engines": [
            identity | summarise(recording, runs[worker], clips, clip_runs[worker])
            for identity, worker in zip(identities, workers, strict=True)
        ],
    }
    print(table(results), end="\n\n")
    print(f"Recording: {recording.seconds:.0f} s. Runs: {options.runs}. Short clips: {len(clips)}.")
    print(report.describe_conditions(results))
    if options.json:
        report.write_json(options.json, results)


if __name__ == "__main__":
    command_line.run(main)
