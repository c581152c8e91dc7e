"""A matmul of any size, as runs of one design's block."""

from collections.abc import Iterator, Sequence
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wakeful.backends.xdna.old_design import AieArray, Bytes, Run
from wakeful.backends.xdna.old_matmul import Matmul
from wakeful.errors import DeviceError

# Operands that every format holds exactly make any error a fault, and not rounding.
_CHECKED_LEVELS = 32
_TOLERANCE = 1e-3


def _blocks(matrix: NDArray[Any], height: int, width: int) -> Iterator[NDArray[Any]]:
    """Cut a matrix into blocks, in row-major order and padded with zeros."""
    for top, left in product(range(0, len(matrix), height), range(0, matrix.shape[1], width)):
        block = matrix[top : top + height, left : left + width]
        yield np.pad(block, ((0, height - len(block)), (0, width - block.shape[1])))


def encode_weights(matmul: Matmul, matrix: NDArray[Any]) -> list[Bytes]:
    blocks = _blocks(matrix, matmul.columns, matmul.depth)
    return [matmul.encode(block, matmul.tile[2]) for block in blocks]


class Multiplier:
    """x -> x W'. The parts of a long sum are added in 32 bits, as the array's own are."""

    def __init__(
        self, array: AieArray, matmul: Matmul, blocks: Sequence[Bytes], outputs: int
    ) -> None:
        self._array, self._product, self._outputs = array, matmul, outputs
        self._kept = [array.keep(matmul.design, block) for block in blocks]

    def __call__(self, x: NDArray[Any]) -> NDArray[Any]:
        matmul = self._product
        if not np.isfinite(x).all():
            raise DeviceError("a product was given infinity or NaN")
        result = np.empty((len(x), self._outputs), np.int32 if matmul.format == "int8" else "f4")
        for top in range(0, len(x), matmul.rows):
            rows = x[top : top + matmul.rows]
            blocks = _blocks(rows, matmul.rows, matmul.depth)
            inputs = [matmul.encode(block, matmul.tile[0]) for block in blocks]
            size = matmul.design.buffers[-1].bytes
            runs = [Run(at % len(inputs), kept, 0, size) for at, kept in enumerate(self._kept)]
            parts = iter(self._array.run(matmul.design, inputs, runs))
            for left in range(0, self._outputs, matmul.columns):
                out = result[top : top + matmul.rows, left : left + matmul.columns]
                out[:] = sum(matmul.decode(next(parts))[: len(out), : out.shape[1]] for _ in inputs)
        return result


def verify(array: AieArray, matmul: Matmul) -> None:
    """Refuse a design that does not give the CPU's result."""
    rng, levels = np.random.default_rng(0), (-_CHECKED_LEVELS, _CHECKED_LEVELS)
    x = rng.integers(*levels, (matmul.rows, matmul.depth)).astype(np.float32)
    weights = rng.integers(*levels, (matmul.columns, matmul.depth)).astype(np.float32)
    found = Multiplier(array, matmul, encode_weights(matmul, weights), len(weights))(x)
    expected = (x @ weights.T).astype(np.float64)
    with np.errstate(all="ignore"):
        error = np.linalg.norm(found - expected) / np.linalg.norm(expected)
    if not error <= (0 if matmul.format == "int8" else _TOLERANCE):
        raise DeviceError(f"{matmul.design.name} is off by {error:.2g} of the CPU's result")
