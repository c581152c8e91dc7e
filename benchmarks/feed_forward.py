"""One gated feed-forward block, 2048 to 8192 to 2048, in turn with PyTorch, which it needs."""

import argparse
import time
from collections.abc import Callable
from functools import partial
from statistics import median

import numpy as np
import torch

from benchmarks import command_line, report
from benchmarks.speed import SETTLE_SECONDS
from wakeful.backends.cpu.backend import CpuBackend
from wakeful.graph.builder import Builder, dense
from wakeful.graph.protocols import Scratch
from wakeful.weights.checkpoint import ArrayWeights

WIDTH, INNER = 2048, 8192
SHAPES = {"gate": (INNER, WIDTH), "up": (INNER, WIDTH), "down": (WIDTH, INNER)}

Block = Callable[[np.ndarray], np.ndarray]


def ours(arrays: dict[str, np.ndarray], precision: str, threads: int) -> Block:
    gate, up, down = (dense(name, *shape, bias=False) for name, shape in SHAPES.items())
    graph = Builder("feed-forward")
    hidden = graph.gated_linear(graph.floats("x", "rows", WIDTH), gate, up)
    graph.output("y", graph.linear(hidden, down))
    weights = ArrayWeights("feed-forward", {f"{name}.weight": a for name, a in arrays.items()})
    program, scratch = CpuBackend(precision, threads).compile(graph.finish(), weights), Scratch()
    return lambda x: program.run({"x": x}, {}, scratch)["y"]


def theirs(arrays: dict[str, np.ndarray], x: np.ndarray) -> np.ndarray:
    rows, gate, up, down = map(torch.from_numpy, (x, *arrays.values()))
    return ((torch.nn.functional.silu(rows @ gate.T) * (rows @ up.T)) @ down.T).numpy()


def seconds(block: Block, x: np.ndarray) -> float:
    time.sleep(SETTLE_SECONDS)
    block(x)
    start = time.perf_counter()
    block(x)
    return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.feed_forward", description=__doc__)
    parser.add_argument("--threads", type=command_line.at_least(1), default=2)
    parser.add_argument("--runs", type=command_line.at_least(1), default=5)
    options = parser.parse_args()
    torch.set_num_threads(options.threads)
    rng = np.random.default_rng(0)
    arrays = {name: 0.02 * rng.standard_normal(shape, np.float32) for name, shape in SHAPES.items()}
    blocks = {f"Wakeful {p}": ours(arrays, p, options.threads) for p in ("int8", "int4", "f32")}
    blocks["PyTorch f32"] = partial(theirs, arrays)
    x = rng.standard_normal((256, WIDTH), np.float32)
    runs = [
        {name: (seconds(block, x), seconds(block, x[:1])) for name, block in blocks.items()}
        for _ in range(options.runs)
    ]
    exact, rows = theirs(arrays, x), []
    for name, block in blocks.items():
        many, one = (median(run[name][column] for run in runs) for column in (0, 1))
        error = np.linalg.norm(block(x) - exact) / np.linalg.norm(exact)
        rate = 6 * WIDTH * INNER * len(x) / many / 1e9
        rows.append(
            [name, f"{many * 1e3:.0f} ms", f"{rate:.0f}", f"{one * 1e3:.1f} ms", f"{error:.1%}"]
        )
    print(report.markdown_table(["Random weights", "256 rows", "GOP/s", "1 row", "Error"], rows))


if __name__ == "__main__":
    command_line.run(main)
