"""The two language models, and which of them answers."""

from collections.abc import Generator, Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from dataclasses import dataclass, fields
from typing import Any

from wakeful.api.local_chat import LocalChatModel
from wakeful.client.models import RemoteReply
from wakeful.client.wire import Summary
from wakeful.errors import OptionError
from wakeful.runtime.precedence import Precedence, Rank
from wakeful.server.heavy import HeavyModel
from wakeful.text.messages import checked_messages
from wakeful.text.reply import Reply

LONG_TOKENS = 1000
LEAST_CONFIDENCE = 0.5


@dataclass
class Question:
    model: str
    messages: Any
    options: dict[str, Any]
    _reply: Reply[Any] | RemoteReply | None = None
    _is_cancelled: bool = False

    def cancel(self) -> None:
        self._is_cancelled = True
        if self._reply:
            self._reply.cancel()

    def follow(self, reply: Reply[Any] | RemoteReply) -> None:
        """It is now this one that cancelling ends."""
        self._reply = reply
        if self._is_cancelled:
            reply.cancel()


@dataclass(frozen=True)
class Choice:
    model: str
    reason: str


class ModelRouter:
    def __init__(self, precedence: Precedence, name: str | None, heavy: HeavyModel | None) -> None:
        self._precedence, self._small_name, self.heavy = precedence, name, heavy
        self.small: LocalChatModel | None = None  # set when it has loaded
        self.names = [*filter(None, [name, heavy.name if heavy else None])]

    def answer(self, question: Question) -> Generator[Choice | str | Summary, None, None]:
        """The choice comes once the question has been accepted, then the text, then a summary."""
        choice = self._choose(question)
        with self._using(choice.model) as mind:
            question.follow(reply := mind.chat(question.messages, **question.options))
            with closing(reply):
                yield choice
                yield from reply
        facts = {f.name: getattr(reply, f.name) for f in fields(Summary) if f.name != "model"}
        yield Summary(**facts, model=choice.model)

    def _using(self, name: str) -> AbstractContextManager[Any]:
        return self.heavy.in_use() if self.heavy and name != self._small_name else self._small()

    @contextmanager
    def _small(self) -> Iterator[LocalChatModel | None]:
        with self._precedence.holding(Rank.REPLY):
            yield self.small

    def _choose(self, question: Question) -> Choice:
        if question.model != "auto":
            return Choice(question.model, "named")
        if not (self.small and self.heavy):
            return Choice(self.names[0], "the only model")
        messages, options = checked_messages(question.messages), question.options
        # A standing prompt is cached after its first use, however long it is.
        turns = [message for message in messages if message["role"] != "system"] or messages
        try:
            if self.small.count_tokens(turns) > LONG_TOKENS:
                return Choice(self.heavy.name, "a long prompt")
            with self._small():
                given = options.get("tools"), options.get("template_variables") or {}
                confidence = self.small.confidence(messages, *given, question.follow)
        except OptionError:
            return Choice(self.heavy.name, "the small model cannot take it")
        name = self.heavy.name if confidence < LEAST_CONFIDENCE else self.names[0]
        return Choice(name, f"a confidence of {confidence:.2f}")
