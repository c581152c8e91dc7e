"""Broadcast subtitles and Markdown, read back with public parsers."""

import html
import re
from itertools import pairwise

import pysubs2
import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from benchmarks import subtitles as rules
from support.speech import aligned_words
from wakeful import OptionError, Segment, Transcript, Word
from wakeful.speech.output.writers import SubtitleStyle, make_writer, rendered


def write(format, segments, **limits):
    writer = make_writer(format, SubtitleStyle(subtitle_style="broadcast", **limits))
    return rendered(Transcript(tuple(segments), None, 0, 0, []), writer)


def said(words, start=0.0, pace=0.07, language="en", **fields):
    """At `pace` seconds a character. A string is cut before each space."""
    timed, at = [], start
    for word in re.findall(r" \S+", " " + words) if isinstance(words, str) else words:
        timed.append(Word(word, at, at + pace * len(word), 1.0))
        at = timed[-1].end
    text = "".join(word.word for word in timed)
    return Segment(start, at, text, tuple(timed), language, **fields)


def cues(segments, **limits):
    return pysubs2.SSAFile.from_string(write("srt", segments, **limits), format_="srt")


def shown(segments, **limits):
    return [cue.plaintext for cue in cues(segments, **limits)]


STORY = (
    "When the morning came, we walked down to the harbour and looked for the boat. "
    "It had gone. Mr. Hale, who had kept the key all winter, said that he knew nothing of it."
)


def test_breaks_fall_between_sentences_and_clauses():
    assert shown([said(STORY)]) == [
        "When the morning came, we walked down\nto the harbour and looked for the boat.",
        "It had gone.",
        "Mr. Hale, who had kept the key all winter,\nsaid that he knew nothing of it.",
    ]


def test_a_cue_joins_segments_but_never_spans_a_long_pause():
    first = said("We walked down to the")
    second = said("harbour.", first.end)
    assert shown([first, second, said("Yes.", second.end + 2.1)]) == [
        "We walked down to the harbour.",
        "Yes.",
    ]


def test_a_brief_word_stays_long_enough_to_read():
    (cue,) = cues([said("No.", 5)])
    assert (cue.start, cue.duration) == (5000, 834)


def test_the_flags_override_the_numbers():
    lines = [text.split("\n") for text in shown([said(STORY)], max_line_width=20, max_line_count=3)]
    assert max(map(len, lines)) == 3 and max(len(line) for own in lines for line in own) <= 20
    assert max(len(text.split()) for text in shown([said(STORY)], max_words_per_line=3)) <= 6
    assert "<u>harbour</u>" in write("vtt", [said(STORY)], highlight_words=True)
    with pytest.raises(OptionError, match="plain or broadcast"):
        SubtitleStyle(subtitle_style="cinema")


WORDS = {
    "zh": "今年 广州 房地产 市场 成交量 继续 上升， 政府 已经 发表 声明 解释 原因。",
    "ja": "私は 東京の 大学で 日本語と 経済学を 勉強しています。 来年は 京都へ 行きます。",
    "th": "วันนี้ อากาศ ดี มาก เรา จึง เดินทาง ไป เที่ยว ทะเล กับ ครอบครัว และ เพื่อน หลาย คน",
    "ko": "오늘은 날씨가 좋아서 친구들과 함께 공원에 산책하러 갔습니다.",
    "ar": "ذهبنا إلى الميناء في الصباح، ولم نجد القارب هناك. فسألنا الحارس عنه؟",
    "he": "הלכנו אל הנמל בבוקר, ולא מצאנו את הסירה. שאלנו את השומר עליה.",
    "en": STORY,
}
UNSPACED = ("zh", "ja", "th")


@pytest.mark.parametrize("language", ["zh", "ja", "ko"])
def test_no_cjk_word_is_broken(language):
    words = WORDS[language].split() * 3
    text = "".join(words) if language in UNSPACED else " ".join(words)
    lines = "\n".join(shown([said(list(text), pace=0.2, language=language)])).split("\n")
    assert len(lines) > 3 and max(map(len, lines)) <= 16
    for line in lines:
        assert re.fullmatch(f"(({'|'.join(words)}) ?)+", line), line


@st.composite
def speeches(draw):
    language = draw(st.sampled_from(list(WORDS)))
    words, segments, at = st.sampled_from(WORDS[language].split()), [], 0.0
    pace = draw(st.sampled_from([0.06, 0.1, 0.25]))
    for _ in range(draw(st.integers(1, 4))):
        chosen = draw(st.lists(words, min_size=1, max_size=30))
        text = list("".join(chosen)) if language in UNSPACED else " ".join(chosen)
        at += draw(st.sampled_from([0, 0.3, 1.5, 4]))
        segments.append(said(text, at, pace, language))
        at = segments[-1].end
    return segments


@given(speeches(), st.sampled_from(["srt", "vtt"]))
def test_in_any_script_cues_fit_keep_every_word_and_keep_time(segments, format):
    words = [word for segment in segments for word in segment.words]
    found = set().union(*rules.faults(write(format, segments), format, words))
    assert not found & {*rules.FATAL, "size", "gap"}
    assert all(
        not re.match(r"[，。\u0e31\u0e34-\u0e3a\u0e47-\u0e4e]", line)
        for line in "\n".join(shown(segments)).split("\n")
    )


