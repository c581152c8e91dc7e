"""Gives ops to our Triton kernels, and leaves the rest, and products of many rows, to PyTorch."""

import math
from collections.abc import Hashable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from wakeful.backends.torch.cache import TorchCache
from wakeful.backends.torch.fused import attention, cache, rows
from wakeful.backends.torch.fused.deferred import Lazy, Normed, Rotated, Sum, tensor_of, unrotated
from wakeful.backends.torch.fused.selection import best_tokens
from wakeful.backends.torch.fused.transducer import FusedTransducer
from wakeful.backends.torch.kernels import Kernels, axis_of, has_op, rope
from wakeful.backends.torch.lowering import ACTIVATIONS
from wakeful.backends.torch.run import Kernel, Run, cache_in
from wakeful.backends.torch.selection import top_tokens
from wakeful.backends.torch.shapes import Attending, seating_name
from wakeful.backends.torch.weights import DeviceMatrix, DeviceWeights
from wakeful.graph import ops
from wakeful.graph.structure import Arrays, Graph, Node

_TILE_ROWS = 1, 8, 64  # for single tokens; for beams and drafts; and for prompts
_WINDOW_TILE_ROWS = 128
_KEYS_PER_SPLIT, _MAX_UNSPLIT_KEYS = 256, 512
_PROGRAMS_PER_PROCESSOR = 2


class Tiles(NamedTuple):
    rows: int
    splits: int  # if there are programs to spare


