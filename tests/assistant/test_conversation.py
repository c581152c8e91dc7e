"""Turn-taking and history, with stand-ins for the language model, the voice and the clock."""

import threading
from types import SimpleNamespace

import numpy as np
import pytest

from wakeful.assistant import answer, conversation
from wakeful.assistant.answer import AnswerSettings
from wakeful.assistant.conversation import Conversation
from wakeful.assistant.events import (
    AnswerAudio,
    AnswerCall,
    AnswerDone,
    AnswerStarted,
    Interrupted,
)
from wakeful.errors import ContextError, DeviceError, OptionError
from wakeful.speech.events import Notice
from wakeful.speech.live.events import FinalWithAudio, Paused, Resumed, SpeechStarted, SpeechStopped
from wakeful.text.context_window import messages_to_drop, without
from wakeful.text.parts import CallPiece, Reasoning
from wakeful.text.reply import Reply, Summary

STORY = "One two three four. Five six seven eight."


class Model:
    """A `ChatModel` whose context is counted in messages. It answers once `may_answer` is set."""

    def __init__(self, parts, context):
        self.prompts, self._parts, self._context = [], parts, context
        self.may_answer, self.was_read = threading.Event(), threading.Event()
        self.may_answer.set()

    def chat(self, messages, options, audio):
        assert options.drop_old_turns

        def count_tokens(dropped):
            kept = [message["content"] for message in without(messages, dropped)]
            if len(kept) >= self._context or "overflow" * 10 in kept:
                raise ContextError("too long")
            return len(kept)

        dropped = messages_to_drop(messages, count_tokens, self._context, 1)
        messages = without(messages, dropped)
        self.prompts.append([message["content"] for message in messages[1:]])

        def parts():
            self.may_answer.wait()
            yield from self._parts or [messages[-1]["content"].upper()]
            self.was_read.set()

        summary = Summary("stop", len(messages), devices=["cpu"], dropped_messages=dropped)
        return Reply(parts(), lambda: summary)


class WordASecond:
    rate = 10

    def __init__(self):
        self.said = []

    def speak(self, clause, speed=1.0):
        if "fail" in clause:
            raise DeviceError("no voice")
        self.said.append(clause)
        yield np.zeros(self.rate * len(clause.split()), np.float32)


class Talk:
    def __init__(self, parts=None, context=999, voice=None, **options):
        self.model, self.events, self.now, self._turn = Model(parts, context), [], 100.0, -1
        settings = AnswerSettings(voice=voice)
        self.conversation = Conversation(self.model, self.events.append, settings, **options)

    def start(self):
        self._turn += 1
        self.conversation.on_event(SpeechStarted(self._turn, self.now - 100))

    def finish(self, text, waits=True):
        self.conversation.on_event(SpeechStopped(self._turn, self.now - 100))
        self.conversation.on_event(FinalWithAudio(self._turn, text, "en"))
        if waits:
            self.conversation.wait()

    def say(self, text, after=0):
        self.now += after
        self.start()
        self.finish(text)

    def of(self, kind):
        return [event for event in self.events if isinstance(event, kind)]

    @property
    def answers(self):
        return [event.text for event in self.of(AnswerDone)]


@pytest.fixture
def talk(monkeypatch):
    def begin(*arguments, **options):
        made = Talk(*arguments, **options)
        for module in (answer, conversation):
            monkeypatch.setattr(module, "time", SimpleNamespace(monotonic=lambda: made.now))
        return made

    return begin


def test_the_phrase_alone_wakes_it_for_one_utterance(talk):
    it = talk(wake_phrase="computer")
    for text in ["one", "Computer.", "", "two", "three"]:
        it.say(text, after=60)
    assert it.answers == ["TWO"]


def test_a_follow_up_counts_from_the_end_of_the_answers_sound(talk):
    it = talk([STORY], voice=WordASecond(), wake_phrase="computer")
    for text, after in [("Computer, a", 0), ("b", 8 + 4), ("c", 8 + 6)]:
        it.say(text, after)
    assert [prompt[-1] for prompt in it.model.prompts] == ["a", "b"]


def test_a_speculative_answer_is_silent_until_the_turn_ends_and_is_then_used(talk):
    it = talk(voice=WordASecond())
    it.start()
    it.conversation.on_event(Paused(0, "a"))
    assert (it.model.was_read.wait(30), it.events) == (True, [])
    it.finish("a")
    assert (it.model.prompts, it.answers, len(it.of(AnswerAudio))) == ([["a"]], ["A"], 1)


@pytest.mark.parametrize("is_resumed", [True, False])
def test_a_wrong_speculative_answer_leaves_no_trace(is_resumed, talk):
    it = talk(voice=WordASecond())
    it.start()
    it.conversation.on_event(Paused(0, "a"))
    assert it.model.was_read.wait(30)
    if is_resumed:
        it.conversation.on_event(Resumed(0))
    it.finish("a b")
    it.say("c", after=9)
    assert (it.answers, it.model.prompts[-1]) == (["A B", "C"], ["a b", "A B", "c"])


@pytest.mark.parametrize(
    ("seconds", "heard"), [(2.3, "One two"), (5.5, "One two three four. Five")]
)
def test_an_interruption_keeps_only_what_was_heard(seconds, heard, talk):
    it = talk([STORY], voice=WordASecond())
    it.say("a")
    it.say("Stop, please", after=seconds)
    assert it.of(Interrupted) == [Interrupted(0, heard)]
    assert it.model.prompts[-1] == ["a", heard, "Stop, please"]


