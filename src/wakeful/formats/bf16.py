"""bfloat16: the upper half of a float32."""

from typing import Literal

import numpy as np
from numpy.typing import NDArray

Rounding = Literal["nearest", "floor"]
"""An AIE core rounds towards minus infinity unless it is told otherwise."""


def encode(values: NDArray[np.float32], rounding: Rounding = "nearest") -> NDArray[np.uint16]:
    bits = np.ascontiguousarray(values, np.float32).view(np.uint32)
    nudge = 0x7FFF + (bits >> 16 & 1) if rounding == "nearest" else (bits >> 31) * np.uint32(0xFFFF)
    return np.asarray((bits + nudge) >> 16, np.uint16)


def decode(halves: NDArray[np.uint16]) -> NDArray[np.float32]:
    return (halves.astype(np.uint32) << 16).view(np.float32)
