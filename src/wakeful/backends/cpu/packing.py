"""Weight matrices in the layouts that `native/kernels/kernels.h` describes."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wakeful.formats import int4, int8
from wakeful.graph.structure import Floats
from wakeful.weights.packed import Group

VERSION = 2  # raise it whenever the bytes that this package packs change
PANEL = 16
STRIP = 64
_ROWS_AT_ONCE = 16 * STRIP  # bounds the temporary arrays


def _to_strips(array: NDArray[np.float32]) -> NDArray[np.float32]:
    return np.pad(array, [(0, -len(array) % STRIP)] + [(0, 0)] * (array.ndim - 1))


def _panels(rows: NDArray[np.generic], run: int) -> NDArray[np.generic]:
    """`[columns, depth]` to `[panel, depth / run, 16, run]`."""
    return np.ascontiguousarray(rows.reshape(-1, PANEL, rows.shape[1] // run, run).swapaxes(1, 2))


def _chunks(matrix: Floats) -> Iterator[Floats]:
    return (matrix[start : start + _ROWS_AT_ONCE] for start in range(0, len(matrix), _ROWS_AT_ONCE))


def _joined(pack: Callable[[Floats], tuple[NDArray[Any], ...]], chunks: Iterable[Floats]) -> Group:
    parts = (pack(int8.rotate(_to_strips(chunk))) for chunk in chunks)
    return list(map(np.concatenate, zip(*parts, strict=True)))


def _pack_int8(rotated: Floats) -> tuple[NDArray[np.generic], Floats]:
    levels, scales = int8.quantize(rotated)
    return _panels(levels.view(np.uint8) + np.uint8(int8.LIMIT), 4), scales


def _pack_int4(rotated: Floats) -> tuple[NDArray[np.generic], Floats, Floats]:
    levels, scales = int4.quantize(rotated)
    nibbles = (levels + int4.OFFSET).view(np.uint8).reshape(len(levels), -1, 2, 4)
    pairs = (nibbles[:, :, 0] | nibbles[:, :, 1] << 4).reshape(len(levels), -1)
    # The error is measured from the int8 weights, whose product the screen stands in for.
    exact, exact_scales = int8.quantize(rotated)
    errors = levels * scales[:, None] - exact * exact_scales[:, None]
    return _panels(pairs, 4), scales, np.sqrt(np.square(errors).mean(axis=1))


def input_scales(width: int) -> Floats:
    return int8.input_scales(int8.padded_depth(width))


def pack_matrix(matrix: Floats, bias: Floats | None, quantized: bool) -> Group:
    """`matrix` is `[columns, depth]`."""
    padded_bias = _to_strips(np.zeros(len(matrix), np.float32) if bias is None else bias)
    if not quantized:
        return [_panels(_to_strips(matrix), 1), padded_bias]
    return [*_joined(_pack_int8, _chunks(matrix)), padded_bias]


def pack_vocabulary(table: Floats, screened: int) -> Group:
    """The output layer in int8, with a 4-bit screen over its first `screened` tokens.

    Taking the mean row away shifts every logit alike, which no softmax can see. Giving each
    channel the same spread moves that spread to the input, and halves the error of Whisper's
    logits, whose largest inputs meet the channels that vary least.
    """
    mean = table.mean(axis=0, dtype=np.float64).astype(np.float32)
    squares = np.sum([np.square(chunk - mean).sum(axis=0) for chunk in _chunks(table)], axis=0)
    spread = np.sqrt(squares / len(table))
    spread = np.maximum(spread, max(1e-3 * spread.max(), 1e-12))
    scales = input_scales(len(spread))
    scales[: len(spread)] *= spread

    def levelled(rows: Floats) -> Iterator[Floats]:
        return ((chunk - mean) / spread for chunk in _chunks(rows))

    no_bias = _to_strips(np.zeros(len(table), np.float32))
    arrays = [scales, *_joined(_pack_int8, levelled(table)), no_bias]
    if screened:
        panels, screen_scales, errors = _joined(_pack_int4, levelled(table[:screened]))
        arrays += [panels, screen_scales, no_bias[:screened], errors]
    return arrays