@pytest.mark.parametrize(("seconds", "heard"), [(3, ""), (12, " Five six")])
def test_a_pause_of_the_player_is_not_counted_as_heard(seconds, heard, talk):
    it = talk([STORY], voice=WordASecond())
    it.say("a")
    it.now += 4
    it.conversation.note_pause(10)
    it.say("Stop, please", after=seconds)
    assert it.of(Interrupted) == [Interrupted(0, f"One two three four.{heard}")]


def test_a_recording_may_ask_what_is_being_said(talk):
    it = talk([STORY], voice=WordASecond(), can_be_interrupted=False)
    it.conversation.may_hear_itself = False
    it.say("a")
    it.say("two three four")
    assert it.answers == [STORY] * 2


def test_a_player_can_correct_what_was_heard(talk):
    it = talk([STORY], voice=WordASecond())
    it.say("a")
    (started,) = it.of(AnswerStarted)
    with pytest.raises(OptionError, match="8000 ms"):
        it.conversation.truncate(started.item, 9)
    it.conversation.truncate(started.item, 4)
    it.say("b", after=20)
    assert it.model.prompts[-1] == ["a", "One two three four.", "b"]


@pytest.mark.parametrize(("more", "prompt"), [("b", ["a", "b"]), ("", ["a"])])
def test_a_question_is_still_answered_after_an_early_interruption(more, prompt, talk):
    it = talk(voice=WordASecond())
    it.model.may_answer.clear()
    it.start()
    it.finish("a", waits=False)
    it.start()
    it.model.may_answer.set()
    it.finish(more)
    reasons = [event.summary.finish_reason for event in it.of(AnswerDone)]
    assert (reasons, it.answers[-1], prompt in it.model.prompts) == (
        ["interrupted", "stop"],
        prompt[-1].upper(),
        True,
    )


def test_it_does_not_answer_its_own_words(talk):
    it = talk([STORY], voice=WordASecond())
    it.say("a")
    it.say("two, three for five", after=5)
    assert len(it.answers) == 1
    it.say("two, three for five", after=5)
    assert len(it.answers) == 2


def test_without_interruption_every_question_is_answered_in_turn(talk):
    it = talk(can_be_interrupted=False)
    it.model.may_answer.clear()
    for text in "abc":
        it.start()
        it.finish(text, waits=False)
    it.model.may_answer.set()
    it.conversation.wait()
    assert (it.answers, it.model.prompts[-1]) == (list("ABC"), list("aAbBc"))


def test_reasoning_and_calls_are_not_spoken(talk):
    call = [CallPiece("1", "f", ""), CallPiece("1", "f", "{}"), CallPiece("1", "f", "", True)]
    it = talk([Reasoning("Hm."), "Wait.", *call], voice=(voice := WordASecond()))
    it.say("a")
    it.conversation.add("result", {"role": "tool", "tool_call_id": "1", "content": "ok"})
    it.conversation.respond()
    it.conversation.wait()
    assert (voice.said[0], [event.piece for event in it.of(AnswerCall)][:3]) == ("Wait.", call)
    assert it.model.prompts[-1] == ["a", "Wait.", "ok"]


def test_a_long_conversation_drops_its_oldest_turns(talk):
    it = talk(context=10, is_endless=False)
    it.conversation.add("rule", {"role": "system", "content": "!"})
    for text in "abcdefg":
        it.say(text)
    assert (it.answers, it.of(Notice)) == (list("ABCDEFG"), [])
    assert "".join(it.model.prompts[-1]) == "!dDeEfFg"
    assert len(it.conversation.messages()) == 9
    it.say("overflow" * 10)
    assert it.of(Notice) == [Notice("too long; the message that does not fit is left out")]
    it.say("h")
    assert "".join(it.model.prompts[-1]) == "!eEfFgGh"


@pytest.mark.parametrize(("is_endless", "expected"), [(False, 50), (True, 18)])
def test_an_endless_conversation_seldom_changes_the_start_of_its_prompt(talk, is_endless, expected):
    it = talk(context=22, is_endless=is_endless)
    for turn in range(60):
        it.say(f"turn {turn}")
    assert len({prompt[0] for prompt in it.model.prompts}) - 1 == expected


def test_a_speculative_answer_that_is_dropped_makes_it_forget_nothing(talk):
    it = talk(context=4)
    it.say("a")
    before = it.conversation.messages()
    it.model.was_read.clear()
    it.start()
    it.conversation.on_event(Paused(1, "b"))
    assert it.model.was_read.wait(30)
    it.conversation.on_event(Resumed(1))
    assert (it.model.prompts[-1], it.conversation.messages()) == (["b"], before)


def test_a_failure_ends_the_answer_and_is_reported(talk):
    it = talk(["fail"], voice=WordASecond())
    it.say("a")
    assert (len(it.of(DeviceError)), it.events[-1].summary.finish_reason) == (1, "failed")


def test_a_turn_that_ends_during_an_answer_outlives_its_cancellation(talk):
    it = talk(can_be_interrupted=False)
    it.model.may_answer.clear()
    for text in "ab":
        it.start()
        it.finish(text, waits=False)
    it.conversation.cancel()
    it.model.may_answer.set()
    it.conversation.respond()
    it.conversation.wait()
    assert it.answers == ["", "B"]
