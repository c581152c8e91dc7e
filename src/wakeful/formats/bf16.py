"""bfloat16: the upper half of a float32."""

import numpy as np
from numpy.typing import NDArray


def encode(values: NDArray[np.float32]) -> NDArray[np.uint16]:
    bits = np.ascontiguousarray(values, np.float32).view(np.uint32)
    nudge = 0x7FFF + (bits >> 16 & 1)  # to the nearest, and ties to even
    return np.asarray((bits + nudge) >> 16, np.uint16)


def decode(halves: NDArray[np.uint16]) -> NDArray[np.float32]:
    return (halves.astype(np.uint32) << 16).view(np.float32)


def rounded(values: NDArray[np.float32]) -> NDArray[np.float32]:
    return decode(encode(values))
