"""Bounded int8: one scale per row, after a rotation, with sums that fit 16 bits.

A Hadamard rotation spreads a row's outliers over all its channels, so one scale serves the whole
row and no calibration is needed. Weights are rotated once; activations on the fly.

Without VNNI, x86 multiplies bytes into 16-bit lanes, and widening each product to 32 bits costs a
third of the time. So the scale is chosen to keep the L2 norm of each 32 values that share a lane
at most 181, in both operands. By Cauchy-Schwarz their dot product is then within 181^2 < 2^15 for
any input, and is widened once per group of 64. Levels stay within 90, so that the weights made
unsigned (0 to 180) cannot saturate a pair: 2 * 180 * 90 < 2^15.

Int7 is the same with weights within 63 and inputs within 64, so that their sum fits a byte. Its
error is a third larger, and AMD's cores multiply it faster (`native/kernels/vec/winograd.h`).
"""

from functools import cache

import numpy as np
from numpy.typing import NDArray

GROUP = 64
LIMIT = 90
INT7_LIMIT = 63
NORM_TARGET = 178  # rounding adds at most sqrt(32) / 2


def padded_depth(width: int) -> int:
    return -(-width // GROUP) * GROUP


@cache
def signs(depth: int) -> NDArray[np.float32]:
    """Fixed pseudo-random signs. Without them a constant offset would rotate into one outlier."""
    mixed = np.arange(1, depth + 1, dtype=np.uint32) * np.uint32(0x9E3779B1)
    mixed = (mixed ^ (mixed >> 15)) * np.uint32(0x85EBCA6B)
    mixed = (mixed ^ (mixed >> 13)) * np.uint32(0xC2B2AE35)
    return np.where(mixed >> 31, -1, 1).astype(np.float32)


def _outer_size(depth: int) -> int:
    return (depth // 16) & -(depth // 16)


def input_scales(depth: int) -> NDArray[np.float32]:
    """What a row is multiplied by before the butterflies, to make the rotation orthogonal."""
    return signs(depth) * np.float32(1 / np.sqrt(16 * _outer_size(depth)))


def rotate(rows: NDArray[np.float32]) -> NDArray[np.float32]:
    """Pad to whole groups and apply H(2^p) x I(odd) x H(16), where depth = 2^p * odd * 16."""
    count, width = rows.shape
    depth = padded_depth(width)
    outer_stages = _outer_size(depth).bit_length() - 1
    # Butterflies, as in the kernels, and not a matmul, whose sums would depend on the BLAS.
    channels, spare = np.zeros((depth, count), np.float32), np.empty((depth, count), np.float32)
    np.multiply(rows.T, input_scales(depth)[:width, None], out=channels[:width])
    for stride in (1, 2, 4, 8, *(depth >> stage for stage in range(outer_stages, 0, -1))):
        pairs, mixed = (x.reshape(-1, 2, stride * count) for x in (channels, spare))
        np.add(pairs[:, 0], pairs[:, 1], out=mixed[:, 0])
        np.subtract(pairs[:, 0], pairs[:, 1], out=mixed[:, 1])
        channels, spare = spare, channels
    return np.ascontiguousarray(channels.T)


def half_norms(rows: NDArray[np.float32]) -> NDArray[np.float32]:
    """`[rows, groups, 2]`: the norm of a group's values 4j and 4j+1, and of 4j+2 and 4j+3."""
    squares = np.square(rows).reshape(-1, 2)
    sums = (squares[:, 0] + squares[:, 1]).reshape(len(rows), -1, GROUP // 4, 2)
    norms: NDArray[np.float32] = np.sqrt(np.ascontiguousarray(sums.swapaxes(2, 3)).sum(axis=3))
    return norms


def quantize(
    rows: NDArray[np.float32], limit: int = LIMIT
) -> tuple[NDArray[np.int8], NDArray[np.float32]]:
    """Levels, and a scale per row, for rows that are already rotated."""
    by_peak = np.abs(rows).max(axis=1) / limit
    by_norm = half_norms(rows).max(axis=(1, 2)) / NORM_TARGET
    scales = np.maximum(np.maximum(by_peak, by_norm), 1e-18).astype(np.float32)
    return np.rint(rows / scales[:, None]).astype(np.int8), scales
