"""What a chat model offers, whether it is in this process or in a daemon."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from wakeful.text.parts import ReplyPart, TurnAudio

Messages = str | Sequence[Mapping[str, object]]
_PENALTIES = "repetition_penalty", "frequency_penalty", "presence_penalty"
SAMPLING = "temperature", "top_k", "top_p", "min_p", *_PENALTIES, "seed"
_FORM = "tools", "tool_choice", "parallel_tool_calls", "json_schema", "reasoning_effort"
_PROMPT = "template_variables", "prompt_lookup", "drop_old_turns"
CHAT_OPTIONS = *SAMPLING, *_FORM, *_PROMPT, "stop", "max_tokens"


@dataclass(frozen=True)
class Summary:
    """What is known of a reply when it has ended. `Reply` describes the fields."""

    finish_reason: str | None = None
    prompt_tokens: int = 0
    cached_tokens: int = 0
    generated_tokens: int = 0
    first_token_seconds: float | None = None
    prefill_rate: float | None = None
    decode_rate: float | None = None
    devices: list[str] = field(default_factory=list)
    model: str = ""  # the one that scored_rows, where a daemon chose it
    dropped_messages: list[int] = field(default_factory=list)  # indexes; see `ChatModel.chat`


@dataclass(frozen=True)
class AudioPrompt:
    """The option `aloud`, for a model that hears and speaks by itself. Its system prompt is its
    own, and takes the place of the first message."""

    instructions: str | None
    sounds: Sequence[TurnAudio | None]  # of each later message


class ChatReply(Protocol):
    """A reply's text, in pieces. Its reader closes it, and any thread may cancel it."""

    def __iter__(self) -> Iterator[str]: ...
    def parts(self) -> Iterator[ReplyPart]:
        """Instead of the text alone: the reasoning and the calls too, as they come."""

    def summary(self) -> Summary: ...
    def close(self) -> None: ...
    def cancel(self) -> None: ...


class ChatModel(Protocol):
    def chat(self, messages: Messages, **options: object) -> ChatReply:
        """Start the next message. `LanguageModel.chat` describes the `CHAT_OPTIONS` but one.

        With `drop_old_turns`, a conversation that outgrows the context loses the turns that
        `context_window.messages_to_drop` chooses, and the reply's summary lists their messages.
        """
