from types import SimpleNamespace

import pytest

from wakeful.recognizers.parakeet.words import lapses_into_capitals


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("It was so. THE EGIPTING BACK GROUND OF THE BONDIAGE", True),
        ("It is spelt W A K E F U L", False),
        ("The BBC, CNN, NBC and ABC said OK", False),
        ("", False),
    ],
)
def test_a_passage_in_capitals_is_told_from_letters_and_acronyms(text, expected):
    words = [SimpleNamespace(text=f" {word}", letters=word.strip(",.")) for word in text.split()]
    assert lapses_into_capitals(words) is expected
