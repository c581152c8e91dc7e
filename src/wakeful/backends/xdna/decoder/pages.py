"""The records of `kernels/pages.h`, which explains their fields.

A *page* is 8 KB of weights or of KV cache entries, with a header that tells a core what to do with
it. An *order* is the input of one dispatch: up to `LANES` quantised rows of activations.
"""

import math
from collections.abc import Callable
from enum import IntEnum
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wakeful.errors import DeviceError
from wakeful.graph.structure import Floats

LANES, SIDE, GROUP, BLOCK = 4, 8, 32, 64
MAX_WIDTH, MAX_OUTPUTS, MAX_HIDDEN = 3072, 128, 512
PAYLOAD, SHORTLIST = 8192, 64
_TABLE_STEPS, _TABLE_REACH = 256, 12

Records = NDArray[np.void]

CoreProgram = IntEnum("CoreProgram", "PROJECTION FEED_FORWARD ATTENTION TOP_K", start=0)
Then = IntEnum("Then", "KEEP HOLD_GATE HIDE SELECT EMIT", start=0)
PageActivation = IntEnum("PageActivation", "LINEAR BY_TABLE BY_GATE", start=0)

ORDER = np.dtype(
    [
        ("lows", "i4", LANES),
        ("highs", "i4", LANES),
        ("wants_scores", "i4"),
        ("unused", "i4", 7),
        ("table", "f4", _TABLE_STEPS + 16),
        ("scales", "f4", (MAX_WIDTH // GROUP, LANES)),
        ("levels", "i1", (MAX_WIDTH // SIDE, LANES, SIDE)),
    ]
)
_HEADER = "number program outputs depth source begins activation then target ends reads_hidden"
PAGE = np.dtype(
    [
        *((name, "i4") for name in _HEADER.split()),
        ("unused", "i4", 5),
        ("scales", "f4", MAX_OUTPUTS),
        ("biases", "f4", MAX_OUTPUTS),
        ("weights", "i1", PAYLOAD),
    ]
)
RESULT = np.dtype(
    [
        ("number", "i4"),
        ("unused", "i4", 15),
        ("peak", "f4", (LANES, SIDE)),
        ("total", "f4", (LANES, SIDE)),
        ("values", "f4", (MAX_OUTPUTS // SIDE, LANES, SIDE)),
    ]
)
MEMORY_BYTES = 7680

_FUNCTIONS: dict[str, Callable[[float], float]] = {
    "none": lambda _: 0,
    "gelu": lambda x: (1 + math.erf(x / math.sqrt(2))) / 2,
    "silu": lambda x: (x > -_TABLE_REACH) / (1 + math.exp(-x)),
    "exp": lambda x: (x > -_TABLE_REACH) * math.exp(min(0, x - _TABLE_REACH)),
}


@cache
def _table(function: str) -> Floats:
    places = np.arange(ORDER["table"].shape[0]) * (2 * _TABLE_REACH / _TABLE_STEPS) - _TABLE_REACH
    return np.array([_FUNCTIONS[function](place) for place in places], np.float32)


def padded(array: NDArray[Any], *multiples: int) -> NDArray[Any]:
    """Pad with zeros, up to a multiple on each axis."""
    return np.pad(array, [(0, -size % m) for size, m in zip(array.shape, multiples, strict=True)])


def quantize(values: Floats, limit: int = 127) -> tuple[NDArray[np.int8], Floats]:
    """Levels, and a scale for each run along the last axis."""
    if not np.isfinite(values).all():
        raise DeviceError("the decoder was given infinity or NaN")
    scales = np.maximum(np.abs(values).max(axis=-1) / limit, 1e-18)
    return np.rint(values / scales[..., None]).astype(np.int8), scales


def orders_for(rows: Floats, function: str = "none") -> Records:
    """Quantise rows into orders of LANES each. `function` is what their cores look up by table."""
    rows = padded(rows, LANES, GROUP)
    count, width = len(rows) // LANES, rows.shape[1]
    levels, scales = quantize(rows.reshape(count, LANES, width // GROUP, GROUP))
    orders = np.zeros(count, ORDER)
    orders["table"] = _table(function)
    orders["scales"][:, : width // GROUP] = scales.swapaxes(1, 2)
    tiles = levels.reshape(count, LANES, width // SIDE, SIDE)
    orders["levels"][:, : width // SIDE] = tiles.swapaxes(1, 2)
    return orders


def rows_of(results: Records, channels: int) -> Floats:
    """The results' values, as `[..., LANES, channels]`."""
    tiles: Floats = results["values"][..., : channels // SIDE, :, :].swapaxes(-3, -2)
    return tiles.reshape(*results.shape, LANES, channels)


def matrix_pages(
    matrix: Floats, bias: Floats | None, program: CoreProgram, outputs: int
) -> Records:
    """`[blocks of outputs, steps of depth]`. Each block's steps add up to its sums."""
    is_screen = program == CoreProgram.TOP_K
    depth = PAYLOAD * (1 + is_screen) // outputs
    matrix = padded(matrix, outputs, depth)
    shape = len(matrix) // outputs, matrix.shape[1] // depth
    blocks = matrix.reshape(shape[0], outputs, shape[1], depth).swapaxes(1, 2)
    levels, scales = quantize(blocks, 7 if is_screen else 127)
    if is_screen:
        levels = levels[:, :, :BLOCK] * 16 + (levels[:, :, BLOCK:] + 8)
        scales[:, :, :BLOCK] /= 16
    pages = np.zeros(shape, PAGE)
    pages["program"], pages["outputs"], pages["depth"] = program, outputs, depth
    pages["source"] = np.arange(shape[1]) * depth
    pages["begins"][:, 0] = True
    pages["scales"][..., :outputs] = scales
    if bias is not None:
        pages["biases"][:, 0, :outputs] = padded(bias, outputs).reshape(-1, outputs)
    pages["weights"] = levels.reshape(*shape, -1, SIDE, depth).swapaxes(3, 4).reshape(*shape, -1)
    return pages
