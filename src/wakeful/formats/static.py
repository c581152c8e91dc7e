"""Static int8, as an NPU multiplies: a fixed step per input, a scale per weight row, and a
result rounded to 16 bits.

The result's unit comes from the largest sum that a row could make of any input. So no input can
saturate it, and it needs no calibration.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

INPUT_LIMIT = 127
OUTPUT_LIMIT = 32767


class StaticMatrix(NamedTuple):
    """x W' is close to round(x levels' * gains) * units, for whole x within the limit."""

    levels: NDArray[np.int8]
    gains: NDArray[np.float32]
    units: NDArray[np.float32]


def quantize(rows: NDArray[np.float32]) -> StaticMatrix:
    scales = np.maximum(np.abs(rows).max(axis=1) / INPUT_LIMIT, 1e-18)
    levels = np.rint(rows / scales[:, None])
    gains = OUTPUT_LIMIT / INPUT_LIMIT / np.maximum(np.abs(levels).sum(axis=1), INPUT_LIMIT)
    return StaticMatrix(levels.astype(np.int8), gains, scales / gains)
