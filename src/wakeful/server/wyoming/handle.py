"""Answers over Wyoming, which makes the daemon a conversation agent for Home Assistant."""

import time
from typing import Any

from wyoming.event import Event
from wyoming.handle import Handled

from wakeful.assistant.answer import AnswerSettings
from wakeful.assistant.history import History, Item
from wakeful.errors import ContextError
from wakeful.server import limits
from wakeful.server.daemon import Daemon
from wakeful.server.refusals import invalid, member
from wakeful.server.router import ChatRequest
from wakeful.text.chat_model import Summary

_SETTINGS = AnswerSettings(max_tokens=200)


class Agent:
    """It is shared by all connections, since Home Assistant opens a new one for each turn."""

    def __init__(self, daemon: Daemon) -> None:
        self._daemon = daemon
        self._conversations: dict[str, tuple[float, list[Item]]] = {}  # the latest used is last

    async def answer(self, data: dict[str, Any]) -> Event:
        question, context = member(data, "text", str), member(data, "context", dict)
        if not question.strip():
            raise invalid("text", "there is no text to answer")
        id = member(context, "conversation_id", str)
        history = History()  # a copy, so that a turn which fails leaves no trace
        history.items = list(self._recall(id))
        history.add(Item("", {"role": "user", "content": question}))
        with self._daemon.admitted():
            text = await self._reply(history)
        history.add(Item("", {"role": "assistant", "content": text}))
        if id:
            self._remember(id, history.items)
        self._daemon.metrics.requests.labels("wyoming", 200).inc()
        return Handled(text, context or None).event()

    async def _reply(self, history: History) -> str:
        """A prompt that is too long loses its oldest turns."""
        while True:
            messages = [_SETTINGS.system_message, *(item.message for item in history.said())]
            request = ChatRequest("auto", messages, {"max_tokens": _SETTINGS.max_tokens})
            try:
                async with self._daemon.chat(request) as events:
                    parts = [event async for event in events]
            except ContextError:
                if history.drop_older_half():
                    continue
                raise
            (summary,) = (part for part in parts if isinstance(part, Summary))
            used = summary.prompt_tokens + summary.generated_tokens
            was_cut_short = used >= summary.context_length > 0
            if not (was_cut_short and history.drop_older_half()):
                return "".join(part for part in parts if isinstance(part, str)).strip()

    def _recall(self, id: str) -> list[Item]:
        oldest = time.monotonic() - limits.WYOMING_CONVERSATION_SECONDS
        self._conversations = {k: v for k, v in self._conversations.items() if v[0] > oldest}
        return self._conversations.get(id, (0, []))[1]

    def _remember(self, id: str, items: list[Item]) -> None:
        self._conversations.pop(id, None)
        self._conversations[id] = time.monotonic(), items
        if len(self._conversations) > limits.WYOMING_CONVERSATIONS:
            del self._conversations[next(iter(self._conversations))]
