import pytest

from wakeful.sentences import ends_sentence, may_be_abbreviation
from wakeful.voice.clauses import sentences


@pytest.mark.parametrize("text", ["So am I.", "It is 20°C.", '"Why?" ', "[Yes.]", "ደህና።", "បាទ។"])
def test_subtitles_and_speech_agree_on_a_sure_end(text):
    assert ends_sentence(text) and not may_be_abbreviation(text)
    assert len(list(sentences(f"{text} Next one."))) == 2


@pytest.mark.parametrize("text", ["Ask Dr.", "Ask Capt.", "Up Mt.", "Ask J.", "Italy vs."])
def test_a_title_ends_no_sentence(text):
    assert not ends_sentence(text) and may_be_abbreviation(text)
    assert len(list(sentences(f"{text} Next one."))) == 1


@pytest.mark.parametrize("text", ["At 5 p.m.", "An A.I.", "Acme Inc.", "On Jan."])
def test_an_abbreviation_that_may_come_last_is_in_doubt(text):
    assert ends_sentence(text) and may_be_abbreviation(text)
    assert len(list(sentences(f"{text} Next one."))) == 1


@pytest.mark.parametrize("text", ["", " ", '"', "and", "well,"])
def test_no_end_without_a_mark(text):
    assert not ends_sentence(text)
