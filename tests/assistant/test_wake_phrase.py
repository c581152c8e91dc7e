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
        ("Her computer broke down.", "hey computer", None),
        ("Hey, computers are cheap.", "hey computer", None),
        ("Hey, computer's broken.", "hey computer", None),
        ("A computer is a machine.", "hey computer", None),
        ("How computer viruses spread.", "hey computer", None),
        ("I said hey computer.", "hey computer", None),
        ("Hey.", "hey computer", None),
        ("", "hey computer", None),
        ("Alex, come here.", "Alexa", None),
        ("I'm computer illiterate.", "computer", None),
        ("Okay, hey computer, what time is it?", "hey computer", "what time is it?"),
        ("Um, so, hay computor... stop.", "hey computer", "stop."),
        ("I'm hey computer, stop.", "hey computer", "stop."),
        ("Pay Marvin, lights off.", "hey Marvin", "lights off."),
        ("Below assistant.", "hello assistant", ""),
        ("Play computer games.", "hey computer", None),
        ("A computer, however, is a machine.", "hey computer", None),
        ("Or Alexa, play jazz.", "Alexa", "play jazz."),
        ("On computer screens it is blue.", "computer", None),
        ("Okay, OK Sofie, stop.", "okay Sophie", "stop."),
        ("HomeAssistant, stop.", "home assistant", "stop."),
        ("Hé Zoe, arrête.", "hé Zoé", "arrête."),
        ("Привет, Алиса! Который час?", "привет алиса", "Который час?"),
        ("Компьютеры дёшевы.", "компьютер", None),
        ("नमस्ते साथी, समय बताओ", "नमस्ते साथी", "समय बताओ"),
        ("嗯，你好小明，几点了", "你好小明", "几点了"),
        ("你好小红今天天气", "你好小明", None),
    ],
)
def test_the_wake_phrase_is_matched_as_it_may_be_transcribed(text, phrase, rest):
    assert after_phrase(text, phrase) == rest
