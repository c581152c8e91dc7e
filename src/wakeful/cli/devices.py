"""`wakeful devices` and `wakeful plan`."""

import json
from collections import Counter
from pathlib import Path
from typing import Any

import wakeful
from wakeful.api.plans import plans_for
from wakeful.backends import devices
from wakeful.backends.cpu.backend import CpuBackend
from wakeful.backends.self_test import self_test
from wakeful.cli.outputs import print_text
from wakeful.errors import DeviceError
from wakeful.models.whisper import SHORT_NAMES
from wakeful.runtime.planner import Plan
from wakeful.weights.checkpoint import Checkpoint
from wakeful.weights.hub import locate


def _examine(name: str) -> dict[str, Any]:
    accelerator = devices.ACCELERATORS.get(name)
    found = {"name": name, "description": accelerator.description if accelerator else "the CPU"}
    try:
        backend = devices.open_accelerator(name) if accelerator else CpuBackend("int8", None)
    except DeviceError as error:
        return found | {"status": "missing", "detail": str(error).partition(": ")[2] or str(error)}
    if isinstance(backend, CpuBackend):
        found["description"] = f"our {backend.tier} kernels, on {backend.threads} threads"
    try:
        detail = f"the self-test's error is {self_test(backend):.2%}"
    except DeviceError as error:
        return found | {"status": "failed", "detail": f"{error}; check its driver and package"}
    is_simulator = not isinstance(backend, CpuBackend) and backend.is_simulator
    return found | {"status": "simulator" if is_simulator else "ready", "detail": detail}


def _examine_all() -> list[dict[str, Any]]:
    return [_examine(name) for name in ("cpu", *devices.ACCELERATORS)]


def show_devices(as_json: bool) -> None:
    found = _examine_all()
    lines = ("{name:<15}{status:<11}{description}\n{:26}{detail}\n".format("", **d) for d in found)
    print_text(json.dumps(found, indent=2) + "\n" if as_json else "".join(lines))


def show_report() -> None:
    from wakeful.backends.xdna.system import report

    found = {"wakeful": wakeful.__version__, "xdna": report(), "devices": _examine_all()}
    print_text(json.dumps(found, indent=2).replace(str(Path.home()) + "/", "~/") + "\n")


def compile_designs() -> None:
    from wakeful.backends.xdna import chips, product, toolchain

    for chip in chips.CHIPS.values():
        for format in chip.instructions:
            for depth in product.DEPTHS:
                design = product.Product.for_width(chip, format, depth).design
                print_text(f"{design.name}: {len(toolchain.compiled(design)[0]):,} bytes\n")


def _describe(plan: Plan) -> dict[str, Any]:
    seconds: dict[str, float] = {}
    for backend, segment in plan.segments():
        seconds[backend.name] = seconds.get(backend.name, 0) + backend.estimate(segment)
    placed = zip(plan.graph.nodes, plan.placements, strict=True)
    return {
        "graph": plan.graph.name,
        "rows": plan.graph.typical_rows[plan.graph.nodes[0].outputs[0].axis],
        "segments": len(plan.segments()),
        "modelled_seconds": seconds,
        "ops": [
            {"op": type(node.op).__name__, "device": place.backend.name, "reason": place.reason}
            for node, place in placed
        ],
    }


def _lines(graph: dict[str, Any]) -> list[str]:
    times = (f"{s * 1e3:,.1f} ms on {name}" for name, s in graph["modelled_seconds"].items())
    counts = Counter(tuple(op.values()) for op in graph["ops"])
    return [
        "{graph}: rows {rows:,}, segments {segments}; modelled: ".format(**graph)
        + ", ".join(times),
        *(f"  {n:>4} {op:<17}{on:<15}{why}".rstrip() for (op, on, why), n in counts.items()),
        "",
    ]


def show_plan(model: str, as_json: bool, **placing: Any) -> None:
    graphs = [_describe(p) for p in plans_for(Checkpoint(locate(model, SHORT_NAMES)), **placing)]
    note = "Times are modelled from operation counts and rough rates. None is a measurement.\n"
    text = "\n".join([*(line for graph in graphs for line in _lines(graph)), note])
    print_text(json.dumps(graphs, indent=2) + "\n" if as_json else text)
