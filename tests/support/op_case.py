"""What a case of the op table is, and how one is registered."""

from dataclasses import dataclass, field

import numpy as np

from wakeful.graph.builder import Builder
from wakeful.graph.structure import Graph

# Relative L2 errors. f32: a few thousand roundings of 2^-24, adding as a random walk.
F32 = 2e-5
# int8: each operand's deviation is 22 levels or more, and rounding adds 12^-1/2 of a level.
INT8 = 1.3 * 2**0.5 * 12**-0.5 / 22


@dataclass
class Case:
    graph: Builder | Graph
    steps: list
    int8_bound: float = F32
    arrays: dict = field(default_factory=dict)  # weights that are not to be random
    exact_bound: float = F32


CASES = {}


def case(*parameters):
    def register(make):
        for arguments in parameters:
            CASES["-".join(map(str, (make.__name__, *arguments)))] = (make, arguments)
        return make

    return register


def normal(rng, *shape):
    return rng.standard_normal(shape).astype(np.float32)


def single(build, **widths):
    """A graph of one output, over float inputs that share an axis."""
    graph = Builder("case")
    values = [graph.floats(name, "rows", width) for name, width in widths.items()]
    graph.output("y", build(graph, *values))
    return graph
