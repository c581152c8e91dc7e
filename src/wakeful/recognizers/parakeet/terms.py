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
from wakeful.recognizers.parakeet.words import DecodedWord, mean_logprob
from wakeful.speech.vocabulary import Vocabulary

_BONUS = 30.0
_SLACK_ROWS = 3
_RARE_TOKENS = 3  # in one word
# The nats that a term may cost if it sounds just as the words do, and half as many at a likeness of
# 0.75. The model is as sure of its spelling of a name as of any word, but with less reason.
_MAX_COST, _MAX_COST_FOR_NAME = 10.0, 30.0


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
        rest = [emission for emission in emissions if emission.row >= rows[0]][earlier:]
        found, following = rest[: len(wanted)], rest[len(wanted) :][:1]
        goes_on = any(
            tokens.is_spoken(e.token) and not tokens.starts_word(e.token) for e in following
        )
        if goes_on or [emission.token for emission in found] != wanted:
            continue
        limit = _MAX_COST_FOR_NAME if _is_name(words, first, tokens) else _MAX_COST
        if -sum(emission.logprob for emission in found) <= limit * (2 * match.likeness - 1):
            # The term is as sure as the words that it respells.
            heard = words[first : last + 1]
            kept = tuple(emission._replace(logprob=mean_logprob(heard)) for emission in found)
            spelled = before + match.term + after
            words[first : last + 1] = [DecodedWord(spelled, heard[0].start, heard[-1].end, kept)]
    return words


def _is_name(words: list[DecodedWord], at: int, tokens: ParakeetTokens) -> bool:
    """Whether a word has a capital that the start of a sentence does not explain, or is rare."""
    is_inside = at > 0 and words[at - 1].text[-1] not in ".?!"
    is_rare = sum(map(tokens.is_spoken, words[at].tokens)) >= _RARE_TOKENS
    return words[at].text[1].isupper() and (is_inside or is_rare)
