"""Turn-taking: which of the speaker's turns are questions, and when an answer starts and stops.

    listening --Paused--> speculating --Final--> answering --playback ends--> listening
                  Resumed: the answer is discarded    SpeechStarted: the answer is interrupted

A speculative answer starts when the speaker pauses. Its events are held until the turn has ended.
"""

import math
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import closing
from dataclasses import replace
from typing import NamedTuple

from rapidfuzz import fuzz, utils

from wakeful.assistant.answer import AnswerSettings, AnswerTask
from wakeful.assistant.events import AnswerDone, AssistantEvent, Interrupted
from wakeful.assistant.history import History, HistoryItem
from wakeful.assistant.wake_phrase import after_phrase
from wakeful.errors import ContextError, OptionError
from wakeful.speech.events import Notice
from wakeful.speech.live.events import (
    FinalWithAudio,
    LiveEvent,
    Paused,
    Resumed,
    SpeechStarted,
    SpeechStopped,
)
from wakeful.text.chat_model import ChatModel
from wakeful.text.messages import Message
from wakeful.text.parts import TurnAudio
from wakeful.text.reply import Summary

_FOLLOW_UP_SECONDS = 5  # after an answer, in which a question needs no wake phrase
_ECHO_SECONDS = 1  # for which a room and its devices may still give back an answer's end
_MIN_ECHO_PERCENT = 80


def turn_item(turn: int) -> str:
    """The id, in the history, of one of the speaker's turns."""
    return f"turn_{turn}"


class _SpeculativeAnswer(NamedTuple):
    question: HistoryItem
    answer: AnswerTask


class _TurnStart(NamedTuple):
    """The state of the conversation when the speaker began a turn."""

    is_follow_up: bool = False
    playing: str = ""  # the words that the microphone may have picked up


