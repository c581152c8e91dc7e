"""`wakeful plan`."""

import json
from collections import Counter
from dataclasses import asdict
from typing import Any

from wakeful.api.plans import forecast
from wakeful.cli.outputs import print_text
from wakeful.graph.cost import Cost, total
from wakeful.graph.protocols import Modelled
from wakeful.runtime.planner import Plan

_NOTE = "Times are modelled from operation counts and rough rates. None is a measurement.\n"


def _describe(plan: Plan) -> dict[str, Any]:
    seconds: dict[str, float] = {}
    for backend, segment in plan.segments():
        seconds[backend.name] = seconds.get(backend.name, 0) + backend.estimate(segment)
    costs = [on.cost(segment) for on, segment in plan.segments() if isinstance(on, Modelled)]
    switches = Cost(seconds=sum(plan.switches()), switches=len(plan.switches()))
    placed = zip(plan.graph.nodes, plan.placements, strict=True)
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
            f"{cost['switches']} switches"
        )
    counts = Counter(tuple(op.values()) for op in graph["ops"])
    lines += [f"  {n:>4} {op:<19}{on:<15}{why}".rstrip() for (op, on, why), n in counts.items()]
    return [*lines, ""]


def run(model: str, as_json: bool, **placing: Any) -> None:
    plans, figures = forecast(model, **placing)
    graphs = [_describe(plan) for plan in plans]
    graphs[-1]["modelled_whole"] = figures
    whole = "Modelled: " + "; ".join(f"{value:,.1f} {name}" for name, value in figures.items())
    text = "\n".join([*(line for graph in graphs for line in _lines(graph)), whole, _NOTE])
    print_text(json.dumps(graphs, indent=2) + "\n" if as_json else text)
