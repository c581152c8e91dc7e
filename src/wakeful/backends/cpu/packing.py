"""Weights in the layouts that `native/kernels/kernels.h` describes.

Their bytes are the same on every machine; `formats/exact.py` says which arithmetic keeps them so.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wakeful.backends.cpu.techniques import Format
from wakeful.formats import bf16, bfp16, int4, int8, int16, static
from wakeful.graph.ops import Dense, Tensor
from wakeful.graph.protocols import Weights
from wakeful.graph.structure import Floats
from wakeful.weights.dense import read_bias, read_matrix
from wakeful.weights.packed import Group

VERSION = 4  # raise it whenever the bytes that this package packs change
PANEL = 16
STRIP = 64
_DISTANCE_MARGIN = 64
_LOG2_E = 1.4426950408889634
_VALUES_AT_ONCE = 1 << 17  # keeps the temporary arrays in the processor's cache


@dataclass(frozen=True, repr=False)
class Pack:
    """A call of one of this module's functions, still to be made. Equal ones share their arrays."""

    function: Callable[..., Group]
    arguments: tuple[object, ...]
    is_sparse: bool = False  # a step reads only a few of its rows

    def __call__(self, weights: Weights) -> Group:
        return self.function(weights, *self.arguments)

    def __repr__(self) -> str:
        return f"{self.function.__name__}{self.arguments}"


def _to_strips(array: Floats) -> Floats:
    missing = -len(array) % STRIP
    return np.pad(array, [(0, missing)] + [(0, 0)] * (array.ndim - 1)) if missing else array


