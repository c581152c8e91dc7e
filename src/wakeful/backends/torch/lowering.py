"""Each op that needs only its inputs, as a function of tensors."""

from collections.abc import Callable, Sequence
from functools import partial

import torch
from torch import Tensor
from torch.nn import functional

from wakeful.backends.torch.attention import fused_attention
from wakeful.backends.torch.transducer import lstm_cell
from wakeful.backends.torch.weights import DeviceWeights
from wakeful.formats import static
from wakeful.graph import ops
from wakeful.graph.structure import window_slices

TorchKernel = Callable[..., Sequence[Tensor]]

ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "none": lambda x: x,
    "gelu": functional.gelu,
    "relu": functional.relu,
    "silu": functional.silu,
}


def _embed(table: Tensor, tokens: Tensor, given: Tensor | None) -> list[Tensor]:
    if given is None:
        return [table.index_select(0, tokens[:, 0]).float()]
    return [torch.where(tokens < 0, given, table[tokens[:, 0]])]


def _linear(op: ops.Linear, weights: DeviceWeights) -> TorchKernel:
    matmul, widths = weights.matmul(*op.parts), [part.outputs for part in op.parts]

    def run(x: Tensor, *residuals: Tensor | None) -> list[Tensor]:
        parts = ACTIVATIONS[op.activation](matmul(x)).split(widths, dim=1)
        return [y if r is None else r.float() + y for y, r in zip(parts, residuals, strict=True)]

    return run


def _gated(gate: Tensor, up: Tensor) -> Tensor:
    return functional.silu(gate) * up


def _depthwise_conv(op: ops.DepthwiseConv, weights: DeviceWeights) -> TorchKernel:
    taps, bias = weights.taps(op.dense), weights.bias(op.dense)

    def run(x: Tensor, sources: Tensor) -> list[Tensor]:
        padded = functional.pad(x, (0, 0, 0, 1))  # which -1 reads
        mixed = (padded[sources] * taps).sum(dim=1)
        return [ACTIVATIONS[op.activation](mixed if bias is None else mixed + bias)]

    return run


def _short_conv(op: ops.ShortConv, weights: DeviceWeights) -> TorchKernel:
    taps, bias = weights.taps(op.dense), weights.bias(op.dense)

    def run(projected: Tensor, history: Tensor, earlier: Tensor, kept: Tensor) -> list[Tensor]:
        b, c, x = projected.float().chunk(3, dim=1)
        own = b * x
        sources = torch.cat([history, own])
        mixed = (sources[earlier] * taps[:-1]).sum(dim=1) + own * taps[-1]
        return [c * (mixed if bias is None else mixed + bias), sources[kept[:, 0]]]

    return run


def _lstm(op: ops.Lstm, weights: DeviceWeights) -> TorchKernel:
    recur = weights.matmul(op.recurrent)

    def run(gates: Tensor, state: Tensor) -> list[Tensor]:
        hidden, cell = state[0].chunk(2)
        rows = []
        for row in gates:
            hidden, cell = lstm_cell(row.float() + recur(hidden), cell)
            rows.append(hidden)
        found = torch.stack(rows)
        return [found.relu() if op.rectified else found, torch.cat([hidden, cell])[None]]

    return run


