"""Spells names and jargon the user's way, for a list of any length.

No prompt holds the list, so it cannot be echoed and other speech is decoded as without it. Where
some words of the transcript look like a term, the model is asked which of the two it hears.
"""

from collections.abc import Sequence

import numpy as np

from wakeful.graph.selection import Query
from wakeful.recognizers.whisper.session import DecoderInput, Lane, Steps
from wakeful.recognizers.whisper.tokens import WhisperTokens
from wakeful.speech.vocabulary import Vocabulary

_DOUBT = 10.0  # log-probability that a term must gain, per unit of unlikeness
_TOKENS_AFTER = 2


def respell(
    vocabulary: Vocabulary, lane: Lane, opening: list[int], pieces: Sequence[Sequence[int]]
) -> Steps[list[Sequence[int]]]:
    """Put in the terms that the model prefers. `pieces` are the text of the lane's window."""
    tokens = lane.session.network.tokens
    heard = [tokens.decode(piece) for piece in pieces]
    texts = list(heard)
    # From the end, so that a change moves nothing that is still to be tried.
    for match in sorted(vocabulary.matches(heard), key=lambda match: (-match.piece, -match.start)):
        text = texts[match.piece]
        changed = text[: match.start] + match.term + text[match.end :]
        lead = "".join(texts[: match.piece]) + text[: match.start]
        tail = text[match.end :] + "".join(texts[match.piece + 1 :])
        scores = []
        for words in (text[match.start : match.end], match.term):
            scores.append(
                (yield from _likelihood(lane, tokens, opening, match.term, lead, words, tail))
            )
        if scores[1] - scores[0] > _DOUBT * (1 - match.likeness):
            texts[match.piece] = changed
    return [
        piece if text == before else tokens.encode(text)
        for piece, before, text in zip(pieces, heard, texts, strict=True)
    ]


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
