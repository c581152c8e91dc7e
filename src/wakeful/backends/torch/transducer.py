"""Greedy transducer decoding. The windows move in lockstep, and the host only asks, now and
then, how far the last of them has to go."""

from math import ceil

import numpy as np
import torch
from torch import Tensor

from wakeful.backends.torch.replay import Tensors, loaded_replay
from wakeful.backends.torch.run import Run
from wakeful.backends.torch.shapes import padded, power_of_two
from wakeful.backends.torch.weights import DeviceWeights
from wakeful.graph import ops
from wakeful.graph.structure import window_slices

_ROUNDS = 8  # in one launch
_MIN_ROWS = 512
_NEVER = 2**31 - 1


def lstm_cell(gates: Tensor, cell: Tensor) -> tuple[Tensor, Tensor]:
    admit, keep, _, emit = gates.sigmoid().chunk(4, dim=-1)
    cell = torch.addcmul(keep * cell, admit, gates.chunk(4, dim=-1)[2].tanh())
    return emit * cell.tanh(), cell


class TorchTransducer:
    def __init__(self, op: ops.Transducer, weights: DeviceWeights) -> None:
        self._op, self._embedding = op, weights.tensor(op.embedding)
        self._layers = [weights.matmul(layer) for layer in op.lstm]
        self._projector, self._joint = weights.matmul(op.projector), weights.matmul(op.joint)
        self._durations = torch.tensor(op.durations, device=weights.device)

    def __call__(
        self, run: Run, x: Tensor, windows: Tensor, bias: Tensor, guides: Tensor, bonuses: Tensor
    ) -> list[Tensor]:
        op, rows = self._op, len(x)
        bounds = [(own.start, own.stop) for own in window_slices(run.arrays.to_numpy(windows))]
        bounds += [(0, 0)] * (power_of_two(len(bounds)) - len(bounds))
        spans = np.array(bounds, np.int64).T
        left = int((spans[1] - spans[0]).max(initial=0))
        state = self._start(padded(x, max(_MIN_ROWS, power_of_two(rows + 1))), spans, run)
        state["bias"] = bias
        if len(guides):  # the added ones hold on no row
            count = power_of_two(len(guides) + 1)
            state["guides"] = padded(guides, count).long()
            state["guides"][len(guides) :, :2] = _NEVER
            state["bonuses"] = padded(bonuses, count)
        assert run.scratch
        key = self, *(tensor.shape for tensor in state.values())
        replay = loaded_replay(run.scratch, run.arrays, key, state, self._rounds)
        while left > 0:
            least_rounds = left / max(1, *op.durations)
            left = int(replay.fetched(ceil(least_rounds / _ROUNDS))["left"][-1, 0])
        emitted = replay.inputs["emitted"].view(-1, op.max_symbols, 3)[:rows]
        tokens, durations, logprobs = emitted.clone().unbind(dim=2)
        return [tokens - 1, durations, logprobs]

    def _start(self, x: Tensor, spans: np.ndarray, run: Run) -> Tensors:
        """Each window's row, end, last token, symbols on this row, first guide that has been
        neither taken nor passed, and whether the token is new to the predictor. Its memory is
        `[layers, hidden and cell, windows, width]`."""
        op, count = self._op, spans.shape[1]
        cursors = np.vstack([spans, np.repeat([[op.blank], [0], [0], [1]], count, axis=1)])
        return {
            "x": x,
            "cursors": run.arrays.asarray(cursors),
            "memory": run.arrays.zeros((len(op.lstm), 2, count, x.shape[1]), torch.float32),
            "emitted": run.arrays.zeros((len(x) * op.max_symbols, 3), torch.float32),
        }

    def _rounds(self, state: Tensors) -> Tensors:
        x, (row, end, token, *_, is_new) = state["x"], state["cursors"]
        for _ in range(_ROUNDS):
            below = self._embedding.index_select(0, token)
            for layer, (hidden, cell) in zip(self._layers, state["memory"], strict=True):
                self._advance_cell(layer(torch.cat([below, hidden], dim=1)), is_new, hidden, cell)
                below = hidden
            joined = x.index_select(0, row.clamp(max=len(x) - 1)) + self._projector(below)
            self._emit(self._joint(joined.relu_()), state)
        return {"left": (end - row).amax(dim=0, keepdim=True).int()}

    def _advance_cell(self, gates: Tensor, is_new: Tensor, hidden: Tensor, cell: Tensor) -> None:
        for old, new in zip((hidden, cell), lstm_cell(gates.float(), cell), strict=True):
            torch.where(is_new[:, None].bool(), new, old, out=old)

    def _emit(self, scores: Tensor, state: Tensors) -> None:
        """Moves the cursors on. A window that emits nothing writes to the last place, which is
        padding."""
        op, emitted, (row, end, _, symbols, guide, _) = self._op, state["emitted"], state["cursors"]
        logits, steps = scores.float().split([state["bias"].shape[1], len(op.durations)], dim=1)
        best, token = (logits + state["bias"]).max(dim=1)
        if "guides" in state:
            token, guide = _guided(state, row, guide, logits, best, token)
        logprob = logits.log_softmax(dim=1).gather(1, token[:, None])[:, 0]
        duration = self._durations[steps.argmax(dim=1)]
        is_new = (token != op.blank) & (row < end)
        place = torch.where(is_new, symbols.add(row, alpha=op.max_symbols), len(emitted) - 1)
        emitted.index_copy_(0, place, torch.stack([token + 1, duration, logprob], dim=1))
        stays = is_new & (duration == 0) & (symbols < op.max_symbols - 1)
        row, symbols = torch.where(stays, row, row + duration.clamp(min=1)), (symbols + 1) * stays
        state["cursors"].copy_(torch.stack([row, end, token, symbols, guide, is_new]))


def _guided(
    state: Tensors, row: Tensor, guide: Tensor, logits: Tensor, best: Tensor, token: Tensor
) -> tuple[Tensor, Tensor]:
    """The token, once the guide that holds on its row has had its bonus, and the next guide."""
    firsts, ends, tokens = state["guides"].unbind(dim=1)
    numbers = torch.arange(len(ends), device=row.device)
    guide = ((numbers >= guide[:, None]) & (ends > row[:, None])).int().argmax(dim=1)
    holds, wanted = firsts[guide] <= row, tokens[guide]
    boosted = logits.gather(1, wanted[:, None])[:, 0] + state["bonuses"][guide, 0]
    token = torch.where(holds & (boosted > best), wanted, token)
    return token, guide + (holds & (token == wanted))
