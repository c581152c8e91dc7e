"""A language model in transformers."""

from collections.abc import Iterator

import torch
from transformers import AutoModelForCausalLM

from benchmarks.adapters import Generate, Settings


def load(model: str, threads: int, context: int, settings: Settings) -> Generate:
    torch.set_num_threads(threads)
    network = AutoModelForCausalLM.from_pretrained(model, **settings)

    @torch.inference_mode()
    def generate(tokens: list[int], count: int) -> Iterator[int]:
        cache = None
        for _ in range(count):
            out = network(torch.tensor([tokens]), past_key_values=cache, logits_to_keep=1)
            tokens, cache = [int(out.logits[0, -1].argmax())], out.past_key_values
            yield from tokens

    return generate
