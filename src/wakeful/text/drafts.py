"""Drafts for speculative decoding. One step verifies a draft, so a wrong one costs only time."""

from collections.abc import Sequence

from wakeful.text.batcher import Batcher
from wakeful.text.jobs import Drafter, Generation
from wakeful.text.sampling import Sampler

_NGRAM_SIZES = (4, 3, 2)


class PromptLookup:
    """Proposes what followed the latest earlier occurrence of the last few tokens."""

    def __init__(self) -> None:
        self._ends: dict[tuple[int, ...], int] = {}
        self._indexed = 0

    def __call__(self, tokens: Sequence[int], count: int) -> list[int]:
        for end in range(self._indexed, len(tokens)):
            self._ends |= {tuple(tokens[end - n : end]): end for n in _NGRAM_SIZES if n <= end}
        self._indexed = len(tokens)
        for size in _NGRAM_SIZES:
            if (found := self._ends.get(tuple(tokens[-size:]))) is not None:
                return list(tokens[found : found + count])
        return []


def model_drafter(draft: Batcher, vocabulary: int) -> Drafter:
    """Proposes a smaller model's greedy tokens. Its own prefix cache keeps each call short."""
    model = draft.engine.model

    def propose(tokens: Sequence[int], count: int) -> list[int]:
        # The two vocabularies may be padded to different sizes.
        if len(tokens) + count > model.context or max(tokens) >= model.vocabulary:
            return []
        job = Generation(tokens, len(tokens) + count, Sampler(), end_tokens=())
        return [min(token, vocabulary - 1) for token in draft.results(job)]

    return propose
