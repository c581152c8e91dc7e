"""A product of any size, as runs of one design's block."""

from collections.abc import Iterator, Sequence
from itertools import product as combinations
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wakeful.backends.xdna.design import Array, Bytes, Run
from wakeful.backends.xdna.product import Product
from wakeful.errors import DeviceError

# Operands that every format holds exactly make any error a fault, and not rounding.
_CHECKED_LEVELS = 32
_TOLERANCE = 1e-3


def _blocks(matrix: NDArray[Any], height: int, width: int) -> Iterator[NDArray[Any]]:
    """In row-major order, padded with zeros."""
    for top, left in combinations(range(0, len(matrix), height), range(0, matrix.shape[1], width)):
        block = matrix[top : top + height, left : left + width]
        yield np.pad(block, ((0, height - len(block)), (0, width - block.shape[1])))


def encode_weights(product: Product, matrix: NDArray[Any]) -> list[Bytes]:
    blocks = _blocks(matrix, product.columns, product.depth)
    return [product.encode(block, product.tile[2]) for block in blocks]


class Multiplier:
    """x -> x W'. The parts of a long sum are added in 32 bits, as the array's own are."""

    def __init__(
        self, array: Array, product: Product, blocks: Sequence[Bytes], outputs: int
    ) -> None:
        self._array, self._product, self._outputs = array, product, outputs
        self._kept = [array.keep(product.design, block) for block in blocks]

    def __call__(self, x: NDArray[Any]) -> NDArray[Any]:
        product = self._product
        if not np.isfinite(x).all():
            raise DeviceError("a product was given infinity or NaN")
        result = np.empty((len(x), self._outputs), np.int32 if product.format == "int8" else "f4")
        for top in range(0, len(x), product.rows):
            rows = x[top : top + product.rows]
            blocks = _blocks(rows, product.rows, product.depth)
            inputs = [product.encode(block, product.tile[0]) for block in blocks]
            size = product.design.buffers[-1].bytes
            runs = [Run(at % len(inputs), kept, 0, size) for at, kept in enumerate(self._kept)]
            parts = iter(self._array.run(product.design, inputs, runs))
            for left in range(0, self._outputs, product.columns):
                out = result[top : top + product.rows, left : left + product.columns]
                out[:] = sum(
                    product.decode(next(parts))[: len(out), : out.shape[1]] for _ in inputs
                )
        return result


def verify(array: Array, product: Product) -> None:
    """Refuse a design that does not give the CPU's result."""
    rng, levels = np.random.default_rng(0), (-_CHECKED_LEVELS, _CHECKED_LEVELS)
    x = rng.integers(*levels, (product.rows, product.depth)).astype(np.float32)
    weights = rng.integers(*levels, (product.columns, product.depth)).astype(np.float32)
    found = Multiplier(array, product, encode_weights(product, weights), len(weights))(x)
    expected = (x @ weights.T).astype(np.float64)
    with np.errstate(all="ignore"):
        error = np.linalg.norm(found - expected) / np.linalg.norm(expected)
    if not error <= (0 if product.format == "int8" else _TOLERANCE):
        raise DeviceError(f"{product.design.name} is off by {error:.2g} of the CPU's result")
