"""Turns in a conversation: their prompt start, their pauses and their ends."""

import pytest

from support.speech import errors, join
from wakeful.api.local_speech import LocalSpeechModel
from wakeful.speech.live.events import Finished, Paused, Started, Stopped, Words
from wakeful.speech.live.phrases import TurnRules

pytestmark = pytest.mark.whole


@pytest.fixture(scope="module")
def transcriber():
    return LocalSpeechModel("tiny")


def converse(transcriber, samples):
    events = []
    session = transcriber.listen({"language": "en"}, TurnRules(is_conversation=True), events.append)
    session.gives_early_words = False
    for start in range(0, len(samples), 512):
        session.feed(samples[start : start + 512])
        with session._changed:
            session._changed.wait_for(lambda: not session._pass)
    return [event for event in events if not isinstance(event, Words)]


def test_the_text_is_ready_in_the_pause_that_ends_the_turn(transcriber):
    events = converse(transcriber, join(1.0, "command", 2.0))
    assert [type(event) for event in events] == [Started, Paused, Stopped, Finished]
    assert events[1].text == events[3].text and errors(events[3].text, "command") == 0