TIMES = st.sampled_from([0, 0.001, 1, 2, 60])
ODD = st.builds(
    lambda text, start, length, channel: Segment(start, start + length, text, channel=channel),
    st.text(max_size=100) | st.text("ab 好*_<&#[`.:/\\\n", max_size=100),
    TIMES,
    TIMES,
    st.sampled_from([0, 1]),
)
ODD_SEGMENTS = st.lists(ODD, max_size=4).map(lambda found: sorted(found, key=lambda s: s.start))


def visible(text):
    return re.sub(r"[\s\x00-\x1f\x7f-\x9f\ufeff]", "", text)


@given(ODD_SEGMENTS)
def test_any_segments_give_ordered_cues_that_do_not_overlap_in_a_channel(segments):
    found = re.findall(
        r"^(\S+) --> (\S+)\n<v Channel (.)>((?:.+\n)+)", write("vtt", segments), re.M
    )
    assert [start for start, *_ in found] == sorted(start for start, *_ in found)
    for channel in (0, 1):
        own = [cue for cue in found if cue[2] == str(channel + 1)]
        assert all(a[0] < a[1] < b[0] for a, b in pairwise(own))
        given_text = visible("".join(s.text for s in segments if s.channel == channel))
        assert len(visible(html.unescape("".join(cue[3] for cue in own)))) == len(given_text)


@pytest.mark.parametrize(
    ("cue", "rule"),
    [
        ("00:00:00,000 --> 00:00:00,700\nWe saw the sea.", "duration"),
        ("00:00:00,000 --> 00:00:02,000\nWe saw the\nsea.", "article"),
        ("00:00:00,400 --> 00:00:02,000\nWe saw the sea.", "start"),
        ("00:00:00,000 --> 00:00:02,000\nWe saw the.", "words lost"),
        ("00:00:00,000 --> 00:00:02,000\nWe\nsaw the\nsea.", "size"),
        (
            "00:00:00,000 --> 00:00:02,000\nWe\n\n2\n00:00:00,210 --> 00:00:03,000\nsaw the sea.",
            "overlap",
        ),
        (
            "00:00:00,000 --> 00:00:00,100\nWe\n\n2\n00:00:00,210 --> 00:00:03,000\nsaw the sea.",
            "lone word",
        ),
        (
            "00:00:00,000 --> 00:00:00,200\nWe saw\n\n2\n00:00:00,490 --> 00:00:03,000\nthe sea.",
            "speed",
        ),
    ],
)
def test_the_check_can_fail(cue, rule):
    assert rule in set().union(*rules.faults(f"1\n{cue}\n", "srt", said("We saw the sea.").words))


@pytest.mark.corpus
@pytest.mark.timeout(600)
@pytest.mark.filterwarnings("ignore::wakeful.WakefulWarning")
@pytest.mark.parametrize("model", ["base", "parakeet"])
def test_real_recordings(load, corpus, model):
    found = rules.measure(load(model))
    assert rules.broken_share(found) < 0.03 and not set().union(*found) & set(rules.FATAL)


@pytest.mark.corpus
def test_cues_start_with_the_speech_by_a_forced_alignment(base, corpus):
    paths, alignments = zip(*aligned_words(corpus), strict=True)
    results, lags = base.transcribe_many(paths, language="en", word_timestamps=True), []
    for aligned, result in zip(alignments, results, strict=True):
        for cue in cues(result.segments):
            first = re.sub(r"[^\w']", "", cue.plaintext.split()[0]).lower()
            near = [abs(start - cue.start / 1000) for word, start, _ in aligned if word == first]
            lags += [min(near)] if near else []
    print(f"{sum(lag <= 0.3 for lag in lags)} of {len(lags)} cues start within 0.3 s")
    assert len(lags) > 50 and sum(lag <= 0.3 for lag in lags) >= 0.95 * len(lags)


def test_paragraphs_end_at_pauses_between_sentences_and_at_another_channel():
    segments = [said("One."), said("Two and", 1), said("three.", 4.5), said("Four.", 3725)]
    assert write("md", segments) == "**0:00** One. Two and three.\n\n**1:02:05** Four.\n"
    call = [said("Hi.", channel=0), said("Yes.", 0.5, channel=1)]
    assert write("md", call) == "**0:00 Channel 1** Hi.\n\n**0:00 Channel 2** Yes.\n"
    chinese = [said(["你好。"]), said(["再见。"], 0.5)]
    assert write("md", chinese) == "**0:00** 你好。再见。\n"


def test_unbroken_speech_still_gets_paragraphs():
    paragraphs = write("md", [said(STORY, 11.8 * at) for at in range(20)]).split("\n\n")
    assert len(paragraphs) == 5 and all(p.strip().endswith("of it.") for p in paragraphs)


@given(ODD_SEGMENTS)
def test_what_was_said_stays_text_in_markdown(segments):
    parsed = (
        MarkdownIt("commonmark").enable(["table", "strikethrough"]).parse(write("md", segments))
    )
    assert {token.type for token in parsed} <= {"paragraph_open", "inline", "paragraph_close"}
    text = ""
    for line in (token.children for token in parsed if token.type == "inline"):
        rest = line[[child.type for child in line].index("strong_close") + 1 :]
        assert {child.type for child in rest} == {"text"}
        text += "".join(child.content for child in rest)
    assert visible(text) == visible("".join(segment.text for segment in segments))


def test_an_address_that_was_said_is_no_link():
    written = write("md", [said("See https://a.org, www.b.org or c@d.org at 10:30.")])
    assert written == "**0:00** See https\\://a.org, www\\.b.org or c\\@d.org at 10:30.\n"