class Conversation:
    """Any thread may call it. `emit` is called on any, under its lock, and must not block."""

    def __init__(
        self,
        model: ChatModel,
        emit: Callable[[AssistantEvent], None],
        settings: AnswerSettings,
        wake_phrase: str | None = None,
        *,
        can_be_interrupted: bool = True,
        is_endless: bool = True,
    ) -> None:
        """Unless it `can_be_interrupted`, questions are answered one after another. `History`
        explains `is_endless`."""
        self._model, self._emit, self._wake_phrase = model, emit, wake_phrase
        self.settings = settings
        self.can_be_interrupted = can_be_interrupted
        self.may_hear_itself = True  # if so, words that repeat a playing answer are ignored
        self.answers_by_itself = True  # otherwise turns only go into the history, until `respond`
        self._changed = threading.Condition()
        self._history = History(is_endless)
        self._answer: AnswerTask | None = None  # the latest
        self._speculation: _SpeculativeAnswer | None = None
        self._waiting = deque[tuple[int, HistoryItem]]()  # questions, by their turns
        self._open_turns: dict[int, _TurnStart] = {}  # those that have started and not finished
        self._turn = 0
        self._is_answer_pending = False  # the history ends with an unanswered question
        self._is_awake = False  # the last utterance was the wake phrase alone
        self._clock_offset = 0.0  # seconds of the speaker's audio, less the monotonic clock
        self._answered_at = -math.inf  # on the monotonic clock

    def warm_up(self) -> None:
        """Put the system prompt in the prefix cache."""
        hello = HistoryItem("", {"role": "user", "content": "Hello"})
        settings = replace(self.settings, options=self.settings.warm_up_options)
        with closing(settings.ask(self._model, [hello])) as reply:
            list(reply)

    def on_event(self, event: LiveEvent) -> None:
        with self._changed:
            match event:
                case SpeechStarted():
                    self._start_turn(event)
                case Paused():
                    self._speculate(event)
                case Resumed():
                    self._discard_speculation()
                case SpeechStopped():
                    self._clock_offset = event.seconds - time.monotonic()
                case FinalWithAudio():
                    self._end_turn(event)

    def forget_turn(self) -> None:
        """The turn under way has been cleared, and will not finish."""
        with self._changed:
            self._discard_speculation()
            self._open_turns.pop(max(self._open_turns, default=0), None)

    def messages(self) -> dict[str, Message]:
        """A copy of the history, by id."""
        with self._changed:
            return {item.id: dict(item.message) for item in self._history.items}

    def add(self, id: str, message: Message, before: str | None = None) -> None:
        """Put a message, such as typed text or a tool's result, in the history: by default last."""
        with self._changed:
            self._discard_speculation()
            self._history.add(HistoryItem(id, {"content": ""} | message), before)

    def replace(self, id: str, message: Message) -> None:
        with self._changed:
            self._discard_speculation()
            item = self._history.find(id)
            item.message, item.audio = message, None

    def delete(self, id: str) -> None:
        with self._changed:
            self._discard_speculation()
            self._history.items.remove(self._history.find(id))

    def truncate(self, id: str, heard_seconds: float) -> None:
        """Say how much of an answer was played, for a player that knows better than the clock."""
        with self._changed:
            item = self._history.find(id)
            if not item.clauses or heard_seconds > item.seconds + 1e-3:
                raise OptionError(f"that item has only {item.seconds * 1000:.0f} ms of sound")
            self._discard_speculation()
            if self._answer and self._answer.item is item:
                self._answer.stop("cancelled")
            item.truncate(heard_seconds)

    def note_pause(self, seconds: float) -> None:
        """The player is holding the rest of the answer's sound back for that long."""
        with self._changed:
            if self._answer:
                self._answer.note_pause(seconds)

    def respond(self, settings: AnswerSettings | None = None) -> None:
        """Answer the history as it stands."""
        with self._changed:
            if self.is_answering:
                raise OptionError("an answer is already under way")
            self._discard_speculation()
            self._keep_waiting_questions()
            self._release(self._start_answer(self._turn, settings or self.settings))

    def cancel(self) -> None:
        with self._changed:
            self._keep_waiting_questions()
            self._is_answer_pending = False
            self._stop_answer("cancelled")

    def close(self) -> None:
        with self._changed:
            self._discard_speculation()
            self.cancel()

    @property
    def is_answering(self) -> bool:
        """Whether an answer is still being made. Its sound may play for longer."""
        return bool(self._answer and not self._answer.is_done)

    def wait(self) -> None:
        """Block until every question so far has had its `AnswerDone`."""
        with self._changed:
            self._changed.wait_for(lambda: not self.is_answering)

    def _keep_waiting_questions(self) -> None:
        """Move queued questions into the history, without answering each of them."""
        while self._waiting:
            self._history.add(self._waiting.popleft()[1])

    def _start_turn(self, event: SpeechStarted) -> None:
        answer, playing = self._answer, ""
        playback_end = answer.playback_end if answer else -math.inf
        if self.may_hear_itself and answer and time.monotonic() < playback_end + _ECHO_SECONDS:
            playing = " ".join(clause for clause, _ in answer.item.clauses)
        ended = max(self._answered_at, playback_end)
        is_soon = event.seconds < ended + self._clock_offset + _FOLLOW_UP_SECONDS
        self._open_turns[event.turn] = _TurnStart(is_soon or self.is_answering, playing)
        self._turn = event.turn
        if self.can_be_interrupted:
            self._discard_speculation()
            self._stop_answer("interrupted")

    def _stop_answer(self, reason: str) -> None:
        answer = self._answer
        if not answer or (answer.is_done and not answer.is_playing):
            return
        answer.stop(reason)
        heard = answer.item.message["content"]
        if reason == "interrupted" and not (heard or answer.item.message.get("tool_calls")):
            self._is_answer_pending = self.answers_by_itself  # the noise may turn out to be no turn
        self._emit(Interrupted(answer.turn, heard))

    def _question(self, turn: int, text: str) -> str | None:
        """The text without the wake phrase, or None if it is not addressed to the assistant."""
        start = self._open_turns.get(turn, _TurnStart())
        if not text or (self.may_hear_itself and _is_echo(text, start.playing)):
            return None
        question = after_phrase(text, self._wake_phrase) if self._wake_phrase else text
        is_expected = self._is_awake or start.is_follow_up or self._is_answer_pending
        return text if question is None and is_expected else question

    def _item_of(self, event: Paused | FinalWithAudio, question: str) -> HistoryItem:
        audio = TurnAudio(event.phrases) if self.settings.is_end_to_end else None
        message = {"role": "user", "content": question}
        return HistoryItem(turn_item(event.turn), message, audio=audio)

    def _speculate(self, event: Paused) -> None:
        self._discard_speculation()
        question = self._question(event.turn, event.text)
        if question and self.answers_by_itself and not (self.is_answering or self._waiting):
            item = self._item_of(event, question)
            answer = self._start_answer(event.turn, self.settings, item)
            self._speculation = _SpeculativeAnswer(item, answer)

    def _discard_speculation(self) -> None:
        if self._speculation:
            self._speculation.answer.stop("cancelled")
        self._speculation = None

    def _end_turn(self, event: FinalWithAudio) -> None:
        turn, text = event.turn, event.text
        question = self._question(turn, text)
        self._open_turns.pop(turn, None)
        self._turn = max(self._turn, turn)
        if text:
            self._is_awake = question == ""
        if question:
            self._waiting.append((turn, self._item_of(event, question)))
        else:
            self._discard_speculation()
        self._answer_next()

    def _answer_next(self) -> None:
        """Answer the oldest question that waits, unless the speaker has already gone on."""
        while self._waiting and not self.is_answering:
            turn, question = self._waiting.popleft()
            self._history.add(question)
            self._is_answer_pending = self.answers_by_itself
            if self._is_answer_pending and not self.can_be_interrupted:
                self._start_pending_answer(turn)
        is_speaking = self.can_be_interrupted and self._open_turns
        if self._is_answer_pending and not (is_speaking or self.is_answering):
            self._start_pending_answer(self._turn)

    def _start_pending_answer(self, turn: int) -> None:
        """Release the speculative answer if it was made for the last question, or start another."""
        early, last = self._speculation, [item.message for item in self._history.items[-1:]]
        if early and [early.question.message] == last and early.answer.is_usable(self.settings):
            # Keep the turn's audio as it was at the pause, since the prefix cache holds that.
            self._speculation, self._history.items[-1].audio = None, early.question.audio
            self._release(early.answer)
        else:
            self._discard_speculation()
            self._release(self._start_answer(turn, self.settings))

    def _start_answer(
        self, turn: int, settings: AnswerSettings, question: HistoryItem | None = None
    ) -> AnswerTask:
        """`question` is one that is not in the history yet."""
        items = self._history.for_prompt() + ([question] if question else [])
        answer = AnswerTask(turn, settings, items, self._changed, self._on_answer_event)
        answer.start(self._model)
        return answer

    def _release(self, answer: AnswerTask) -> None:
        if self._answer:
            answer.playback_end = self._answer.playback_end  # it plays after that one
        self._answer, self._is_answer_pending = answer, False
        self._history.add(answer.item)
        answer.release()

    def _on_answer_event(self, event: AssistantEvent) -> None:
        """Only a released answer emits events, so this one is from the latest answer."""
        assert self._answer
        if isinstance(event, ContextError):
            event = self._refuse(self._answer, event)
        self._emit(event)
        if isinstance(event, AnswerDone):
            self._answered_at = time.monotonic()
            self._accept(self._answer, event.summary)
            if event.summary.finish_reason not in ("interrupted", "cancelled"):
                self._answer_next()

    def _accept(self, answer: AnswerTask, summary: Summary) -> None:
        if summary.prompt_tokens:  # otherwise it ended before the model had taken the prompt
            # The prompt's first message is the system message, which is no item.
            self._history.accept(answer.prompt_items, [at - 1 for at in summary.dropped_messages])

    def _refuse(self, answer: AnswerTask, error: ContextError) -> Notice:
        if self._history.refuse(answer.prompt_items, answer.settings.instruction_characters):
            return Notice(f"{error}; the message that does not fit is left out")
        return Notice(f"{error}; shorten the instructions or the tools")


def _is_echo(text: str, playing: str) -> bool:
    said, played = utils.default_process(text), utils.default_process(playing)
    return (
        bool(played)
        and len(said) <= 1.2 * len(played)
        and fuzz.partial_ratio(said, played) >= _MIN_ECHO_PERCENT
    )
