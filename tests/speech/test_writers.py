"""The output formats, read back with independent parsers."""

import csv
import html
import io
import json
import math
import re
import unicodedata
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pysubs2
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from wakeful.errors import OptionError
from wakeful.speech.output.subtitles import LONG_PAUSE_MS
from wakeful.speech.output.writers import FORMATS, SubtitleStyle, make_writer
from wakeful.speech.results import Segment, Untranscribed, Word
from wakeful.speech.transcript import Transcript

quick = settings(max_examples=60)


def write(format, segments, transcript=None, **style):
    writer = make_writer(format, SubtitleStyle(**style))
    transcript = transcript or Transcript(tuple(segments), "en", 60.0, 1.0, ["cpu"])
    return "".join(map(writer.add, segments)) + writer.finish(transcript)


def spoken(words, start=0.0, **fields):
    """A segment whose words last a second each. A string is cut before each space."""
    words = re.findall(r" \S+", " " + words) if isinstance(words, str) else words
    timed = tuple(Word(word, start + i, start + i + 1, 0.5) for i, word in enumerate(words))
    return Segment(start, start + len(words), "".join(words), timed, **fields)


def parse(format, text):
    """(start, end, text) as a player would show each cue."""
    events = pysubs2.SSAFile.from_string(text, format_=format)
    unescape = html.unescape if format == "vtt" else str
    return [(event.start, event.end, unescape(event.plaintext)) for event in events]


def shown(segments, **style):
    return [text for _, _, text in parse("srt", write("srt", segments, **style))]


def visible(text):
    """Without spaces and controls, and with full-width twins folded back."""
    text = "".join(c for c in text if not c.isspace() and unicodedata.category(c) != "Cc")
    return unicodedata.normalize("NFKC", text)


PAIR = [Segment(0, 1.5, " Hello there."), Segment(3599.9996, 3601.25, " Grüße!")]
CALL = [spoken("Hi you", channel=0), spoken("Yes", 0.5, channel=1)]


@pytest.mark.parametrize(
    ("format", "expected"),
    [
        ("txt", "Hello there.\nGrüße!\n"),
        ("tsv", "start\tend\ttext\n0\t1500\tHello there.\n3600000\t3601250\tGrüße!\n"),
        (
            "srt",
            "1\n00:00:00,000 --> 00:00:01,500\nHello there.\n\n"
            "2\n01:00:00,000 --> 01:00:01,250\nGrüße!\n\n",
        ),
        (
            "vtt",
            "WEBVTT\n\n00:00.000 --> 00:01.500\nHello there.\n\n"
            "01:00:00.000 --> 01:00:01.250\nGrüße!\n\n",
        ),
    ],
)
def test_exact_output(format, expected):
    assert write(format, PAIR) == expected


def test_no_segments():
    *texts, as_json, rttm = (write(format, []) for format in FORMATS)
    assert texts == ["", "", "", "WEBVTT\n\n", "start\tend\ttext\n"] and rttm == ""
    assert json.loads(as_json)["segments"] == []


@pytest.mark.parametrize("format", [name for name in FORMATS if name != "rttm"])
def test_text_is_returned_at_once(format):
    assert "Hello there." in make_writer(format).add(PAIR[0])


def test_json_fields():
    segment = spoken(["你好"], 30.5, language="zh", channel=1, tokens=(np.int64(7),))
    segment = replace(segment, window_start=30, avg_logprob=-math.inf, temperature=np.float32(0.5))
    missed = (Untranscribed(1, 2, "no_text"),)
    transcript = Transcript((segment,), "zh", 40.0, 1.0, ["cpu"], math.nan, missed, ("a\udcff",))
    text = write("json", [segment], transcript)
    assert "你好".encode() in text.encode()
    assert json.loads(text, parse_constant=pytest.fail) == {
        "text": "你好",
        "language": "zh",
        "language_probability": None,
        "duration": 40,
        "models": [],
        "devices": ["cpu"],
        "untranscribed": [{"start": 1, "end": 2, "reason": "no_text"}],
        "warnings": ["a\ufffd"],
        "segments": [
            {
                "id": 0,
                "seek": 3000,
                "start": 30.5,
                "end": 31.5,
                "text": "你好",
                "tokens": [7],
                "temperature": 0.5,
                "avg_logprob": None,
                "compression_ratio": 0,
                "no_speech_prob": 0,
                "language": "zh",
                "channel": 1,
                "words": [{"word": "你好", "start": 30.5, "end": 31.5, "probability": 0.5}],
            }
        ],
    }


