"""Kernels that write a cache, and that score its keys."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from wakeful.backends.torch.cache import TorchCache
from wakeful.backends.torch.fused.attention import Keys, rotated
from wakeful.backends.torch.shapes import power_of_two

_WRITTEN_ROWS, _SCORED_KEYS = 16, 128


def keys_of(cache: TorchCache, layer: int) -> Keys:
    biases = cache.biases[layer] if cache.has_biases else None
    _, slot, head, key, _ = cache.keys.stride()
    held = cache.keys[layer], cache.values[layer]
    return Keys(*held, slot, head, key, biases, cache.biases.stride(1))


@triton.jit(do_not_specialize=["rows"])
def _write(
    k: tl.tensor,
    k_stride: tl.tensor,
    rope_table: tl.tensor,
    v: tl.tensor,
    v_stride: tl.tensor,
    bias: tl.tensor,
    keys: tl.tensor,
    values: tl.tensor,
    slot_stride: tl.tensor,
    head_stride: tl.tensor,
    key_stride: tl.tensor,
    biases: tl.tensor,
    bias_stride: tl.tensor,
    slots: tl.tensor,
    positions: tl.tensor,
    rows: tl.tensor,
    size: tl.constexpr,
    height: tl.constexpr,
    block: tl.constexpr,
) -> None:
    row = (tl.program_id(0).to(tl.int64) * height + tl.arange(0, height))[:, None]
    head, at = tl.program_id(1).to(tl.int64), tl.arange(0, block)[None, :]
    is_inside = (row < rows) & (at < size)
    slot = tl.load(slots + row, row < rows, 0).to(tl.int64)
    position = tl.load(positions + row, row < rows, 0)
    angles = None if rope_table is None else rope_table + row * size
    new_keys = rotated(k + row * k_stride + head * size, angles, at, is_inside, size)
    new_values = tl.load(v + row * v_stride + head * size + at, is_inside)
    places = slot * slot_stride + head * head_stride + position * key_stride + at
    tl.store(keys + places, new_keys, is_inside)
    tl.store(values + places, new_values, is_inside)
    if biases is not None:  # each head writes the same
        own = 0.0 if bias is None else tl.load(bias + row, row < rows)
        tl.store(biases + slot * bias_stride + position, own, row < rows)


def write(
    cache: TorchCache,
    layer: int,
    k: Tensor,
    rope_table: Tensor | None,
    v: Tensor,
    slots: Tensor,
    positions: Tensor,
    bias: Tensor | None,
) -> None:
    cache.has_biases |= bias is not None
    size = cache.spec.head_size
    _write[triton.cdiv(len(k), _WRITTEN_ROWS), cache.spec.heads](
        *(k, k.stride(0), rope_table, v, v.stride(0), bias, *keys_of(cache, layer)),
        *(slots, positions, len(k), size, _WRITTEN_ROWS, power_of_two(size)),
    )


@triton.jit
def _score(
    q: tl.tensor,
    q_stride: tl.tensor,
    keys: tl.tensor,
    _values: tl.tensor,
    slot_stride: tl.tensor,
    head_stride: tl.tensor,
    key_stride: tl.tensor,
    biases: tl.tensor,
    bias_stride: tl.tensor,
    heads: tl.tensor,
    slots: tl.tensor,
    counts: tl.tensor,
    out: tl.tensor,
    capacity: tl.tensor,
    scale: tl.tensor,
    size: tl.constexpr,
    tile_keys: tl.constexpr,
    block: tl.constexpr,
) -> None:
    row, at = tl.program_id(0).to(tl.int64), tl.arange(0, block)[None, :]
    head, slot = tl.load(heads + tl.program_id(1)), tl.load(slots + row).to(tl.int64)
    key = tl.program_id(2) * tile_keys + tl.arange(0, tile_keys)
    is_seen = key < tl.load(counts + row)
    query = tl.load(q + row * q_stride + head * size + at, at < size, 0.0).to(tl.float32)
    places = slot * slot_stride + head * head_stride + key[:, None] * key_stride + at
    held = tl.load(keys + places, is_seen[:, None] & (at < size), 0.0)
    scores = tl.sum(held.to(tl.float32) * query, 1) * scale
    if biases is not None:
        scores += tl.load(biases + slot * bias_stride + key, is_seen, 0.0).to(tl.float32)
    own = out + (row * tl.num_programs(1) + tl.program_id(1)) * capacity
    tl.store(own + key, tl.where(is_seen, scores, -float("inf")), key < capacity)


def attention_weights(
    cache: TorchCache, layer: int, heads: Tensor, q: Tensor, slots: Tensor, counts: Tensor
) -> Tensor:
    capacity, size = cache.spec.capacity, cache.spec.head_size
    scores = q.new_empty((len(q), len(heads), capacity), dtype=torch.float32)
    _score[len(q), len(heads), triton.cdiv(capacity, _SCORED_KEYS)](
        *(q, q.stride(0), *keys_of(cache, layer), heads, slots, counts, scores, capacity),
        *(size**-0.5, size, _SCORED_KEYS, power_of_two(size)),
    )
    return scores.softmax(dim=2).flatten(1)
