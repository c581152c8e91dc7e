"""Retries for a decoding that looks wrong, shared by all recognisers, for files and live passes.

A recogniser supplies `diagnose`, which names an attempt's problems, and a list of repairs, each of
which pairs some problems with a retry. `docs/architecture.md` shows what each repair is worth.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from enum import Flag, auto
from typing import Generic, Protocol, TypeVar

from wakeful.speech.recognizer import Work

MAX_DEPTH = 3  # of windows within windows: the budget for the work that one window can cause
_MIN_KEPT_SHARE = 0.9  # of the text's length; a retry that is shorter has skipped something


class Problem(Flag):
    NONE = 0
    NO_SPEECH = auto()  # the model takes the audio for silence
    NO_TEXT = auto()  # there is voice, but no text that can be trusted
    LOOP = auto()  # the text repeats itself, or does not end
    GAP = auto()  # the text does not cover some of the voice
    SPARSE = auto()  # there is far too little text for the voice, but no telling where
    # Two grades of low mean log-probability. Each recogniser has its own cut-offs.
    HARD = auto()
    IMPROBABLE = auto()
    HIGH_PITCH = auto()  # a very high voice gave unclear text
    UNPUNCTUATED = auto()

    @classmethod
    def among(cls, *checks: tuple["Problem", bool]) -> "Problem":
        """The problems whose check is true."""
        return cls(sum(problem.value for problem, is_found in checks if is_found))


class Repairable(Protocol):
    """One decoding of a window."""

    @property
    def text(self) -> str: ...

    @property
    def score(self) -> float:
        """A mean log-probability, by which two decodings of the same window are ranked."""

    @property
    def depth(self) -> int:
        """How many times a window was divided to give this one."""


A = TypeVar("A", bound=Repairable)


@dataclass(frozen=True)
class Repair(Generic[A]):
    name: str
    problems: Problem  # any one of them calls for the retry
    retry: Callable[[A], Work[A | None]]  # gives None if it does not apply to the attempt
    # A retry that transcribes parts of the window is always kept, but is limited by MAX_DEPTH.
    # Any other decodes the same audio again, and is kept only if it is better.
    divides: bool = False


@dataclass
class RepairSwitches:
    """Lets a benchmark turn a decoder's repairs off by name, and count those that ran."""

    disabled: frozenset[str] = frozenset()
    fired: Counter[str] = field(default_factory=Counter)

    def use(self, name: str) -> bool:
        """Whether a rule outside a ladder is on. If it is, this counts as a use of it."""
        if name in self.disabled:
            return False
        self.fired[name] += 1
        return True


@dataclass(frozen=True)
class Ladder(Generic[A]):
    """Repairs in the order in which they are tried. Each is tried at most once for a window."""

    diagnose: Callable[[A], Problem]
    repairs: Sequence[Repair[A]]
    switches: RepairSwitches

    def repair(self, attempt: A) -> Work[A]:
        problems = self.diagnose(attempt)
        for repair in self.repairs:
            if not problems & repair.problems or repair.name in self.switches.disabled:
                continue
            if repair.divides and attempt.depth >= MAX_DEPTH:
                continue
            if (again := (yield from repair.retry(attempt))) is None:
                continue
            self.switches.fired[repair.name] += 1
            if repair.divides or self._is_better(again, attempt, repair):
                attempt, problems = again, self.diagnose(again)
        return attempt

    def _is_better(self, again: A, first: A, repair: Repair[A]) -> bool:
        """A retry must keep the text's length and start no loop, unless it replaces a loop. Then
        it wins if it is rid of the problems that it was made for, or else if it is the likelier."""
        left = self.diagnose(again)
        is_whole = Problem.LOOP not in left and len(again.text) >= _MIN_KEPT_SHARE * len(first.text)
        if not is_whole and Problem.LOOP not in self.diagnose(first):
            return False
        return not left & repair.problems or again.score > first.score
