from dataclasses import replace

from hypothesis import given
from hypothesis import strategies as st

from wakeful.speakers.turns import SpeakerTurn
from wakeful.speech.results import Segment, Word
from wakeful.speech.speaker_words import with_speakers


def segment(text, start=0.0):
    """Each word takes a second, and `_` is a second's pause."""
    timed = enumerate(text.split())
    words = tuple(Word(f" {w}", start + i, start + i + 1, 1) for i, w in timed if w != "_")
    return Segment(words[0].start, words[-1].end, "".join(word.word for word in words), words)


def change_at(seconds):
    return [SpeakerTurn(0, seconds, "A"), SpeakerTurn(seconds, 99, "B")]


def said(segments, turns):
    return [(part.speaker, part.text) for part in with_speakers(segments, turns)]


def test_a_segment_is_cut_where_the_speaker_changes():
    first, second = with_speakers([segment("one two three four")], change_at(2))
    assert (first.start, first.end, first.text, first.speaker) == (0, 2, " one two", "A")
    assert (second.start, second.end, second.text, second.speaker) == (2, 4, " three four", "B")
    assert [word.speaker for word in (*first.words, *second.words)] == [*"AABB"]


def test_a_change_that_is_a_word_off_moves_to_the_end_of_the_sentence():
    for seconds in (2, 4):
        parts = said([segment("Is it so? Yes it is.")], change_at(seconds))
        assert parts == [("A", " Is it so?"), ("B", " Yes it is.")]


def test_a_change_that_is_a_word_off_moves_to_a_pause():
    parts = said([segment("is it so _ yes it is")], change_at(5))
    assert parts == [("A", " is it so"), ("B", " yes it is")]


def test_a_change_that_is_further_from_punctuation_stays():
    parts = said([segment("Well. I was going to no you were not")], change_at(5))
    assert parts == [("A", " Well. I was going to"), ("B", " no you were not")]


def test_a_sentence_of_one_word_keeps_its_speaker():
    turns = [SpeakerTurn(0, 2, "A"), SpeakerTurn(2, 3, "B"), SpeakerTurn(3, 5, "A")]
    assert [who for who, _ in said([segment("You see? Yes. Very good.")], turns)] == [*"ABA"]


def test_a_listener_who_murmurs_takes_no_words():
    turns = [SpeakerTurn(0, 5, "A"), SpeakerTurn(1, 3, "B")]
    assert said([segment("a b c d e")], turns) == [("A", " a b c d e")]


def test_words_outside_every_turn_go_to_the_nearest():
    turns = [SpeakerTurn(5, 6, "A"), SpeakerTurn(20, 21, "B")]
    segments = [segment("Word.", start) for start in (0, 8, 17, 30)]
    assert [who for who, _ in said(segments, turns)] == [*"AABB"]


def test_a_segment_without_words_goes_whole_to_whoever_speaks_most():
    whole = Segment(0, 10, " Untimed text.", tokens=(1, 2))
    assert with_speakers([whole], change_at(3)) == [replace(whole, speaker="B")]


def test_without_turns_nothing_changes():
    assert with_speakers([segment("a b")], []) == [segment("a b")]
    assert with_speakers([], change_at(1)) == []


def test_text_that_is_not_in_the_words_is_kept():
    whole = replace(segment("one two three four"), text=" one, [cough] two three four!")
    assert said([whole], change_at(2)) == [("A", " one, [cough] two"), ("B", " three four!")]


def test_a_word_that_the_text_spells_otherwise_stays_with_its_speaker():
    whole = replace(
        segment("it costs two said a friend of two"), text=" it costs 2 said a friend of two"
    )
    assert said([whole], change_at(3)) == [("A", " it costs 2"), ("B", " said a friend of two")]


def test_text_without_spaces_is_cut_between_its_words():
    words = tuple(Word(text, i, i + 1, 1) for i, text in enumerate(["你好", "吗？", "很", "好。"]))
    parts = said([Segment(0, 4, "你好吗？很好。", words)], change_at(2))
    assert parts == [("A", "你好吗？"), ("B", "很好。")]


def test_channels_keep_their_order():
    starts = (0, 0), (1, 1), (9, 0)
    segments = [replace(segment("a b", start), channel=channel) for start, channel in starts]
    parts = with_speakers(segments, change_at(5))
    assert [(part.channel, part.speaker) for part in parts] == [(0, "A"), (1, "A"), (0, "B")]


_spans = st.lists(st.tuples(st.floats(0, 20), st.floats(0, 3)), min_size=1, max_size=8)


@given(_spans, _spans)
def test_any_times_keep_every_word_under_one_speaker(word_spans, turn_spans):
    words = [Word(f" w{i}", at, at + length, 1) for i, (at, length) in enumerate(word_spans)]
    turns = [
        SpeakerTurn(at, at + length, "ABC"[i % 3]) for i, (at, length) in enumerate(turn_spans)
    ]
    whole = Segment(0, 23, "".join(word.word for word in words), words)
    parts = with_speakers([whole], turns)
    assert "".join(part.text for part in parts) == whole.text
    assert [replace(word, speaker=None) for part in parts for word in part.words] == words
    assert all({word.speaker for word in part.words} == {part.speaker} != {None} for part in parts)
