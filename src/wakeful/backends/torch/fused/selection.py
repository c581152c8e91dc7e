"""`TopTokens` in one kernel, for a step in which each row wants only its best tokens."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from wakeful.backends.torch.shapes import power_of_two
from wakeful.graph.selection import RANGES, REQUEST_WIDTH, SUMMARY_WIDTH

_TOKENS_AT_ONCE, _BIASES_AT_ONCE = 16384, 512


@triton.jit
def _best_and_mass(
    logits: tl.tensor, bounds: tl.tensor, size: tl.tensor, block: tl.constexpr
) -> tuple[tl.tensor, tl.tensor, tl.tensor]:
    """A range's best token or -1, its logit, and the logarithm of the sum of the exponentials."""
    low, high = tl.load(bounds), tl.load(bounds + 1)
    token, best, total = -1, -float("inf"), 0.0
    for number in range(low // block, tl.where(low < high, tl.cdiv(high, block), 0)):
        at = number * block + tl.arange(0, block)
        found = tl.load(logits + at, at < size, 0.0).to(tl.float32)
        found = tl.where((at >= low) & (at < high), found, -float("inf"))
        peak, place = tl.max(found, 0, return_indices=True)
        token = tl.where(peak > best, number * block + place, token)
        floor = tl.maximum(tl.maximum(best, peak), -1e30)
        total = total * tl.exp(best - floor) + tl.sum(tl.exp(found - floor))
        best = tl.maximum(best, peak)
    return token, best, best + tl.log(total)


@triton.jit
def _select(
    logits: tl.tensor,
    stride: tl.tensor,
    requests: tl.tensor,
    bias_tokens: tl.tensor,
    bias_values: tl.tensor,
    ids: tl.tensor,
    logprobs: tl.tensor,
    summary: tl.tensor,
    size: tl.tensor,
    request_width: tl.constexpr,
    summary_width: tl.constexpr,
    range_width: tl.constexpr,
    tokens_at_once: tl.constexpr,
    block: tl.constexpr,
) -> None:
    row, nothing = tl.program_id(0), -float("inf")
    own, request = logits + row.to(tl.int64) * stride, requests + row * request_width
    biases_end = tl.load(request + request_width - 1)
    for start in range(tl.load(request - 1, row > 0, 0), biases_end, block):
        number = start + tl.arange(0, block)
        biased = own + tl.load(bias_tokens + number, number < biases_end, 0)
        bias = tl.load(bias_values + number, number < biases_end, 0.0)
        tl.atomic_add(biased, bias.to(logits.dtype.element_ty), number < biases_end)
    tl.debug_barrier()
    first, first_best, first_mass = _best_and_mass(own, request, size, tokens_at_once)
    second, second_best, second_mass = _best_and_mass(own, request + 2, size, tokens_at_once)
    most = tl.maximum(tl.maximum(first_mass, second_mass), -1e30)
    total = most + tl.log(tl.exp(first_mass - most) + tl.exp(second_mass - most))
    total = tl.where(total == nothing, 0.0, total)
    probe = tl.load(request + request_width - 2)
    probed = tl.load(own + probe, probe >= 0, nothing).to(tl.float32)

    at = tl.arange(0, block)
    places, is_inside = row * 2 * range_width + at, at < 2 * range_width
    tl.store(
        ids + places, tl.where(at == 0, first, tl.where(at == range_width, second, -1)), is_inside
    )
    bests = tl.where(at == 0, first_best, tl.where(at == range_width, second_best, nothing))
    tl.store(logprobs + places, bests - total, is_inside)
    masses = tl.where(at == 0, first_mass, tl.where(at == 1, second_mass, nothing))
    masses = tl.where(at == summary_width - 1, probed, masses)
    tl.store(summary + row * summary_width + at, masses - total, at < summary_width)


def best_tokens(
    candidates: int, logits: Tensor, requests: Tensor, bias_tokens: Tensor, bias_values: Tensor
) -> list[Tensor]:
    """Adds the biases to `logits`."""
    rows, size = logits.shape
    ids = logits.new_empty((rows, RANGES * (candidates + 1)), dtype=torch.int32)
    logprobs = torch.empty_like(ids, dtype=torch.float32)
    summary = logprobs.new_empty((rows, SUMMARY_WIDTH))
    _select[(rows,)](
        *(logits, logits.stride(0), requests, bias_tokens, bias_values, ids, logprobs, summary),
        *(size, REQUEST_WIDTH, SUMMARY_WIDTH, candidates + 1),
        *(
            min(_TOKENS_AT_ONCE, power_of_two(size)),
            max(_BIASES_AT_ONCE, power_of_two(ids.shape[1])),
        ),
        num_warps=16,
    )
    return [ids, logprobs, summary]
