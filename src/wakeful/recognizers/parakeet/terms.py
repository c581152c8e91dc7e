"""Boosts the user's names and jargon, for a list of any length.

A greedy decoder cannot take a boosted token back, so boosting every term everywhere would change
other words. The window is decoded plainly first. Then it is decoded again, with a term boosted
only where some words looked like it, and the term stays if the model found it likely enough.
"""

from bisect import bisect_right
from dataclasses import replace
from itertools import accumulate

from wakeful.recognizers.parakeet.network import Guide
from wakeful.recognizers.parakeet.session import Decode, Passes
from wakeful.recognizers.parakeet.tokens import ParakeetTokens
from wakeful.recognizers.parakeet.words import DecodedWord
from wakeful.speech.vocabulary import Vocabulary

_BONUS = 30.0
_SLACK_ROWS = 3
# The nats that a term may cost at a likeness of 1, and how many fewer at a likeness of 0.
_MAX_COST, _DOUBT = 20.0, 50.0


def boost(
    vocabulary: Vocabulary, tokens: ParakeetTokens, plain: Decode, words: list[DecodedWord]
) -> Passes[list[DecodedWord]]:
    """`plain` is the decoding that gave the words."""
    text = "".join(word.text for word in words)
    starts = [0, *accumulate(len(word.text) for word in words)]
    words = list(words)
    # From the end, so that a change moves nothing that is still to be tried.
    for match in sorted(vocabulary.matches([text]), key=lambda match: -match.start):
        first, last = (bisect_right(starts, at) - 1 for at in (match.start, match.end - 1))
        if last >= len(words) or words[last].text != text[starts[last] : starts[last + 1]]:
            continue  # a later term has taken a part of the same word
        before, after = text[starts[first] : match.start], text[match.end : starts[last + 1]]
        wanted = tokens.encode((before + match.term).lstrip())
        rows = words[first].emissions[0].row, words[last].emissions[-1].row + _SLACK_ROWS
        emissions = yield replace(plain, guides=[Guide(*rows, token, _BONUS) for token in wanted])
        earlier = sum(e.row == rows[0] for word in words[:first] for e in word.emissions)
        found = tuple(e for e in emissions if e.row >= rows[0])[earlier:][: len(wanted)]
        if [emission.token for emission in found] != wanted:
            continue
        cost = -sum(emission.logprob for emission in found)
        if cost <= _MAX_COST - _DOUBT * (1 - match.likeness):
            spelled = before + match.term + after
            words[first : last + 1] = [
                DecodedWord(spelled, words[first].start, words[last].end, found)
            ]
    return words
