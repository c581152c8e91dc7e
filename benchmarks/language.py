"""Runs the language engines in turn on the same prompts, and tabulates prefill and decoding."""

import argparse
import time
from contextlib import ExitStack
from statistics import median

import numpy as np

from benchmarks import command_line, report
from benchmarks.engines import LANGUAGE_ENGINES, parse_engines
from benchmarks.shapes import SHAPES, random_checkpoint
from benchmarks.speed import SETTLE_SECONDS
from benchmarks.worker import Worker
from benchmarks.workspace import progress


def prompt(length: int, number: int) -> list[int]:
    """No two begin alike, so no engine can reuse anything."""
    return [100 + number, *np.random.default_rng(number).integers(100, 30000, length - 1).tolist()]


def spread(rates: list[float]) -> str:
    return f"{median(rates):,.1f} ({min(rates):,.1f}-{max(rates):,.1f})"


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.language", description=__doc__)
    parser.add_argument(
        "--model",
        default="HuggingFaceTB/SmolLM2-135M-Instruct",
        help=f"a hub id, a folder, or a shape to fill with random weights: {', '.join(SHAPES)}",
    )
    parser.add_argument("--engines", nargs="+", default=["all"], help=" ".join(LANGUAGE_ENGINES))
    parser.add_argument("--prompt", type=command_line.at_least(1), default=512, help="its tokens")
    parser.add_argument("--new", type=command_line.at_least(2), default=64, help="tokens after it")
    parser.add_argument("--threads", type=command_line.at_least(1), default=2)
    parser.add_argument("--runs", type=command_line.at_least(1), default=5)
    options = parser.parse_args()

    is_random = options.model in SHAPES
    model = str(random_checkpoint(options.model)) if is_random else options.model
    engines = parse_engines(options.engines, LANGUAGE_ENGINES)
    context = max(options.prompt, 32) + options.new + 1
    workers = [Worker(engine, model, options.threads, context) for engine in engines]
    rates: dict[Worker, list[tuple[float, float]]] = {worker: [] for worker in workers}
    with ExitStack() as stack:
        for worker in workers:
            progress(f"loading {worker.engine.name} ...")
            stack.enter_context(worker).generate(prompt(32, 0), 2)
        for number in range(1, options.runs + 1):
            for worker in workers:
                time.sleep(SETTLE_SECONDS)
                timed = worker.generate(prompt(options.prompt, number), options.new)
                (token, first), (_, last) = timed[0], timed[-1]
                prefill, decode = options.prompt / first, (options.new - 1) / (last - first)
                rates[worker].append((prefill, decode))
                progress(f"{worker.engine.name}: {prefill:.1f}, {decode:.1f}; first token {token}")

    columns = [list(map(list, zip(*rates[worker], strict=True))) for worker in workers]
    rows = [
        [
            engine.name,
            *map(spread, own),
            *(f"{median(a) / median(b):.2f}" for a, b in zip(columns[0], own, strict=True)),
        ]
        for engine, own in zip(engines, columns, strict=True)
    ]
    header = ["Engine", "Prefill, tokens/s", "Decode", "First row's ratio: prefill", "Decode"]
    print(report.markdown_table(header, rows), end="\n\n")
    versions = {name: v for engine in engines for name, v in engine.versions().items()}
    print(
        f"{options.model}{', RANDOM weights' if is_random else ''}: {options.prompt} tokens, then "
        f"{options.new}. Threads: {options.threads}. Median (range) of {options.runs}. {versions}"
    )


if __name__ == "__main__":
    command_line.run(main)
