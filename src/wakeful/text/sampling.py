"""How the next token is chosen from its scores."""

import secrets
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any

import numpy as np

from wakeful.errors import ModelError
from wakeful.models.language.decoder import MAX_CANDIDATES
from wakeful.text.options import ChatOptions
from wakeful.text.steps import Scores

_RECOMMENDABLE = "temperature", "top_k", "top_p", "min_p", "repetition_penalty"


@dataclass(frozen=True)
class Sampler:
    """Chooses tokens. Its filters apply in the order of the fields, as in transformers."""

    repetition_penalty: float = 1.0
    frequency_penalty: float = 0.0  # these two count only the reply's own tokens, as OpenAI's do
    presence_penalty: float = 0.0
    temperature: float = 0.0
    top_k: int = 0
    top_p: float = 1.0
    min_p: float = 0.0
    seed: int = 0

    @classmethod
    def from_options(cls, options: ChatOptions, generation_config: Mapping[str, Any]) -> "Sampler":
        """An option that is None takes the checkpoint's recommendation, or else its default."""
        config = {"temperature": 1, **generation_config}
        if not config.get("do_sample"):
            config["temperature"] = 0
        advice: dict[str, Any] = {
            name: config.get(name) for name in _RECOMMENDABLE if getattr(options, name) is None
        }
        options = replace(options, **advice)  # which checks it
        values = {own.name: getattr(options, own.name) for own in fields(cls)}
        chosen = {name: value for name, value in values.items() if value is not None}
        return cls(**{"seed": secrets.randbits(64), **chosen})

    @property
    def candidates(self) -> int:
        """How many of the best tokens decide the choice, or 0 if all logits are needed."""
        wanted = self.top_k if self.temperature else 1
        penalises = self.repetition_penalty != 1 or self.frequency_penalty or self.presence_penalty
        return wanted if wanted <= MAX_CANDIDATES and not penalises else 0

    def choose(self, scores: Scores, earlier: Sequence[int], prompt_length: int = 0) -> int:
        """Choose a token. A draw depends on the seed and position, not on drafts or batches."""
        ids, logits = scores
        if not np.isfinite(logits.max()):
            raise ModelError(
                "the model's scores overflowed; its weights may be damaged, or on a GPU need bf16"
            )
        if self.repetition_penalty != 1:
            logits, penalty, seen = logits.copy(), self.repetition_penalty, np.array(earlier)
            logits[seen] *= np.where(logits[seen] < 0, penalty, 1 / penalty)
        if self.frequency_penalty or self.presence_penalty:
            said, counts = np.unique(np.array(earlier[prompt_length:], int), return_counts=True)
            logits = logits.copy()
            logits[said] -= counts * self.frequency_penalty + self.presence_penalty
        if not self.temperature:
            return int(logits.argmax() if ids is None else ids[0])
        if ids is None:
            ids = np.arange(len(logits), dtype=np.int32)
            if 0 < self.top_k < len(ids):
                ids = ids[logits >= np.partition(logits, -self.top_k)[-self.top_k]]
                logits = logits[ids]
        else:
            order = ids.argsort()
            ids, logits = ids[order], logits[order]
        with np.errstate(over="ignore"):
            weights = np.exp((logits - logits.max()).astype(np.float64) / self.temperature)
        floor = self.min_p
        if self.top_p < 1:
            ranked = np.sort(weights)[::-1]
            running = ranked.cumsum()
            floor = max(floor, ranked[np.searchsorted(running, self.top_p * running[-1])])
        running = np.where(weights >= floor, weights, 0).cumsum()
        uniform = np.random.default_rng([len(earlier), self.seed]).random()
        return int(ids[np.searchsorted(running, uniform * running[-1], side="right")])


@dataclass(frozen=True)
class LogprobRecorder(Sampler):
    """Greedy, and notes the log-probability of each choice among the likeliest tokens."""

    logprobs: list[float] = field(default_factory=list)

    @property
    def candidates(self) -> int:
        return MAX_CANDIDATES

    def choose(self, scores: Scores, earlier: Sequence[int], prompt_length: int = 0) -> int:
        token = super().choose(scores, earlier, prompt_length)
        self.logprobs.append(float(scores.logits.max() - np.logaddexp.reduce(scores.logits)))
        return token
