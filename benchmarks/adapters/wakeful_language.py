"""Wakeful's language models."""

from collections.abc import Iterator

import wakeful
from benchmarks.adapters import Generate, Settings
from benchmarks.adapters.wakeful import export_variables


def load(model: str, threads: int, context: int, settings: Settings) -> Generate:
    language_model = wakeful.LanguageModel(
        model, threads=threads, context_length=context, **export_variables(settings)
    )

    def generate(tokens: list[int], count: int) -> Iterator[int]:
        yield from (reply := language_model.generate(tokens, count, ignore_eos=True))
        if reply.cached_tokens:
            raise RuntimeError("part of the prompt was cached, so this was no prefill")

    return generate
