"""Answers over Wyoming, which makes the daemon a conversation agent for Home Assistant."""

import time
from typing import Any

from msgspec import Struct
from wyoming.event import Event
from wyoming.handle import Handled

from wakeful.assistant.answer import AnswerSettings
from wakeful.server import limits
from wakeful.server.daemon import Daemon
from wakeful.server.refusals import invalid
from wakeful.server.router import ChatRequest
from wakeful.server.validation import JsonObject, validated
from wakeful.text.context_window import without
from wakeful.text.messages import Message
from wakeful.text.options import ChatOptions
from wakeful.text.reply import Summary

_SETTINGS = AnswerSettings(ChatOptions(max_tokens=200))


class _Question(Struct):
    text: str = ""
    context: JsonObject = {}


class _QuestionContext(Struct):
    conversation_id: str = ""


class ConversationAgent:
    """It is shared by all connections, since Home Assistant opens a new one for each turn."""

    def __init__(self, daemon: Daemon) -> None:
        self._daemon = daemon
        self._conversations: dict[str, tuple[float, list[Message]]] = {}  # the latest used is last

    async def answer(self, data: dict[str, Any]) -> Event:
        question = validated(data, _Question)
        if not question.text.strip():
            raise invalid("text", "there is no text to answer")
        id = validated(question.context, _QuestionContext).conversation_id
        # A new list, so that a turn which fails leaves no trace.
        messages = [*self._recall(id), {"role": "user", "content": question.text}]
        request = ChatRequest("auto", messages, _SETTINGS.chat_options)
        with self._daemon.admitted():
            async with self._daemon.chat(request) as events:
                parts = [event async for event in events]
        text = "".join(part for part in parts if isinstance(part, str)).strip()
        if id:
            (summary,) = (part for part in parts if isinstance(part, Summary))
            kept = without(messages, summary.dropped_messages)
            self._remember(id, [*kept, {"role": "assistant", "content": text}] if text else kept)
        self._daemon.metrics.requests.labels("wyoming", 200).inc()
        return Handled(text, question.context or None).event()

    def _recall(self, id: str) -> list[Message]:
        oldest = time.monotonic() - limits.WYOMING_CONVERSATION_SECONDS
        self._conversations = {k: v for k, v in self._conversations.items() if v[0] > oldest}
        return self._conversations.get(id, (0, [_SETTINGS.system_message]))[1]

    def _remember(self, id: str, messages: list[Message]) -> None:
        self._conversations.pop(id, None)
        self._conversations[id] = time.monotonic(), messages
        if len(self._conversations) > limits.WYOMING_CONVERSATIONS:
            del self._conversations[next(iter(self._conversations))]
