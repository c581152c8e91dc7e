"""A language model's greedy decoding in transformers."""

from functools import cached_property

import torch
from transformers import GenerationConfig, PreTrainedModel

from benchmarks.gpu.jobs import PROMPT_TOKENS, Job, Setup, decoding_job
from benchmarks.gpu.peer.compiling import (
    Work,
    causal_mask,
    compiled,
    graphed,
    static_cache,
    step_until,
)

_ALIGNMENT = 16  # of a mask's length, for the attention kernels


class _CompiledDecoding:
    def __init__(self, model: PreTrainedModel, tokens: int) -> None:
        self._model = model
        self._length = ((PROMPT_TOKENS + tokens) // _ALIGNMENT + 1) * _ALIGNMENT
        self._cache = static_cache(model.config.num_hidden_layers, self._length)
        with model.device:
            self._tokens = torch.zeros(1, self._length, dtype=torch.long)
            self._position = torch.zeros(1, dtype=torch.long)
            self._is_done = torch.zeros(1, dtype=torch.bool)  # as end tokens are ignored, never

    def __call__(self, prompt: list[int], count: int) -> list[int]:
        step = self._replay
        self._prefill(prompt)
        if count > 1:
            step_until(step, self._is_done, count - 1)
        return self._tokens[0, len(prompt) : len(prompt) + count].tolist()

    @cached_property
    def _replay(self) -> Work:
        self._prefill([0, 1])  # which makes the cache's tensors
        return graphed(compiled(self._step), self._model.device)

    def _prefill(self, prompt: list[int]) -> None:
        self._cache.reset()
        device = self._model.device
        self._feed(torch.tensor([prompt], device=device), torch.arange(len(prompt), device=device))

    def _step(self) -> None:
        self._feed(self._tokens[:, self._position], self._position.clone())

    def _feed(self, tokens: torch.Tensor, positions: torch.Tensor) -> None:
        logits = self._model(
            input_ids=tokens,
            attention_mask=causal_mask(positions, self._length),
            position_ids=positions[None],
            past_key_values=self._cache,
            use_cache=True,
            logits_to_keep=1,
        ).logits
        self._position.copy_(positions[-1:] + 1)
        self._tokens.index_copy_(1, self._position, logits.argmax(-1))


def decoding_jobs(model: PreTrainedModel, setup: Setup) -> list[Job]:
    model.generation_config = GenerationConfig(
        do_sample=False, pad_token_id=0, cache_implementation="static"
    )

    def generate(prompt: list[int], count: int) -> list[int]:
        given = torch.tensor([prompt], device=model.device)
        made = model.generate(given, attention_mask=torch.ones_like(given), max_new_tokens=count)
        return made[0, len(prompt) :].tolist()

    is_loop = setup.engine == "loop"
    return [decoding_job(setup, _CompiledDecoding(model, setup.tokens) if is_loop else generate)]
