"""Names and jargon: finding them in a transcript, and mending them with either recogniser."""

import random

import numpy as np
import pytest
from rapidfuzz import process

from benchmarks.audio import read_samples
from support.speech import join
from wakeful.speech.vocabulary import Vocabulary, confirm

RECOGNIZERS = ["base", pytest.param("parakeet", marks=pytest.mark.corpus)]


def found(terms, *pieces):
    return [(match.heard, match.term) for match in Vocabulary(terms).matches(pieces)]


def confirmed_places(term, text, heard_at):
    """The indices of the mentions that are mended, if the model hears the term at just one."""
    matches = Vocabulary([term]).matches([text])

    def is_heard(match, _):
        yield
        return match is matches[heard_at]

    work = confirm(matches, is_heard)
    with pytest.raises(StopIteration) as end:
        while True:
            next(work)
    return [matches.index(match) for match in end.value.value]


@pytest.mark.parametrize(
    ("term", "text", "heard_at", "expected"),
    [
        ("Zorvex", " Zorvix is down. Restart Zorvix, or zorvix.", 1, [0, 1, 2]),
        ("Real Reaction", " real reaction, yes, real reaction", 1, [0, 1]),
        ("Mark", " Ask mark to mark it.", 0, [0]),
        ("Marc", " Mark this. Ask Mark, and then Mark.", 1, [1, 2]),
    ],
)
def test_a_mention_vouches_for_others_but_not_for_a_common_word(term, text, heard_at, expected):
    assert confirmed_places(term, text, heard_at) == expected


def test_a_term_that_is_said_often_crowds_out_no_other():
    matches = found(["Zorvex", "Brotherton"], " Zorvix," * 20, " and Brotherten.")
    assert matches == [("Zorvix", "Zorvex")] * 20 + [("Brotherten", "Brotherton")]


def test_a_word_that_is_in_the_list_is_not_taken_for_another_term():
    assert found(["Marc", "Mark"], " Ask Mark.") == []


@pytest.mark.parametrize("pieces", [[], [""], [" ..."]])
def test_no_words_give_no_matches(pieces):
    assert found(["Zorvex"], *pieces) == []


def test_a_long_term_adds_nothing_to_the_cost_of_the_others(monkeypatch):
    rng = np.random.default_rng(0)
    terms = ["".join(letters) for letters in rng.choice(list("bdgjmt"), (20_000, 12))]
    long = " ".join(a + b for a in "lnr" for b in "abdeghjmotu")
    text = " we all went home" * 15 + f" {long.upper()} to Zorvix"
    sizes, cdist = [], process.cdist
    monkeypatch.setattr(
        process, "cdist", lambda a, b, **k: sizes.append(len(a) * len(b)) or cdist(a, b, **k)
    )
    assert found([*terms, "Zorvex"], text) == [("Zorvix", "Zorvex")]
    without = sum(sizes)
    sizes.clear()
    assert found([long, *terms, "Zorvex"], text) == [(long.upper(), long), ("Zorvix", "Zorvex")]
    assert sum(sizes) < 1.01 * without
    assert max(sizes) <= 1 << 20


@pytest.mark.parametrize("model", RECOGNIZERS)
def test_every_mention_is_mended(model, load):
    terms = ["Zorvex", "Kwilly", "Fenwyck"]
    text = load(model).transcribe(join("jargon", 0.3, "jargon"), "en", vocabulary=terms).text
    assert [text.count(term) for term in terms] == [2, 2, 2]


@pytest.mark.parametrize("model", RECOGNIZERS)
def test_common_words_get_no_capitals(model, load):
    terms = ["Brother", "Market", "Cheese", "IT", "Dark", "SEE", "The Garden", "This Morning"]
    sound = join("sentence-00", 0.3, "sentence-01")
    plain = load(model).transcribe(sound, "en").text
    assert load(model).transcribe(sound, "en", vocabulary=terms).text == plain


@pytest.mark.corpus
@pytest.mark.parametrize("model", RECOGNIZERS)
def test_a_phrase_gets_its_capitals_and_keeps_its_words(model, load, corpus):
    terms = ["Real Reaction", "Marketing Expert", "Role", "Group", "IT"]
    path = corpus / "longform/ami-dev00.flac"
    result = load(model).transcribe(path, "en", word_timestamps=True, vocabulary=terms)
    assert [result.text.count(term) for term in terms] == [1, 2, 0, 0, 0]
    assert {" Real", " Marketing"} <= {word.word for s in result.segments for word in s.words}


def random_names(count):
    chance = random.Random(0)
    syllables = [
        a + b + c for a in "bcdfghjklmnprstvwz" for b in "aeiou" for c in ["", "", *"nrlst"]
    ]
    return [
        "".join(chance.choices(syllables, k=chance.choice([2, 2, 3]))).title() for _ in range(count)
    ]


def test_in_a_long_list_a_term_must_be_liker_than_chance_makes_others():
    assert found(["Neter"], " Neither") == [("Neither", "Neter")]
    filler = [f"Room {number}" for number in range(1000)]
    terms = [*filler, "Neher", "Neter", "Nethe", "Nethr", "Fenwyck", "Fenwik Road"]
    assert found(terms, " Neither did Fenwick") == [("Fenwick", "Fenwyck")]


@pytest.mark.corpus
def test_a_hundred_thousand_random_names_change_no_word(parakeet, corpus):
    terms = [*random_names(99_999), "Fenwyck"]
    path = corpus / "longform/telephone-two-speakers.flac"
    assert parakeet.transcribe(path, vocabulary=terms).text == parakeet.transcribe(path).text
    assert "Fenwyck" in parakeet.transcribe(join("jargon"), vocabulary=terms).text


@pytest.mark.corpus
@pytest.mark.parametrize("skipped", [0, 40, 90])
def test_a_name_is_mended_however_it_is_misspelled(parakeet, corpus, skipped):
    """A shift of a few samples changes how the model spells it."""
    samples = read_samples(corpus / "longform/ami-dev00.flac")[skipped:]
    assert parakeet.transcribe(samples, vocabulary=["Ebenezer"]).text.count("Ebenezer") == 2