def test_channels_are_labelled():
    assert write("txt", CALL) == "Channel 1: Hi you\nChannel 2: Yes\n"
    assert write("tsv", CALL).splitlines()[::2] == [
        "start\tend\ttext\tchannel",
        "500\t1500\tYes\tChannel 2",
    ]
    assert "\n<v Channel 2>Yes\n" in write("vtt", CALL)
    assert shown(CALL, max_words_per_line=1) == [
        "Channel 1: Hi",
        "Channel 2: Yes",
        "Channel 1: you",
    ]
    assert shown(CALL, max_line_width=15)[0] == "Channel 1: Hi\nyou"


@pytest.mark.parametrize(
    ("style", "expected"),
    [
        ({}, ["one two three four five"]),
        ({"max_line_width": 9}, ["one two\nthree\nfour five"]),
        ({"max_line_width": 9, "max_line_count": 2}, ["one two\nthree", "four five"]),
        ({"max_line_width": 3, "max_line_count": 3}, ["one\ntwo\nthree", "four\nfive"]),
        ({"max_words_per_line": 2}, ["one two", "three four", "five"]),
        ({"max_words_per_line": 2, "max_line_count": 2}, ["one two\nthree four", "five"]),
        ({"max_words_per_line": 3, "max_line_width": 9}, ["one two\nthree", "four five"]),
    ],
)
def test_layout(style, expected):
    segment = spoken("one two three four five")
    assert shown([segment], **style) == expected
    assert shown([replace(segment, words=())], **style) == expected
    assert SubtitleStyle(**style).needs_words == bool(style)


def test_a_line_count_alone_uses_the_usual_width():
    assert list(map(len, shown([spoken("word " * 12)], max_line_count=1))) == [39, 19]


def test_chinese_and_japanese_break_between_characters():
    assert shown([spoken(["今天", "天气", "很好。"])], max_line_width=4) == ["今天天气\n很好。"]
    assert shown([spoken(["ありがとう。"])], max_line_width=5) == ["ありがと\nう。"]


def test_highlighting():
    segment = Segment(0, 3, " a <b", (Word(" a", 0, 1, 1), Word(" <b", 2, 3, 1)))
    assert write("vtt", [segment], highlight_words=True).split("\n\n")[1:-1] == [
        "00:00.000 --> 00:01.000\n<u>a</u> &lt;b",
        "00:01.000 --> 00:02.000\na &lt;b",
        "00:02.000 --> 00:03.000\na <u>&lt;b</u>",
    ]


def test_no_cue_crosses_a_long_pause():
    segment = Segment(0, 46, " a b", (Word(" a", 0, 1, 1), Word(" b", 45, 46, 1)))
    assert parse("srt", write("srt", [segment])) == [(0, 1000, "a"), (45000, 46000, "b")]


@pytest.mark.parametrize("name", ["max_line_width", "max_line_count", "max_words_per_line"])
@pytest.mark.parametrize("value", [0, -1, 1.5, "2", True])
def test_bad_limits(name, value):
    with pytest.raises(OptionError, match=name):
        SubtitleStyle(**{name: value})


def test_bad_format_and_flag():
    with pytest.raises(OptionError, match="txt, md, srt, vtt, tsv, json"):
        make_writer("doc")
    with pytest.raises(OptionError, match="highlight_words"):
        SubtitleStyle(highlight_words="False")


# No digits: pysubs2 takes a last line of digits for the next cue's number.
PLAIN = [" a", " the", " speech,", " unbelievably", "今日", "は", "天気。", "ありがとうございます"]
MARKUP = ["-->", "--", ">", "<i>", "<", "</u>", "&", "&amp;", r"{\an8}", r"\N", "{", "}", "\\"]
AWKWARD = ["\n\n", "\r", "\t", " ", "", "\x00", "\x1b", "\x85", "\u2028", '"', "=", "+", "-", "@"]
limits = st.none() | st.integers(1, 4)
styles = st.fixed_dictionaries(
    {
        "max_line_width": st.none() | st.integers(1, 30),
        "max_line_count": limits,
        "max_words_per_line": limits,
    }
)


