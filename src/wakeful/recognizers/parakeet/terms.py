"""Boosts the user's names and jargon, for a list of any length.

A greedy decoder cannot take a boosted token back, so boosting every term everywhere would change
other words. The window is decoded plainly first. Then it is decoded again, with a term boosted
only where some words looked like it, and the term stays if the model found it likely enough.
"""

import math
import re
from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate
from typing import NamedTuple

from wakeful.recognizers.parakeet.network import Emission, Guide
from wakeful.recognizers.parakeet.session import Decode, Passes
from wakeful.recognizers.parakeet.tokens import ParakeetTokens
from wakeful.recognizers.parakeet.words import DecodedWord, mean_logprob
from wakeful.sentences import SENTENCE_MARKS
from wakeful.speech.vocabulary import TermMatch, Vocabulary, confirm

_BONUS = 30.0
_SLACK_ROWS = 3
_RARE_TOKENS = 3  # in one word
# The log-probability that a term may cost if it sounds just as the words do; half at a likeness of
# 0.75. The model is as sure of its spelling of a name as of any word, but with less reason.
_MAX_COST, _MAX_COST_FOR_NAME = 10.0, 30.0
# What a term's first capital may cost, where nothing else differs. The capital costs 5 or
# more in most common words, and 8 or more in "see you next week".
_MAX_CAPITAL_COST, _MAX_CAPITAL_COST_FOR_PHRASE = 4.0, 7.0


class _Place(NamedTuple):
    """The words that a match touches, and the text in them before it and after it."""

    first: int
    last: int
    before: str
    after: str


def boost(
    vocabulary: Vocabulary, tokens: ParakeetTokens, plain: Decode, words: list[DecodedWord]
) -> Passes[list[DecodedWord]]:
    """`plain` is the decoding that gave the words."""
    text = "".join(word.text for word in words)
    matches = vocabulary.matches([text])
    said = {match.term for match in matches if _has(text, match.term)}
    costs: dict[TermMatch, float] = {}

    def is_heard(match: TermMatch, _: Sequence[TermMatch]) -> Passes[bool]:
        if match not in costs:
            costs[match] = yield from _cost_of(match, tokens, plain, words)
        is_said = match.term in said
        return costs[match] <= _max_cost(match, is_said, vocabulary.dilution, tokens, words)

    # A name that is confirmed once is likelier at its other mentions, however they were spelled.
    said.update(match.term for match in (yield from confirm(matches, is_heard)))
    confirmed = yield from confirm(matches, is_heard)
    mended = list(words)
    for match in reversed(confirmed):  # so that a change moves nothing that is still to be made
        first, last, before, after = _place(match, mended)
        heard = mended[first : last + 1]
        mended[first : last + 1] = _respelled(heard, before + match.term + after, tokens)
    return mended


def _place(match: TermMatch, words: Sequence[DecodedWord]) -> _Place:
    starts = [0, *accumulate(len(word.text) for word in words)]
    first, last = (bisect_right(starts, at) - 1 for at in (match.start, match.end - 1))
    before = words[first].text[: match.start - starts[first]]
    return _Place(first, last, before, words[last].text[match.end - starts[last] :])


def _has(text: str, term: str) -> bool:
    return re.search(rf"(?<!\w){re.escape(term)}(?!\w)", text) is not None