def _relative_attention(op: ops.RelativeAttention, weights: DeviceWeights) -> TorchKernel:
    def by_head(x: Tensor) -> Tensor:
        return torch.unflatten(x.to(weights.dtype), 1, (op.heads, -1)).transpose(0, 1)

    table, bias = by_head(weights.tensor(op.table)).mT, weights.tensor(op.bias).T[:, None]
    scale = table.shape[1] ** -0.5

    def attend(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        rows = q.shape[1]
        near = slice(op.max_rows - rows, op.max_rows + rows - 1)
        by_distance = (q * scale) @ table[:, :, near] + bias[:, :, near] * scale
        at = torch.arange(rows, device=q.device)
        mask = by_distance[:, at[:, None], at - at[:, None] + rows - 1]
        return fused_attention(q[None], k[None], v[None], mask[None])[0]

    def run(q: Tensor, k: Tensor, v: Tensor, windows: Tensor) -> list[Tensor]:
        slices = window_slices(windows.cpu().numpy())
        mixed = [attend(*(by_head(x[rows]) for x in (q, k, v))) for rows in slices]
        return [torch.cat(mixed, dim=1).transpose(0, 1).flatten(1)]

    return run


def _local_attention(op: ops.LocalAttention, *inputs: Tensor) -> list[Tensor]:
    q, k, v, past = (x.float() for x in inputs)
    own = torch.cat([k, v], dim=1)
    at = torch.arange(len(past) + len(q), device=q.device)
    back = at[len(past) :, None] - at
    parts = q, *torch.cat([past, own]).chunk(2, dim=1)
    q, k, v = (x.unflatten(1, (-1, op.head_size)).transpose(0, 1)[None] for x in parts)
    mask = (back >= 0) & (back < op.window)
    mixed = fused_attention(q, k, v, mask)[0]
    return [mixed.transpose(0, 1).flatten(1), own]


def _draw(table: Tensor, logits: Tensor, sampling: Tensor) -> list[Tensor]:
    logits, count = logits.float(), logits.shape[1]
    temperature, top_k, uniform = sampling.chunk(3, dim=1)
    ranked, order = logits.sort(dim=1, descending=True, stable=True)
    last = torch.where(top_k >= 1, top_k, count).clamp(max=count).long() - 1
    weights = ((logits - ranked[:, :1]) / temperature.clamp(min=1e-30)).exp()
    running = (weights * (logits >= ranked.gather(1, last))).cumsum(dim=1)
    drawn = (running <= uniform * running[:, -1:]).sum(dim=1, keepdim=True)
    codes = torch.where((temperature > 0) & (drawn < count), drawn, order[:, :1])
    return [codes, table[codes[:, 0]]]


def _static_linear(op: ops.StaticLinear, weights: DeviceWeights) -> TorchKernel:
    def lowered(part: ops.Dense) -> Callable[[Tensor], Tensor]:
        arrays = static.quantize(weights.source.read(part.weight))
        levels, gains, units = (
            torch.from_numpy(a).to(weights.device, torch.float32) for a in arrays
        )
        bias = weights.floats(part.bias) if part.bias else 0
        return lambda x: (x @ levels.T * gains).round() * units * op.step + bias

    parts = list(map(lowered, op.parts))
    return lambda x: [part(x.float()) for part in parts]


def lower(op: ops.Op, weights: DeviceWeights) -> TorchKernel:
    """A narrow value is widened by whatever sums it, so that the residual stream stays in f32."""
    limit = static.INPUT_LIMIT
    match op:
        case ops.Embed():
            return partial(_embed, weights.vocabulary(op.table).matrix)
        case ops.AddPositions():
            table = weights.floats(op.table)
            return lambda x, positions: [x + table.index_select(0, positions[:, 0])]
        case ops.Peaks():
            return lambda x: [x.unflatten(1, (op.groups, -1)).argmax(dim=2)]
        case ops.LayerNorm():
            gain, shift = weights.floats(op.weight), weights.floats(op.bias)
            return lambda x: [functional.layer_norm(x.float(), gain.shape, gain, shift, op.epsilon)]
        case ops.RmsNorm():
            gain, shape = weights.floats(op.weight), [-1, *op.weight.shape]
            return lambda x: [
                functional.rms_norm(
                    x.float().unflatten(1, shape), shape[1:], gain, op.epsilon
                ).flatten(1)
            ]
        case ops.Magnitude():
            return lambda x: [torch.hypot(*x.float().chunk(2, dim=1)) ** (1 + op.squared)]
        case ops.Linear():
            return _linear(op, weights)
        case ops.GatedLinear():
            if op.sigmoid:
                matmul = weights.matmul(op.up, op.gate)
                return lambda x: [functional.glu(matmul(x), dim=1)]
            matmul = weights.matmul(op.gate, op.up)
            return lambda x: [_gated(*matmul(x).chunk(2, dim=1))]
        case ops.ShortConv():
            return _short_conv(op, weights)
        case ops.Lstm():
            return _lstm(op, weights)
        case ops.DepthwiseConv():
            return _depthwise_conv(op, weights)
        case ops.RelativeAttention():
            return _relative_attention(op, weights)
        case ops.LocalAttention():
            return partial(_local_attention, op)
        case ops.Draw():
            return partial(_draw, weights.floats(op.table))
        case ops.Logits():
            logits = weights.vocabulary(op.table)
            return lambda x: [logits(x)]
        case ops.Quantize():
            return lambda x: [(x.float() / op.step).round().clamp(-limit, limit)]
        case ops.StaticLinear():
            return _static_linear(op, weights)
        case ops.OutlierLinear():
            matmul, bound = weights.matmul(*map(ops.Dense, op.parts)), op.step * limit
            widths = [part.shape[0] for part in op.parts]
            return lambda x: matmul(x - x.clamp(-bound, bound)).split(widths, dim=1)
        case ops.Join():
            return lambda a, b: [_gated(a, b) if op.gated else a.float() + b]
    raise TypeError(f"{type(op).__name__} needs more than its inputs")
