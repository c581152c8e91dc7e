"""`TopTokens` on the device, with no shape that depends on a value."""

import math

import torch
from torch import Tensor
from torch.nn import functional

from wakeful.graph.ops import TopTokens
from wakeful.graph.selection import RANGES


def top_tokens(op: TopTokens, draws: bool, logits: Tensor, *inputs: Tensor) -> list[Tensor]:
    requests, sampling, bias_tokens, bias_values = inputs
    logits, candidates = logits.float().contiguous(), op.candidates
    rows, size = logits.shape
    if len(bias_tokens):
        numbers = torch.arange(len(bias_tokens), device=logits.device)
        owners = torch.searchsorted(requests[:, -1].contiguous(), numbers.int(), right=True)
        values = torch.where(owners < rows, bias_values[:, 0], 0)  # the rest is padding
        logits.view(-1).index_add_(0, owners.clamp(max=rows - 1) * size + bias_tokens[:, 0], values)
    tokens, bounds = torch.arange(size, device=logits.device), requests[:, : 2 * RANGES, None]
    is_inside = (tokens >= bounds[:, 0::2]) & (tokens < bounds[:, 1::2])
    scores = torch.where(is_inside, logits[:, None], -math.inf)  # [rows, ranges, tokens]
    padded = functional.pad(scores, (0, max(0, candidates - size)), value=-math.inf)
    best, ids = padded.topk(candidates)
    is_wanted = torch.arange(candidates, device=logits.device) < requests[:, -3, None, None]
    ids = torch.where(is_wanted & (best != -math.inf), ids, -1)
    masses = scores.logsumexp(dim=2)
    drawn, tempered = torch.full_like(ids[..., :1], -1), torch.full_like(masses, -math.inf)
    if draws:
        temperature, uniform = sampling[:, None].chunk(2, dim=2)
        does_draw = (temperature > 0) & (ids[..., :1] >= 0)
        # From the best score, so that a low temperature overflows nothing.
        peak = best[..., :1].amax(dim=1, keepdim=True)
        heated = (scores - peak) / temperature.clamp(min=1e-6)
        running = heated.softmax(dim=2).cumsum(dim=2)
        passed = (running <= uniform * running[..., -1:]).sum(dim=2, keepdim=True)
        drawn = torch.where(does_draw, passed.clamp(max=size - 1), -1)
        tempered = torch.where(does_draw[..., 0], heated.logsumexp(dim=2), -math.inf)
    ids, probe = torch.cat([ids, drawn], dim=2).flatten(1), requests[:, -2:-1].long()
    total, heated_total = (
        each.logsumexp(dim=1, keepdim=True).nan_to_num(math.nan, math.inf, 0)
        for each in (masses, tempered)
    )
    logprobs, probed = (
        torch.where(at >= 0, logits.gather(1, at.clamp(min=0)) - total, -math.inf)
        for at in (ids, probe)
    )
    return [ids, logprobs, torch.cat([masses - total, tempered - heated_total, probed], dim=1)]
