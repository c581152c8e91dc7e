"""Spells names and jargon the user's way, for a list of any length.

No prompt holds the list, so it cannot be echoed and other speech is decoded as without it. Where
some words of the transcript look like a term, the model is asked which of the two it hears.
"""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from wakeful.graph.selection import Query
from wakeful.recognizers.whisper.session import DecoderInput, Lane
from wakeful.recognizers.whisper.tokens import WhisperTokens
from wakeful.speech.batch import Work

_LEAST_LIKENESS = 0.7
_DOUBT = 10.0  # log-probability that a term must gain, per unit of unlikeness
_MOST_WORDS = 6
_MOST_TRIALS = 12  # per window
_TOKENS_AFTER = 2
_ALIKE = str.maketrans("cqkzxyivwf", "kkksseefff")
# A word, or one character of a script that has no spaces.
_WORD = re.compile(
    r"[\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff]|[^\W\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff]+"
)


def _letters(text: str) -> str:
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKD", text.casefold())))


def _sounds(text: str) -> str:
    """A rough key under which spellings of one sound fall together."""
    key = _letters(text).replace("ph", "f").replace("qu", "kw").replace("x", "ks").translate(_ALIKE)
    return re.sub(r"(.)\1+", r"\1", key)


@dataclass(frozen=True)
class Match:
    likeness: float
    piece: int
    start: int  # characters within the piece
    end: int
    term: str


class Vocabulary:
    def __init__(self, terms: Sequence[str]) -> None:
        cleaned = (" ".join(term.split()) for term in terms)
        self._terms = list(dict.fromkeys(term for term in cleaned if _letters(term)))
        self._keys = [_sounds(term) for term in self._terms]
        longest = max((len(_WORD.findall(term)) for term in self._terms), default=0)
        self._most_words = max(_MOST_WORDS, longest + 1)

    def matches(self, pieces: Sequence[str]) -> list[Match]:
        """The likest first, and no two that overlap."""
        from rapidfuzz import distance, process

        spans = []
        for index, piece in enumerate(pieces):
            words = list(_WORD.finditer(piece))
            for at, word in enumerate(words):
                spans += [
                    (index, word.start(), last.end()) for last in words[at : at + self._most_words]
                ]
        if not spans or not self._terms:
            return []
        keys = [_sounds(pieces[index][start:end]) for index, start, end in spans]
        likeness = process.cdist(
            keys,
            self._keys,
            scorer=distance.Indel.normalized_similarity,
            score_cutoff=_LEAST_LIKENESS,
        )
        found = [
            Match(float(likeness[row, best]), *spans[row], self._terms[best])
            for row, best in enumerate(np.argmax(likeness, axis=1))
            if likeness[row, best]
        ]
        kept: list[Match] = []
        for match in sorted(found, key=lambda match: (-match.likeness, match.start - match.end)):
            if not any(
                k.piece == match.piece and k.start < match.end and match.start < k.end for k in kept
            ):
                kept.append(match)
        return [match for match in kept if not _is_spelled(pieces[match.piece], match)][
            :_MOST_TRIALS
        ]

    def respell(
        self, lane: Lane, opening: list[int], pieces: Sequence[Sequence[int]]
    ) -> Work[list[Sequence[int]]]:
        """`pieces` are the text tokens of the window that `lane` holds."""
        tokens = lane.session.engine.tokens
        heard = [tokens.decode(piece) for piece in pieces]
        texts = list(heard)
        # From the end, so that a change moves nothing that is still to be tried.
        for match in sorted(self.matches(heard), key=lambda match: (-match.piece, -match.start)):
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


def _is_spelled(piece: str, match: Match) -> bool:
    words = piece[match.start : match.end]
    return match.term in (words, words[0].lower() + words[1:])  # a sentence may capitalise it


def _likelihood(
    lane: Lane,
    tokens: WhisperTokens,
    opening: list[int],
    term: str,
    lead: str,
    words: str,
    tail: str,
) -> Work[float]:
    """The log-probability of `words` and the tokens just after, with the term as earlier text."""
    space = " " * lead.endswith(" ")
    scored = tokens.encode(space + words) + [*tokens.encode(tail), tokens.end][:_TOKENS_AFTER]
    given = [
        tokens.previous,
        *tokens.encode(f" {term}."),
        *opening,
        *tokens.encode(lead.removesuffix(" ")),
    ]
    if len(given) + len(scored) > lane.session.engine.config.max_target_positions:
        return -np.inf
    asked = [
        (len(given) - 1 + index, Query((0, tokens.end + 1, tokens.size, tokens.size), probe=token))
        for index, token in enumerate(scored)
    ]
    (reply,) = yield [DecoderInput(lane, 0, 0, [*given, *scored[:-1]], asked)]
    return sum(answer.probed for answer in reply.answers)