@st.composite
def recordings(draw, vocabulary, lengths=(0, 0.0004, 0.3, 1), channels=(None,)):
    """Segments sorted by start, which overlap only across channels."""
    segments = []
    for channel in channels:
        now = draw(st.sampled_from([0, 0.7, 3598]))
        for texts in draw(st.lists(st.lists(st.sampled_from(vocabulary), min_size=1), max_size=3)):
            words = []
            for text in texts:
                start = now + draw(st.sampled_from([0, 0, 0.2, 5]))
                now = start + draw(st.sampled_from(lengths))
                words.append(Word(text, start, now, 0.5))
            segment = Segment(words[0].start, now, "".join(texts), tuple(words), channel=channel)
            segments.append(segment)
    return sorted(segments, key=lambda segment: segment.start)


anything = recordings(PLAIN + MARKUP + AWKWARD)
subtitle_formats = st.sampled_from(["srt", "vtt"])


@quick
@given(subtitle_formats, anything, styles, st.booleans())
def test_subtitle_text_stays_text(format, segments, style, has_words):
    segments = segments if has_words else [replace(s, words=()) for s in segments]
    text = write(format, segments, **style)
    cues = parse(format, text)
    assert text.count("-->") == len(cues) == text.count("\n\n") - (format == "vtt")
    assert text.replace("\n", "").isprintable()
    assert visible("".join(c[2] for c in cues)) == visible("".join(s.text for s in segments))


@quick
@given(subtitle_formats, recordings(PLAIN, lengths=(0.3, 1)), styles)
def test_cues_keep_their_limits_and_their_words_times(format, segments, style):
    words = [word for segment in segments for word in segment.words]
    pauses = [a.end + 1 for a, b in pairwise(words) if b.start - a.end > LONG_PAUSE_MS / 1000]
    for start_ms, end_ms, text in parse(format, write(format, segments, **style)):
        assert not any(start_ms < pause * 1000 < end_ms for pause in pauses)
        assert any(w.start - 1e-3 <= start_ms / 1000 <= w.end and text[0] in w.word for w in words)
        assert len(text.split("\n")) <= (style["max_line_count"] or math.inf)
        for line in text.split("\n"):
            assert len(line) <= (style["max_line_width"] or math.inf) or " " + line in PLAIN
            assert len(line.split()) <= (style["max_words_per_line"] or math.inf)


@quick
@given(recordings(PLAIN, lengths=(-0.1, 0, 0.3, 1), channels=(0, 1)), styles, st.booleans())
def test_cues_run_forwards_and_in_order(segments, style, highlight):
    cues = parse("srt", write("srt", segments, highlight_words=highlight, **style))
    assert all(start < end for start, end, _ in cues)
    assert all(a[0] <= b[0] for a, b in pairwise(cues))
    for label in ("Channel 1: ", "Channel 2: "):
        assert all(a[1] <= b[0] for a, b in pairwise(c for c in cues if c[2].startswith(label)))


@quick
@given(recordings(PLAIN, lengths=(0.3, 1)), styles)
def test_highlighting_marks_each_word_once_and_moves_nothing(segments, style):
    text = write("srt", segments, highlight_words=True, **style)
    assert "".join(re.findall("<u>(.*?)</u>", text)) == visible("".join(s.text for s in segments))
    plain = parse("srt", write("srt", segments, **style))
    for start, end, words in parse("srt", text):
        assert any(a <= start < end <= b and words == whole for a, b, whole in plain)


@quick
@given(anything)
def test_tables_lines_and_json_read_back(segments):
    texts = [visible(s.text) for s in segments if visible(s.text)]
    assert list(map(visible, write("txt", segments).splitlines())) == texts
    _, *rows = csv.reader(io.StringIO(write("tsv", segments)), delimiter="\t", strict=True)
    assert [visible(text).removeprefix("'") for _, _, text in rows] == texts
    assert not any(text.startswith(tuple("=+-@")) for _, _, text in rows)
    read = json.loads(write("json", segments))["segments"]
    assert [(s["id"], s["text"]) for s in read] == list(enumerate(s.text for s in segments))
