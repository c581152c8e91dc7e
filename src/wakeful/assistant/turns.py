"""Decides which of the speaker's turns are questions, answers them, and keeps the history."""

from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, field

from wakeful.assistant.wake_phrase import after_phrase
from wakeful.errors import ContextError
from wakeful.speech.events import Notice
from wakeful.text.chat_model import ChatModel

_SYSTEM_PROMPT = "You are a voice assistant. Answer in one or two short sentences."
_MAX_HISTORY_MESSAGES = 12


@dataclass(frozen=True)
class AnswerText:
    turn: int
    text: str  # the next piece


@dataclass(frozen=True)
class AnswerDone:
    turn: int
    text: str  # all of it
    devices: list[str]


AssistantEvent = AnswerText | AnswerDone | Notice


@dataclass
class Assistant:
    model: ChatModel
    emit: Callable[[AssistantEvent], None]
    max_tokens: int
    system_prompt: str | None = None
    wake_phrase: str | None = None
    _history: list[dict[str, str]] = field(default_factory=list)
    _is_awake: bool = False  # the last utterance was the wake phrase alone

    def warm_up(self) -> None:
        """Put the system prompt in the prefix cache."""
        list(self.model.chat(self._messages("Hello"), max_tokens=1))

    def take_turn(self, turn: int, text: str) -> None:
        """Answer an utterance, if it begins with the wake phrase or follows that phrase alone."""
        if not text:
            return
        question = after_phrase(text, self.wake_phrase) if self.wake_phrase else text
        if question is None and self._is_awake:
            question = text
        self._is_awake = question == ""
        if question:
            try:
                self._answer(turn, question)
            except ContextError as error:
                self.emit(Notice(f"{error}; the conversation starts again"))
                self._history = []

    def _messages(self, question: str) -> list[dict[str, str]]:
        system = {"role": "system", "content": self.system_prompt or _SYSTEM_PROMPT}
        return [system, *self._history, {"role": "user", "content": question}]

    def _answer(self, turn: int, question: str) -> None:
        if len(self._history) >= _MAX_HISTORY_MESSAGES:
            del self._history[: _MAX_HISTORY_MESSAGES // 2]  # half at once keeps the cache useful
        messages = self._messages(question)
        text = ""
        with closing(self.model.chat(messages, max_tokens=self.max_tokens)) as reply:
            for piece in reply:
                self.emit(AnswerText(turn, piece))
                text += piece
        self.emit(AnswerDone(turn, text, reply.summary().devices))
        self._history += [messages[-1], {"role": "assistant", "content": text}]
