"""Rewrites a graph's matmuls for an NPU, with shadow outliers (Xu et al., 2025).

The NPU multiplies the input clipped to int8 at a fixed scale. Meanwhile the CPU multiplies what was
clipped off, which is nothing for nearly every value, and the two results are added.
"""

from collections.abc import Mapping
from dataclasses import replace

from wakeful.graph import ops
from wakeful.graph.structure import Graph, Node, Value
from wakeful.weights.calibration import Scale


def _is_rewritable(op: ops.Op) -> bool:
    is_plain_linear = isinstance(op, ops.Linear) and op.activation == "none"
    return is_plain_linear or (isinstance(op, ops.GatedLinear) and not op.sigmoid)


def products(graph: Graph) -> dict[str, Node]:
    """The matmuls that run on every row of a chunk, by the name of their first weight."""
    axis = graph.nodes[0].outputs[0].axis
    found = (n for n in graph.nodes if _is_rewritable(n.op) and n.outputs[0].axis == axis)
    return {ops.matrices_of(node.op)[0].weight.name: node for node in found}


def rewrite(graph: Graph, scales: Mapping[str, Scale]) -> Graph:
    chosen = {node: scales[name] for name, node in products(graph).items()}
    nodes = (new for n in graph.nodes for new in (_static(n, chosen[n]) if n in chosen else [n]))
    return replace(graph, name="prefill", nodes=tuple(nodes))


def _static(node: Node, scale: Scale) -> list[Node]:
    x, *residuals = node.inputs
    parts = ops.matrices_of(node.op)
    assert x is not None
    nodes: list[Node] = []

    def add(op: ops.Op, inputs: tuple[Value, ...], *widths: int) -> tuple[Value, ...]:
        prefix = f"{node.outputs[0].name}.{len(nodes)}"
        outputs = tuple(Value(f"{prefix}.{at}", x.axis, width) for at, width in enumerate(widths))
        nodes.append(Node(op, inputs, outputs, node.part))
        return outputs

    def join(a: Value, b: Value | None, gated: bool = False) -> Value:
        return add(ops.Join(gated), (a, b), a.width)[0] if b else a

    widths = [part.outputs for part in parts]
    levels = add(ops.Quantize(scale.step), (x,), x.width)
    results = add(ops.StaticLinear(parts, scale.step), levels, *widths)
    if scale.shadowed:
        remainder = ops.OutlierLinear(tuple(p.weight for p in parts), scale.step, scale.frequent)
        results = tuple(map(join, results, add(remainder, (x,), *widths)))
    if isinstance(node.op, ops.GatedLinear):
        results = (join(results[0], results[1], gated=True),)
    else:
        results = tuple(map(join, results, residuals))
    names = dict(zip(results, node.outputs, strict=True))
    return [replace(n, outputs=tuple(names.get(v, v) for v in n.outputs)) for n in nodes]