def _cost_of(
    match: TermMatch, tokens: ParakeetTokens, plain: Decode, words: list[DecodedWord]
) -> Passes[float]:
    """The log-probability that is lost by putting the term there; infinite if it does not fit."""
    first, last, before, _ = _place(match, words)
    wanted = tokens.encode((before + match.term).lstrip())
    if match.differs_only_in_case:
        # The letters are known to fit. Later tokens would only cost for being split another way.
        wanted = _up_to_first_change(wanted, before + match.heard, tokens)
    heard = [
        e for word in words[first : last + 1] for e in word.emissions if tokens.is_spoken(e.token)
    ]
    start, end = words[first].emissions[0].row, words[last].emissions[-1].row + _SLACK_ROWS
    earlier = sum(e.row == start for word in words[:first] for e in word.emissions)
    # A name that the model was unsure how to spell had a cost of its own.
    own = 0 if match.differs_only_in_case else sum(emission.logprob for emission in heard)
    cost = math.inf
    # A token is dear if it is forced before its sound, so it is also tried where its letters were.
    for rows in dict.fromkeys([(start,) * len(wanted), _rows_like(heard, wanted, tokens)]):
        guides = [Guide(row, end, token, _BONUS) for row, token in zip(rows, wanted, strict=True)]
        rest = [e for e in (yield replace(plain, guides=guides)) if e.row >= start][earlier:]
        found, after = rest[: len(wanted)], rest[len(wanted) :][:1]
        goes_on = any(tokens.is_spoken(e.token) and not tokens.starts_word(e.token) for e in after)
        if [e.token for e in found] == wanted and (match.differs_only_in_case or not goes_on):
            cost = min(cost, own - sum(emission.logprob for emission in found))
    return cost


def _rows_like(heard: list[Emission], wanted: list[int], tokens: ParakeetTokens) -> tuple[int, ...]:
    """For each wanted token, the row of the heard one that has as many letters before it."""

    def starts(ids: Sequence[int]) -> list[int]:
        return [len(tokens.text_of(ids[:count])) for count in range(len(ids))]

    heard_starts = starts([emission.token for emission in heard])
    return tuple(heard[bisect_right(heard_starts, at) - 1].row for at in starts(wanted))


def _max_cost(
    match: TermMatch,
    is_said: bool,
    dilution: float,
    tokens: ParakeetTokens,
    words: list[DecodedWord],
) -> float:
    """`is_said` is whether the term is elsewhere in the window too."""
    if match.differs_only_in_case and match.is_name:
        return _MAX_COST_FOR_NAME - dilution
    if match.differs_only_in_case:
        return (_MAX_CAPITAL_COST_FOR_PHRASE if match.is_phrase else _MAX_CAPITAL_COST) - dilution
    # Many common words are spelled in several tokens, and a long list has a term like each.
    trusts_rarity = is_said or not dilution
    is_name = _is_name(words, _place(match, words).first, tokens, trusts_rarity)
    if is_name and is_said and not match.is_phrase:
        return _MAX_COST_FOR_NAME * match.likeness
    undiluted = _MAX_COST_FOR_NAME if is_name else _MAX_COST
    return undiluted * (1 - dilution / _MAX_COST) * match.closeness


def _up_to_first_change(wanted: list[int], heard: str, tokens: ParakeetTokens) -> list[int]:
    for count in range(1, len(wanted)):
        if not heard.startswith(tokens.text_of(wanted[:count])):
            return wanted[:count]
    return wanted


def _respelled(heard: list[DecodedWord], text: str, tokens: ParakeetTokens) -> list[DecodedWord]:
    """The text in place of some words, and as sure as they are. As many words keep their times."""

    def word_for(some: list[DecodedWord], spelled: str) -> DecodedWord:
        like = some[0].emissions[0]._replace(logprob=mean_logprob(some))
        emissions = tuple(like._replace(token=token) for token in tokens.encode(spelled))
        return DecodedWord(f" {spelled}", some[0].start, some[-1].end, emissions)

    parts = text.split()
    if len(parts) != len(heard):
        return [word_for(heard, text.lstrip())]
    return [word_for([word], part) for word, part in zip(heard, parts, strict=True)]


def _is_name(
    words: list[DecodedWord], at: int, tokens: ParakeetTokens, trusts_rarity: bool
) -> bool:
    """Whether a word has a capital that the start of a sentence does not explain, or is rare."""
    is_inside = at > 0 and words[at - 1].text[-1] not in SENTENCE_MARKS
    is_rare = sum(map(tokens.is_spoken, words[at].tokens)) >= _RARE_TOKENS
    return words[at].text[1].isupper() and (is_inside or (is_rare and trusts_rarity))
