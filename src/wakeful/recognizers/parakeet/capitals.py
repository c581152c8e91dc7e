"""The decoder now and then writes a word in capitals, and then misspells all that follows so."""

from collections.abc import Sequence
from itertools import groupby

import numpy as np

from wakeful.graph.structure import Floats
from wakeful.recognizers.parakeet.tokens import ParakeetTokens
from wakeful.recognizers.parakeet.words import DecodedWord

_MIN_RUN_WORDS = 4
_PENALTY = 5.0  # which an acronym that the model is sure of outweighs


def has_run_of_capitals(words: Sequence[DecodedWord]) -> bool:
    runs = groupby([word.text.isupper() for word in words])
    return any(is_upper and len(list(run)) >= _MIN_RUN_WORDS for is_upper, run in runs)


def against_capitals(bias: Floats, tokens: ParakeetTokens) -> Floats:
    """The bias, with a penalty on each token that has a capital after a word's first letter."""
    inner = (piece[2:] if piece.startswith(" ") else piece for piece in tokens.pieces)
    return np.where([text != text.lower() for text in inner], bias - np.float32(_PENALTY), bias)
