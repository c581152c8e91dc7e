"""A chat request, and which of the two language models answers it."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

from wakeful.api.local_chat import LocalChatModel
from wakeful.client.connection import NoAnswerError
from wakeful.errors import OptionError
from wakeful.runtime.precedence import Precedence, Rank
from wakeful.server.heavy import HeavyModel
from wakeful.text.chat_model import AudioPrompt, ChatModel
from wakeful.text.messages import checked_messages
from wakeful.text.options import ChatOptions
from wakeful.text.parts import ReplyPart
from wakeful.text.reply import Reply, Summary

_MAX_SMALL_PROMPT_TOKENS = 1000
_MIN_SMALL_CONFIDENCE = 0.5


@dataclass
class ChatRequest:
    model: str
    messages: Any  # as the client sent them; the model checks them
    options: ChatOptions
    audio: AudioPrompt | None = None
    is_cancelled: bool = False
    _cancellers: list[Callable[[], None]] = field(default_factory=list)

    def cancel(self) -> None:
        self.is_cancelled = True
        for cancel_work in self._cancellers:
            cancel_work()

    def on_cancel(self, cancel_work: Callable[[], None]) -> None:
        """Say how to end the work that is now under way."""
        self._cancellers.append(cancel_work)
        if self.is_cancelled:
            cancel_work()


@dataclass(frozen=True)
class Choice:
    model: str
    reason: str


ChatEvent = Choice | ReplyPart | Summary
"""The choice comes once the request has been accepted, then the reply's parts, then a summary."""


class ModelRouter:
    def __init__(self, precedence: Precedence, name: str | None, heavy: HeavyModel | None) -> None:
        self.precedence, self._small_name, self.heavy = precedence, name, heavy
        self.small: LocalChatModel | None = None  # set when it has loaded
        self.names = [*filter(None, [name, heavy.name if heavy else None])]

    def answer(
        self, request: ChatRequest, deliver: Callable[[ChatEvent | Exception], None]
    ) -> None:
        try:
            choice = self.choose(request)
            with ExitStack() as resources:
                reply = self.start(request, choice.model, resources)
                request.on_cancel(reply.cancel)
                deliver(choice)
                for part in reply.parts():
                    deliver(part)
            deliver(replace(reply.summary(), model=choice.model))
        except Exception as error:
            deliver(error)

    def start(self, request: ChatRequest, name: str, resources: ExitStack) -> Reply[str]:
        try:
            return resources.enter_context(self._reply(request, name))
        except NoAnswerError:  # the heavy model's process had only just died, or it hung
            if request.is_cancelled:
                raise
        return resources.enter_context(self._reply(request, name))

    @contextmanager
    def _reply(self, request: ChatRequest, name: str) -> Iterator[Reply[str]]:
        with ExitStack() as resources:
            model: ChatModel
            if self.heavy and name != self._small_name:
                model = resources.enter_context(self.heavy.in_use(request.on_cancel))
            else:
                assert self.small
                model = self.small
                resources.enter_context(self.precedence.holding(Rank.REPLY))
            with closing(model.chat(request.messages, request.options, request.audio)) as reply:
                yield reply

    def choose(self, request: ChatRequest) -> Choice:
        if request.model != "auto":
            return Choice(request.model, "named")
        if not (self.small and self.heavy):
            return Choice(self.names[0], "the only model")
        messages = checked_messages(request.messages)
        # A standing prompt is cached after its first use, however long it is.
        turns = [message for message in messages if message["role"] != "system"] or messages
        try:
            if self.small.count_tokens(turns) > _MAX_SMALL_PROMPT_TOKENS:
                return Choice(self.heavy.name, "a long prompt")
            with self.precedence.holding(Rank.REPLY):
                confidence = self.small.confidence(messages, request.options, request.on_cancel)
        except OptionError:
            return Choice(self.heavy.name, "the small model cannot take it")
        name = self.heavy.name if confidence < _MIN_SMALL_CONFIDENCE else self.names[0]
        return Choice(name, f"a confidence of {confidence:.2f}")
