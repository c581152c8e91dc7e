"""Which texts end a conversation's turn promptly."""

import pytest

from wakeful.speech.live.endings import sounds_finished


@pytest.mark.parametrize(
    ("text", "language", "seconds", "is_finished"),
    [
        ("What is it made of?", "en", 9, True),
        ("Turn the light on.", "en", 2, True),
        ('Say "hello."', "en", 2, True),
        ("Mach das Licht an.", "de", 2, True),
        ("几点了？", "zh", 1, True),
        ("", None, 1, True),
        ("Turn the light on.", "en", 6, False),
        ("Turn on the.", "en", 1, False),
        ("What is the?", "en", 1, False),
        ("Set a timer for.", "en", 1, False),
        ("Well,", "en", 1, False),
        ("Play some...", "en", 1, False),
        ("When I get home.", "en", 1, False),
        ("rejoined the driver.", "en", 1, False),
    ],
)
def test_only_a_question_or_a_likely_command_sounds_finished(text, language, seconds, is_finished):
    assert sounds_finished(text, language, seconds) is is_finished
