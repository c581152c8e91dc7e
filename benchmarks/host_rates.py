"""The CPU's rates for the cost model: each kind of work, timed inside real models."""

import argparse
import json
import os
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass, field
from pathlib import Path
from statistics import median

import numpy as np

from benchmarks import command_line, handing_over, report
from benchmarks.workspace import progress
from wakeful import bench
from wakeful.api.local_chat import LocalChatModel
from wakeful.api.local_speech import LocalSpeechModel
from wakeful.audio.source import SAMPLE_RATE, open_audio
from wakeful.backends.cpu import rates
from wakeful.backends.cpu.backend import CpuBackend
from wakeful.backends.cpu.tiers import choose_tier
from wakeful.backends.measured import RATES_FILE, host_rates
from wakeful.graph import ops
from wakeful.graph.cost import PROMPT_TOKENS
from wakeful.graph.protocols import Observer
from wakeful.graph.structure import Graph, Step, window_slices

SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
MIN_ROWS = 24  # a step of fewer is bound by reading its weights, and says nothing of the arithmetic

Job = Callable[[Observer], object]


@dataclass
class Timing:
    amounts: dict[str, float] = field(default_factory=lambda: defaultdict(float))
    seconds: dict[str, float] = field(default_factory=lambda: defaultdict(float))
    in_nodes: float = 0
    whole: float = 0


def mean_keys(op: ops.Op, names: list[str], step: Step) -> float | None:
    if isinstance(op, ops.CachedAttention):
        return float(step[names[2]].mean())
    if isinstance(op, ops.RelativeAttention):
        lengths = np.array([own.stop - own.start for own in window_slices(step["windows"])])
        return float(np.square(lengths).sum() / lengths.sum())
    return None


def timed(job: Job, cpu: CpuBackend) -> Timing:
    """On one thread the times are scaled to CPU time, so that other processes matter less."""
    steps: list[tuple[Graph, Step, list[float]]] = []
    start, cpu_start = time.perf_counter(), time.process_time()
    job(lambda *observed: steps.append(observed))
    wall, busy = time.perf_counter() - start, time.process_time() - cpu_start
    scale = min(1, busy / wall) if cpu.threads == 1 else 1
    timing = Timing(whole=wall * scale)
    for segment, step, seconds in steps:
        rows = segment.rows(step)
        timing.in_nodes += sum(seconds) * scale
        for node, spent in zip(segment.nodes, seconds, strict=True):
            keys = mean_keys(node.op, [value.name for value in node.inputs if value], step)
            work = rates.work_of(node, rows, cpu.techniques_for(segment), keys)
            if rows[(node.outputs or node.inputs)[0].axis] >= MIN_ROWS:
                timing.amounts[work.kind] += work.amount
                timing.seconds[work.kind] += spent * scale
    return timing


def median_timing(job: Job, cpu: CpuBackend, runs: int) -> Timing:
    job(lambda *_: None)  # brings the weights into memory
    return sorted((timed(job, cpu) for _ in range(runs)), key=lambda t: t.whole)[runs // 2]


def speech_samples() -> np.ndarray:
    with open_audio(Path(bench.__file__).with_name("speech.flac"), warn=print) as audio:
        return np.hstack(list(audio.blocks()))[0]


def transcribing(name: str, threads: int) -> tuple[Job, CpuBackend]:
    model, samples = LocalSpeechModel(name, "cpu", threads=threads), speech_samples()
    return lambda observer: list(model.events([samples], {}, observer)), model.roles.host


def prompting(precision: str, tokens: int) -> tuple[Job, CpuBackend]:
    model = LocalChatModel(SMOL, device="cpu", precision=precision, threads=1)
    rng = np.random.default_rng(0)

    def job(observer: Observer) -> None:
        model.engine.scratch.observer = observer
        list(model.generate(rng.integers(model.engine.model.vocabulary, size=tokens), 1))

    return job, model.roles.host


def timings(runs: int) -> Iterator[tuple[str, Timing]]:
    for name in ("parakeet", "base"):
        yield name, median_timing(*transcribing(name, 1), runs)
    yield "int8", median_timing(*prompting("int8", PROMPT_TOKENS), 1)
    yield "int4", median_timing(*prompting("int4", PROMPT_TOKENS // 4), 1)


def rates_of(found: list[Timing]) -> dict[str, float]:
    kinds = sorted({kind for timing in found for kind in timing.amounts})
    return {
        kind: sum(t.amounts[kind] for t in found) / sum(t.seconds[kind] for t in found)
        for kind in kinds
    }


def measure(runs: int) -> dict:
    """Tiers that this processor lacks keep their stored rates."""
    results = asdict(host_rates()) | {"machine": report.processor()}
    for tier in ("avx2", "avx512_vnni") if choose_tier() == "avx512_vnni" else ("avx2",):
        progress(f"timing the {tier} tier ...")
        os.environ["WAKEFUL_ISA"] = tier
        found = dict(timings(runs))
        results["per_second"][tier] = rates_of(list(found.values()))
    alone, duration = found["parakeet"], len(speech_samples()) / SAMPLE_RATE
    results["python_seconds_per_second_of_speech"] = (alone.whole - alone.in_nodes) / duration
    paired = median_timing(*transcribing("parakeet", 2), runs)
    results["two_threads_speed_up"] = min(2, alone.in_nodes / paired.in_nodes)
    results["bytes_per_second"] = [
        median(CpuBackend("int8", threads).measure_peaks().bytes_read for _ in range(runs))
        for threads in (1, 2)
    ]
    results["round_trip_seconds"] = handing_over.round_trip_seconds()
    results["flushed_bytes_per_second"] = handing_over.flushed_bytes_per_second()
    return results


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.host_rates", description=__doc__)
    parser.add_argument("--runs", type=command_line.at_least(1), default=3)
    parser.add_argument("--write", action="store_true", help="make these the cost model's rates")
    options = parser.parse_args()
    rounded = json.loads(
        json.dumps(measure(options.runs)), parse_float=lambda text: float(f"{float(text):.3g}")
    )
    print(json.dumps(rounded, indent=1))
    if options.write:
        report.write_json(RATES_FILE, rounded)


if __name__ == "__main__":
    command_line.run(main)
