"""The CPU's rates for the cost model: each kind of work, timed inside real models."""

import argparse
import json
import os
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass, field
from itertools import count
from pathlib import Path
from statistics import median
from threading import get_ident

import numpy as np

from benchmarks import command_line, handing_over, report
from benchmarks.workspace import BenchmarkError, progress
from wakeful import bench
from wakeful.api.loader import Loader
from wakeful.api.placement import assign_roles
from wakeful.api.plans import find_model
from wakeful.audio.source import SAMPLE_RATE, open_audio
from wakeful.backends.cpu import rates
from wakeful.backends.cpu.backend import CpuBackend
from wakeful.backends.cpu.tiers import choose_tier
from wakeful.backends.measured import RATES_FILE, host_rates
from wakeful.backends.xdna.backend import XdnaBackend
from wakeful.backends.xdna.chips import NPU2
from wakeful.backends.xdna.worker_process import round_trip_seconds
from wakeful.graph import ops
from wakeful.graph.cost import PROMPT_TOKENS
from wakeful.graph.protocols import Observer, Scratch
from wakeful.graph.structure import Graph, Packed, Step, window_slices
from wakeful.loading import Placement
from wakeful.models.conformer import encoder_input
from wakeful.models.language.decoder import CHUNK
from wakeful.recognizers.parakeet.network import ParakeetPlans
from wakeful.runtime.executable import Executable
from wakeful.runtime.planner import plan
from wakeful.speech.conformer_encoder import MAX_ROWS
from wakeful.speech.options import Options
from wakeful.text import calibrate
from wakeful.text.options import ChatOptions
from wakeful.weights.codec import load_codec

SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
SAMPLE = Path(calibrate.__file__).with_name("sample.txt")
PASS_LAYERS = 3
MIN_SPEED_UP = 1.5
MAX_WAITING = 1.2  # a longer wall time, over the CPU time, means that the machine is busy
MIN_ROWS = 24  # a step of fewer is bound by reading its weights, and says nothing of the arithmetic

Job = Callable[[Observer], object]


@dataclass
class Timing:
    amounts: dict[str, float] = field(default_factory=lambda: defaultdict(float))
    seconds: dict[str, float] = field(default_factory=lambda: defaultdict(float))
    in_nodes: float = 0  # of the CPU
    whole: float = 0
    dispatches: int = 0
    few_rows_bytes: float = 0
    few_rows_seconds: float = 0


def mean_keys(op: ops.Op, names: list[str], step: Step) -> float | None:
    if isinstance(op, ops.CachedAttention):
        return float(step[names[2]].mean())
    if isinstance(op, ops.RelativeAttention):
        lengths = np.array([own.stop - own.start for own in window_slices(step["windows"])])
        return float(np.square(lengths).sum() / lengths.sum())
    return None


def timed(job: Job, cpu: CpuBackend) -> Timing:
    """On one thread no time counts for more than its CPU time, so other processes matter less."""
    steps: list[tuple[Graph, dict[str, int], Step, list[float]]] = []
    clocks = defaultdict(float, {get_ident(): time.thread_time()})  # at each thread's last step

    def observe(segment: Graph, step: Step, seconds: list[float]) -> None:
        busy = time.thread_time() - clocks[get_ident()]
        scale = min(1, busy / sum(seconds)) if cpu.threads == 1 and busy > 0 else 1
        # Holding an activation would keep the next step from reusing its memory.
        indices = {value.name: step[value.name] for value in segment.inputs if value.integer}
        steps.append((segment, segment.rows(step), indices, [s * scale for s in seconds]))
        clocks[get_ident()] = time.thread_time()

    start, cpu_start = time.perf_counter(), time.process_time()
    job(observe)
    wall, busy = time.perf_counter() - start, time.process_time() - cpu_start
    timing = Timing(whole=busy if cpu.threads == 1 and wall > MAX_WAITING * busy else wall)
    for segment, rows, step, seconds in steps:
        if isinstance(segment.nodes[0].inputs[0], Packed):
            timing.dispatches += 1
            continue
        timing.in_nodes += sum(seconds)
        for node, spent in zip(segment.nodes, seconds, strict=True):
            keys = mean_keys(node.op, [value.name for value in node.inputs if value], step)
            work = rates.work_of(node, rows, cpu.techniques_for(segment), keys)
            if rows[(node.outputs or node.inputs)[0].axis] >= MIN_ROWS:
                timing.amounts[work.kind] += work.amount
                timing.seconds[work.kind] += spent
            else:
                timing.few_rows_bytes += work.bytes_read
                timing.few_rows_seconds += spent
    return timing


