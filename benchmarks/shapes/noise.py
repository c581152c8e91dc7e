"""Dense random weights of an ordinary size, quickly: all are slices of one pool."""

import math
from collections.abc import Iterable

import numpy as np
from numpy.typing import DTypeLike, NDArray

from wakeful.graph.ops import Tensor

Arrays = dict[str, NDArray]

DEVIATION = 0.02
_POOL_SIZE = 4_194_301  # a prime, so that a matrix that wraps around it has no two rows alike


def random_arrays(tensors: Iterable[Tensor], dtype: DTypeLike) -> Arrays:
    """They share their memory, so replace one rather than write to it."""
    shapes = {tensor.name: tensor.shape for tensor in tensors}
    rng, arrays = np.random.default_rng(0), {}
    pool = (DEVIATION * rng.standard_normal(_POOL_SIZE, np.float32)).astype(dtype)
    pool = np.resize(pool, _POOL_SIZE + max(map(math.prod, shapes.values())))
    for name, shape in sorted(shapes.items()):
        values = pool[rng.integers(_POOL_SIZE) :][: math.prod(shape)].reshape(shape)
        is_scale = "norm" in name and name.endswith(("weight", "running_var"))
        arrays[name] = (values + 1).astype(dtype) if is_scale else values
    return arrays


def add_diagonal(arrays: Arrays, name: str, first_row: int, count: int, gain: float) -> None:
    """Makes a matrix pass its first `count` inputs on, to the outputs from `first_row`."""
    arrays[name] = arrays[name].copy()
    arrays[name][first_row + np.arange(count), np.arange(count)] += gain
