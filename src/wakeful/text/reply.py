"""A reply, as any model gives it: one in this process, one in a daemon, or the daemon's router."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Generic, TypeVar

from wakeful.text.parts import (
    AudioPiece,
    CallPiece,
    Reasoning,
    ToolCall,
    whole_calls,
    whole_reasoning,
)

Piece = TypeVar("Piece", str, int)
Aside = Reasoning | CallPiece | AudioPiece  # the parts that iterating over a reply skips


@dataclass(frozen=True)
class Summary:
    """A reply's figures so far. `Reply` describes those that it also has."""

    finish_reason: str | None = None
    prompt_tokens: int = 0
    cached_tokens: int = 0
    generated_tokens: int = 0
    forced_tokens: int = 0
    first_token_seconds: float | None = None
    prefill_rate: float | None = None
    decode_rate: float | None = None
    devices: list[str] = field(default_factory=list)
    model: str = ""  # the one that answered, where a daemon chose it
    dropped_messages: list[int] = field(default_factory=list)  # indexes, with `drop_old_turns`


def _do_nothing() -> None:
    pass


class Reply(Generic[Piece]):
    """An iterator over a reply's text or tokens. The work is done as it is read."""

    def __init__(
        self,
        parts: Iterable[Piece | Aside],
        summary: Callable[[], Summary] = Summary,
        cancel: Callable[[], None] = _do_nothing,
        close: Callable[[], None] = _do_nothing,
    ) -> None:
        self._parts: Iterator[Piece | Aside] = iter(parts)
        self._summary, self._cancel, self._close = summary, cancel, close
        self._reasoning_and_calls: list[Reasoning | CallPiece] = []

    def __iter__(self) -> "Reply[Piece]":
        return self

    def __next__(self) -> Piece:
        return next(part for part in self.parts() if not isinstance(part, Aside))

    def parts(self) -> Iterator[Piece | Aside]:
        """The text, and also the reasoning, tool calls and audio, as they come."""
        while (part := next(self._parts, None)) is not None:
            if isinstance(part, Reasoning | CallPiece):
                self._reasoning_and_calls.append(part)
            yield part
        self.close()

    def summary(self) -> Summary:
        """All of the reply's figures, as they are now."""
        return self._summary()

    def cancel(self) -> None:
        """End the reply from any thread: its reader gets no more than has been made."""
        self._cancel()

    def close(self) -> None:
        """Give up the rest of the reply. It then no longer keeps its model in memory."""
        self._close()
        summary = self._summary()
        self._parts, self._summary = iter(()), lambda: summary
        self._cancel = self._close = _do_nothing

    @property
    def tool_calls(self) -> list[ToolCall]:
        """The whole calls in what has been read: each has `name`, `arguments` (JSON) and `id`."""
        return whole_calls(self._reasoning_and_calls)

    @property
    def reasoning(self) -> str:
        """What the model has thought so far. None of it is in the reply's text."""
        return whole_reasoning(self._reasoning_and_calls)

    @property
    def finish_reason(self) -> str | None:
        """None until the reply has been read to its end; then "stop", "length" or "cancelled"."""
        return self.summary().finish_reason

    @property
    def prompt_tokens(self) -> int:
        return self.summary().prompt_tokens

    @property
    def cached_tokens(self) -> int:
        """How many of the prompt's tokens the prefix cache held."""
        return self.summary().cached_tokens

    @property
    def generated_tokens(self) -> int:
        return self.summary().generated_tokens

    @property
    def forced_tokens(self) -> int:
        """How many of the generated tokens a schema left no choice for."""
        return self.summary().forced_tokens

    @property
    def first_token_seconds(self) -> float | None:
        return self.summary().first_token_seconds

    @property
    def prefill_rate(self) -> float | None:
        """Prompt tokens a second, not counting those that were cached."""
        return self.summary().prefill_rate

    @property
    def decode_rate(self) -> float | None:
        """Tokens a second after the first, not counting the reader's own time."""
        return self.summary().decode_rate

    @property
    def devices(self) -> list[str]:
        """The devices that have run ops for this reply."""
        return self.summary().devices
