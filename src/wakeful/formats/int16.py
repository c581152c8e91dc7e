"""Int16 for convolutions whose patches overlap, and so cannot each be rotated as int8 needs.

An input line has one scale, and levels within `INPUT_LIMIT`. A filter's scale keeps the sum of its
levels' magnitudes so low that no line can overflow a sum of 32 bits.
"""

import numpy as np
from numpy.typing import NDArray

INPUT_LIMIT = 4095
_LIMIT = 2**15 - 1


def quantize(rows: NDArray[np.float32]) -> tuple[NDArray[np.int16], NDArray[np.float32]]:
    """Levels, and a scale per row."""
    sizes = np.abs(rows).astype(np.float64)
    # Rounding at most doubles a magnitude, and adds at most half a level to it.
    largest_sum = 2**31 // (INPUT_LIMIT + 1)
    target = max(largest_sum - rows.shape[1] / 2, largest_sum / 2)
    by_peak, by_sum = sizes.max(axis=1) / _LIMIT, sizes.sum(axis=1) / target
    scales = np.maximum(np.maximum(by_peak, by_sum), 1e-18).astype(np.float32)
    return np.rint(rows / scales[:, None]).astype(np.int16), scales
