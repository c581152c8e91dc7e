"""A reply of text tokens and frames of sound, and the two orders in which they can come."""

from collections.abc import Sequence
from typing import Protocol

from wakeful.models.lfm2_audio.config import AUDIO_START, END_OF_TURN, TEXT_END, Lfm2AudioConfig
from wakeful.speech_lm.frames import Frame, FrameSampler
from wakeful.text.engine import StepInput
from wakeful.text.jobs import Generation
from wakeful.text.sampling import Sampler
from wakeful.text.sequences import Slot
from wakeful.text.steps import HIDDEN, Scores

# Speech has about 4 frames for a token. Sound that goes on for twice as long has lost its way.
_SPARE_FRAMES, _MAX_FRAMES_PER_TOKEN = 50, 8


class Order(Protocol):
    wants_sound: bool

    def note(self, row: int) -> None: ...


class Sequential:
    """Text until it opens a sound, and then frames until that ends."""

    def __init__(self, prompt: Sequence[int]) -> None:
        self.wants_sound = prompt[-1] == AUDIO_START

    def note(self, row: int) -> None:
        self.wants_sound = not row.ends_sound if isinstance(row, Frame) else row == AUDIO_START


class Interleaved:
    """Runs of text and of frames in turn, and once the text has ended, only frames."""

    def __init__(self, config: Lfm2AudioConfig) -> None:
        self._config, self._left = config, config.text_run
        self.wants_sound = self._has_text_ended = False

    def note(self, row: int) -> None:
        self._left -= 1
        if not isinstance(row, Frame):
            self._has_text_ended |= row == TEXT_END
            if self._has_text_ended or self._left == 0:
                self.wants_sound, self._left = True, self._config.frame_run
        elif self._left == 0 and not self._has_text_ended:
            self.wants_sound, self._left = False, self._config.text_run
        elif row.ends_sound:
            self.wants_sound = False


class SpokenGeneration(Generation):
    """Yields tokens and `Frame`s, until the turn ends or there are `limit` rows with the prompt."""

    def __init__(
        self,
        prompt: Sequence[int],
        limit: int,
        order: Order,
        sampler: Sampler,
        frames: FrameSampler,
        max_tokens: float = float("inf"),
    ) -> None:
        """`max_tokens` counts text alone."""
        super().__init__(prompt, limit, sampler, {END_OF_TURN})
        self._order, self._frames = order, frames
        self._max_tokens, self._text_tokens = max_tokens, 0
        self._stop_if_text_is_spent()

    def next_input(self, slot: Slot, room: int) -> StepInput:
        found = super().next_input(slot, room)
        if self._order.wants_sound and found.answered:
            found.candidates = HIDDEN
        return found

    def absorb(self, step_input: StepInput, scores: list[Scores]) -> None:
        if not scores:
            return
        if self._order.wants_sound:
            self._extend([self._frames.draw(scores[0].logits, len(self.tokens))])
            self._deliver()
        else:
            super().absorb(step_input, scores)
            self._text_tokens += 1
        if self.is_over:
            return
        self._order.note(self.tokens[-1])
        if self.tokens[-1] == TEXT_END:
            self.limit = min(self.limit, len(self.tokens) + max_frames(self._text_tokens))
        self._stop_if_text_is_spent()

    def _stop_if_text_is_spent(self) -> None:
        if self._text_tokens >= self._max_tokens and not self._order.wants_sound:
            self.limit, self.is_over = len(self.tokens), True


def max_frames(tokens: int) -> int:
    """The most that are made for a text of so many tokens."""
    return _SPARE_FRAMES + _MAX_FRAMES_PER_TOKEN * tokens
