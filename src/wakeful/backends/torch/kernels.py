"""Every op in PyTorch's own functions, which any of its devices can run."""

from collections.abc import Hashable
from functools import partial
from itertools import accumulate
from typing import Any

import numpy as np
import torch
from torch import Tensor

from wakeful.backends.torch import lowering
from wakeful.backends.torch.attention import fused_attention
from wakeful.backends.torch.run import Kernel, Run, cache_in
from wakeful.backends.torch.seating import Seated, seat
from wakeful.backends.torch.selection import top_tokens
from wakeful.backends.torch.shapes import Attending, seating_name
from wakeful.backends.torch.transducer import TorchTransducer
from wakeful.backends.torch.weights import DeviceWeights
from wakeful.graph import ops
from wakeful.graph.structure import Arrays, Graph, Node, Value


class Kernels:
    def max_replayed_rows(self, segment: Graph) -> float:
        """A longer prompt is quicker unpadded, since its attention then needs no mask. An encoder
        is never replayed: its attention reads the windows' lengths on the host."""
        return 64 if has_op(segment, ops.TopTokens) else 0

    def seat(self, attending: Attending) -> tuple[Hashable, Arrays]:
        return seat(attending)

    def tensor(self, value: Any) -> Tensor:
        """What a kernel has given."""
        assert isinstance(value, Tensor)
        return value

    def lower(self, node: Node, weights: DeviceWeights) -> Kernel:
        match op := node.op:
            case ops.Conv1d():
                return _conv1d(op, axis_of(node.inputs[0]), weights)
            case ops.TakeRows():
                return partial(_take_rows, axis_of(node.inputs[0]), axis_of(node.inputs[1]))
            case ops.Attention():
                return partial(_attention, op.heads, weights.dtype, axis_of(node.inputs[0]))
            case ops.Rope():
                return lambda run, x, table: [rope(run, x, table, weights.dtype)]
            case ops.Transducer():
                return TorchTransducer(op, weights)
            case ops.TopTokens():
                logits = weights.vocabulary(op.table)
                return lambda run, x, *rest: top_tokens(op, run.shape.draws, logits(x), *rest)
            case ops.CacheWrite():
                return partial(_write_cache, op)
            case ops.CacheOp():
                return partial(_read_cache, op, seating_name(node))
        function = lowering.lower(op, weights)
        return lambda _, *given: function(*given)


def has_op(segment: Graph, kind: type) -> bool:
    return any(isinstance(node.op, kind) for node in segment.nodes)


def axis_of(value: Value | None) -> str:
    assert value
    return value.axis


def _conv1d(op: ops.Conv1d, axis: str, weights: DeviceWeights) -> Kernel:
    """As a matmul, since cuDNN rounds an f32 convolution's operands to TF32."""
    matmul, taps = weights.matmul(op.dense), op.dense.weight.shape[2]

    def convolve(run: Run, x: Tensor) -> list[Tensor]:
        x, sizes = x.to(weights.dtype), run.steps(axis, len(x))
        if op.padding:
            zeros = x.new_zeros((op.padding, x.shape[1]))
            x = torch.cat([zeros, *(part for own in x.split(sizes) for part in (own, zeros))])
        patches = x.reshape(-1).unfold(0, taps * x.shape[1], x.shape[1])
        if len(sizes) == 1:
            patches = patches[:: op.stride]
        else:
            starts = accumulate((size + op.padding for size in sizes), initial=0)
            firsts = [
                start + op.stride * np.arange(op.output_rows(size))
                for start, size in zip(starts, sizes, strict=False)
            ]
            patches = patches[run.arrays.asarray(np.concatenate(firsts))]
        return [lowering.ACTIVATIONS[op.activation](matmul(patches))]

    return convolve


def _take_rows(source: str, target: str, run: Run, x: Tensor, indices: Tensor) -> list[Tensor]:
    indices = indices[:, 0]
    if run.sizes:
        starts = np.cumsum([0, *run.sizes[source][:-1]])
        indices = indices + run.arrays.asarray(np.repeat(starts, run.sizes[target]))
    return [x.index_select(0, indices)]


def _attention(
    heads: int, dtype: torch.dtype, axis: str, run: Run, *given: Tensor | None
) -> list[Tensor]:
    def attend(q: Tensor, k: Tensor, v: Tensor, bias: Tensor | None = None) -> Tensor:
        q, k, v = (x.unflatten(1, (heads, -1)).transpose(0, 1)[None] for x in (q, k, v))
        mask = None if bias is None else bias.reshape(1, 1, 1, -1).clone()  # so that it is aligned
        return fused_attention(q, k, v, mask)[0].transpose(0, 1).flatten(1)

    by_step = (x.to(dtype).split(run.steps(axis, len(x))) for x in given if x is not None)
    return [torch.cat([attend(*own) for own in zip(*by_step, strict=True)])]


def rope(run: Run, x: Tensor, table: Tensor, dtype: torch.dtype) -> Tensor:
    """As one product, and not seven kernels. The layers share its matrices."""

    def rotations() -> Tensor:
        cos, sin = torch.diag_embed(table.to(dtype).unflatten(1, (2, -1))).unbind(dim=1)
        return torch.cat([torch.cat([cos, sin], dim=2), torch.cat([-sin, cos], dim=2)], dim=1)

    by_head = x.to(dtype).unflatten(1, (-1, table.shape[1]))
    return torch.matmul(by_head, run.shared(("rotations", table), rotations)).flatten(1)


def _write_cache(op: ops.CacheWrite, run: Run, *given: Any) -> list[Tensor]:
    cache_in(run.state, op.cache).write(op.layer, *given)
    return []


def _read_cache(
    op: ops.CacheOp, name: str, run: Run, q: Tensor, _slots: Tensor, counts: Tensor
) -> list[Tensor]:
    cache = cache_in(run.state, op.cache)

    def seated() -> Seated:
        places = run.inputs[f"{name} rows"], run.inputs[f"{name} seats"]
        return Seated(cache, dict(run.shape.seatings)[name], *places, counts)

    if isinstance(op, ops.AttentionWeights):
        return [run.shared(name, seated).weights(op.layer, op.heads, q)]
    return [run.shared(name, seated).attend(op.layer, q)]
