"""Greedy transducer decoding. The windows move in lockstep, with one copy to the host a round."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from wakeful.backends.torch.weights import DeviceWeights
from wakeful.graph import ops
from wakeful.graph.structure import window_slices


@dataclass
class _Cursor:
    window: int
    row: int
    end: int
    token: int  # the last that was chosen
    symbols: int = 0  # emitted on this row
    guide: int = 0  # the first that has been neither taken nor passed

    def open_guide(self, guides: list[list[int]]) -> int:
        """The guide that holds on this row, or -1."""
        while self.guide < len(guides) and guides[self.guide][1] <= self.row:
            self.guide += 1
        return self.guide if self.guide < len(guides) and guides[self.guide][0] <= self.row else -1


def lstm_cell(gates: Tensor, cell: Tensor) -> tuple[Tensor, Tensor]:
    admit, keep, candidate, emit = gates.chunk(4, dim=-1)
    cell = keep.sigmoid() * cell + admit.sigmoid() * candidate.tanh()
    return emit.sigmoid() * cell.tanh(), cell


class TorchTransducer:
    def __init__(self, op: ops.Transducer, weights: DeviceWeights) -> None:
        self._op, self._embedding = op, weights.table(op.embedding)
        self._layers = [weights.matmul(layer) for layer in op.lstm]
        self._projector, self._joint = weights.matmul(op.projector), weights.matmul(op.joint)

    def __call__(
        self, x: Tensor, windows: Tensor, bias: Tensor, guides: Tensor, bonuses: Tensor
    ) -> list[Tensor]:
        op, spans = self._op, guides.tolist()
        tokens = np.full((len(x), op.max_symbols), -1, np.int32)
        durations, logprobs = np.zeros_like(tokens), np.zeros(tokens.shape, np.float32)
        slices = window_slices(windows.cpu().numpy())
        fed = cursors = [_Cursor(at, s.start, s.stop, op.blank) for at, s in enumerate(slices)]
        state = x.new_zeros((len(op.lstm), 2, len(slices), x.shape[1]), dtype=torch.float32)
        predictions = torch.zeros_like(state[0, 0])
        # The last of each stands for no guide, and never wins.
        wanted = torch.cat([guides[:, 2], guides.new_zeros(1)]).long()
        bonuses = torch.cat([bonuses[:, 0], bonuses.new_full((1,), -torch.inf)])
        while cursors:
            if fed:
                predictions[[at.window for at in fed]] = self._predict(fed, state)
            joined = x[[at.row for at in cursors]] + predictions[[at.window for at in cursors]]
            opened, fed = [at.open_guide(spans) for at in cursors], []
            chosen = self._choose(joined, bias, wanted[opened, None], bonuses[opened, None])
            for at, guide, (token, step, logprob) in zip(cursors, opened, chosen, strict=True):
                at.token, duration = int(token), op.durations[int(step)]
                at.guide += guide >= 0 and at.token == spans[guide][2]
                if at.token != op.blank:
                    place = at.row, at.symbols
                    tokens[place], durations[place], logprobs[place] = at.token, duration, logprob
                    at.symbols += 1
                    fed.append(at)
                if duration or at.token == op.blank or at.symbols == op.max_symbols:
                    at.row, at.symbols = at.row + max(duration, 1), 0
            cursors = [at for at in cursors if at.row < at.end]
        return [torch.from_numpy(array).to(x.device) for array in (tokens, durations, logprobs)]

    def _predict(self, fed: list[_Cursor], state: Tensor) -> Tensor:
        """Advances `state`, which is `[layers, hidden and cell, windows, width]`."""
        windows = [at.window for at in fed]
        below = self._embedding[[at.token for at in fed]].float()
        for layer, (hidden, cell) in zip(self._layers, state, strict=True):
            gates = layer(torch.cat([below, hidden[windows]], dim=1)).float()
            below, cell[windows] = lstm_cell(gates, cell[windows])
            hidden[windows] = below
        return self._projector(below).float()

    def _choose(self, x: Tensor, bias: Tensor, wanted: Tensor, bonus: Tensor) -> list[list[float]]:
        """Each row's token, the index of its duration, and the token's log-probability."""
        sizes = [bias.shape[1], len(self._op.durations)]
        logits, steps = self._joint(x.relu()).float().split(sizes, dim=1)
        best, token = (logits + bias).max(dim=1, keepdim=True)
        token = torch.where(logits.gather(1, wanted) + bonus > best, wanted, token)
        logprob = logits.log_softmax(dim=1).gather(1, token)
        return torch.cat([token, steps.argmax(dim=1, keepdim=True), logprob], dim=1).tolist()
