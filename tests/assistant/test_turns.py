"""Turn-taking and history, with a stand-in for the language model."""

from wakeful.assistant.turns import AnswerDone, AnswerText, Assistant
from wakeful.errors import ContextError
from wakeful.speech.events import Notice
from wakeful.text.chat_model import Summary


class Echo:
    """A `ChatModel` that repeats the question, and is its own reply."""

    def chat(self, messages, **options):
        self.contents = [message["content"] for message in messages]
        if self.contents[-1] == "overflow":
            raise ContextError("too long")
        return self

    def __iter__(self):
        yield self.contents[-1]

    def summary(self):
        return Summary(devices=["cpu"])

    def close(self):
        pass


def test_the_phrase_alone_wakes_it_for_one_utterance():
    events = []
    assistant = Assistant(Echo(), events.append, max_tokens=9, wake_phrase="computer")
    for turn, text in enumerate(["one", "Computer.", "", "two", "three"]):
        assistant.take_turn(turn, text)
    assert events == [AnswerText(3, "two"), AnswerDone(3, "two", ["cpu"])]


def test_old_turns_are_dropped_and_an_overflow_starts_again():
    events, model = [], Echo()
    assistant = Assistant(model, events.append, max_tokens=9, system_prompt="S")
    for turn, text in enumerate("abcdefg"):
        assistant.take_turn(turn, text)
    assert "".join(model.contents) == "Sddeeffg"
    assistant.take_turn(7, "overflow")
    assert events[-1] == Notice("too long; the conversation starts again")
    assistant.take_turn(8, "h")
    assert model.contents == ["S", "h"]