class FusedKernels(Kernels):
    def __init__(self, device: torch.device) -> None:
        """Runs a kernel, and so raises whatever stops Triton on this machine."""
        is_cuda = device.type == "cuda"  # if not, this is Triton's interpreter
        processors = (
            torch.cuda.get_device_properties(device).multi_processor_count if is_cuda else 8
        )
        self._programs = _PROGRAMS_PER_PROCESSOR * processors
        self._compiled: set[Hashable] = set()
        ones = torch.ones((1, 16), device=device)
        rows.add_and_norm(ones, None, rows.Norm(ones[0], None, 0.0), ones.dtype)

    def max_replayed_rows(self, segment: Graph) -> float:
        """A conformer has so many kernels that starting them would hold up the host at any size."""
        if has_op(segment, ops.RelativeAttention):
            return math.inf
        return 256 if has_op(segment, ops.TopTokens) else 0

    def seat(self, attending: Attending) -> tuple[Hashable, Arrays]:
        slots, keys = attending.slots, attending.keys
        run_length = len(slots) / (1 + np.count_nonzero(slots[1:] != slots[:-1]))
        tile = max(size for size in _TILE_ROWS if size == 1 or size <= 4 * (run_length - 1))
        splits = min(keys // _KEYS_PER_SPLIT, attention.MAX_SPLITS)
        return Tiles(tile, splits if keys > _MAX_UNSPLIT_KEYS else 1), {}

    def tensor(self, value: Any) -> Tensor:
        return tensor_of(value)

    def lower(self, node: Node, weights: DeviceWeights) -> Kernel:
        match op := node.op:
            case ops.LayerNorm() | ops.RmsNorm():
                shift = weights.floats(op.bias) if isinstance(op, ops.LayerNorm) else None
                norm = rows.Norm(weights.floats(op.weight), shift, op.epsilon)
                return lambda _, x: [Normed(x if isinstance(x, Sum) else tensor_of(x), norm)]
            case ops.Linear() if len(op.parts) == 1 or not any(node.inputs[1:]):
                return partial(_linear, op, weights.matmul(*op.parts))
            case ops.GatedLinear():
                return partial(_gated_linear, op, weights.matmul(op.gate, op.up))
            case ops.Rope():
                return partial(_rope, weights.dtype)
            case ops.CacheWrite():
                return partial(_write, op)
            case ops.CachedAttention():
                return partial(self._cached_attention, op, seating_name(node))
            case ops.Logits():
                table = weights.vocabulary(op.table)
                return lambda _, x: [_logits(table, x)]
            case ops.TopTokens():
                return partial(_top_tokens, op, weights.vocabulary(op.table))
        kernel = _of_tensors(node, weights) or super().lower(node, weights)
        return lambda run, *given: kernel(run, *(x if x is None else tensor_of(x) for x in given))

    def _cached_attention(
        self, op: ops.CachedAttention, name: str, run: Run, q: Lazy, slots: Tensor, counts: Tensor
    ) -> list[Tensor]:
        held, spec, (x, table) = cache_in(run.state, op.cache), op.cache, unrotated(q)
        given = x, table, cache.keys_of(held, op.layer), spec.heads, spec.head_size, slots, counts
        attend = partial(attention.attend, *given)
        self._compile_every_tiling(attend, held, x)
        tiles = dict(run.shape.seatings)[name]
        spare = self._programs // (-(-len(x) // tiles.rows) * spec.heads)
        return [attend(tiles.rows, max(1, min(tiles.splits, spare)))]

    def _compile_every_tiling(self, attend: "partial[Tensor]", held: TorchCache, q: Tensor) -> None:
        """At a model's first step, so that no later request waits for the compiler."""
        if q.is_cuda and (key := (held.spec, held.has_biases, q.shape[1])) not in self._compiled:
            for tile_rows in _TILE_ROWS:
                attend(tile_rows, 2)
            self._compiled.add(key)


def _of_tensors(node: Node, weights: DeviceWeights) -> Kernel | None:
    """The kernels that take no deferred value."""
    match op := node.op:
        case ops.DepthwiseConv():
            own = weights.taps(op.dense), weights.bias(op.dense), op.activation, weights.dtype
            return lambda _, x, sources: [rows.depthwise_conv(x, sources, *own)]
        case ops.Attention():
            return partial(_attention, op.heads, weights.dtype, axis_of(node.inputs[0]))
        case ops.RelativeAttention():
            bias = weights.floats(op.bias).T.contiguous()
            return partial(_relative_attention, attention.Distances(weights.tensor(op.table), bias))
        case ops.Transducer():
            return FusedTransducer(op, weights)
        case ops.AttentionWeights():
            heads = torch.tensor(op.heads, device=weights.device)
            return lambda run, *given: [
                cache.attention_weights(cache_in(run.state, op.cache), op.layer, heads, *given)
            ]
    return None


def _is_one_row(x: Lazy, matmul: DeviceMatrix) -> bool:
    return len(x) == 1 and matmul.matrix.shape[1] <= rows.MAX_DEPTH


def _before_norm(x: Lazy, matmul: DeviceMatrix) -> tuple[Tensor, rows.Norm | None]:
    if isinstance(x, Normed) and len(x.norm.gain) == matmul.matrix.shape[1]:
        return tensor_of(x.source), x.norm
    return tensor_of(x), None


def _multiply(x: Lazy, matmul: DeviceMatrix) -> Tensor:
    return matmul(x.in_type(matmul.matrix.dtype) if isinstance(x, Normed) else tensor_of(x))


def _linear(
    op: ops.Linear, matmul: DeviceMatrix, _: Run, x: Lazy, residual: Lazy | None, *__: None
) -> list[Lazy]:
    if _is_one_row(x, matmul):
        added = None if residual is None else tensor_of(residual)
        dtype = matmul.matrix.dtype if added is None else torch.float32
        given = *_before_norm(x, matmul), matmul, dtype, op.activation
        y = rows.multiply_row(*given, residual=added)
    else:
        y = ACTIVATIONS[op.activation](_multiply(x, matmul))
        if residual is not None:
            return [Sum(tensor_of(residual), y)]
    return list(y.split([part.outputs for part in op.parts], 1)) if len(op.parts) > 1 else [y]


def _gated_linear(op: ops.GatedLinear, matmul: DeviceMatrix, _: Run, x: Lazy) -> list[Tensor]:
    activation = "sigmoid" if op.sigmoid else "silu"
    if _is_one_row(x, matmul):
        given = *_before_norm(x, matmul), matmul, matmul.matrix.dtype, activation
        return [rows.multiply_row(*given, is_gated=True)]
    return [rows.gate(_multiply(x, matmul), activation)]


def _logits(table: DeviceMatrix, x: Lazy) -> Tensor:
    if _is_one_row(x, table):
        return rows.multiply_row(*_before_norm(x, table), table, table.matrix.dtype)
    return _multiply(x, table)


def _top_tokens(
    op: ops.TopTokens, table: DeviceMatrix, run: Run, x: Lazy, *given: Tensor
) -> list[Tensor]:
    requests, _, *biases = given
    if run.shape.wants_only_the_best:
        return best_tokens(op.candidates, _logits(table, x), requests, *biases)
    return top_tokens(op, run.shape.draws, _logits(table, x), *given)


def _rope(dtype: torch.dtype, run: Run, x: Lazy, table: Tensor) -> list[Rotated]:
    return [Rotated(tensor_of(x), table, partial(rope, run, tensor_of(x), table, dtype))]


def _write(op: ops.CacheWrite, run: Run, k: Lazy, v: Lazy, *places: Any) -> list[Tensor]:
    cache.write(cache_in(run.state, op.cache), op.layer, *unrotated(k), tensor_of(v), *places)
    return []


def _packed(
    k: Tensor, v: Tensor, size: int, dtype: torch.dtype, bias: Tensor | None
) -> attention.Keys:
    k, v = k.to(dtype), v.to(dtype)
    if k.stride(0) != v.stride(0):
        k, v = k.contiguous(), v.contiguous()
    return attention.Keys(k, v, k.stride(0), size, k.stride(0), bias, 1)


def _attention(
    heads: int,
    dtype: torch.dtype,
    axis: str,
    run: Run,
    q: Tensor,
    k: Tensor,
    v: Tensor,
    bias: Tensor | None,
) -> list[Tensor]:
    def windows() -> list[Tensor]:
        """Each row's first row, and the rows of its step."""
        sizes = np.array(run.steps(axis, len(q)), np.int32)
        by_step = sizes.cumsum(dtype=np.int32) - sizes, sizes
        return [run.arrays.asarray(np.repeat(own, sizes)) for own in by_step]

    size, (firsts, counts) = q.shape[1] // heads, run.shared(("steps", axis), windows)
    keys = _packed(k, v, size, dtype, bias)
    return [attention.attend(q, None, keys, heads, size, firsts, counts, _WINDOW_TILE_ROWS)]


def _relative_attention(
    distances: attention.Distances, run: Run, q: Tensor, k: Tensor, v: Tensor, numbers: Tensor
) -> list[Tensor]:
    def windows() -> tuple[Tensor, Tensor]:
        """Each row's first row, and the rows of its window."""
        rising = (numbers[:, 0].diff(prepend=numbers[0]) != 0).cumsum(dim=0)
        firsts, ends = (
            torch.searchsorted(rising, rising, out_int32=True, right=right)
            for right in (False, True)
        )
        return firsts, ends - firsts

    heads, places = len(distances.bias), run.shared(("windows", numbers), windows)
    size = q.shape[1] // heads
    keys = _packed(k, v, size, distances.table.dtype, None)
    return [attention.attend(q, None, keys, heads, size, *places, _WINDOW_TILE_ROWS, 1, distances)]
