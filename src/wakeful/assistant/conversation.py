"""Turn-taking: which of the speaker's turns are questions, and when an answer starts and stops.

    listening --Paused--> guessing --Final--> answering --the sound ends--> listening
                  Resumed: the guess is dropped        SpeechStarted: the answer is interrupted

A guess is an answer that is begun during the pause, and whose events wait for the turn to end.
"""

import math
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import closing
from typing import NamedTuple

from rapidfuzz import fuzz, utils

from wakeful.assistant.answer import Answer, AnswerSettings
from wakeful.assistant.events import AnswerDone, AssistantEvent, Interrupted
from wakeful.assistant.history import History, Item, Message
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
from wakeful.text.chat_model import ChatModel, Summary
from wakeful.text.parts import TurnSound

_FOLLOW_UP_SECONDS = 5  # after an answer, in which a question needs no wake phrase
_ECHO_SECONDS = 1  # for which a room and its devices may still give back an answer's end
_MIN_ECHO_PERCENT = 80


def turn_item(turn: int) -> str:
    """The id, in the history, of one of the speaker's turns."""
    return f"turn_{turn}"


class _Guess(NamedTuple):
    question: Item
    answer: Answer


class _Onset(NamedTuple):
    """How things stood when a turn began."""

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
        """If it cannot be interrupted, questions are answered one after another. `History`
        says what an endless one forgets."""
        self._model, self._emit, self._wake_phrase = model, emit, wake_phrase
        self.settings = settings
        self.can_be_interrupted = can_be_interrupted
        self.may_hear_itself = True  # so words that repeat an answer as it plays are no question
        self.answers_by_itself = True  # otherwise turns only go into the history, until `respond`
        self._changed = threading.Condition()
        self._history = History(is_endless)
        self._answer: Answer | None = None  # the latest
        self._guess: _Guess | None = None
        self._waiting = deque[tuple[int, Item]]()  # questions, by their turns
        self._onsets: dict[int, _Onset] = {}  # of the unfinished turns
        self._turn = 0
        self._is_answer_owed = False  # for a question in the history
        self._is_awake = False  # the last utterance was the wake phrase alone
        self._sound_offset = 0.0  # from the monotonic clock to the seconds of the speaker's sound
        self._answered_at = -math.inf  # on the monotonic clock

    def warm_up(self) -> None:
        """Put the system prompt in the prefix cache."""
        hello = Item("", {"role": "user", "content": "Hello"})
        with closing(self.settings.ask(self._model, [hello], max_tokens=1)) as reply:
            list(reply)

    def hear(self, event: LiveEvent) -> None:
        with self._changed:
            match event:
                case SpeechStarted():
                    self._begin_turn(event)
                case Paused():
                    self._begin_guess(event)
                case Resumed():
                    self._drop_guess()
                case SpeechStopped():
                    self._sound_offset = event.seconds - time.monotonic()
                case FinalWithAudio():
                    self._end_turn(event)

    def forget_turn(self) -> None:
        """The turn under way has been cleared, and will not finish."""
        with self._changed:
            self._drop_guess()
            self._onsets.pop(max(self._onsets, default=0), None)

    def messages(self) -> dict[str, Message]:
        """A copy of the history, by id."""
        with self._changed:
            return {item.id: dict(item.message) for item in self._history.items}

    def add(self, id: str, message: Message, before: str | None = None) -> None:
        """Put a message, such as typed text or a tool's result, in the history: by default last."""
        with self._changed:
            self._drop_guess()
            self._history.add(Item(id, {"content": ""} | message), before)

    def replace(self, id: str, message: Message) -> None:
        with self._changed:
            self._drop_guess()
            item = self._history.find(id)
            item.message, item.sound = message, None

    def delete(self, id: str) -> None:
        with self._changed:
            self._drop_guess()
            self._history.items.remove(self._history.find(id))

    def truncate(self, id: str, heard_seconds: float) -> None:
        """Say how much of an answer was played, for a player that knows better than the clock."""
        with self._changed:
            item = self._history.find(id)
            if not item.clauses or heard_seconds > item.seconds + 1e-3:
                raise OptionError(f"that item has only {item.seconds * 1000:.0f} ms of sound")
            self._drop_guess()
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
            self._drop_guess()
            self._keep_waiting_questions()
            self._release(self._begin(self._turn, settings or self.settings))

    def cancel(self) -> None:
        with self._changed:
            self._keep_waiting_questions()
            self._is_answer_owed = False
            self._stop_answer("cancelled")

    def close(self) -> None:
        with self._changed:
            self._drop_guess()
            self.cancel()

    @property
    def is_answering(self) -> bool:
        """Whether an answer is still being made. Its sound may play for longer."""
        return bool(self._answer and not self._answer.is_done)

    def wait(self) -> None:
        """Until every question so far has had its `AnswerDone`."""
        with self._changed:
            self._changed.wait_for(lambda: not self.is_answering)

    def _keep_waiting_questions(self) -> None:
        """They were said, so they go into the history, though they get no answers of their own."""
        while self._waiting:
            self._history.add(self._waiting.popleft()[1])

    def _begin_turn(self, event: SpeechStarted) -> None:
        answer, playing = self._answer, ""
        if self.may_hear_itself and answer and time.monotonic() < answer.sound_ends + _ECHO_SECONDS:
            playing = " ".join(clause for clause, _ in answer.item.clauses)
        ended = max(self._answered_at, answer.sound_ends if answer else -math.inf)
        is_soon = event.seconds < ended + self._sound_offset + _FOLLOW_UP_SECONDS
        self._onsets[event.turn] = _Onset(is_soon or self.is_answering, playing)
        self._turn = event.turn
        if self.can_be_interrupted:
            self._drop_guess()
            self._stop_answer("interrupted")

    def _stop_answer(self, reason: str) -> None:
        answer = self._answer
        if not answer or (answer.is_done and not answer.is_playing):
            return
        answer.stop(reason)
        heard = answer.item.message["content"]
        if reason == "interrupted" and not (heard or answer.item.message.get("tool_calls")):
            self._is_answer_owed = self.answers_by_itself  # the noise may turn out to be no turn
        self._emit(Interrupted(answer.turn, heard))

    def _question(self, turn: int, text: str) -> str | None:
        """None if the utterance is not meant for it, and empty for the wake phrase alone."""
        onset = self._onsets.get(turn, _Onset())
        if not text or (self.may_hear_itself and _is_echo(text, onset.playing)):
            return None
        question = after_phrase(text, self._wake_phrase) if self._wake_phrase else text
        is_expected = self._is_awake or onset.is_follow_up or self._is_answer_owed
        return text if question is None and is_expected else question

    def _item_of(self, event: Paused | FinalWithAudio, question: str) -> Item:
        sound = TurnSound(event.phrases) if self.settings.is_end_to_end else None
        return Item(turn_item(event.turn), {"role": "user", "content": question}, sound=sound)

    def _begin_guess(self, event: Paused) -> None:
        self._drop_guess()
        question = self._question(event.turn, event.text)
        if question and self.answers_by_itself and not (self.is_answering or self._waiting):
            item = self._item_of(event, question)
            self._guess = _Guess(item, self._begin(event.turn, self.settings, item))

    def _drop_guess(self) -> None:
        if self._guess:
            self._guess.answer.stop("cancelled")
        self._guess = None

    def _end_turn(self, event: FinalWithAudio) -> None:
        turn, text = event.turn, event.text
        question = self._question(turn, text)
        self._onsets.pop(turn, None)
        self._turn = max(self._turn, turn)
        if text:
            self._is_awake = question == ""
        if question:
            self._waiting.append((turn, self._item_of(event, question)))
        else:
            self._drop_guess()
        self._answer_next()

    def _answer_next(self) -> None:
        """Answer the oldest question that waits, unless the speaker has already gone on."""
        while self._waiting and not self.is_answering:
            turn, question = self._waiting.popleft()
            self._history.add(question)
            self._is_answer_owed = self.answers_by_itself
            if self._is_answer_owed and not self.can_be_interrupted:
                self._pay(turn)
        is_speaking = self.can_be_interrupted and self._onsets
        if self._is_answer_owed and not (is_speaking or self.is_answering):
            self._pay(self._turn)

    def _pay(self, turn: int) -> None:
        """Give the answer that is owed: the guess, if it was made for this very question."""
        guess, last = self._guess, [item.message for item in self._history.items[-1:]]
        if guess and [guess.question.message] == last and guess.answer.is_usable(self.settings):
            # The prefix cache holds the turn as it sounded at the pause.
            self._guess, self._history.items[-1].sound = None, guess.question.sound
            self._release(guess.answer)
        else:
            self._drop_guess()
            self._release(self._begin(turn, self.settings))

    def _begin(self, turn: int, settings: AnswerSettings, guessed: Item | None = None) -> Answer:
        asked = self._history.said() + ([guessed] if guessed else [])
        answer = Answer(turn, settings, asked, self._changed, self._pass_on)
        answer.start(self._model)
        return answer

    def _release(self, answer: Answer) -> None:
        if self._answer:
            answer.sound_ends = self._answer.sound_ends  # it plays after that one
        self._answer, self._is_answer_owed = answer, False
        self._history.add(answer.item)
        answer.release()

    def _pass_on(self, event: AssistantEvent) -> None:
        """Only an answer that has been released gives events, so they are the latest one's."""
        assert self._answer
        if isinstance(event, ContextError):
            event = self._refuse(self._answer, event)
        self._emit(event)
        if isinstance(event, AnswerDone):
            self._answered_at = time.monotonic()
            self._accept(self._answer, event.summary)
            if event.summary.finish_reason not in ("interrupted", "cancelled"):
                self._answer_next()

    def _accept(self, answer: Answer, summary: Summary) -> None:
        if summary.prompt_tokens:  # otherwise it ended before the model had taken the prompt
            ids = [item.id for item in answer.asked]
            # The prompt's first message is the system message, which is no item.
            self._history.accept(set(ids), {ids[at - 1] for at in summary.dropped_messages})

    def _refuse(self, answer: Answer, error: ContextError) -> Notice:
        asked = {item.id for item in answer.asked}
        if self._history.refuse(asked, answer.settings.instruction_characters):
            return Notice(f"{error}; the message that does not fit is left out")
        return Notice(f"{error}; shorten the instructions or the tools")


def _is_echo(text: str, playing: str) -> bool:
    said, played = utils.default_process(text), utils.default_process(playing)
    return (
        bool(played)
        and len(said) <= 1.2 * len(played)
        and fuzz.partial_ratio(said, played) >= _MIN_ECHO_PERCENT
    )
