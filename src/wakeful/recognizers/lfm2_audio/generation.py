"""A reply of text tokens and frames of audio, and the two orders in which they can come."""

from collections.abc import Sequence

from wakeful.models.lfm2_audio.config import AUDIO_START, END_OF_TURN, TEXT_END, Lfm2AudioConfig
from wakeful.recognizers.lfm2_audio.frames import Frame, FrameSampler
from wakeful.text.engine import StepInput
from wakeful.text.jobs import Generation
from wakeful.text.prefix_cache import Slot
from wakeful.text.sampling import Sampler
from wakeful.text.steps import HIDDEN, Scores

# Speech has about 4 frames for a token. Twice as many means that generation has run away.
_SPARE_FRAMES, _MAX_FRAMES_PER_TOKEN = 50, 8


class Sequential:
    """Text until the token that starts audio, and then frames until the one that ends it."""

    def __init__(self, prompt: Sequence[int]) -> None:
        self.wants_audio = prompt[-1] == AUDIO_START

    def advance(self, row: int) -> None:
        self.wants_audio = not row.ends_audio if isinstance(row, Frame) else row == AUDIO_START


class Interleaved:
    """Runs of text and of frames in turn, and once the text has ended, only frames."""

    def __init__(self, config: Lfm2AudioConfig) -> None:
        self._config, self._left = config, config.text_run
        self.wants_audio = self._has_text_ended = False

    def advance(self, row: int) -> None:
        self._left -= 1
        if not isinstance(row, Frame):
            self._has_text_ended |= row == TEXT_END
            if self._has_text_ended or self._left == 0:
                self.wants_audio, self._left = True, self._config.frame_run
        elif self._left == 0 and not self._has_text_ended:
            self.wants_audio, self._left = False, self._config.text_run
        elif row.ends_audio:
            self.wants_audio = False


class SpokenGeneration(Generation):
    """Yields tokens and `Frame`s, until the turn ends or there are `limit` rows with the prompt."""

    def __init__(
        self,
        prompt: Sequence[int],
        limit: int,
        order: Sequential | Interleaved,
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
        if self._order.wants_audio and found.scored_rows:
            found.candidates = HIDDEN
        return found

    def accept_scores(self, step_input: StepInput, scores: list[Scores]) -> None:
        if not scores:
            return
        if self._order.wants_audio:
            self._extend([self._frames.draw(scores[0].logits, len(self.tokens))])
            self._deliver()
        else:
            super().accept_scores(step_input, scores)
            self._text_tokens += 1
        if self.is_over:
            return
        self._order.advance(self.tokens[-1])
        if self.tokens[-1] == TEXT_END:
            self.limit = min(self.limit, len(self.tokens) + max_frames(self._text_tokens))
        self._stop_if_text_is_spent()

    def _stop_if_text_is_spent(self) -> None:
        if self._text_tokens >= self._max_tokens and not self._order.wants_audio:
            self.limit, self.is_over = len(self.tokens), True


def max_frames(tokens: int) -> int:
    """The most frames of audio that are generated for a text of so many tokens."""
    return _SPARE_FRAMES + _MAX_FRAMES_PER_TOKEN * tokens