def median_timing(job: Job, cpu: CpuBackend, runs: int) -> Timing:
    job(lambda *_: None)  # brings the weights into memory
    return sorted((timed(job, cpu) for _ in range(runs)), key=lambda t: t.whole)[runs // 2]


def speech_samples() -> np.ndarray:
    with open_audio(Path(bench.__file__).with_name("speech.flac"), warn=print) as audio:
        return np.hstack(list(audio.blocks()))[0]


def transcribing(name: str, threads: int) -> tuple[Job, CpuBackend]:
    model, samples = Loader().speech(name, Placement("cpu", threads=threads)), speech_samples()
    return lambda observer: list(model.events([samples], Options(), observer)), model.roles.host


def prompting(
    tokens: int, new: int = 1, device: str = "cpu", precision: str = "int8", threads: int = 1
) -> tuple[Job, CpuBackend]:
    model = Loader().chat(SMOL, Placement(device, precision=precision, threads=threads))
    text = np.array(load_codec(find_model(SMOL)[0]).encode(SAMPLE.read_text("utf-8")).ids)
    starts = count()

    def job(observer: Observer) -> None:
        model.engine.scratch.observer = observer
        prompt = np.roll(text, -next(starts))[:tokens]  # so that none of it is cached
        list(model.generate(prompt, ChatOptions(max_tokens=new), ignore_eos=True))

    return job, model.roles.host


def passes(array: handing_over.IdleArray, precision: str, threads: int) -> tuple[Job, CpuBackend]:
    """One step of Parakeet's first layers, beside an array that does nothing."""
    cpu = CpuBackend("int8", threads, on_disk=False)
    npu = XdnaBackend("xdna", NPU2, array, precision, cpu)
    roles = assign_roles(
        Placement("xdna", precision=precision, threads=threads), open_named=lambda *_: npu
    )
    plans = ParakeetPlans(find_model("parakeet")[0], roles)
    npu.host, config, graph = cpu, plans.config.encoder, plans.conformer.encoder.graph
    graph = graph.cut(range(len(graph.nodes) * PASS_LAYERS // config.layers), "passes")
    array.is_idle = False  # for the check of the design
    program, scratch = Executable(plan(graph, [npu, cpu], False), plans.weights), Scratch()
    array.is_idle = True
    window = np.random.default_rng(0).standard_normal((MAX_ROWS, config.width), np.float32)
    windows = graph.typical_rows["rows"] // MAX_ROWS
    step = encoder_input(config, np.tile(window, (windows, 1)), [len(window)] * windows)

    def job(observer: Observer) -> None:
        scratch.observer = observer
        program.run(step, {}, scratch)

    return job, cpu


def timings(array: handing_over.IdleArray, runs: int) -> Iterator[tuple[str, Timing]]:
    for name in ("parakeet", "base"):
        yield name, median_timing(*transcribing(name, 1), runs)
    yield "int8", median_timing(*prompting(PROMPT_TOKENS), 1)
    yield "int4", median_timing(*prompting(CHUNK, precision="int4"), 1)
    for precision in ("bf16", "bfp16"):
        yield precision, median_timing(*passes(array, precision, 1), runs)
    # The outliers depend on the array's results, so this one needs the simulator.
    yield "prefill", timed(*prompting(CHUNK, device="xdna-sim"))


def rates_of(found: list[Timing]) -> dict[str, float]:
    kinds = sorted({kind for timing in found for kind in timing.amounts})
    return {
        kind: sum(t.amounts[kind] for t in found) / sum(t.seconds[kind] for t in found)
        for kind in kinds
    }


def handing_over_rates(array: handing_over.IdleArray, runs: int) -> dict:
    """Also prints the CPU's share of a step of Parakeet's encoder, by the layer."""
    job, cpu = passes(array, "bfp16", 1)
    job(lambda *_: None)
    overheads, alone = [], []
    for _ in range(runs):
        array.flush_seconds = 0
        timing = timed(job, cpu)
        overheads.append((timing.whole - timing.in_nodes - array.flush_seconds) / timing.dispatches)
        alone.append(timing.in_nodes)
    paired = median_timing(*passes(array, "bfp16", 2), runs).in_nodes
    one, two = (1e3 * seconds / PASS_LAYERS for seconds in (median(alone), paired))
    progress(f"the passes of one layer of a step: {one:.1f} ms on one thread, {two:.1f} on two")
    return {
        "two_threads_pass_speed_up": min(2, one / two),
        "task_seconds": median(overheads),
        "round_trip_seconds": round_trip_seconds(),
        "copied_bytes_per_second": handing_over.copied_bytes_per_second(),
        "flushed_bytes_per_second": list(map(median, array.flushes)),
    }


def measure(runs: int) -> dict:
    """A tier that this processor lacks keeps its stored rates."""
    results = asdict(host_rates()) | {"machine": report.processor()}
    array = handing_over.IdleArray()
    has_vnni = choose_tier() in ("avx512_vnni", "avx512_zen", "amx")
    for tier in ("avx2", "avx512_vnni") if has_vnni else ("avx2",):
        progress(f"timing the {tier} tier ...")
        os.environ["WAKEFUL_ISA"] = tier
        found = dict(timings(array, runs))
        results["per_second"][tier] = rates_of(list(found.values()))
    alone, duration = found["parakeet"], len(speech_samples()) / SAMPLE_RATE
    results["python_seconds_per_second_of_speech"] = (alone.whole - alone.in_nodes) / duration
    paired = median_timing(*transcribing("parakeet", 2), runs)
    results["two_threads_speed_up"] = min(2, alone.in_nodes / paired.in_nodes)
    progress(f"Parakeet: {duration / alone.whole:.1f} times real time on one thread")
    decoding = [median_timing(*prompting(1, 32, threads=threads), runs) for threads in (1, 2)]
    results["bytes_per_second"] = [t.few_rows_bytes / t.few_rows_seconds for t in decoding]
    return results | handing_over_rates(array, runs)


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
        if rounded["two_threads_speed_up"] < MIN_SPEED_UP:
            raise BenchmarkError("two threads were hardly quicker than one; the machine is busy")
        report.write_json(RATES_FILE, rounded)


if __name__ == "__main__":
    command_line.run(main)
