"""Arithmetic whose bits depend on no BLAS, thread count or processor, for packing weights.

IEEE 754 fixes the result of each single +, -, *, / and square root, and NumPy's `sum` adds in an
order that depends on the array alone. But `@`, `dot`, `vecdot` and `einsum` choose their order, and
whether to fuse a multiply with an add, by the machine. The last bit of a power, a logarithm or a
sine differs between libraries.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

_FLOAT64_BITS = 53
_CONSTANT_STEP = 2.0**-30


def matmul(left: NDArray[Any], right: NDArray[Any]) -> NDArray[np.float32]:
    """`left @ right`, with each row and column first rounded to some 21 bits of its largest value.

    They are then whole numbers whose sums fit a float64, so every order of adding gives the same.
    """
    bits = (_FLOAT64_BITS - (len(right) - 1).bit_length()) // 2
    rows, row_exponents = _whole_numbers(left, bits, axis=1)
    columns, column_exponents = _whole_numbers(right, bits, axis=0)
    sums = rows @ columns + 0.0  # which makes a zero's sign positive
    return np.asarray(np.ldexp(sums, row_exponents + column_exponents), np.float32)


def _whole_numbers(
    matrix: NDArray[Any], bits: int, axis: int
) -> tuple[NDArray[np.float64], NDArray[np.int32]]:
    exponents = np.frexp(np.abs(matrix).max(axis=axis, keepdims=True))[1] - bits
    return np.rint(np.ldexp(matrix.astype(np.float64), -exponents)), exponents


def column_energies(matrix: NDArray[np.float32]) -> NDArray[np.float32]:
    """The sum of each column's squares."""
    energies = np.zeros(matrix.shape[1], np.float32)
    for start in range(0, len(matrix), 256):  # so that no copy of the whole is made
        energies += np.square(matrix[start : start + 256], order="C").sum(axis=0)
    return energies


def constants(values: NDArray[np.float64]) -> NDArray[np.float64]:
    """Values of at most 1 from sines or logarithms, without the bits on which libraries differ."""
    return np.rint(values / _CONSTANT_STEP) * _CONSTANT_STEP + 0.0
