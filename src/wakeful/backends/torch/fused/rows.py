"""Kernels that make each row by itself: norms, gates, one row's product, depthwise convolution."""

from typing import NamedTuple

import torch
import triton
import triton.language as tl
from torch import Tensor

from wakeful.backends.torch.shapes import power_of_two
from wakeful.backends.torch.weights import DeviceMatrix

MAX_DEPTH = 16384  # of `multiply_row`, which holds whole rows of the matrix in registers
_WEIGHTS_PER_PROGRAM, _WEIGHTS_PER_WARP = 8192, 2048
_CONVOLVED_ROWS, _CONVOLVED_CHANNELS = 8, 256
_GATED_CHANNELS = 1024


class Norm(NamedTuple):
    gain: Tensor
    shift: Tensor | None  # RMS norm has none, and does not centre
    epsilon: float


@triton.jit
def _activated(x: tl.tensor, activation: tl.constexpr) -> tl.tensor:
    if activation == "gelu":
        x = x * (1 + tl.erf(x * 0.7071067811865476)) / 2
    elif activation == "relu":
        x = tl.maximum(x, 0.0)
    elif activation == "silu":
        x = x * tl.sigmoid(x)
    elif activation == "sigmoid":
        x = tl.sigmoid(x)
    return x


@triton.jit
def _normed(
    x: tl.tensor,
    at: tl.tensor,
    width: tl.tensor,
    gain: tl.tensor,
    shift: tl.tensor,
    epsilon: tl.tensor,
) -> tl.tensor:
    """`x` has zeros past its width, and so has the result."""
    gains = tl.load(gain + at, at < width, 0.0)
    if shift is not None:
        shifts = tl.load(shift + at, at < width, 0.0)
        x = tl.where(at < width, x - tl.sum(x) / width, 0.0)
    x = x * tl.rsqrt(tl.sum(x * x) / width + epsilon) * gains
    if shift is not None:
        x += shifts
    return x


@triton.jit
def _add_and_norm(
    x: tl.tensor,
    x_stride: tl.tensor,
    addend: tl.tensor,
    addend_stride: tl.tensor,
    total: tl.tensor,
    out: tl.tensor,
    width: tl.tensor,
    gain: tl.tensor,
    shift: tl.tensor,
    epsilon: tl.tensor,
    block: tl.constexpr,
) -> None:
    row, at = tl.program_id(0).to(tl.int64), tl.arange(0, block)
    channels = tl.program_id(1) * width + at
    places = row * tl.num_programs(1) * width + channels
    values = tl.load(x + row * x_stride + channels, at < width, 0.0).to(tl.float32)
    if addend is not None:
        values += tl.load(addend + row * addend_stride + channels, at < width, 0.0).to(tl.float32)
        tl.store(total + places, values, at < width)
    tl.store(out + places, _normed(values, at, width, gain, shift, epsilon), at < width)


