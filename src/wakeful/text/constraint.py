"""Keeps a reply within a grammar, by llguidance."""

from collections.abc import Collection, Sequence

import numpy as np
from llguidance import LLMatcher, LLTokenizer
from numpy.typing import NDArray

from wakeful.errors import ModelError, OptionError
from wakeful.text.schemas import LIMITS


class GrammarCompiler:
    """Holds the tokenizer's trie, which takes about half a second to build."""

    def __init__(self, tokenizer_json: str, vocabulary: int, end_tokens: Collection[int]) -> None:
        self._vocabulary = vocabulary
        if not end_tokens:
            raise ModelError("this model names no end token, so a constrained reply could not end")
        try:
            self._trie = LLTokenizer(tokenizer_json, eos_token=sorted(end_tokens))
        except ValueError as error:
            raise ModelError(f"this model's tokenizer cannot be constrained: {error}") from error

    def special_token(self, text: str) -> int | None:
        """The token that a grammar must name by its id, since no literal matches it."""
        tokens = self._trie.tokenize_str(text, parse_special=True)
        return tokens[0] if len(tokens) == 1 and self._trie.is_special_token(tokens[0]) else None

    def compile(self, grammar: str, literals: str) -> "Constraint":
        """Forced text goes through the tokenizer. If that would change the `literals`, by finding
        a control token in them or by normalising them, each token is chosen under its mask."""
        tokens = self._trie.tokenize_str(literals)
        is_changed = self._trie.decode_bytes(tokens) != literals.encode()
        if is_changed or any(map(self._trie.is_special_token, tokens)):
            grammar = '%llguidance {"no_forcing": true}\n' + grammar
        matcher = LLMatcher(self._trie, grammar, log_level=0, limits=LIMITS)
        constraint = Constraint(matcher, self._vocabulary)
        constraint.banned()  # so that a grammar which allows nothing is refused before any work
        return constraint


class Constraint:
    """Says which tokens may come next."""

    def __init__(self, matcher: LLMatcher, vocabulary: int) -> None:
        self._matcher, self._vocabulary = matcher, vocabulary

    def _check(self) -> None:
        if self._matcher.is_error():
            cause = self._matcher.get_error().splitlines()[0][:300]
            if cause.startswith("NoExtension"):
                cause = "no JSON fits it"
            raise OptionError(f"the schema cannot be enforced: {cause}")

    @property
    def is_complete(self) -> bool:
        """Whether only the end can follow."""
        return self._matcher.is_stopped()

    def banned(self) -> NDArray[np.int32]:
        """The sorted ids of the tokens that may not come next."""
        allowed = np.frombuffer(self._matcher.compute_logit_bias(), np.uint8)[: self._vocabulary]
        self._check()
        padding = np.arange(len(allowed), self._vocabulary)  # rows that no token has
        return np.concatenate([np.flatnonzero(allowed == 0), padding], dtype=np.int32)

    def advance(self, tokens: Sequence[int]) -> list[int]:
        """Take these tokens, and then any that have to follow them, which are returned."""
        self._matcher.consume_tokens(list(tokens))
        forced = self._matcher.compute_ff_tokens()
        if forced:
            self._matcher.consume_tokens(forced)
        self._check()
        return forced

    def copy(self) -> "Constraint":
        return Constraint(self._matcher.deep_copy(), self._vocabulary)
