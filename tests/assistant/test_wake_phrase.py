"""Finding the wake phrase in a transcript."""

import pytest

from wakeful.assistant.wake_phrase import after_phrase


@pytest.mark.parametrize(
    ("text", "phrase", "rest"),
    [
        ("Hey, Wakeful! What time is it?", "hey wakeful", "What time is it?"),
        ("Hey wake full, stop.", "Hey Wakeful", "stop."),
        ("Computer.", "computer", ""),
        ("My computer is slow.", "computer", None),
        ("Computational biology.", "computer", None),
        ("你好小明今天天气", "你好小明", "今天天气"),
    ],
)
def test_the_wake_phrase_is_matched_as_it_may_be_transcribed(text, phrase, rest):
    assert after_phrase(text, phrase) == rest
