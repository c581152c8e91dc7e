"""Takes the epilogue off a matmul, for a device that accepts only the matmul."""

from dataclasses import replace

from wakeful.graph import ops
from wakeful.graph.protocols import Backend
from wakeful.graph.structure import Graph, Node


def unfuse(graph: Graph, backend: Backend) -> Graph:
    def nodes(node: Node) -> list[Node]:
        apart = _apart(node) if backend.declines(node) else []
        return apart if apart and not backend.declines(apart[0]) else [node]

    return replace(graph, nodes=tuple(new for node in graph.nodes for new in nodes(node)))


def _apart(node: Node) -> list[Node]:
    op, (x, *residuals) = node.op, node.inputs
    if not isinstance(op, ops.Linear | ops.Conv1d) or len(node.outputs) > 1:
        return []
    (out,) = node.outputs
    steps: list[ops.Op] = [replace(op, activation="none")]
    steps += [ops.Activate(op.activation)] if op.activation != "none" else []
    steps += [ops.Join()] if any(residuals) else []
    made = [*(replace(out, name=f"{out.name}.{at}") for at in range(len(steps) - 1)), out]
    nodes = [Node(steps[0], (x, *(None for _ in residuals)), (made[0],), node.part)]
    for step, before, after in zip(steps[1:], made, made[1:], strict=False):
        added = residuals if isinstance(step, ops.Join) else []
        nodes.append(Node(step, (before, *added), (after,), node.part))
    return nodes
