"""Text files and piped text, in the encodings that people save them in."""

import warnings

import pytest

from support.media import clip_path
from wakeful import OptionError, WakefulWarning
from wakeful.text_files import decode_text

WESTERN = ["é", "café", "Zoë\r\nJosé\r", "€5", "Convert €100 to £", "“so” — © Acme™"]
WESTERN += ["# coding: cp1252\ncafé"]
OTHERS = ["", "a", "Hi", "C++\r\nC#", "東京", "Привет", "😀", "\x1b[31mred", "┌──┐"]


def with_newlines(text):
    return text.replace("\r\n", "\n").replace("\r", "\n")


@pytest.mark.parametrize("text", WESTERN + OTHERS)
@pytest.mark.parametrize(
    ("mark", "encoding"),
    [("", "utf-8"), ("\ufeff", "utf-8"), ("\ufeff", "utf-16-le"), ("\ufeff", "utf-16-be")],
)
def test_unicode_is_read_without_a_warning(text, mark, encoding):
    with warnings.catch_warnings(action="error"):
        assert decode_text((mark + text).encode(encoding), "it") == with_newlines(text)


@pytest.mark.parametrize("text", WESTERN)
def test_windows_1252_is_read_with_a_warning(text):
    with pytest.warns(WakefulWarning, match="Windows-1252"):
        assert decode_text(text.encode("cp1252"), "it") == with_newlines(text)


@pytest.mark.parametrize(
    "data", [b"a\0", bytes(range(256)), clip_path("thanks").read_bytes()[:999]]
)
def test_binary_data_is_refused(data):
    with pytest.raises(OptionError, match="not plain text"):
        decode_text(data, "it")
