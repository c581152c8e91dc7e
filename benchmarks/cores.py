"""Parakeet beside ONNX Runtime, and a language model, on more and more of a processor's cores.

The weights are random, in the real shapes, so no network is needed. The peer runs in this Python,
which needs onnx-asr and onnxruntime, and for the export onnx, torch and transformers.
"""

import argparse
import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TypeVar

from benchmarks import command_line, report
from benchmarks.audio import SAMPLE_RATE, read_pcm16, write_flac
from benchmarks.corpus import Recording, benchmark_recording
from benchmarks.engines import LANGUAGE_ENGINES, PARAKEET_ENGINES, Engine
from benchmarks.environments import run_step
from benchmarks.language import prompt
from benchmarks.shapes import SHAPES, is_speech, random_checkpoint
from benchmarks.worker import Worker
from benchmarks.workspace import build_once, progress, work_folder
from wakeful.backends.cpu.tiers import choose_tier
from wakeful.system.cores import performance_cores

MODELS = ["parakeet", "qwen1.5-1.8b", "toy-parakeet", "toy-qwen"]
# ONNX Runtime's threads can share each window, or take a window each.
PEERS = {"onnx-asr": {}, "onnx-asr-side-by-side": {"side_by_side": True}}
PROMPT_TOKENS, NEW_TOKENS = 512, 17
CONTEXT = PROMPT_TOKENS + NEW_TOKENS + 1
WARM_UP_SECONDS = 15

Entry = tuple[Engine, Path]  # and the model that it loads
Workers = dict[tuple[str, int], Worker]  # by the engine's name and the threads
Result = TypeVar("Result")


def describe_machine() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    has_amx = cpuinfo.exists() and "amx_int8" in cpuinfo.read_text()
    return (
        f"{report.machine()}. Physical cores: {performance_cores()}. "
        f"AMX: {'yes' if has_amx else 'no'}. Default tier: {choose_tier()}."
    )


def ours(model: str, tier: str) -> Entry:
    engine = (PARAKEET_ENGINES if is_speech(model) else LANGUAGE_ENGINES)["wakeful"]
    engine = replace(engine, name=f"wakeful, {tier}", settings={"isa": tier})
    return engine, random_checkpoint(model)


def exported(model: str) -> Path:
    def export(target: Path) -> None:
        converter = [sys.executable, "-m", "benchmarks.converters.onnx_asr_shape"]
        run_step(f"exporting {model}", [*converter, random_checkpoint(model), target])

    return build_once(work_folder() / "models" / "onnx_asr_shape" / model, export)


def peer(model: str, name: str) -> Entry:
    engine = PARAKEET_ENGINES["onnx-asr-int8"]
    settings = engine.settings | PEERS[name]
    return replace(engine, name=name, peer=None, settings=settings), exported(model)


@contextmanager
def loaded(
    entries: list[Entry], counts: list[int], size: int | None, warm_up: Callable[[Worker], object]
) -> Iterator[Workers]:
    """Each engine at each count of threads. They all load at once."""
    workers = {
        (engine.name, count): Worker(engine, str(folder), count, size)
        for count in counts
        for engine, folder in entries
    }
    with ExitStack() as stack:
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            list(pool.map(lambda worker: warm_up(stack.enter_context(worker)), workers.values()))
        yield workers


def in_turn(
    workers: Workers, runs: int, work: Callable[[Worker, int], Result]
) -> dict[tuple[str, int], list[Result]]:
    results: dict[tuple[str, int], list[Result]] = {key: [] for key in workers}
    for number in range(1, runs + 1):
        for (name, count), worker in workers.items():
            start = time.perf_counter()
            results[name, count].append(work(worker, number))
            progress(
                f"[{number}/{runs}] {name}, threads: {count}: {time.perf_counter() - start:.2f} s"
            )
    return results


def table(title: str, rates: dict[tuple[str, int], float]) -> str:
    names, counts = (list(dict.fromkeys(part)) for part in zip(*rates, strict=True))
    rows = [[name, *(f"{rates[name, count]:,.1f}" for count in counts)] for name in names]
    return report.markdown_table([f"{title}, by threads", *map(str, counts)], rows)


def excerpt(source: Path, seconds: int | None, folder: Path) -> Recording:
    """The start of a recording as a file, or with no `seconds` the file itself."""
    pcm = read_pcm16(source)[: seconds and seconds * SAMPLE_RATE]
    if seconds:
        write_flac(source := folder / f"{seconds}.flac", pcm)
    return Recording(source.name, source.resolve(), "", "en", len(pcm) / SAMPLE_RATE)


