"""What surrounds the network: brief sounds, words, sentences and languages."""

import numpy as np
import pytest

from support.media import tone
from support.speech import join
from wakeful.recognizers.parakeet import LANGUAGES, brief
from wakeful.recognizers.parakeet.languages import TextLanguages
from wakeful.recognizers.parakeet.words import DecodedWord, sentences_of
from wakeful.speech.vad import FRAME, FrameLabel
from wakeful.speech.windows import Window

PIECES = ["", " the", " der", " да", " και", ".", " 7"]


def window_of(samples, start=10):
    frames = np.pad(samples, (0, -len(samples) % FRAME)).reshape(-1, FRAME)
    return Window(
        start * 16_000, samples, np.int8(FrameLabel.VOICE * (np.abs(frames).max(axis=1) > 0.2))
    )


def test_a_brief_sound_is_cut_out_where_it_lies():
    window = window_of(join(0.4, tone(0.5), 0.4))
    assert brief.is_brief(window)
    assert not brief.is_brief(window_of(tone(2)))
    alone, (once, twice) = brief.sound_alone(window), brief.said_twice(window)
    assert (alone.start, alone.end) == pytest.approx((10.37, 10.93))
    np.testing.assert_array_equal(twice.samples, join(once.samples, once.samples))


@pytest.mark.parametrize(
    "sentences",
    [
        ["It rained.", "Did it?", "Yes!"],
        ["Mr. Hale met J. Smith in the U.S. Army.", "So did I.", "We left."],
        ["It costs 3.5 euros, e.g. in Rome."],
        ["Τι ώρα είναι;", "Δεν ξέρω."],
        [],
    ],
)
def test_sentences(sentences):
    texts = " ".join(sentences).split()
    words = [DecodedWord(f" {text}", at, at + 1, ()) for at, text in enumerate(texts)]
    assert ["".join(w.text for w in found).strip() for found in sentences_of(words)] == sentences


@pytest.mark.parametrize(
    ("text", "language"),
    [
        ("She had a thin, awkward figure,", "en"),
        ("Stop.", "en"),
        ("Mach bitte das Licht aus.", "de"),
        ("Apaga la luz de la cocina.", "es"),
        ("Выключи свет, пожалуйста.", "ru"),
        ("Вимкни світло, будь ласка.", "uk"),
        ("Ναι.", "el"),
    ],
)
def test_the_language_of_a_text(text, language):
    found = TextLanguages(PIECES).probabilities(text, LANGUAGES)
    assert next(iter(found)) == language
    assert sum(found.values()) == pytest.approx(1)


def test_only_allowed_languages_are_named():
    found = TextLanguages(PIECES).probabilities("Выключи свет.", ["de", "fr"])
    assert set(found) == {"de", "fr"}
    assert TextLanguages(PIECES[:3]).codes == ("en",)


def test_a_language_bans_other_scripts():
    bias = TextLanguages(PIECES).bias
    banned = {codes: list(bias(codes) < -100) for codes in (("de",), ("ru",), ("el", "en"))}
    assert banned == {
        ("de",): [0, 0, 0, 1, 1, 0, 0],
        ("ru",): [0, 1, 1, 0, 1, 0, 0],
        ("el", "en"): [0, 0, 0, 1, 0, 0, 0],
    }
    assert not bias(LANGUAGES).any()
