"""The inputs and outputs of `TopTokens` for one row of logits, and their layout as arrays."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

RANGES = 2
REQUEST_WIDTH = 2 * RANGES + 3  # the ranges' bounds, wanted, probe, the end of the row's biases
SUMMARY_WIDTH = 2 * RANGES + 1  # each range's mass, then its tempered mass, then the probe

_NO_TOKENS = np.zeros(0, np.int32)


@dataclass(slots=True)
class Query:
    bounds: tuple[int, int, int, int]  # two half-open ranges of token ids, in order
    wanted: int = 1  # candidates per range
    banned: NDArray[np.int32] = field(default_factory=lambda: _NO_TOKENS)
    probe: int = -1  # a token whose log-probability is wanted whatever its rank
    temperature: float = 0.0  # above zero, one token is also drawn from each range
    uniform: float = 0.0  # in [0, 1): decides the draw


class Candidate(NamedTuple):
    logprob: float
    token: int


@dataclass(slots=True)
class Answer:
    """One row's result. Log-probabilities are untempered, and relative to both ranges together."""

    ids: list[int]  # per range: its candidates, best first, then its draw; -1 where there is none
    logprobs: list[float]
    summary: list[float]

    def best(self, part: int, count: int = 1) -> list[Candidate]:
        start = part * len(self.ids) // RANGES
        found = range(start, start + count)
        return [Candidate(self.logprobs[at], self.ids[at]) for at in found if self.ids[at] >= 0]

    def drawn(self, part: int) -> Candidate:
        at = (part + 1) * len(self.ids) // RANGES - 1
        return Candidate(self.logprobs[at], self.ids[at])

    def mass(self, part: int) -> float:
        """The log of the total probability of a range's tokens."""
        return self.summary[part]

    def tempered_mass(self, part: int) -> float:
        return self.summary[RANGES + part]

    @property
    def probed(self) -> float:
        return self.summary[2 * RANGES]


def query_inputs(queries: Sequence[Query]) -> dict[str, NDArray[Any]]:
    requests, bias_end = [], 0
    for query in queries:
        bias_end += len(query.banned)
        requests.append((*query.bounds, query.wanted, query.probe, bias_end))
    return {
        "requests": np.array(requests, np.int32),
        "sampling": np.array([(q.temperature, q.uniform) for q in queries], np.float32),
        "bias_tokens": np.concatenate([_NO_TOKENS, *(query.banned for query in queries)]),
        "bias_values": np.full(bias_end, -np.inf, np.float32),
    }


def read_answers(outputs: Mapping[str, NDArray[Any]]) -> list[Answer]:
    columns = (outputs[name].tolist() for name in ("ids", "logprobs", "summary"))
    return [Answer(*row) for row in zip(*columns, strict=True)]


def _log_sum_exp(x: NDArray[Any]) -> float:
    peak = x.max(initial=-np.inf)
    return float(peak + np.log(np.exp(x - peak).sum())) if peak > -np.inf else -np.inf


def select(
    candidates: int, logits: NDArray[Any], request: NDArray[Any], sampling: NDArray[Any]
) -> list[NDArray[Any]]:
    """One row of `TopTokens`, from logits that already hold their biases."""
    *bounds, wanted, probe, _ = request
    temperature, uniform = map(float, sampling)
    ids = np.full((RANGES, candidates + 1), -1)
    summary = np.full(SUMMARY_WIDTH, -np.inf)
    for part, (begin, end) in enumerate(zip(bounds[::2], bounds[1::2], strict=True)):
        scores = logits[begin:end]
        best = np.argsort(-scores, kind="stable")[: min(wanted, (scores > -np.inf).sum())]
        ids[part, : len(best)] = begin + best
        summary[part] = _log_sum_exp(scores)
        if temperature > 0 and len(best):
            summary[RANGES + part] = _log_sum_exp(scores / temperature)
            cumulative = np.exp(scores / temperature - summary[RANGES + part]).cumsum()
            ids[part, -1] = begin + np.searchsorted(cumulative, uniform * cumulative[-1], "right")
    total, tempered = (
        np.nan_to_num(_log_sum_exp(summary[at : at + RANGES]), neginf=0) for at in (0, RANGES)
    )
    summary[-1] = logits[probe] if probe >= 0 else -np.inf
    summary -= [total] * RANGES + [tempered] * RANGES + [total]
    return [ids.ravel(), np.where(ids >= 0, logits[ids] - total, -np.inf).ravel(), summary]
