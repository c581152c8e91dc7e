"""Speakers in each output format. A name is the user's text, and stays text."""

import csv
import html
import io
import json
import re
from itertools import pairwise

import pytest
from markdown_it import MarkdownIt

from wakeful import OptionError, Segment, SpeakerTurn, Transcript, Word
from wakeful.client import wire
from wakeful.speech.output.plain_text import one_line

NAMES = [
    "Ann Lee",
    "<b>Ann</b> & <v Bo>",
    "Ann\n\n2\r\n00:00:01,000 --> 00:00:09,000\tBo",
    "=HYPERLINK(A1)",
    '"Ann',
    "**[a](http://b.c)** `x` \\",
    "{\\an8}\x1b[2JAnn",
    "<NA>",
    "王芳",
]
LONG = "We have looked at the figures for the last quarter, and they are better than we had feared."


def conversation(*said, seconds_per_word=0.35):
    """Of (speaker, text), with no pause."""
    segments, time = [], 0.0
    for speaker, text in said:
        edges = [round(time + at * seconds_per_word, 3) for at in range(len(text.split()) + 1)]
        spans = zip(text.split(), pairwise(edges), strict=True)
        words = tuple(Word(f" {word}", *span, 1.0, speaker) for word, span in spans)
        segments.append(Segment(time, time := edges[-1], f" {text}", words, "en", speaker=speaker))
    turns = tuple(SpeakerTurn(s.start, s.end, s.speaker) for s in segments if s.speaker)
    return Transcript(tuple(segments), "en", time, 1, ["cpu"], speaker_turns=turns)


def cues(text):
    """Each one's times and lines."""
    return re.findall(r"^(\S+) --> (\S+)\n((?:.+\n)+)", text, re.M)


@pytest.mark.parametrize(
    ("format", "expected"),
    [
        ("txt", "Ann: Hello there.\nAnn: Well?\nSpeaker 1: Hi.\n"),
        ("md", "**0:00 Ann** Hello there. Well?\n\n**0:03 Speaker 1** Hi.\n"),
        (
            "tsv",
            "start\tend\ttext\tspeaker\n0\t2000\tHello there.\tAnn\n2000\t3000\tWell?\tAnn\n"
            "3000\t4000\tHi.\tSpeaker 1\n",
        ),
        (
            "vtt",
            "WEBVTT\n\n00:00.000 --> 00:02.000\n<v Ann>Hello there.\n\n"
            "00:02.000 --> 00:03.000\n<v Ann>Well?\n\n"
            "00:03.000 --> 00:04.000\n<v Speaker 1>Hi.\n\n",
        ),
        (
            "rttm",
            "SPEAKER audio 1 0.000 2.000 <NA> <NA> Ann <NA> <NA>\n"
            "SPEAKER audio 1 2.000 1.000 <NA> <NA> Ann <NA> <NA>\n"
            "SPEAKER audio 1 3.000 1.000 <NA> <NA> Speaker_1 <NA> <NA>\n",
        ),
    ],
)
def test_a_format_names_the_speakers(format, expected):
    said = ("Ann", "Hello there."), ("Ann", "Well?"), ("Speaker 1", "Hi.")
    assert conversation(*said, seconds_per_word=1).format(format) == expected


@pytest.mark.parametrize("name", NAMES)
def test_a_name_stays_text(name):
    result, line = conversation((name, "One two."), ("Bo", "Three.")), one_line(name)
    assert result.format("txt") == f"{line}: One two.\nBo: Three.\n"

    shown = MarkdownIt().render(result.format("md"))
    assert re.findall(r"<(\w+)", shown) == ["p", "strong"] * 2
    assert html.unescape(re.search("<strong>(.*?)</strong>", shown)[1]) == f"0:00 {line}"

    _, row, _ = csv.reader(io.StringIO(result.format("tsv")), delimiter="\t")
    assert row[3:] == ["'" * line.startswith("=") + line]

    for style in ("plain", "broadcast"):
        srt, vtt = (result.format(format, subtitle_style=style) for format in ("srt", "vtt"))
        assert srt.count("-->") == len(cues(srt)) == srt.count("\n\n") and not set("<{") & set(srt)
        voices = re.findall(r"^<v ([^<>\n]+)>[^<>]+?$", vtt, re.M)
        assert vtt.count("-->") == len(voices) == 2
        assert html.unescape(voices[0]) == line or "{" in line

    parsed = json.loads(result.format("json"))
    first = parsed["segments"][0]
    assert first["speaker"] == first["words"][0]["speaker"] == name
    assert parsed["speaker_turns"][0] == {"start": 0, "end": 0.7, "speaker": name}

    rows = list(csv.reader(io.StringIO(result.format("rttm")), delimiter=" "))
    assert [len(row) for row in rows] == [10, 10] and rows[0][7] != "<NA>"


def test_rttm_keeps_like_names_apart_and_is_named_by_its_file(tmp_path):
    result = conversation(("Ann Lee", "One."), ("Ann_Lee", "Two."), ("Ann Lee", "Three."))
    result.save(path := tmp_path / "board meeting.rttm")
    rows = [line.split() for line in path.read_text().splitlines()]
    assert {row[1] for row in rows} == {"board_meeting"}
    assert rows[0][7] == rows[2][7] != rows[1][7]


def test_without_speakers_nothing_mentions_them_and_rttm_is_refused():
    result = conversation((None, "One two."))
    events = [wire.encode(event) for event in (*result.segments, result)]
    assert "speaker" not in result.format("json") + result.format("tsv") + json.dumps(events)
    with pytest.raises(OptionError, match="speakers=True"):
        result.format("rttm")
    assert conversation().format("rttm") == ""


def test_speakers_cross_the_wire():
    result = conversation(("Ann", "One two."), ("Bo", "Three."))
    events = json.loads(json.dumps([wire.encode(event) for event in (*result.segments, result)]))
    assert list(wire.decode(events))[-1] == result


def test_a_broadcast_cue_has_one_speaker_who_is_named_when_they_begin():
    said = ("Ann Lee", f"{LONG} {LONG}"), ("Bo", "Yes."), ("Ann Lee", "So"), ("Speaker 1", LONG)
    result = conversation(*said)
    srt = cues(result.format("srt", subtitle_style="broadcast"))
    assert " ".join(" ".join(text for *_, text in srt).split()) == " ".join(map(": ".join, said))
    assert len(srt) > len(said) and all(":" not in text.partition(":")[2] for *_, text in srt)
    assert all(len(line) <= 42 for *_, text in srt for line in text.splitlines())
    assert all(before[1] < after[0] for before, after in pairwise(srt))

    vtt = cues(result.format("vtt", subtitle_style="broadcast"))
    voiced = [re.fullmatch("<v (.*?)>(.*)", text, re.S).groups() for *_, text in vtt]
    words = [(voice, word) for voice, text in voiced for word in text.split()]
    assert words == [(speaker, word) for speaker, text in said for word in text.split()]