def _panels(rows: NDArray[Any], run: int) -> NDArray[Any]:
    """`[columns, depth]` to `[panel, depth / run, 16, run]`."""
    return np.ascontiguousarray(rows.reshape(-1, PANEL, rows.shape[1] // run, run).swapaxes(1, 2))


def _chunks(rows: Floats) -> Iterator[Floats]:
    count = max(1, _VALUES_AT_ONCE // (STRIP * rows.shape[1])) * STRIP
    return (rows[start : start + count] for start in range(0, len(rows), count))


def _joined(pack: Callable[[Floats], tuple[NDArray[Any], ...]], chunks: Iterable[Floats]) -> Group:
    parts = (pack(int8.rotate(_to_strips(chunk))) for chunk in chunks)
    return list(map(np.concatenate, zip(*parts, strict=True)))


def _byte_panels(levels: NDArray[np.int8]) -> NDArray[Any]:
    # Four bytes move as one, which is several times quicker.
    return _panels((levels.view(np.uint8) + np.uint8(int8.LIMIT)).view(np.uint32), 1)


def _int8_panels(rotated: Floats) -> tuple[NDArray[Any], Floats]:
    levels, scales = int8.quantize(rotated)
    return _byte_panels(levels), scales


def _int7_panels(rotated: Floats) -> tuple[NDArray[Any], Floats, NDArray[np.int32]]:
    """The last array has each column's term of Winograd's inner product."""
    levels, scales = int8.quantize(rotated, int8.INT7_LIMIT)
    first, second = (np.ascontiguousarray(levels.view(np.uint32)[:, at::2]) for at in (0, 1))
    products = (first.view(np.int8) + np.int16(128)) * second.view(np.int8)
    return _byte_panels(levels), scales, -products.sum(axis=1, dtype=np.int32)


def _int4_layout(quantized: int4.Int4Matrix) -> tuple[NDArray[Any], Floats]:
    fours = quantized.codes.view(np.uint32)
    count = len(fours) // PANEL
    nibbles = _panels(fours[:, 0::2] | fours[:, 1::2] << 4, 1).reshape(count, -1).view(np.uint8)
    scales = _panels(quantized.group_scales, 1).reshape(count, -1).view(np.uint8)
    padding = np.zeros((count, -scales.shape[1] % 64), np.uint8)
    return np.hstack([scales, padding, nibbles]), quantized.scales


def _int4_panels(rotated: Floats) -> tuple[NDArray[Any], Floats]:
    return _int4_layout(int4.quantize(rotated))


def _screen_panels(rotated: Floats) -> tuple[NDArray[Any], Floats, Floats]:
    # The error is measured from the int8 weights, whose matmul the screen stands in for.
    rough, (exact, exact_scales) = int4.quantize(rotated), int8.quantize(rotated)
    errors = rough.values() - exact * exact_scales[:, None]
    return *_int4_layout(rough), np.sqrt(np.square(errors).mean(axis=1))


def floats(weights: Weights, tensor: Tensor) -> Group:
    return [weights.read(tensor)]


def halves(weights: Weights, tensor: Tensor) -> Group:
    largest = np.finfo(np.float16).max
    table = weights.read(tensor)
    return [np.clip(table, -largest, largest, out=np.empty(table.shape, np.float16))]


def taps(weights: Weights, dense: Dense) -> Group:
    return [np.ascontiguousarray(weights.read(dense.weight)[:, 0].T), read_bias(weights, dense)]


def filters(weights: Weights, dense: Dense, is_paired: bool) -> Group:
    """Pack a `PatchProduct`'s matrix, scales and bias."""
    missing = -dense.outputs % PANEL
    rows = np.pad(weights.read(dense.weight), ((0, missing), (0, 0)))
    bias = np.pad(read_bias(weights, dense), (0, missing))
    if not is_paired:
        return [_panels(rows, 1), np.ones_like(bias), bias]
    levels, scales = int16.quantize(np.pad(rows, ((0, 0), (0, rows.shape[1] % 2))))
    return [_panels(levels, 2), scales, bias]


def signs(_: Weights, width: int) -> Group:
    return [int8.signs(int8.padded_depth(width))]


def _distances_by_head(weights: Weights, table: Tensor, bias: Tensor) -> tuple[Floats, Floats]:
    """`[heads, distances, size]` and `[heads, distances, 1]`, less their means over the distances,
    which shift all of a query's scores alike."""
    rows = weights.read(table).reshape(*bias.shape, -1).swapaxes(0, 1)
    biases = weights.read(bias).T[..., None]
    return rows - rows.mean(axis=1, keepdims=True), biases - biases.mean(axis=1, keepdims=True)


def float_distances(weights: Weights, table: Tensor, bias: Tensor) -> Group:
    return [np.concatenate(_distances_by_head(weights, table, bias), axis=2)]


def int8_distances(weights: Weights, table: Tensor, bias: Tensor) -> Group:
    """Pack the signs that rotate a head, and the records of `DistanceTable`."""
    rows, biases = _distances_by_head(weights, table, bias)
    heads, distances, size = rows.shape
    levels, scales = int8.quantize(int8.rotate(rows.reshape(-1, size)))
    scales /= abs(int8.input_scales(levels.shape[1])[0])  # keys are rotated without normalising
    halves = -int8.LIMIT * levels.reshape(len(levels), -1, int8.GROUP // 4, 2, 2).sum(axis=(2, 4))
    fields = [
        levels,
        scales[:, None],
        halves.astype(np.int16).reshape(len(levels), -1),
        halves.sum(axis=2).cumsum(axis=1).astype(np.int32),
        (biases.reshape(-1, 1) * (_LOG2_E / np.sqrt(size))).astype(np.float32),
    ]
    records = np.hstack([np.ascontiguousarray(field).view(np.uint8) for field in fields])
    margins = (0, 0), (_DISTANCE_MARGIN, _DISTANCE_MARGIN), (0, 0)
    return [*signs(weights, size), np.pad(records.reshape(heads, distances, -1), margins)]


def _input_scales(channel_scales: Floats) -> Floats:
    scales = int8.input_scales(int8.padded_depth(len(channel_scales)))
    scales[: len(channel_scales)] *= channel_scales
    return scales


def _narrowed(every: list[Floats], narrowing: str) -> list[Floats]:
    if narrowing == "bf16":
        return [bf16.rounded(rows) for rows in every]
    order = bfp16.channel_order(np.concatenate(every))
    return [bfp16.rounded(rows[:, order])[:, order.argsort()] for rows in every]


def block_order(weights: Weights, parts: tuple[Dense, ...]) -> Group:
    return [bfp16.channel_order(read_matrix(weights, *parts))]


def matrices(
    weights: Weights, parts: tuple[Dense, ...], format: Format, narrowing: str | None
) -> Group:
    """Pack the weights and biases of matmuls that share their input."""
    every = [read_matrix(weights, part) for part in parts]
    every = _narrowed(every, narrowing) if narrowing else every
    scales = np.ones(every[0].shape[1], np.float32)
    if format is Format.INT4:
        scales = int4.channel_scales(every)
    arrays = [] if format is Format.F32 else [_input_scales(scales)]
    for part, rows in zip(parts, every, strict=True):
        if format is Format.F32:
            arrays.append(_panels(_to_strips(rows), 1))
        elif format is Format.INT7:
            arrays += _joined(_int7_panels, _chunks(rows))
        elif format is Format.INT8:
            arrays += _joined(_int8_panels, _chunks(rows))
        else:
            arrays += _joined(_int4_panels, (chunk / scales for chunk in _chunks(rows)))
        arrays.append(_to_strips(read_bias(weights, part)))
    return arrays


def static_matrix(weights: Weights, dense: Dense) -> Group:
    levels, gains, units = static.quantize(weights.read(dense.weight))
    rows = _to_strips(levels * gains[:, None])
    return [_panels(rows, 1), np.zeros(len(rows), np.float32), units, read_bias(weights, dense)]


def biases(weights: Weights, parts: tuple[Dense, ...]) -> Group:
    return [read_bias(weights, *parts)]


def static_scales(weights: Weights, parts: tuple[Dense, ...], step: float) -> Group:
    _, gains, units = static.quantize(read_matrix(weights, *parts))
    return [gains, units * np.float32(step)]


def by_channel(weights: Weights, tensor: Tensor, frequent: tuple[int, ...]) -> Group:
    """Pack a matrix by input channel, frequent ones first, so that few pages stay resident."""
    channels = weights.read(tensor).T
    order = np.array(list(dict.fromkeys([*frequent, *range(len(channels))])))
    scales = np.maximum(np.abs(channels).max(axis=1) / 32767, 1e-18)
    levels = np.rint(channels / scales[:, None]).astype(np.int16)
    return [levels[order], scales, order.argsort().astype(np.int32)]


def _mean(rows: Floats) -> Floats:
    return np.asarray(rows.mean(axis=0, dtype=np.float64), np.float32)


def _standardized(rows: Floats, count: int) -> tuple[Iterator[Floats], Floats]:
    """The first rows of an output layer, centred and with every channel's spread made 1.

    Taking the mean row away shifts every logit alike, which no softmax can see. The spread moves
    to the input, and that halves the error of Whisper's logits, whose largest inputs meet the
    channels that vary least.
    """
    mean = _mean(rows)
    squares = np.sum([np.square(chunk - mean).sum(axis=0) for chunk in _chunks(rows)], axis=0)
    spread = np.sqrt(squares / len(rows))
    spread = np.maximum(spread, max(1e-3 * spread.max(), 1e-12))
    return ((chunk - mean) / spread for chunk in _chunks(rows[:count])), spread


def vocabulary(weights: Weights, table: Tensor) -> Group:
    chunks, spread = _standardized(weights.read(table), table.shape[0])
    no_bias = _to_strips(np.zeros(table.shape[0], np.float32))
    return [_input_scales(spread), *_joined(_int8_panels, chunks), no_bias]


def screen(weights: Weights, table: Tensor, count: int) -> Group:
    panels, scales, errors = _joined(_screen_panels, _standardized(weights.read(table), count)[0])
    return [panels, scales, np.zeros(count, np.float32), errors]


def mean_row(weights: Weights, table: Tensor) -> Group:
    return [_mean(weights.read(table))]
