"""Joins a pass over a live phrase to the words that are already committed."""

from collections.abc import Sequence
from itertools import accumulate

import numpy as np
from rapidfuzz.distance import Levenshtein

from wakeful.recognizers.parakeet.tokens import ParakeetTokens
from wakeful.recognizers.parakeet.words import DecodedWord
from wakeful.speech.live_pass import LivePass


def new_tokens(
    live: LivePass, words: Sequence[DecodedWord], tokens: ParakeetTokens
) -> tuple[int, ...]:
    """The tokens that follow the committed ones."""
    committed = "".join(filter(str.isalnum, tokens.text_of(live.committed).casefold()))
    prefixes = ["", *accumulate(word.letters for word in words)]
    known = int(np.argmin([Levenshtein.distance(committed, prefix) for prefix in prefixes]))
    return tuple(token for word in words[known:] for token in word.tokens)