def add_and_norm(
    x: Tensor, addend: Tensor | None, norm: Norm, dtype: torch.dtype
) -> tuple[Tensor, Tensor]:
    """The norm of each run of channels as wide as the gain, and the sum that it was taken of."""
    width, out = len(norm.gain), x.new_empty(x.shape, dtype=dtype)
    total = None if addend is None else x.new_empty(x.shape, dtype=torch.float32)
    block = power_of_two(width)
    _add_and_norm[len(x), x.shape[1] // width](
        *(x, x.stride(0), addend, 0 if addend is None else addend.stride(0), total, out),
        *(width, *norm, block),
        num_warps=min(16, max(1, block // 256)),
    )
    return out, x if total is None else total


@triton.jit
def _multiply_row(
    x: tl.tensor,
    depth: tl.tensor,
    gain: tl.tensor,
    shift: tl.tensor,
    epsilon: tl.tensor,
    matrix: tl.tensor,
    bias: tl.tensor,
    residual: tl.tensor,
    out: tl.tensor,
    outputs: tl.tensor,
    activation: tl.constexpr,
    is_gated: tl.constexpr,
    columns: tl.constexpr,
    block: tl.constexpr,
) -> None:
    own, at = tl.program_id(0) * columns + tl.arange(0, columns), tl.arange(0, block)
    places = matrix + own[:, None].to(tl.int64) * depth + at[None, :]
    is_inside = (own < outputs)[:, None] & (at < depth)[None, :]
    # The weights are asked for first, so that the norm is computed while they come.
    weights = tl.load(places, is_inside, 0.0, eviction_policy="evict_first")
    if is_gated:
        ups = tl.load(places + outputs * depth, is_inside, 0.0, eviction_policy="evict_first")
    row = tl.load(x + at, at < depth, 0.0).to(tl.float32)
    if gain is not None:
        row = _normed(row, at, depth, gain, shift, epsilon)
    y = tl.sum(weights.to(tl.float32) * row[None, :], 1)
    if bias is not None:
        y += tl.load(bias + own, own < outputs).to(tl.float32)
    y = _activated(y, activation)
    if is_gated:
        up = tl.sum(ups.to(tl.float32) * row[None, :], 1)
        if bias is not None:
            up += tl.load(bias + outputs + own, own < outputs).to(tl.float32)
        y *= up
    if residual is not None:
        y += tl.load(residual + own, own < outputs).to(tl.float32)
    tl.store(out + own, y, own < outputs)


def multiply_row(
    x: Tensor,
    norm: Norm | None,
    matmul: DeviceMatrix,
    dtype: torch.dtype,
    activation: str = "none",
    is_gated: bool = False,
    residual: Tensor | None = None,
) -> Tensor:
    """If it `is_gated`, the first half of the outputs is activated, and multiplies the second."""
    halves, block = 1 + is_gated, power_of_two(x.shape[1])
    out = x.new_empty((1, matmul.outputs // halves), dtype=dtype)
    columns = max(1, min(64, _WEIGHTS_PER_PROGRAM // block // halves))
    _multiply_row[(triton.cdiv(out.shape[1], columns),)](
        *(x, x.shape[1], *(norm or (None, None, 0.0)), matmul.matrix, matmul.bias, residual),
        *(out, out.shape[1], activation, is_gated, columns, block),
        num_warps=min(16, max(1, columns * block * halves // _WEIGHTS_PER_WARP)),
    )
    return out


@triton.jit(do_not_specialize=["rows"])
def _depthwise_conv(
    x: tl.tensor,
    x_stride: tl.tensor,
    sources: tl.tensor,
    weights: tl.tensor,
    bias: tl.tensor,
    out: tl.tensor,
    rows: tl.tensor,
    width: tl.tensor,
    activation: tl.constexpr,
    taps: tl.constexpr,
    height: tl.constexpr,
    block: tl.constexpr,
) -> None:
    row = (tl.program_id(0).to(tl.int64) * height + tl.arange(0, height))[:, None]
    at = (tl.program_id(1) * block + tl.arange(0, block))[None, :]
    mixed = tl.zeros((height, block), tl.float32)
    for tap in tl.static_range(taps):
        source = tl.load(sources + row * taps + tap, row < rows, -1).to(tl.int64)
        values = tl.load(x + source * x_stride + at, (source >= 0) & (at < width), 0.0)
        mixed += values.to(tl.float32) * tl.load(weights + tap * width + at, at < width)
    if bias is not None:
        mixed += tl.load(bias + at, at < width).to(tl.float32)
    tl.store(out + row * width + at, _activated(mixed, activation), (row < rows) & (at < width))


def depthwise_conv(
    x: Tensor,
    sources: Tensor,
    taps: Tensor,
    bias: Tensor | None,
    activation: str,
    dtype: torch.dtype,
) -> Tensor:
    rows, width = len(sources), x.shape[1]
    out = x.new_empty((rows, width), dtype=dtype)
    _depthwise_conv[triton.cdiv(rows, _CONVOLVED_ROWS), triton.cdiv(width, _CONVOLVED_CHANNELS)](
        *(x, x.stride(0), sources, taps, bias, out, rows, width),
        *(activation, len(taps), _CONVOLVED_ROWS, _CONVOLVED_CHANNELS),
    )
    return out


@triton.jit
def _gate(
    x: tl.tensor,
    x_stride: tl.tensor,
    out: tl.tensor,
    width: tl.tensor,
    activation: tl.constexpr,
    block: tl.constexpr,
) -> None:
    row, at = tl.program_id(0).to(tl.int64), tl.program_id(1) * block + tl.arange(0, block)
    gates = tl.load(x + row * x_stride + at, at < width, 0.0).to(tl.float32)
    ups = tl.load(x + row * x_stride + width + at, at < width, 0.0).to(tl.float32)
    tl.store(out + row * width + at, _activated(gates, activation) * ups, at < width)


def gate(x: Tensor, activation: str) -> Tensor:
    """The first half of each row is activated, and multiplies the second."""
    out = x.new_empty((len(x), width := x.shape[1] // 2))
    _gate[len(x), triton.cdiv(width, _GATED_CHANNELS)](
        x, x.stride(0), out, width, activation, _GATED_CHANNELS
    )
    return out
