"""A request to the model and its progress: the tokens so far, and the results not yet read."""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Collection, Sequence
from typing import TYPE_CHECKING, Generic, TypeVar

import numpy as np
from numpy.typing import NDArray

from wakeful.errors import WakefulError
from wakeful.graph.structure import Floats
from wakeful.text.engine import StepInput
from wakeful.text.prefix_cache import Slot
from wakeful.text.sampling import Sampler
from wakeful.text.steps import Scores

if TYPE_CHECKING:  # it imports llguidance, which only chat needs
    from wakeful.text.constraint import Constraint

DRAFT_LENGTH = 5  # with the token before them, they fill one tile of the matmul kernel

Drafter = Callable[[Sequence[int], int], list[int]]
Result = TypeVar("Result")


class TextJob(ABC, Generic[Result]):
    """A request. Its slot holds a prefix of its tokens, and may be lost between any two steps."""

    def __init__(self, tokens: Sequence[int]) -> None:
        self.tokens = list(tokens)
        self.slot: Slot | None = None
        self.cached_tokens: int | None = None  # found in the cache when the job first got a slot
        self.devices: dict[str, None] = {}  # an ordered set
        self.unread: deque[Result] = deque()
        self.error: WakefulError | None = None
        self.is_over = False

    def cancel(self) -> None:
        """Any thread may call this, without a lock."""
        self.is_over = True

    @property
    @abstractmethod
    def reusable(self) -> int:
        """How many of the first tokens may come from the prefix cache."""

    @abstractmethod
    def next_input(self, slot: Slot, room: int) -> StepInput: ...

    @abstractmethod
    def accept_scores(self, step_input: StepInput, scores: list[Scores]) -> None: ...


class Scoring(TextJob[Floats]):
    """Yields each token's logits."""

    def __init__(self, tokens: Sequence[int]) -> None:
        super().__init__(tokens)
        self._scored = 0

    @property
    def reusable(self) -> int:
        return self._scored

    def next_input(self, slot: Slot, room: int) -> StepInput:
        start = len(slot.tokens)
        tokens = self.tokens[start : start + room]
        return StepInput(slot, tokens, max(0, start + len(tokens) - self._scored), candidates=0)

    def accept_scores(self, step_input: StepInput, scores: list[Scores]) -> None:
        self._scored += len(scores)
        self.unread.extend(score.logits for score in scores)
        self.is_over |= self._scored == len(self.tokens)


class Generation(TextJob[int]):
    """Yields new tokens, until one of `end_tokens` or until there are `limit` with the prompt."""

    def __init__(
        self,
        prompt: Sequence[int],
        limit: int,
        sampler: Sampler,
        end_tokens: Collection[int],
        drafter: Drafter | None = None,
        constraint: "Constraint | None" = None,
    ) -> None:
        super().__init__(prompt)
        self.prompt_length, self.limit = len(prompt), limit
        self._sampler, self._end_tokens, self._drafter = sampler, end_tokens, drafter
        self._constraint = constraint
        self.has_ended = False  # by the model's own choice, or the constraint's
        self.forced_tokens = 0
        self._delivered = len(prompt)
        self._extend([])  # tokens that the grammar forces first are prefilled with the prompt
        if self.is_over:
            self._deliver()

    @property
    def finish_reason(self) -> str:
        if self.has_ended:
            return "stop"
        return "length" if len(self.tokens) == self.limit else "cancelled"

    @property
    def reusable(self) -> int:
        return len(self.tokens) - 1

    def next_input(self, slot: Slot, room: int) -> StepInput:
        start = len(slot.tokens)
        tokens = self.tokens[start : start + room]
        if start + room < len(self.tokens):
            return StepInput(slot, tokens, scored_rows=0, candidates=0)
        count = min(DRAFT_LENGTH, room - 1, self.limit - len(self.tokens) - 1)
        is_decoding = start >= self.prompt_length and len(tokens) == 1 and count > 0
        draft = self._drafter(self.tokens, count) if self._drafter and is_decoding else []
        banned, candidates = self._bans(draft), self._sampler.candidates
        draft = draft[: len(banned) - 1] if banned else draft
        is_prompt = start < self.prompt_length
        is_greedy = is_decoding and candidates == 1 and not (banned or self._drafter)
        greedy_steps = self.limit - len(self.tokens) if is_greedy else 0
        fed = tokens + draft
        return StepInput(slot, fed, 1 + len(draft), candidates, is_prompt, banned, greedy_steps)

    def _bans(self, draft: list[int]) -> list[NDArray[np.int32]]:
        """The banned tokens at the next position, and then after each drafted token, up to the
        first that is banned, ends the reply or forces another."""
        if not self._constraint:
            return []
        bans = [self._constraint.banned()]
        ahead = self._constraint.copy() if draft else self._constraint
        for token in draft:
            if token in self._end_tokens or token in bans[-1]:
                break
            if ahead.advance([token]) or ahead.is_complete:
                break
            bans.append(ahead.banned())
        return bans

    def accept_scores(self, step_input: StepInput, scores: list[Scores]) -> None:
        draft = step_input.tokens[len(step_input.tokens) - step_input.scored_rows + 1 :]
        for index, score in enumerate(scores):
            if step_input.banned and score.ids is None:
                score.logits[step_input.banned[index]] = -np.inf
            token = self._sampler.choose(score, self.tokens, self.prompt_length)
            valid = len(self.tokens)  # how many of the slot's tokens are not a wrong draft's
            if token in self._end_tokens:
                self.has_ended = self.is_over = True
                valid -= 1
                break
            self._extend([token])
            if self.is_over or index == len(draft) or self.tokens[valid:] != [draft[index]]:
                break
        if scores:
            self._deliver()
        if draft:
            step_input.slot.rewind(valid)

    def _extend(self, chosen: list[int]) -> None:
        """Add a token, and those that it forces. They all go through the next step together."""
        self.tokens += chosen
        if self._constraint:
            forced, room = self._constraint.advance(chosen), self.limit - len(self.tokens)
            self.tokens += forced[:room]
            self.forced_tokens += len(forced[:room])
            self.has_ended = self._constraint.is_complete and len(forced) <= room
        if self.has_ended or len(self.tokens) == self.limit:
            self.is_over = True

    def _deliver(self) -> None:
        self.unread.extend(self.tokens[self._delivered :])
        self._delivered = len(self.tokens)
