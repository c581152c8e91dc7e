import json

import numpy as np
import pytest

from wakeful import defaults
from wakeful.api.loader import Loader
from wakeful.errors import WakefulWarning
from wakeful.voice.clauses import sentences
from wakeful.voice.comparisons import with_comparisons_in_words
from wakeful.voice.piper.downloads import locate_voice, settings_file
from wakeful.voice.reading import spoken


def sound(voice, text):
    return np.concatenate(list(spoken(voice, sentences(text))))


@pytest.mark.voice
@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("> 5 mg is dangerous", "more than 5 mg is dangerous"),
        ("the battery is <20%", "the battery is less than 20%"),
        ("x >= 5", "x at least 5"),
        ("Press <Enter>", "Press Enter"),
        ("> Go now.", "Go now."),
    ],
)
def test_signs_sound_as_their_words(voice, text, words):
    assert np.array_equal(sound(voice, text), sound(voice, words))


@pytest.mark.voice
def test_a_german_voice_says_them_in_german(tmp_path):
    """The default voice's network, with espeak-ng's German."""
    english, path = locate_voice(defaults.VOICE), tmp_path / "german.onnx"
    path.write_bytes(english.read_bytes())
    settings = json.loads(settings_file(english).read_bytes()) | {"espeak": {"voice": "de"}}
    settings_file(path).write_text(json.dumps(settings))
    voice = Loader().voice(str(path))
    assert np.array_equal(sound(voice, "Es sind <20%"), sound(voice, "Es sind weniger als 20%"))


def test_a_language_without_the_words_gets_a_warning_and_no_english():
    assert with_comparisons_in_words("5", "ka") == "5"
    with pytest.warns(WakefulWarning, match=r"no words for < and > .*\(ka\)"):
        assert with_comparisons_in_words("< 5", "ka") == "< 5"
