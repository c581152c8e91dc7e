"""A transducer's round in a third of the kernels. It takes as long for one window as for many."""

import triton
import triton.language as tl
from torch import Tensor

from wakeful.backends.torch.replay import Tensors
from wakeful.backends.torch.shapes import power_of_two
from wakeful.backends.torch.transducer import TorchTransducer

_MAX_TOKENS = 1 << 15  # whose scores a program can hold at once


@triton.jit(do_not_specialize=["is_new"])
def _advance_cell(
    gates: tl.tensor,
    stride: tl.tensor,
    is_new: tl.tensor,
    hidden: tl.tensor,
    cell: tl.tensor,
    width: tl.tensor,
    block: tl.constexpr,
) -> None:
    window, at = tl.program_id(0), tl.arange(0, block)
    moves = (at < width) & (tl.load(is_new + window + 0 * at) != 0)
    own, places = gates + window * stride + at, window * width + at
    admit = tl.sigmoid(tl.load(own, moves, 0.0).to(tl.float32))
    keep = tl.sigmoid(tl.load(own + width, moves, 0.0).to(tl.float32))
    candidate = _tanh(tl.load(own + 2 * width, moves, 0.0).to(tl.float32))
    emit = tl.sigmoid(tl.load(own + 3 * width, moves, 0.0).to(tl.float32))
    advanced = keep * tl.load(cell + places, moves, 0.0) + admit * candidate
    tl.store(cell + places, advanced, moves)
    tl.store(hidden + places, emit * _tanh(advanced), moves)


@triton.jit
def _tanh(x: tl.tensor) -> tl.tensor:
    return 2 * tl.sigmoid(2 * x) - 1


@triton.jit(do_not_specialize=["windows"])
def _emit(
    scores: tl.tensor,
    stride: tl.tensor,
    bias: tl.tensor,
    durations: tl.tensor,
    cursors: tl.tensor,
    windows: tl.tensor,
    emitted: tl.tensor,
    size: tl.constexpr,
    choices: tl.constexpr,
    blank: tl.constexpr,
    max_symbols: tl.constexpr,
    block: tl.constexpr,
) -> None:
    own, cursor = scores + tl.program_id(0) * stride, cursors + tl.program_id(0)
    row, end, symbols = tl.load(cursor), tl.load(cursor + windows), tl.load(cursor + 3 * windows)
    at, choice = tl.arange(0, block), tl.arange(0, 64)
    logits = tl.load(own + at, at < size, -float("inf")).to(tl.float32)
    steps = tl.load(own + size + choice, choice < choices, -float("inf")).to(tl.float32)
    token = tl.minimum(tl.argmax(logits + tl.load(bias + at, at < size, 0.0), 0), size - 1)
    duration = tl.load(durations + tl.minimum(tl.argmax(steps, 0), choices - 1))
    peak = tl.max(logits)
    logprob = tl.load(own + token).to(tl.float32) - peak - tl.log(tl.sum(tl.exp(logits - peak)))
    is_new = (token != blank) & (row < end)
    if is_new:
        place = emitted + 3 * (row * max_symbols + symbols)
        tl.store(place, token + 1)
        tl.store(place + 1, duration)
        tl.store(place + 2, logprob)
    stays = is_new & (duration == 0) & (symbols < max_symbols - 1)
    tl.store(cursor, tl.where(stays, row, row + tl.maximum(duration, 1)))
    tl.store(cursor + 2 * windows, token)
    tl.store(cursor + 3 * windows, tl.where(stays, symbols + 1, 0))
    tl.store(cursor + 5 * windows, is_new)


class FusedTransducer(TorchTransducer):
    def _advance_cell(self, gates: Tensor, is_new: Tensor, hidden: Tensor, cell: Tensor) -> None:
        width = hidden.shape[1]
        _advance_cell[(len(gates),)](
            gates, gates.stride(0), is_new, hidden, cell, width, power_of_two(width)
        )

    def _emit(self, scores: Tensor, state: Tensors) -> None:
        op, size = self._op, state["bias"].shape[1]
        if "guides" in state or size > _MAX_TOKENS:
            super()._emit(scores, state)
            return
        _emit[(len(scores),)](
            *(scores, scores.stride(0), state["bias"], self._durations, state["cursors"]),
            *(len(scores), state["emitted"], size, len(op.durations), op.blank, op.max_symbols),
            power_of_two(size),
            num_warps=16,
        )
