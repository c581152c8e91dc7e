"""What `chat` and `generate` return."""

import time
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from typing import TYPE_CHECKING, Generic, TypeVar

from wakeful.errors import warn
from wakeful.text.parts import (
    AudioPiece,
    CallPiece,
    Reasoning,
    ToolCall,
    whole_calls,
    whole_reasoning,
)

if TYPE_CHECKING:
    from wakeful.text.batcher import Batcher
    from wakeful.text.jobs import FinishReason, Generation

Piece = TypeVar("Piece", str, int)
Aside = Reasoning | CallPiece | AudioPiece


class _Progress:
    """A reply's counters, kept apart so that dropping it ends its job with no cycle to collect."""

    def __init__(self) -> None:
        self.tokens = 0
        self.first_token_seconds: float | None = None
        self.decode_seconds = 0.0
        self.finish_reason: FinishReason | None = None

    def follow(
        self, batcher: "Batcher", job: "Generation", must_finish: bool
    ) -> Generator[int, None, None]:
        with closing(batcher.results(job)) as tokens:
            while True:
                start = time.perf_counter()
                token = next(tokens, None)
                if self.first_token_seconds is None:
                    self.first_token_seconds = time.perf_counter() - start
                elif token is not None:
                    self.decode_seconds += time.perf_counter() - start
                if token is None:
                    break
                self.tokens += 1
                yield token
        self.finish_reason = job.finish_reason
        if not job.has_ended and len(job.tokens) == batcher.engine.model.context:
            warn(f"the reply ends here because it fills the context of {job.limit:,} tokens")
        elif self.finish_reason == "length" and must_finish:
            warn(f"the reply ends here, unfinished, at its limit of {self.tokens:,} tokens")


class Reply(Generic[Piece]):
    """An iterator over a reply's text or tokens. The work is done as it is read."""

    def __init__(
        self,
        batcher: "Batcher",
        job: "Generation",
        convert: Callable[[Iterator[int]], Iterator[Piece | Aside]],
        must_finish: bool = False,
    ) -> None:
        self._job, self._progress = job, _Progress()
        self._tokens = self._progress.follow(batcher, job, must_finish)
        self._pieces: Iterator[Piece | Aside] = convert(self._tokens)
        self._aside: list[Reasoning | CallPiece] = []

    def __iter__(self) -> "Reply[Piece]":
        return self

    def __next__(self) -> Piece:
        while isinstance(part := self._next_part(), Aside):
            pass
        if part is None:
            raise StopIteration
        return part

    def _next_part(self) -> Piece | Aside | None:
        try:
            part = next(self._pieces)
        except StopIteration as end:
            self.close()
            if end.value:  # from until_stop
                self._progress.finish_reason = "stop"
            return None
        if isinstance(part, Reasoning | CallPiece):
            self._aside.append(part)
        return part

    def close(self) -> None:
        """Give up the rest of the reply."""
        self._tokens.close()
        self._pieces = iter(())

    def cancel(self) -> None:
        """End the reply from any thread: its reader gets no more than has been made."""
        self._job.is_over = True

    @property
    def tool_calls(self) -> list[ToolCall]:
        """The whole calls in what has been read: each has `name`, `arguments` (JSON) and `id`."""
        return whole_calls(self._aside)

    @property
    def reasoning(self) -> str:
        """What the model has thought so far. None of it is in the reply's text."""
        return whole_reasoning(self._aside)

    @property
    def forced_tokens(self) -> int:
        """How many of the generated tokens a schema left no choice for."""
        return self._job.forced_tokens

    @property
    def devices(self) -> list[str]:
        """The devices that have run ops for this reply."""
        return list(self._job.devices)

    @property
    def finish_reason(self) -> "FinishReason | None":
        """None until the reply has been read to its end."""
        return self._progress.finish_reason

    @property
    def prompt_tokens(self) -> int:
        return self._job.prompt_length

    @property
    def cached_tokens(self) -> int:
        """How many of the prompt's tokens the prefix cache held."""
        return min(self._job.cached_tokens or 0, self.prompt_tokens)

    @property
    def generated_tokens(self) -> int:
        return self._progress.tokens

    @property
    def first_token_seconds(self) -> float | None:
        return self._progress.first_token_seconds

    @property
    def prefill_rate(self) -> float | None:
        """Prompt tokens a second, not counting those that were cached."""
        seconds = self.first_token_seconds
        return (self.prompt_tokens - self.cached_tokens) / seconds if seconds else None

    @property
    def decode_rate(self) -> float | None:
        """Tokens a second after the first, not counting the reader's own time."""
        seconds = self._progress.decode_seconds
        return (self.generated_tokens - 1) / seconds if seconds else None
