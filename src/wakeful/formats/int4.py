"""Grouped int4, for rows that a rotation has made near Gaussian.

A nibble picks one of 16 levels, which lie closer together near zero. Each group of 64 values has
a signed byte as its scale, relative to the row's: 4.125 bits a value in all. No level passes 32,
so that no half of a group has a norm over 181, which `int8.py` needs for its 16-bit sums.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from wakeful.formats.exact import column_energies
from wakeful.formats.int8 import GROUP

LIMIT = 32
# Fitted to Gaussian groups under the search below, which they round with an error of 8.2%. A
# scale's sign usually turns the longer side towards the group's largest value.
LEVELS = np.array([-32, -25, -20, -16, -12, -9, -6, -3, 0, 3, 6, 9, 13, 17, 22, 28], np.float32)
# The levels, not all of them whole, that a group's largest value is tried at.
_PEAK_LEVELS = (-30.0, -32.0, -34.5, 28.0, 30.5)

# Every boundary between two levels is a multiple of a half, so halves can be looked up.
_CODES = np.searchsorted(
    LEVELS[1:] + LEVELS[:-1], np.arange(-2 * LIMIT, 2 * LIMIT), side="right"
).astype(np.uint8)
_NEAREST = LEVELS[_CODES]


class Int4Matrix(NamedTuple):
    codes: NDArray[np.uint8]  # [rows, depth]
    group_scales: NDArray[np.int8]  # [rows, groups]
    scales: NDArray[np.float32]  # [rows]

    def values(self) -> NDArray[np.float32]:
        scales = np.repeat(self.group_scales * self.scales[:, None], GROUP, axis=1)
        values: NDArray[np.float32] = LEVELS[self.codes] * scales
        return values


def channel_scales(matrices: Sequence[NDArray[np.float32]]) -> NDArray[np.float32]:
    """What to divide the columns of matrices by, and so to multiply their common input by.

    The rotation spreads the rounding error evenly over the channels. Where large inputs meet small
    weights, as they tend to, that costs less once the columns are halfway to being equal.
    """
    powers = [column_energies(matrix) + 1e-30 for matrix in matrices]
    relative = np.mean([power / power.mean() for power in powers], axis=0)
    return np.asarray(np.sqrt(np.sqrt(np.maximum(relative, 1e-2))), np.float32)


def _halves(groups: NDArray[np.float32], scales: NDArray[np.float32]) -> NDArray[np.intp]:
    halves = groups * (2 / np.where(np.abs(scales) < 1e-30, 1, scales))[:, None]
    halves += 2 * LIMIT
    return halves.astype(np.intp)


def quantize(rows: NDArray[np.float32]) -> Int4Matrix:
    groups = rows.reshape(-1, GROUP)
    peaks = np.take_along_axis(groups, np.abs(groups).argmax(axis=1)[:, None], axis=1)[:, 0]
    best, explained = np.zeros_like(peaks), np.zeros_like(peaks)
    for peak_level in _PEAK_LEVELS:
        levels = _NEAREST.take(_halves(groups, peaks / peak_level), mode="clip")
        overlap = (groups * levels).sum(axis=1)
        fitted = overlap / np.maximum(np.vecdot(levels, levels), 1)  # whole, so exact
        best = np.where(fitted * overlap > explained, fitted, best)
        explained = np.maximum(explained, fitted * overlap)
    best = best.reshape(len(rows), -1)
    scales = np.maximum(np.abs(best).max(axis=1) / 127, 1e-18)
    group_scales = np.rint(best / scales[:, None])
    codes = _CODES.take(_halves(groups, (group_scales * scales[:, None]).ravel()), mode="clip")
    return Int4Matrix(codes.reshape(rows.shape), group_scales.astype(np.int8), scales)
