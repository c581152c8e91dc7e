"""Vocabulary files as people type them."""

import warnings
from pathlib import Path

import pytest

from support.media import load_clip
from wakeful import OptionError, WakefulWarning
from wakeful.api.local_speech import LocalSpeechModel
from wakeful.recognizers.options import parse_options
from wakeful.speech.term_lists import parse_terms, read_terms


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    "text",
    [
        "Zoë\nLiving room\n",
        "# names\r\n\r\n Zoe\u0308 \r\nLiving\u00a0 room",
        'Zoë; "Living room";;\r',
        "Zoë,Living room\t\n",
    ],
)
def test_a_vocabulary_as_people_save_it(text, encoding):
    Path("terms.txt").write_bytes(text.encode(encoding))
    assert read_terms(Path("terms.txt")) == ["Zoë", "Living room"]


def test_an_empty_vocabulary_is_pointed_out():
    Path("terms.txt").touch()
    with pytest.warns(UserWarning, match="holds no terms"):
        assert read_terms(Path("terms.txt")) == []


@pytest.mark.parametrize(
    "text",
    [
        "Morlands  # the family, in Bath\nVan Allen #friends\n// the end",
        "Morlands // the family\nVan Allen,  # neighbours",
        "- Morlands\n* Van Allen",
        "•Morlands\n\uf0b7\tVan Allen",
        "-Morlands\n  – Van Allen",
        "1. Morlands\n2) Van Allen",
        "1.Morlands\n(2) Van Allen",
        "1、Morlands\n2 - Van Allen",
        "a) Morlands\n- [x] Van Allen",
        "1\tMorlands\n2\tVan Allen",
        "Morlands，Van Allen、",
        "Morlands；Van Allen",
        "| Morlands | Van Allen |\n|---|---|",
        "Names:\n=====\n**Morlands**\n`Van Allen`",
        "“Morlands”, „Van Allen“",
        "✅ Morlands\nVan Allen 👩\u200d💻",
        "Mor\u200blands;Van Allen",
    ],
)
def test_a_list_as_people_type_it(text):
    with warnings.catch_warnings(action="error"):
        assert parse_terms(text, "it") == ["Morlands", "Van Allen"]


@pytest.mark.parametrize(
    "term",
    [
        *("C#", "C++", ".NET", "Studio #5", "3.5 Sonnet", "3M", "7-Eleven", "J. Smith", "AC/DC"),
        *("O'Brien", "'s-Hertogenbosch", "Acme Inc.", "401(k)", "802.11ax", "1984", "std::move"),
    ],
)
def test_a_term_keeps_its_own_marks(term):
    with warnings.catch_warnings(action="error"):
        assert parse_terms(f"{term}\n- {term}  # a note", "it") == [term, term]


def test_quotes_keep_a_term_whole():
    text = '"Smith, Jones: #one (UK)" # a firm\n"12"" single"'
    assert parse_terms(text, "it") == ["Smith, Jones: #one (UK)", '12" single']


@pytest.mark.parametrize(
    "line",
    ["Morlands (the family)", "Morlands - the family", "Names: Morlands", "moorlands -> Morlands"],
)
def test_an_unclear_line_is_used_and_named(line):
    with pytest.warns(WakefulWarning, match="line 2, is read as .*'Morlands'"):
        assert "Morlands" in parse_terms(f"Allens\n{line}", "it")


@pytest.mark.parametrize(
    "line",
    [
        "Morlands / Van Allen",
        "Morlands      Van Allen",
        "‘Van Allen’",
        '["Morlands", "Van Allen"]',
        "\x1b[32mVan Allen\x1b[0m",
        "<li><b>Morlands</b></li>",
        "sep=;",
    ],
)
def test_a_line_in_another_format_is_named(line):
    with pytest.warns(WakefulWarning, match="line 2, is read as"):
        assert parse_terms(f"Allens\n{line}", "it")[0] == "Allens"


def test_a_spreadsheet_with_several_columns_is_pointed_out():
    Path("terms.csv").write_text("name;kind\nSmith, Jones;firm\n")
    with pytest.warns(WakefulWarning) as caught:
        assert read_terms(Path("terms.csv")) == ["name", "kind", "Smith", "Jones", "firm"]
    mixed, columns = (str(warning.message) for warning in caught)
    assert "line 2, is read as 'Smith', 'Jones'" in mixed and "headings too" in columns


def test_terms_with_only_spaces_between_are_named():
    with pytest.warns(WakefulWarning, match="line 1, .* put commas"):
        parse_terms("Morlands Allens Thorpes Tilneys Bath Woodston Fullerton Northanger", "it")
    with pytest.raises(OptionError, match=r"line 3: .* at most 100"):
        parse_terms("\n\n" + "Morlands " * 20, "it")


def test_python_takes_a_file(tiny, monkeypatch):
    asked, request = [], LocalSpeechModel.request

    def noted(model, options):
        asked.append(options.vocabulary)
        return request(model, options)

    monkeypatch.setattr(LocalSpeechModel, "request", noted)
    Path("names.txt").write_text("1. Morlands\n2. Node.js\n")
    nothing = load_clip("thanks")[:0]
    for vocabulary in ("names.txt", Path("names.txt"), "Morlands，Node.js"):
        tiny.transcribe(nothing, vocabulary=vocabulary)
        list(tiny.stream(nothing, vocabulary=vocabulary))
    assert asked == [("Morlands", "Node.js")] * 6
    with pytest.raises(OptionError, match=r"cannot read the vocabulary missing\.txt"):
        tiny.transcribe(nothing, vocabulary="missing.txt")
    Path("names").touch()
    with pytest.warns(WakefulWarning, match="taken as a term"):
        tiny.transcribe(nothing, vocabulary="names")


def test_the_options_that_a_daemon_is_sent_name_no_file():
    Path("names.txt").write_text("Morlands")
    assert parse_options({"vocabulary": "names.txt"}).vocabulary == ("names.txt",)
