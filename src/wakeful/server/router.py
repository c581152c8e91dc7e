"""A chat request, and which of the two language models answers it."""

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from typing import Any

from wakeful.api.local_chat import LocalChatModel
from wakeful.errors import OptionError
from wakeful.runtime.precedence import Precedence, Rank
from wakeful.server.heavy import HeavyModel
from wakeful.text.chat_model import ChatModel, Summary
from wakeful.text.messages import checked_messages

_MAX_SMALL_PROMPT_TOKENS = 1000
_MIN_SMALL_CONFIDENCE = 0.5


@dataclass
class ChatRequest:
    model: str
    messages: Any  # as the client sent them; the model checks them
    options: dict[str, Any]
    _cancel_work: Callable[[], None] | None = None
    _is_cancelled: bool = False

    def cancel(self) -> None:
        self._is_cancelled = True
        if self._cancel_work:
            self._cancel_work()

    def on_cancel(self, cancel_work: Callable[[], None]) -> None:
        """Say how to end the work that is now under way."""
        self._cancel_work = cancel_work
        if self._is_cancelled:
            cancel_work()


@dataclass(frozen=True)
class Choice:
    model: str
    reason: str


ChatEvent = Choice | str | Summary
"""The choice comes once the request has been accepted, then the text, then a summary."""


class ModelRouter:
    def __init__(self, precedence: Precedence, name: str | None, heavy: HeavyModel | None) -> None:
        self._precedence, self._small_name, self.heavy = precedence, name, heavy
        self.small: LocalChatModel | None = None  # set when it has loaded
        self.names = [*filter(None, [name, heavy.name if heavy else None])]

    def answer(
        self, request: ChatRequest, deliver: Callable[[ChatEvent | Exception], None]
    ) -> None:
        try:
            choice = self._choose(request)
            with (
                self._using(choice.model) as model,
                closing(model.chat(request.messages, **request.options)) as reply,
            ):
                request.on_cancel(reply.cancel)
                deliver(choice)
                for piece in reply:
                    deliver(piece)
            deliver(replace(reply.summary(), model=choice.model))
        except Exception as error:
            deliver(error)

    @contextmanager
    def _using(self, name: str) -> Iterator[ChatModel]:
        if self.heavy and name != self._small_name:
            with self.heavy.in_use() as model:
                yield model
        else:
            assert self.small
            with self._precedence.holding(Rank.REPLY):
                yield self.small

    def _choose(self, request: ChatRequest) -> Choice:
        if request.model != "auto":
            return Choice(request.model, "named")
        if not (self.small and self.heavy):
            return Choice(self.names[0], "the only model")
        messages = checked_messages(request.messages)
        tools = request.options.get("tools")
        variables = request.options.get("template_variables") or {}
        # A standing prompt is cached after its first use, however long it is.
        turns = [message for message in messages if message["role"] != "system"] or messages
        try:
            if self.small.count_tokens(turns) > _MAX_SMALL_PROMPT_TOKENS:
                return Choice(self.heavy.name, "a long prompt")
            with self._precedence.holding(Rank.REPLY):
                confidence = self.small.confidence(messages, tools, variables, request.on_cancel)
        except OptionError:
            return Choice(self.heavy.name, "the small model cannot take it")
        name = self.heavy.name if confidence < _MIN_SMALL_CONFIDENCE else self.names[0]
        return Choice(name, f"a confidence of {confidence:.2f}")
