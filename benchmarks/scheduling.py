"""Out-of-order prefill beside in-order prefill, with real threads on devices that only sleep.

The tasks are those of Qwen1.5-1.8B. Their times follow their operation counts, and the CPU's speed
is set so that in-order running leaves the NPU idle for the 37% that Xu et al. (2025) measured.
"""

import argparse
import heapq
import time
from dataclasses import replace
from statistics import median

from benchmarks import command_line, report
from benchmarks.shapes import SHAPES
from wakeful.backends.reference import ReferenceBackend
from wakeful.graph import ops
from wakeful.graph.cost import operations
from wakeful.graph.structure import Node
from wakeful.models import language
from wakeful.models.config import ModelConfig
from wakeful.models.language.decoder import CHUNK
from wakeful.runtime import shadow
from wakeful.runtime.executable import tasks_of
from wakeful.runtime.planner import plan
from wakeful.runtime.scheduler import Schedule, Task, run_tasks
from wakeful.text.calibrate import OUTLIER_SHARE
from wakeful.weights.calibration import Scale

IDLE_IN_ORDER = 0.37
HOST = ReferenceBackend.name


class Npu(ReferenceBackend):
    name = "npu"

    def declines(self, node: Node) -> str | None:
        return None if isinstance(node.op, ops.StaticLinear) else "no product"


def _operations(node: Node, rows: dict[str, int], chunk: int) -> float:
    size = sum(rows[out.axis] * out.width for out in node.outputs)
    if isinstance(node.op, ops.OutlierLinear):
        return 2 * size * node.op.parts[0].shape[1] * OUTLIER_SHARE
    return operations(node, rows, mean_keys=(chunk + 0.5) * CHUNK) or size


def in_order(tasks: list[Task], chunks: int) -> list[Task]:
    """Each chunk waits for the whole of the one before."""
    size = len(tasks) // chunks
    before = (range(at - size, at) if at and not at % size else () for at in range(len(tasks)))
    return [replace(t, needs=t.needs.union(more)) for t, more in zip(tasks, before, strict=True)]


def modelled_seconds(tasks: list[Task]) -> float:
    """On a clock of its own."""
    schedule, now, running, idle = Schedule(tasks), 0.0, [], {t.device for t in tasks}
    while schedule.unfinished:
        for device in sorted(idle):
            if (index := schedule.take(device)) is not None:
                idle.remove(device)
                heapq.heappush(running, (now + tasks[index].seconds, index))
        now, index = heapq.heappop(running)
        schedule.finish(index)
        idle.add(tasks[index].device)
    return now


def npu_seconds(tasks: list[Task]) -> float:
    return sum(task.seconds for task in tasks if task.device != HOST)


def prefill_tasks(chunks: int, busy_seconds: float) -> list[Task]:
    graph = language.describe(ModelConfig(SHAPES["qwen1.5-1.8b"], "")).graph
    graph = shadow.rewrite(graph, dict.fromkeys(shadow.products(graph), Scale(1, 1, ())))
    segments = plan(graph, [Npu(), ReferenceBackend()], weigh_costs=False).segments()
    counted = []
    for index, task in enumerate(tasks_of(segments, chunks, {})):
        chunk, at = divmod(index, len(segments))
        rows = {**graph.typical_rows, **dict.fromkeys(["wanted", "picked"], chunk == chunks - 1)}
        count = sum(_operations(node, rows, chunk) for node in segments[at][1].nodes)
        counted.append(replace(task, seconds=count))
    unit = busy_seconds / npu_seconds(counted)

    def timed(slowness: float) -> list[Task]:
        factors = {HOST: unit * slowness, Npu.name: unit}
        return [replace(task, seconds=task.seconds * factors[task.device]) for task in counted]

    low, high = 0.0, 1000.0
    while high - low > 0.01:
        middle = (low + high) / 2
        idle = 1 - busy_seconds / modelled_seconds(in_order(timed(middle), chunks))
        low, high = (middle, high) if idle < IDLE_IN_ORDER else (low, middle)
    return timed(low)


def run(tasks: list[Task]) -> tuple[float, float]:
    """The seconds in all, and the share of them for which the NPU had no task."""
    busy = []

    def perform(index: int) -> None:
        start = time.perf_counter()
        time.sleep(tasks[index].seconds)
        busy.append((time.perf_counter() - start) * (tasks[index].device != HOST))

    start = time.perf_counter()
    run_tasks(tasks, perform, HOST, {Npu.name: 60})
    seconds = time.perf_counter() - start
    return seconds, 1 - sum(busy) / seconds


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.scheduling", description=__doc__)
    parser.add_argument("--chunks", type=command_line.at_least(1), default=4)
    parser.add_argument("--runs", type=command_line.at_least(1), default=3)
    options = parser.parse_args()
    tasks = prefill_tasks(options.chunks, busy_seconds=5)
    orders = {"in order": in_order(tasks, options.chunks), "out of order": tasks}
    runs = [{name: run(own) for name, own in orders.items()} for _ in range(options.runs)]
    found = {n: [median(r[n][column] for r in runs) for column in (0, 1)] for n in orders}
    rows = [[n, f"{s / found['in order'][0]:.3f}", f"{idle:.1%}"] for n, (s, idle) in found.items()]
    print(
        report.markdown_table(
            [f"Simulated, {options.chunks * CHUNK} tokens", "Time", "NPU idle"], rows
        )
    )


if __name__ == "__main__":
    command_line.run(main)
