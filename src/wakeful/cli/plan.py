"""`wakeful plan`."""

import json
from collections import Counter
from dataclasses import asdict
from typing import Any

from wakeful.api.plans import PerformanceEstimate, estimate_performance
from wakeful.cli.commands import PlanCommand
from wakeful.cli.outputs import print_text
from wakeful.graph.cost import Cost, total
from wakeful.graph.protocols import Modelled
from wakeful.runtime.planner import Plan

_NOTE = "Every time is modelled, and none is a measurement.\n"


def _describe(plan: Plan) -> dict[str, Any]:
    seconds: dict[str, float] = {}
    for backend, segment in plan.segments():
        seconds[backend.name] = seconds.get(backend.name, 0) + backend.estimate(segment)
    costs = [on.cost(segment) for on, segment in plan.segments() if isinstance(on, Modelled)]
    switches = Cost(seconds=sum(plan.switches()), switches=len(plan.switches()))
    staged = plan.staged()
    placed = zip(staged.graph.nodes, staged.placements, strict=True)
    return {
        "graph": plan.graph.name,
        "rows": plan.graph.typical_rows[plan.graph.nodes[0].outputs[0].axis],
        "segments": len(plan.segments()),
        "modelled_seconds": seconds,
        "modelled_array": asdict(total([*costs, switches])) if costs else None,
        "ops": [
            {"op": type(node.op).__name__, "device": place.backend.name, "reason": place.reason}
            for node, place in placed
        ],
    }


def _lines(graph: dict[str, Any]) -> list[str]:
    times = (f"{s * 1e3:,.1f} ms on {name}" for name, s in graph["modelled_seconds"].items())
    lines = ["{graph}: rows {rows:,}, segments {segments}; modelled: ".format(**graph)]
    lines[0] += ", ".join(times)
    if cost := graph["modelled_array"]:
        lines.append(
            f"  on the array: {cost['bytes_moved'] / 1e6:,.1f} MB moved, "
            f"{cost['operations'] / 1e9:,.2f} G operations, {cost['dispatches']:,} dispatches, "
            f"{cost['switches']} switches, {cost['overhead_seconds'] * 1e3:,.1f} ms of overhead"
        )
    counts = Counter(tuple(op.values()) for op in graph["ops"])
    lines += [f"  {n:>4} {op:<19}{on:<15}{why}".rstrip() for (op, on, why), n in counts.items()]
    return [*lines, ""]


def _summary(found: PerformanceEstimate) -> list[str]:
    columns = {"Modelled": found.figures}
    columns |= {"Pessimistic": found.pessimistic} if found.pessimistic else {}
    columns |= {"CPU alone": found.cpu_alone} if found.cpu_alone else {}
    title = f"{found.threads} threads of {found.cores} cores"
    lines = [f"{title:<30}" + "".join(f"{name:>13}" for name in columns)]
    for name in found.figures:
        lines.append(f"{name:<30}" + "".join(f"{own[name]:>13,.1f}" for own in columns.values()))
    if found.why_absent:
        lines += ["", f"The chip is absent, so this is a model of {found.chip}: {found.why_absent}"]
    return lines


def run(command: PlanCommand) -> None:
    found = estimate_performance(command.model, command.placement, command.chip)
    graphs = [_describe(plan) for plan in found.plans]
    report = {
        "graphs": graphs,
        "modelled": found.figures,
        "pessimistic": found.pessimistic,
        "cpu_alone": found.cpu_alone,
        "threads": found.threads,
        "cores": found.cores,
        "chip": found.chip,
        "why_chip_is_absent": found.why_absent,
    }
    text = "\n".join(
        [*(line for graph in graphs for line in _lines(graph)), *_summary(found), _NOTE]
    )
    print_text(json.dumps(report, indent=2) + "\n" if command.as_json else text)
