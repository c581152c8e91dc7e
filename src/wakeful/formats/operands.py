"""The left operand of an NPU's matmul, as the device's buffer holds it.

A row is its terms end to end, each padded to whole tiles. With two terms, what the input loses by
rounding is multiplied too. With three, so is what the weights lose.

The buffer is tiles of 64 x 64 in row-major order. A tile is sub-tiles of `sub_rows` x 8 in
row-major order, and a sub-tile is its rows.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wakeful.formats import bf16, bfp16

TILE = 64  # the rows, depth and columns that a core takes at once
GROUP = 8  # values of one row in a sub-tile
GROUP_BYTES = {"bf16": 16, "bfp16": 9, "int8": 8}  # in the order of `native/kernels/kernels.h`


@dataclass(frozen=True)
class OperandLayout:
    format: str
    width: int  # of the input
    terms: int
    sub_rows: int

    @property
    def depth(self) -> int:
        return self.terms * (self.width + -self.width % TILE)

    @property
    def row_bytes(self) -> int:
        return self.depth // GROUP * GROUP_BYTES[self.format]

    def zeros(self, rows: int) -> NDArray[np.uint8]:
        return np.zeros((rows + -rows % TILE, self.row_bytes), np.uint8)

    def weight_terms(self, matrix: NDArray[Any]) -> NDArray[Any]:
        """The `[outputs, depth]` that the operand is multiplied by."""
        lost = [self._lost(matrix)] if self.terms > 2 else []
        return self._joined([matrix, matrix, *lost])

    def encode(self, x: NDArray[Any]) -> NDArray[np.uint8]:
        """The buffer for `x`, in the shape of `zeros`."""
        x = np.pad(x, ((0, -len(x) % TILE), (0, 0)))
        rows = self._joined([x, self._lost(x), x] if self.terms > 1 else [x])
        if self.format == "bfp16":
            data = bfp16.encode(rows)
        else:
            data = (bf16.encode(rows) if self.format == "bf16" else rows.astype("i1")).view("u1")
        down = len(rows) // TILE, TILE // self.sub_rows, self.sub_rows
        across = self.depth // TILE, TILE // GROUP, GROUP_BYTES[self.format]
        return data.reshape(*down, *across).transpose(0, 3, 1, 4, 2, 5).reshape(-1, self.row_bytes)

    def _lost(self, rows: NDArray[np.float32]) -> NDArray[np.float32]:
        return rows - (bf16.rounded(rows) if self.format == "bf16" else bfp16.rounded(rows))

    def _joined(self, terms: list[NDArray[Any]]) -> NDArray[Any]:
        padding = (0, 0), (0, -self.width % TILE)
        return np.hstack([np.pad(term, padding) for term in terms[: self.terms]])
