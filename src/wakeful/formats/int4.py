"""Four-bit levels with one scale per row, for rows that a rotation has made near Gaussian."""

import numpy as np
from numpy.typing import NDArray

OFFSET = 8
# The step that gives a Gaussian the least squared error on 16 even levels, in its deviations.
_STEP = 0.335


def quantize(rows: NDArray[np.float32]) -> tuple[NDArray[np.int8], NDArray[np.float32]]:
    """Levels from -8 to 7, and a scale per row. Rare large values are clipped."""
    scales = np.maximum(np.sqrt(np.square(rows).mean(axis=1)) * _STEP, 1e-18).astype(np.float32)
    levels = np.clip(np.rint(rows / scales[:, None]), -OFFSET, OFFSET - 1)
    return levels.astype(np.int8), scales