def time_speech(model: str, options: argparse.Namespace) -> str:
    entries = [ours(model, tier) for tier in options.tiers]
    entries += [peer(model, name) for name in options.peers]
    source = options.audio or benchmark_recording().path
    with TemporaryDirectory() as folder:
        clip, recording = (
            excerpt(source, seconds, Path(folder)) for seconds in (WARM_UP_SECONDS, options.seconds)
        )
        with loaded(entries, options.threads, None, lambda one: one.transcribe(clip)) as workers:
            found = in_turn(workers, options.runs, lambda one, _: one.transcribe(recording))
    rates = {key: recording.seconds / min(r.seconds for r in runs) for key, runs in found.items()}
    words = {name: len(runs[0].text.split()) for (name, _), runs in found.items()}
    return (
        f"the whole job, on {recording.seconds:.0f} s of speech. Words written: {words}.\n\n"
        + table("Times real time", rates)
    )


def time_text(model: str, options: argparse.Namespace) -> str:
    def tokens(length: int, number: int) -> list[int]:
        return [token % SHAPES[model]["vocab_size"] for token in prompt(length, number)]

    def rates(worker: Worker, number: int) -> tuple[float, float]:
        (_, first), *_, (_, last) = worker.generate(tokens(PROMPT_TOKENS, number), NEW_TOKENS)
        return PROMPT_TOKENS / first, (NEW_TOKENS - 1) / (last - first)

    entries = [ours(model, tier) for tier in options.tiers]
    with loaded(
        entries, options.threads, CONTEXT, lambda one: one.generate(tokens(32, 0), 2)
    ) as workers:
        found = in_turn(workers, options.runs, rates)
    tables = (
        table(
            f"{phase}, tokens/s", {key: max(run[at] for run in runs) for key, runs in found.items()}
        )
        for at, phase in enumerate(("Prefill", "Decoding"))
    )
    return "\n\n".join([f"a prompt of {PROMPT_TOKENS} tokens, then {NEW_TOKENS}.", *tables])


def print_stages(model: str, options: argparse.Namespace) -> None:
    recording = [options.audio or benchmark_recording().path] if is_speech(model) else []
    bench = [sys.executable, "-m", "wakeful", "bench", "--model", random_checkpoint(model)]
    for tier, count in product(options.tiers, options.threads):
        command = [*bench, "--threads", str(count), *recording]
        subprocess.run(command, env=os.environ | {"WAKEFUL_ISA": tier}, check=True)


def prepare(options: argparse.Namespace) -> None:
    """Makes the checkpoints, and then packs and exports them, all side by side."""

    def pack(model: str) -> None:
        engine, folder = ours(model, options.tiers[0])
        with Worker(engine, str(folder), 1, None if is_speech(model) else CONTEXT):
            progress(f"{model} is packed")

    with ThreadPoolExecutor() as pool:
        jobs = [pool.submit(pack, model) for model in options.models]
        if options.peers:
            jobs += [pool.submit(exported, model) for model in filter(is_speech, options.models)]
        for job in jobs:
            job.result()


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.cores", description=__doc__)
    parser.add_argument("--models", nargs="+", choices=MODELS, default=MODELS[:2])
    parser.add_argument("--audio", type=Path, metavar="FILE", help="by default the corpus's")
    parser.add_argument("--seconds", type=command_line.at_least(1), help="time only its start")
    parser.add_argument(
        "--threads", type=command_line.at_least(1), nargs="+", default=[2, 4, 8, 16]
    )
    parser.add_argument("--tiers", nargs="+", default=[choose_tier()], help="of the kernels")
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=list(PEERS))
    parser.add_argument("--runs", type=command_line.at_least(1), default=2)
    instead = parser.add_mutually_exclusive_group()
    instead.add_argument("--prepare", action="store_true", help="only make the models' files")
    instead.add_argument("--stages", action="store_true", help="only profile Wakeful's stages")
    options = parser.parse_args()
    if min(options.threads) > os.cpu_count():
        parser.error(f"there are only {os.cpu_count()} logical cores")
    options.threads = [count for count in options.threads if count <= os.cpu_count()]
    os.environ["HF_HUB_OFFLINE"] = "1"
    print(describe_machine(), flush=True)
    if options.prepare:
        prepare(options)
    elif options.stages:
        for model in options.models:
            print_stages(model, options)
    else:
        for model in options.models:
            found = (time_speech if is_speech(model) else time_text)(model, options)
            print(f"\n{model}, RANDOM weights, best of {options.runs}: {found}", flush=True)


if __name__ == "__main__":
    command_line.run(main)
