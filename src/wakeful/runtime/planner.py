"""Gives each node of a graph to a back end, and groups neighbours into segments."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import groupby

from wakeful.errors import DeviceError
from wakeful.graph.ops import CacheOp
from wakeful.graph.protocols import Backend
from wakeful.graph.structure import Segment


@dataclass(frozen=True)
class Placement:
    backend: Backend
    reason: str = ""  # why no better back end took the node


@dataclass(frozen=True)
class Plan:
    graph: Segment
    placements: tuple[Placement, ...]  # per node

    def segments(self) -> list[tuple[Backend, Segment]]:
        runs = _runs(self.placements)
        return [(self.placements[run.start].backend, _cut(self.graph, run)) for run in runs]


def plan(graph: Segment, backends: Sequence[Backend], weigh_costs: bool = True) -> Plan:
    """Place each node on the first back end that accepts it.

    With `weigh_costs`, an island that the last back end would run sooner goes to that one. A
    cache lives in one place, so if its ops end up apart they all go to the last back end too.
    """
    host = backends[-1]
    placements = [_first_taker(graph, index, backends) for index in range(len(graph.nodes))]
    if weigh_costs:
        for run in _runs(placements):
            backend = placements[run.start].backend
            if backend is not host:
                island = _cut(graph, run)
                if host.estimate(island) <= backend.estimate(island):
                    moved = Placement(host, f"{backend.name}: too little work to pay for the trip")
                    placements[run.start : run.stop] = [moved] * len(run)
    for cache in graph.caches:
        users = [
            index
            for index, node in enumerate(graph.nodes)
            if isinstance(node.op, CacheOp) and node.op.cache == cache
        ]
        if len({placements[index].backend.name for index in users}) > 1:
            for index in users:
                reason = placements[index].reason or f"the {cache.name} cache is on {host.name}"
                placements[index] = Placement(host, reason)
    return Plan(graph, tuple(placements))


def _first_taker(graph: Segment, index: int, backends: Sequence[Backend]) -> Placement:
    refusals: list[str] = []
    for backend in backends:
        if (reason := backend.declines(graph.nodes[index])) is None:
            return Placement(backend, "; ".join(refusals))
        refusals.append(f"{backend.name}: {reason}")
    op = type(graph.nodes[index].op).__name__
    raise DeviceError(f"no device can run {op} in {graph.name} ({'; '.join(refusals)})")


def _runs(placements: Sequence[Placement]) -> list[range]:
    groups = groupby(range(len(placements)), key=lambda index: placements[index].backend.name)
    members = (list(indices) for _, indices in groups)
    return [range(indices[0], indices[-1] + 1) for indices in members]


def _cut(graph: Segment, run: range) -> Segment:
    if len(run) == len(graph.nodes):
        return graph
    nodes = graph.nodes[run.start : run.stop]
    needed = {*graph.outputs, *(value for node in graph.nodes[run.stop :] for value in node.inputs)}
    outputs = tuple(value for node in nodes for value in node.outputs if value in needed)
    return replace(graph, name=f"{graph.name}.{run.start}", nodes=nodes, outputs=outputs)
