"""A chat request, and which of the two language models answers it."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager, nullcontext
from dataclasses import dataclass, field, replace
from typing import Any

from wakeful.api.local_chat import LocalChatModel
from wakeful.client.connection import NoAnswerError
from wakeful.errors import OptionError
from wakeful.runtime.precedence import Precedence, Rank
from wakeful.server.heavy import HeavyModel
from wakeful.text.chat_model import AudioPrompt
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
        """Register a function that ends the work, now if the request is already cancelled."""
        self._cancellers.append(cancel_work)
        if self.is_cancelled:
            cancel_work()


@dataclass(frozen=True)
class ModelChoice:
    model: str
    reason: str


ChatEvent = ModelChoice | ReplyPart | Summary
"""The choice comes once the request has been accepted, then the reply's parts, then a summary."""


class ModelRouter:
    def __init__(self, precedence: Precedence, name: str | None, heavy: HeavyModel | None) -> None:
        self._precedence, self._small_name, self.heavy = precedence, name, heavy
        self.small: LocalChatModel | None = None  # set when it has loaded
        self.names = [*filter(None, [name, heavy.name if heavy else None])]

    def is_small(self, name: str) -> bool:
        return name == self._small_name

    def is_loaded(self, name: str) -> bool:
        return bool(self.small if self.is_small(name) else self.heavy and self.heavy.devices)

    def computing(self, name: str) -> AbstractContextManager[None]:
        """While the small model computes, long files give way to it."""
        return self._precedence.holding(Rank.REPLY) if self.is_small(name) else nullcontext()

    def answer(
        self, request: ChatRequest, deliver: Callable[[ChatEvent | Exception], None]
    ) -> None:
        try:
            choice = self.choose(request)
            with self.computing(choice.model), ExitStack() as resources:
                reply = self.start(request, choice.model, resources)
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
        heavy = None if self.is_small(name) else self.heavy
        with heavy.in_use(request.on_cancel) if heavy else nullcontext(self.small) as model:
            assert model
            with closing(model.chat(request.messages, request.options, request.audio)) as reply:
                request.on_cancel(reply.cancel)
                yield reply

    def choose(self, request: ChatRequest) -> ModelChoice:
        if request.model != "auto":
            return ModelChoice(request.model, "named")
        if not (self.small and self.heavy):
            return ModelChoice(self.names[0], "the only model")
        messages = checked_messages(request.messages)
        # A system prompt is cached after its first use, however long it is.
        turns = [message for message in messages if message["role"] != "system"] or messages
        try:
            if self.small.count_tokens(turns) > _MAX_SMALL_PROMPT_TOKENS:
                return ModelChoice(self.heavy.name, "a long prompt")
            with self._precedence.holding(Rank.REPLY):
                confidence = self.small.confidence(messages, request.options, request.on_cancel)
        except OptionError:
            return ModelChoice(self.heavy.name, "the small model cannot take it")
        name = self.heavy.name if confidence < _MIN_SMALL_CONFIDENCE else self.names[0]
        return ModelChoice(name, f"a confidence of {confidence:.2f}")
