"""One attention kernel for caches and for packed windows. Each row names its own keys, so that
nothing is padded, masked or copied."""

import math
from typing import NamedTuple

import torch
import triton
import triton.language as tl
from torch import Tensor

from wakeful.backends.torch.shapes import power_of_two

MAX_SPLITS = 32
_LOG2_E = tl.constexpr(math.log2(math.e))


class Keys(NamedTuple):
    """Where a slot's keys, values and biases lie. The slot of packed windows is their first row."""

    keys: Tensor
    values: Tensor
    slot_stride: int
    head_stride: int
    key_stride: int
    biases: Tensor | None
    bias_stride: int  # between slots


class Distances(NamedTuple):
    table: Tensor  # [distances, width]
    bias: Tensor  # [heads, distances]


class Tiling(NamedTuple):
    """A program takes so many rows, and so many keys at a time."""

    rows: int
    keys: int
    warps: int = 4
    stages: int = 2


def tiling(rows: int, size: int, dtype: torch.dtype, is_relative: bool = False) -> Tiling:
    """For tiles of at most `rows` queries, in heads of this size. Each fits in the 99 KB of shared
    memory that a desktop GPU gives a program."""
    if dtype == torch.float32 or size > 128:
        return Tiling(min(rows, 16), 16, stages=1)
    if is_relative:
        return Tiling(32, 32)
    if size > 64:
        return Tiling(min(rows, 64), 64)
    return Tiling(min(rows, 128), 64, 8, 3) if rows > 64 else Tiling(rows, 128)


@triton.jit
def rotated(
    heads: tl.tensor, angles: tl.tensor, at: tl.tensor, is_inside: tl.tensor, size: tl.constexpr
) -> tl.tensor:
    """Channels `at` of the heads that start at these places, turned by each one's row of angles."""
    x = tl.load(heads + at, is_inside, 0.0)
    if angles is not None:
        half: tl.constexpr = size // 2
        other = tl.load(heads + (at + half) % size, is_inside, 0.0).to(tl.float32)
        cos = tl.load(angles + at % half, is_inside, 0.0)
        sin = tl.load(angles + half + at % half, is_inside, 0.0)
        x = x.to(tl.float32) * cos + tl.where(at < half, -other, other) * sin
    return x


