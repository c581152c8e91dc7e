"""The modelled figures of docs/xdna.md. It runs no model, so a busy machine does not matter."""

import argparse
import json
from pathlib import Path

from benchmarks import command_line, report, shapes
from benchmarks.workspace import build_once, work_folder
from wakeful.api.plans import PerformanceEstimate, estimate_performance
from wakeful.graph.cost import total
from wakeful.graph.protocols import Modelled
from wakeful.loading import Placement

FIGURES = [
    ("parakeet", "times real time"),
    ("base", "times real time"),
    ("large-v3-turbo", "times real time"),
    ("large-v3-turbo", "ms to encode a window"),
    ("qwen1.5-1.8b", "prompt tokens a second"),
]


def without_weights(name: str) -> str:
    """A checkpoint of a real model's shape, which is all that a plan reads."""

    def write(folder: Path) -> None:
        folder.mkdir()
        if shapes.SHAPES[name]["model_type"] == "whisper":
            shapes.write_whisper_tokenizer(folder, 50257, 100)
        (folder / "model.safetensors").touch()
        (folder / "config.json").write_text(json.dumps(shapes.SHAPES[name]))

    if name not in shapes.SHAPES:
        return name
    return str(build_once(work_folder() / "models" / "shapes" / name, write))


def speed_row(found: PerformanceEstimate, figure: str) -> list[str]:
    central, pessimistic, alone = (
        figures[figure] for figures in (found.figures, found.pessimistic, found.cpu_alone)
    )
    gain = alone / central if figure.startswith("ms") else central / alone
    speeds = (f"{value:,.{0 if value > 10 else 1}f}" for value in (central, pessimistic, alone))
    return [*speeds, f"{gain:.2f}", f"{found.figures['cores left free']:.1f}"]


def step_row(found: PerformanceEstimate) -> list[str]:
    """One step of the encoder or of the prefill, with each part as long as it takes alone."""
    (plan,) = (plan for plan in found.plans if plan.graph.name in ("encoder", "prefill"))
    array = total(on.cost(part) for on, part in plan.segments() if isinstance(on, Modelled))
    host = sum(on.estimate(part) for on, part in plan.segments() if not isinstance(on, Modelled))
    times = array.seconds - array.overhead_seconds, array.overhead_seconds, host
    counts = plan.graph.typical_rows["rows"], array.dispatches, len(plan.switches())
    return [*(f"{count:,}" for count in counts), *(f"{seconds * 1e3:,.0f}" for seconds in times)]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.xdna_outlook", description=__doc__)
    parser.add_argument("--threads", type=command_line.at_least(1), default=4)
    threads = parser.parse_args().threads
    speeds, steps = [], []
    for chip in ("npu2", "npu1"):
        names = dict.fromkeys(name for name, _ in FIGURES)
        on_npu = Placement("xdna", threads=threads)
        found = {n: estimate_performance(without_weights(n), on_npu, chip) for n in names}
        speeds += [[f"{n}, {figure}", chip, *speed_row(found[n], figure)] for n, figure in FIGURES]
        decoding = estimate_performance(
            without_weights("base"), Placement("xdna", "xdna", threads=threads), chip
        )
        speeds.append(
            ["base on the array, ms per token", chip, *speed_row(decoding, "ms per token")]
        )
        steps += [[name, chip, *step_row(found[name])] for name in names]
    header = ["Modelled", "Chip", "Central", "Pessimistic", "CPU alone", "Gain", "Cores free of 8"]
    print(report.markdown_table(header, speeds), end="\n\n")
    header = [
        "One step, in ms",
        "Chip",
        "Rows",
        "Dispatches",
        "Switches",
        "Array",
        "Overhead",
        "CPU",
    ]
    print(report.markdown_table(header, steps))


if __name__ == "__main__":
    command_line.run(main)
