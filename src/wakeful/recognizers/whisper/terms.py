"""Spells names and jargon the user's way, for a list of any length.

No prompt holds the list, so it cannot be echoed and other speech is decoded as without it. Where
some words of the transcript look like a term, the model is asked which of the two it hears.
"""

from collections.abc import Sequence

import numpy as np

from wakeful.graph.selection import Query
from wakeful.recognizers.whisper.session import DecoderInput, Lane, Steps
from wakeful.recognizers.whisper.tokens import WhisperTokens
from wakeful.speech.vocabulary import TermMatch, Vocabulary, confirm

_DOUBT = 10.0  # the log-probability that a term must gain, times (1 - likeness)
# The log-probability that a phrase or a name may lose by taking the term's capitals. A whole phrase
# is seldom said by chance, so some loss is allowed. In "see you next week" the loss is 5 or more.
_MAX_CAPITALS_COST = 3.5
_TOKENS_AFTER = 2


def respell(
    vocabulary: Vocabulary, lane: Lane, opening: list[int], pieces: Sequence[Sequence[int]]
) -> Steps[list[Sequence[int]]]:
    """Put in the terms that the model prefers. `pieces` are the text of the lane's window."""
    tokens = lane.session.network.tokens
    heard = [tokens.decode(piece) for piece in pieces]

    def is_heard(match: TermMatch, earlier: Sequence[TermMatch]) -> Steps[bool]:
        # The model copies a spelling that it has read, so it reads the earlier mentions mended.
        text = heard[match.piece]
        lead = "".join(_with_terms([*heard[: match.piece], text[: match.start]], earlier))
        tail = text[match.end :] + "".join(heard[match.piece + 1 :])
        as_heard = yield from _likelihood(
            lane, tokens, opening, match.term, lead, match.heard, tail
        )
        as_term = yield from _likelihood(lane, tokens, opening, match.term, lead, match.term, tail)
        return as_term - as_heard > _least_gain(match)

    texts = _with_terms(heard, (yield from confirm(vocabulary.matches(heard), is_heard)))
    return [
        piece if text == before else tokens.encode(text)
        for piece, before, text in zip(pieces, heard, texts, strict=True)
    ]


def _least_gain(match: TermMatch) -> float:
    if match.differs_only_in_case and not match.may_be_ordinary:
        return -_MAX_CAPITALS_COST
    return _DOUBT * (1 - match.likeness)


def _with_terms(pieces: Sequence[str], matches: Sequence[TermMatch]) -> list[str]:
    texts = list(pieces)
    for match in reversed(matches):  # so that a change moves nothing that is still to be made
        text = texts[match.piece]
        texts[match.piece] = text[: match.start] + match.term + text[match.end :]
    return texts


def _likelihood(
    lane: Lane,
    tokens: WhisperTokens,
    opening: list[int],
    term: str,
    lead: str,
    words: str,
    tail: str,
) -> Steps[float]:
    """The log-probability of `words` and the tokens just after, with the term as earlier text."""
    space = " " * lead.endswith(" ")
    scored = tokens.encode(space + words) + [*tokens.encode(tail), tokens.end][:_TOKENS_AFTER]
    given = [
        tokens.previous,
        *tokens.encode(f" {term}."),
        *opening,
        *tokens.encode(lead.removesuffix(" ")),
    ]
    if len(given) + len(scored) > lane.session.network.config.max_target_positions:
        return -np.inf
    asked = [
        (len(given) - 1 + index, Query((0, tokens.end + 1, tokens.size, tokens.size), probe=token))
        for index, token in enumerate(scored)
    ]
    (output,) = yield [DecoderInput(lane, 0, 0, [*given, *scored[:-1]], asked)]
    return sum(answer.probed for answer in output.answers)
