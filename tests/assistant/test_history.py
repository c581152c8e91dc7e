"""What the history keeps of an answer that was cut short."""

import pytest

from wakeful.assistant.history import HistoryItem
from wakeful.text.parts import TurnAudio


@pytest.mark.parametrize(
    ("seconds", "text", "keeps_audio"), [(0, "", False), (1, "One", False), (2, "One two.", True)]
)
def test_an_answer_keeps_its_own_audio_only_if_all_of_it_was_played(seconds, text, keeps_audio):
    message = {"role": "assistant", "content": "One two."}
    item = HistoryItem("id", message, [("One two.", 2)], TurnAudio(rows=[1]))
    item.truncate(seconds)
    assert (message["content"], item.audio is not None) == (text, keeps_audio)
