"""Gives each node of a graph to a back end, and groups neighbours into segments."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby, pairwise

from wakeful.errors import DeviceError
from wakeful.graph.ops import CacheOp
from wakeful.graph.protocols import Assisted, Backend, Modelled
from wakeful.graph.structure import Graph, Node


@dataclass(frozen=True)
class NodePlacement:
    backend: Backend
    reason: str = ""  # why no better back end took the node


@dataclass(frozen=True)
class Plan:
    graph: Graph
    placements: tuple[NodePlacement, ...]  # per node
    host: Backend
    recovers: bool = False  # whether a failing device's work may move to the host

    @property
    def is_on_host(self) -> bool:
        return all(placement.backend is self.host for placement in self.placements)

    @property
    def is_assisted(self) -> bool:
        """Whether a device takes turns with the CPU, so that two steps at once keep both busy."""
        return any(isinstance(on, Assisted) for on in {p.backend for p in self.placements})

    def staged(self) -> "Plan":
        """What really runs where: an assisted back end keeps only the products of its runs."""
        if not self.is_assisted:
            return self
        nodes, placements = [], []
        for whole, placement in zip(self.graph.nodes, self.placements, strict=True):
            claimant = placement.backend
            parts = claimant.split(whole) if isinstance(claimant, Assisted) else [(claimant, whole)]
            for backend, node in parts:
                shared = NodePlacement(backend, f"{claimant.name}: in a pass between its products")
                nodes.append(node)
                placements.append(placement if backend is claimant else shared)
        graph = replace(self.graph, nodes=tuple(nodes))
        return replace(self, graph=graph, placements=tuple(placements))

    def segments(self) -> list[tuple[Backend, Graph]]:
        return list(self._segments)

    @cached_property
    def _segments(self) -> list[tuple[Backend, Graph]]:
        plan = self.staged()
        runs = [part for run in _runs(plan.placements) for part in plan._split(run)]
        return [(plan.placements[run.start].backend, _cut(plan.graph, run)) for run in runs]

    def _split(self, run: range) -> list[range]:
        """Split off leading nodes that do not read the previous node, so that they overlap it."""
        nodes = self.graph.nodes
        made = set(nodes[run.start - 1].outputs if run.start else ())
        first = next((at for at in run if made.intersection(nodes[at].inputs)), run.start)
        return [part for part in (range(run.start, first), range(first, run.stop)) if part]

    def without(self, failed: Backend, reason: str) -> "Plan":
        moved = NodePlacement(self.host, f"{failed.name}: {reason}")
        placements = tuple(moved if p.backend is failed else p for p in self.placements)
        return replace(self, placements=placements)

    def switches(self) -> list[float]:
        """The modelled seconds of each change of program on a device."""
        users = [backend for backend, _ in self.segments() if isinstance(backend, Modelled)]
        return [after.switch_seconds for before, after in pairwise(users) if after is not before]

    def seconds(self) -> float:
        """The modelled time of a step, with one segment at a time."""
        running = sum(backend.estimate(segment) for backend, segment in self.segments())
        return running + sum(self.switches())


def plan(
    graph: Graph,
    backends: Sequence[Backend],
    weigh_costs: bool = True,
    reserves: Callable[[Node], str | None] = lambda _: None,
) -> Plan:
    """Place each node on the first back end that accepts it, unless `reserves` gives a reason to
    keep it on the last.

    With `weigh_costs`, a run of nodes that the last back end would finish sooner goes to that one.
    A cache lives in one place, so if its ops end up apart they all go to the last back end too.
    """
    host = backends[-1]
    reasons = [reserves(node) if len(backends) > 1 else None for node in graph.nodes]
    placements = [
        NodePlacement(host, reason) if reason else _first_taker(graph, node, backends)
        for node, reason in zip(graph.nodes, reasons, strict=True)
    ]
    if weigh_costs:
        for run in _runs(placements):
            backend = placements[run.start].backend
            if backend is not host:
                island = _cut(graph, run)
                if host.estimate(island) <= backend.estimate(island):
                    why = f"{backend.name}: too little work to pay for the trip"
                    placements[run.start : run.stop] = [NodePlacement(host, why)] * len(run)
    for cache in graph.caches:
        users = [
            index
            for index, node in enumerate(graph.nodes)
            if isinstance(node.op, CacheOp) and node.op.cache == cache
        ]
        if len({placements[index].backend.name for index in users}) > 1:
            for index in users:
                reason = placements[index].reason or f"the {cache.name} cache is on {host.name}"
                placements[index] = NodePlacement(host, reason)
    return Plan(graph, tuple(placements), host, recovers=weigh_costs)


def _first_taker(graph: Graph, node: Node, backends: Sequence[Backend]) -> NodePlacement:
    refusals: list[str] = []
    for backend in backends:
        if (reason := backend.declines(node)) is None:
            return NodePlacement(backend, "; ".join(refusals))
        refusals.append(f"{backend.name}: {reason}")
    op = type(node.op).__name__
    raise DeviceError(f"no device can run {op} in {graph.name} ({'; '.join(refusals)})")


def _runs(placements: Sequence[NodePlacement]) -> list[range]:
    groups = groupby(range(len(placements)), key=lambda index: id(placements[index].backend))
    members = (list(indices) for _, indices in groups)
    return [range(indices[0], indices[-1] + 1) for indices in members]


def _cut(graph: Graph, run: range) -> Graph:
    return graph if len(run) == len(graph.nodes) else graph.cut(run, f"{graph.name}.{run.start}")
