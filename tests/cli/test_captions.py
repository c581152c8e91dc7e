import pytest

from wakeful.assistant.events import AnswerDone, AnswerStarted, AnswerText
from wakeful.cli.captions import with_whole_answers
from wakeful.speech.live.events import Final
from wakeful.text.reply import Summary


def test_words_that_are_heard_during_an_answer_are_shown_after_it():
    first, second = Final(0, "a", "en"), Final(1, "b", "en")
    answer = [AnswerStarted(0, "item"), AnswerText(0, "A"), AnswerDone(0, "A", Summary())]
    shown = with_whole_answers([first, answer[0], second, *answer[1:]])
    assert list(shown) == [first, *answer, second]


def test_words_that_were_held_back_are_shown_before_a_failure():
    events, shown = [AnswerStarted(0, "item"), Final(1, "b", "en")], []

    def failing():
        yield from events
        raise OSError("unplugged")

    with pytest.raises(OSError, match="unplugged"):
        shown.extend(with_whole_answers(failing()))
    assert shown == events
