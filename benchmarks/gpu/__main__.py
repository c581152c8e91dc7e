"""The command: `python -m benchmarks.gpu`."""

import argparse
import shlex
import tempfile
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack
from pathlib import Path

from benchmarks import command_line, gpu
from benchmarks.audio import read_pcm16
from benchmarks.gpu import checks, recordings, table
from benchmarks.gpu.contender import LABELS, Contender
from benchmarks.gpu.jobs import PROMPT_TOKENS, Setup
from benchmarks.shapes import SHAPES, random_checkpoint
from benchmarks.workspace import BenchmarkError, progress

_MODELS = ["parakeet", "large-v3-turbo", "base", "qwen1.5-1.8b"]


def _parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks.gpu",
        description=gpu.__doc__,
        formatter_class=argparse.ArgumentDefaultsHelpFormatter,
    )
    add, positive = parser.add_argument, command_line.at_least(1)
    add("models", nargs="*", default=_MODELS, help=f"any of: {' '.join(SHAPES)}")
    add("--device", default="gpu", help="gpu, or torch:cpu to try the command out")
    add("--engines", nargs="+", choices=LABELS, default=list(LABELS), help="ours, and the peer's")
    add("--audio", type=Path, default=recordings.SPEECH, metavar="FILE", help="speech to repeat")
    add("--minutes", type=float, default=60, help="of the recording")
    add("--format", choices=("wav", "flac"), default="wav", help="of the files that are read")
    add("--tokens", type=positive, default=128, help="that a language model decodes")
    add(
        "--peer-batch",
        type=positive,
        nargs="+",
        default=[60, 120],
        help="chunks of 30 s that the peer decodes together; an hour is 120",
    )
    add("--runs", type=positive, default=3, help="of which the median is given")
    add("--patience", type=positive, default=300, help="seconds for all to warm up")
    add("--check", action="store_true", help="run the tests, and compare the text of batch sizes")
    add("--tests", type=shlex.split, default=checks.GPU_TESTS, help="pytest's arguments, or none")
    options = parser.parse_args()
    if unknown := set(options.models) - set(SHAPES):
        parser.error(f"unknown model {min(unknown)!r}: choose from {', '.join(SHAPES)}")
    if not options.minutes * 60 >= recordings.CLIP_SECONDS:
        parser.error(f"--minutes must be at least the clip's {recordings.CLIP_SECONDS} seconds")
    return options


def _prepare(options: argparse.Namespace, folder: Path) -> list[Contender]:
    pcm = read_pcm16(options.audio)
    with ThreadPoolExecutor() as pool:
        checkpoints = pool.map(random_checkpoint, options.models)
        recording, clip = (
            recordings.write_repeated(folder / f"{name}.{options.format}", pcm, seconds)
            for name, seconds in (
                ("whole", 60 * options.minutes),
                ("clip", recordings.CLIP_SECONDS),
            )
        )
        list(checkpoints)
    work = options.device, recording, clip, options.tokens, options.peer_batch
    return [
        Contender(model, Setup(engine, *work))
        for model in options.models
        for engine in options.engines
    ]


def _warm_up(
    contenders: list[Contender], options: argparse.Namespace, pool: ThreadPoolExecutor
) -> None:
    futures = [pool.submit(contender.warm_up, options.check) for contender in contenders]
    wait(futures, options.patience)
    for contender, future in zip(contenders, futures, strict=True):
        if not (future.done() or contender.is_warm):
            contender.drop()
    for future in futures:
        future.result()


def _time_in_turn(contenders: list[Contender], runs: int) -> None:
    for _ in range(runs):
        for contender in contenders:
            for row in list(contender.rows) if contender.is_warm else []:
                contender.time_once(row)


def _measure(contenders: list[Contender], options: argparse.Namespace) -> None:
    for model in options.models:
        progress(f"timing {model} ...")
        own = [contender for contender in contenders if contender.model == model]
        _time_in_turn(own, options.runs)
        progress(table.results_table(own, 60 * options.minutes))
        for contender in own:
            contender.stop()


def _conditions(options: argparse.Namespace) -> str:
    return (
        f"Measured, with random weights: medians of {options.runs} runs in turn.\n"
        f"A whole file is {options.minutes:g} minutes of {options.format.upper()} and a clip is "
        f"{recordings.CLIP_SECONDS} s, each from its path to timed text. Decoding leaves out the "
        f"prefill of {PROMPT_TOKENS} tokens.\nAll loaded and compiled at once, on shared cores."
    )


def main() -> None:
    options = _parse_options()
    with ExitStack() as stack:
        contenders = _prepare(options, Path(stack.enter_context(tempfile.TemporaryDirectory())))
        pool = stack.enter_context(ThreadPoolExecutor(len(contenders) + 2))
        for contender in contenders:
            stack.callback(contender.stop)
        machine, tests = pool.submit(table.describe_machine, options.device), None
        if options.check and options.tests:
            tests = pool.submit(checks.run_tests, options.tests, options.patience)
        progress(f"warming up {len(contenders)} workers ...")
        _warm_up(contenders, options, pool)
        have_passed, verdict = tests.result() if tests else (True, "no tests were run")
        progress(f"{verdict}\n{machine.result()}")
        _measure(contenders, options)
    notes = [note for contender in contenders for note in contender.notes]
    print(f"\n{_conditions(options)}\n{machine.result()}\n")
    print(table.results_table(contenders, 60 * options.minutes), "", *notes, verdict, sep="\n")
    if not have_passed or any(each.is_ours and each.has_failed for each in contenders):
        raise BenchmarkError("Wakeful failed in a job or a test")


if __name__ == "__main__":
    command_line.run(main)
