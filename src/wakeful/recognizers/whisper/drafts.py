"""Guesses at the next tokens, for greedy decoding to check several at a time."""

from collections.abc import Sequence
from typing import Protocol

from wakeful.graph.selection import Candidate
from wakeful.recognizers.whisper.rules import Hypothesis, Rules
from wakeful.recognizers.whisper.session import DecoderInput, Lane, Steps

# With the token before them, these fill one tile of rows, which shares one pass over the keys.
_MAX_GUESSES = 5
_MIN_CONFIDENCE = -0.7  # a log-probability below which the draft model stops guessing


class Drafter(Protocol):
    def guess(self, so_far: Hypothesis, room: int) -> Steps[list[Hypothesis]]:
        """`so_far` extended by one token, by two, and so on, up to `room`. None of them ends."""


class EarlierHypothesis:
    """Follows tokens found before for the same speech, and rejoins them after a difference."""

    def __init__(self, rules: Rules, tokens: Sequence[int]) -> None:
        self._rules = rules
        self._tokens = tuple(token for token in tokens if token != rules.tokens.end)
        self._places_after: dict[tuple[int, ...], list[int]] = {}  # a token, or at the start none
        for at in range(len(self._tokens)):
            self._places_after.setdefault(self._tokens[:at][-1:], []).append(at)

    def guess(self, so_far: Hypothesis, room: int) -> Steps[list[Hypothesis]]:
        yield from ()
        here, tail = len(so_far.tokens), so_far.tokens[-1:]
        places = self._places_after.get(tail)
        start = min(places, key=lambda at: abs(at - here)) if places else here
        guesses = []
        for token in self._tokens[start : start + min(room, _MAX_GUESSES)]:
            so_far = self._rules.extend(so_far, Candidate(0.0, token))
            guesses.append(so_far)
        return guesses


class DraftModel:
    """A smaller Whisper with the same tokens, whose lane holds the same window."""

    def __init__(self, rules: Rules, lane: Lane, prompt: Sequence[int]) -> None:
        self._rules, self._lane, self._prompt = rules, lane, prompt
        self._cached: list[int] = []

    def guess(self, so_far: Hypothesis, room: int) -> Steps[list[Hypothesis]]:
        guesses = []
        for _ in range(min(room, _MAX_GUESSES)):
            wanted = [*self._prompt, *so_far.tokens]
            shared = 0
            while (
                shared < min(len(self._cached), len(wanted) - 1)
                and self._cached[shared] == wanted[shared]
            ):
                shared += 1
            asked = [(len(wanted) - shared - 1, self._rules.query(so_far))]
            (output,) = yield [DecoderInput(self._lane, 0, shared, wanted[shared:], asked)]
            self._cached = wanted
            (best,) = self._rules.best(output.answers[0])
            if best.token == self._rules.tokens.end:
                break
            so_far = self._rules.extend(so_far, best)
            guesses.append(so_far)
            if best.logprob < _MIN_CONFIDENCE:
                break
        return guesses
