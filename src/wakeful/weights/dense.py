"""Reads matmuls' weights in the form from which every back end packs them."""

from collections.abc import Sequence

import numpy as np

from wakeful.graph.ops import Dense
from wakeful.graph.protocols import Weights
from wakeful.graph.structure import Floats


def read_matrix(weights: Weights, *parts: Dense) -> Floats:
    """The parts stacked as `[outputs, depth]`. A convolution's depth runs tap by tap."""
    every = [weights.read(part.weight) for part in parts]
    rows = np.concatenate(every) if len(every) > 1 else every[0]
    return rows if rows.ndim == 2 else rows.swapaxes(1, 2).reshape(len(rows), -1)


def read_bias(weights: Weights, *parts: Dense) -> Floats:
    """The parts' biases end to end, with zeros for a part that has none."""
    return np.concatenate(
        [weights.read(p.bias) if p.bias else np.zeros(p.outputs, np.float32) for p in parts]
    )


def split_outputs(rows: Floats, parts: Sequence[Dense]) -> list[Floats]:
    """The result of a matmul with the joined parts, as one array per part."""
    return np.split(rows, np.cumsum([part.outputs for part in parts[:-1]], dtype=int), axis=1)