@triton.jit(do_not_specialize=["rows"])
def _attend(
    q: tl.tensor,
    q_stride: tl.tensor,
    rope_table: tl.tensor,
    keys: tl.tensor,
    values: tl.tensor,
    slot_stride: tl.tensor,
    head_stride: tl.tensor,
    key_stride: tl.tensor,
    biases: tl.tensor,
    bias_stride: tl.tensor,
    table: tl.tensor,
    table_bias: tl.tensor,
    distances: tl.tensor,
    slots: tl.tensor,
    counts: tl.tensor,
    out: tl.tensor,
    parts: tl.tensor,
    masses: tl.tensor,
    rows: tl.tensor,
    scale: tl.tensor,
    group: tl.constexpr,
    size: tl.constexpr,
    tile_rows: tl.constexpr,
    seats: tl.constexpr,
    tile_keys: tl.constexpr,
    block: tl.constexpr,
) -> None:
    """A seat is a row's query in one of the heads that share these keys."""
    first_row, head, split = tl.program_id(0) * tile_rows, tl.program_id(1), tl.program_id(2)
    heads, splits = tl.num_programs(1) * group, tl.num_programs(2)
    seat, at = tl.arange(0, seats), tl.arange(0, block)[None, :]
    row, own_head = (first_row + seat // group).to(tl.int64), head * group + seat % group
    is_real = (seat < tile_rows * group) & (row < rows)
    is_inside = is_real[:, None] & (at < size)
    angles = None if rope_table is None else rope_table + row[:, None] * size
    queries = rotated(q + (row * q_stride + own_head * size)[:, None], angles, at, is_inside, size)
    queries = queries.to(keys.dtype.element_ty)
    waiting, own_counts = tl.load(slots + row, is_real, -1), tl.load(counts + row, is_real, 0)
    peak, total = tl.full((seats,), -1e30, tl.float32), tl.zeros((seats,), tl.float32)
    mixed = tl.zeros((seats, block), tl.float32)
    slot = tl.max(waiting)
    while slot >= 0:  # for each slot that these rows read
        seen = tl.where(waiting == slot, own_counts, 0)
        count = tl.max(seen)
        share = tl.cdiv(count, splits * tile_keys) * tile_keys
        offset = slot.to(tl.int64) * slot_stride + head.to(tl.int64) * head_stride
        for start in range(split * share, tl.minimum(count, (split + 1) * share), tile_keys):
            key = start + tl.arange(0, tile_keys)
            places = key[:, None] * key_stride + at
            is_held = (key < count)[:, None] & (at < size)
            held = tl.load(keys + offset + places, is_held, 0.0)
            scores = tl.dot(queries, tl.trans(held), input_precision="ieee")
            if table is not None:
                # The scores of all the tile's distances, sheared to line up with the keys.
                least = start - (first_row - slot) - (seats - 1) + distances // 2
                near = least + tl.arange(0, seats + tile_keys)
                is_listed = (near >= 0) & (near < distances)
                entries = table + near[:, None] * (heads * size) + head * size + at
                band = tl.load(entries, is_listed[:, None] & (at < size), 0.0)
                by_distance = tl.dot(queries, tl.trans(band), input_precision="ieee")
                by_distance += tl.load(table_bias + head * distances + near, is_listed, 0.0)[None]
                sheared = tl.arange(0, tile_keys)[None, :] + (seats - 1 - seat)[:, None]
                scores += tl.gather(by_distance, sheared, 1)
            scores *= scale * _LOG2_E
            if biases is not None:
                bias = tl.load(biases + slot * bias_stride + key, key < count, 0.0)
                scores += bias.to(tl.float32)[None, :] * _LOG2_E
            scores = tl.where(key[None, :] < seen[:, None], scores, -float("inf"))
            higher = tl.maximum(peak, tl.max(scores, 1))
            weights, kept = tl.exp2(scores - higher[:, None]), tl.exp2(peak - higher)
            peak, total = higher, total * kept + tl.sum(weights, 1)
            held = tl.load(values + offset + places, is_held, 0.0)
            mixed *= kept[:, None]
            mixed = tl.dot(weights.to(held.dtype), held, mixed, input_precision="ieee")
        waiting = tl.where(waiting == slot, -1, waiting)
        slot = tl.max(waiting)
    total = tl.maximum(total, 1e-30)
    mixed, place = mixed / total[:, None], (row * heads + own_head) * splits + split
    if splits == 1:
        tl.store(out + place[:, None] * size + at, mixed, is_inside)
    else:
        tl.store(parts + place[:, None] * size + at, mixed, is_inside)
        tl.store(masses + place, peak + tl.log2(total), is_real)


@triton.jit(do_not_specialize=["splits"])
def _join_splits(
    parts: tl.tensor,
    masses: tl.tensor,
    out: tl.tensor,
    splits: tl.tensor,
    size: tl.constexpr,
    most_splits: tl.constexpr,
    block: tl.constexpr,
) -> None:
    head, split, at = tl.program_id(0).to(tl.int64), tl.arange(0, most_splits), tl.arange(0, block)
    places = head * splits + split
    logs = tl.load(masses + places, split < splits, -float("inf"))
    is_inside = (split < splits)[:, None] & (at < size)[None, :]
    found = tl.load(parts + places[:, None] * size + at[None, :], is_inside, 0.0)
    weights = tl.exp2(logs - tl.max(logs))
    tl.store(
        out + head * size + at, tl.sum(found * weights[:, None], 0) / tl.sum(weights), at < size
    )


def attend(
    q: Tensor,
    rope_table: Tensor | None,
    keys: Keys,
    heads: int,
    size: int,
    slots: Tensor,
    counts: Tensor,
    tile_rows: int,
    splits: int = 1,
    distances: Distances | None = None,
) -> Tensor:
    """Each row sees the first of its slot's keys, which have so many `heads`. `tile_rows` is how
    many neighbours should share a pass over them, and `splits` how many programs share a row's."""
    group, block = q.shape[1] // size // heads, max(16, power_of_two(size))
    tiles = tiling(tile_rows * group, size, keys.keys.dtype, distances is not None)
    tile_rows = max(1, tiles.rows // group)
    out = q.new_empty(q.shape, dtype=keys.keys.dtype)
    partial_rows = len(q) * heads * group * splits if splits > 1 else 1
    parts = q.new_empty(partial_rows * size, dtype=torch.float32)
    masses = q.new_empty(partial_rows, dtype=torch.float32)
    relative = (*distances, len(distances.table)) if distances else (None, None, 0)
    _attend[triton.cdiv(len(q), tile_rows), heads, splits](
        *(q, q.stride(0), rope_table, *keys, *relative, slots, counts, out, parts, masses),
        *(len(q), size**-0.5, group, size, tile_rows, max(16, power_of_two(tile_rows * group))),
        *(tiles.keys, block),
        num_warps=tiles.warps,
        num_stages=tiles.stages,
    )
    if splits > 1:
        _join_splits[(len(q) * heads * group,)](parts, masses, out, splits, size, MAX_SPLITS, block)
    return out
