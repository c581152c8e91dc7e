"""BFP16 (AMD's `bfp16ebs8`): eight values along a row in nine bytes.

The first byte is the largest float32 exponent field E of the eight. The others are signed
mantissas, and a value is its mantissa times 2^(E - 133).
"""

import numpy as np
from numpy.typing import NDArray

from wakeful.formats.exact import column_energies

BLOCK, BLOCK_BYTES = 8, 9
_BIAS = 133


def encode(rows: NDArray[np.float32]) -> NDArray[np.uint8]:
    """Encode rows as `[rows, blocks, 9]`. A ragged row is padded with zeros."""
    padded = np.pad(np.asarray(rows, np.float32), ((0, 0), (0, -rows.shape[1] % BLOCK)))
    blocks = padded.reshape(len(rows), padded.shape[1] // BLOCK, BLOCK)
    exponents = (blocks.view(np.uint32) >> 23).astype(np.uint8)
    # Halving is several times quicker than a reduction over so short an axis.
    while exponents.shape[2] > 1:
        exponents = np.maximum(exponents[..., 0::2], exponents[..., 1::2])
    if (exponents == 255).any():
        raise ValueError("BFP16 cannot hold infinity or NaN")
    scaled = np.ldexp(blocks, _BIAS - exponents.astype(np.int32))
    mantissas = np.clip(np.rint(scaled), -127, 127)
    return np.concatenate([exponents, mantissas.astype(np.int8).view(np.uint8)], axis=2)


def channel_order(matrix: NDArray[np.float32]) -> NDArray[np.int32]:
    """The order of channels for both sides of a matmul. A large input tends to meet small weights,
    so this order puts alike values under one exponent."""
    return np.asarray(column_energies(matrix).argsort(kind="stable"), np.int32)


def input_terms(outputs: int, depth: int) -> int:
    """With 2, what rounding takes off the input is multiplied as well. The square product after
    attention is a twelfth of a layer's work, and in one term would make most of its error."""
    return 2 if outputs == depth else 1


def rounded(rows: NDArray[np.float32]) -> NDArray[np.float32]:
    return decode(encode(rows))[:, : rows.shape[1]]


def decode(blocks: NDArray[np.uint8]) -> NDArray[np.float32]:
    mantissas = blocks[..., 1:].view(np.int8).astype(np.float32)
    try:
        with np.errstate(over="raise"):
            values: NDArray[np.float32] = np.ldexp(mantissas, blocks[..., :1].astype("i4") - _BIAS)
    except FloatingPointError:
        raise ValueError("a BFP16 block holds more than a float32 can") from None
    return values.reshape(len(blocks), blocks.shape[1] * BLOCK)
