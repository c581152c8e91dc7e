"""No speech is lost in silence, and a pause changes no meaning. These use Whisper tiny."""

import json
import pickle
from itertools import pairwise

import numpy as np
import pytest

import wakeful
from support.media import load_clip
from support.speech import SENTENCES, answering, deafen, errors, join, melody
from wakeful.client import wire
from wakeful.recognizers.whisper.fallback import FallbackDecoder
from wakeful.recognizers.whisper.window_decoder import WhisperWindowDecoder
from wakeful.speech.languages import script_of


@pytest.fixture
def decodings(monkeypatch):
    """The window and the context of each decoding."""
    seen, decode = [], FallbackDecoder.decode

    def watched(decoder, attempt, *rest, **keywords):
        seen.append((attempt.window, attempt.context))
        return decode(decoder, attempt, *rest, **keywords)

    monkeypatch.setattr(FallbackDecoder, "decode", watched)
    return seen


def test_speech_that_the_detector_misses_is_transcribed(tiny, monkeypatch):
    deafen(monkeypatch)
    result = tiny.transcribe(join(3.0, "sentence-00", 20.0, melody(8), 3.0, "command"))
    assert errors(result.text, "sentence-00", "command") == 0
    assert (result.language, result.untranscribed) == ("en", ())
    assert result.segments[0].start == pytest.approx(3, abs=0.3)


def test_music_is_never_decoded_nor_listed(tiny, decodings):
    result = tiny.transcribe(melody(40))
    assert (result.text, result.untranscribed, result.language, decodings) == ("", (), None, [])


def test_steady_noise_and_clicks_cost_no_second_opinion(tiny, monkeypatch):
    monkeypatch.delattr(WhisperWindowDecoder, "speech_probability")
    samples = np.random.default_rng(0).normal(0, 0.01, 60 * 16_000).astype(np.float32)
    samples[80_000::80_000] = 1
    assert tiny.transcribe(samples).text == ""


def test_what_stays_in_doubt_is_listed_with_its_reason(tiny, monkeypatch):
    deafen(monkeypatch)
    monkeypatch.setattr(WhisperWindowDecoder, "speech_probability", answering(0.5))
    seconds = len(load_clip("command")) / 16_000
    result = tiny.transcribe(join(2.0, "command", 9.0, "command", 1.0))
    starts = 2, 11 + seconds
    spans = [(start, end) for start, end in result.untranscribed]
    assert spans == [pytest.approx((s, s + seconds), abs=0.4) for s in starts]
    (sent,) = wire.decode([json.loads(json.dumps(wire.encode(result)))])
    for copy in (result, sent, pickle.loads(pickle.dumps(result))):
        assert [(*span, span.reason) for span in copy.untranscribed] == [
            (span.start, span.end, "unclear") for span in result.untranscribed
        ]


def test_a_faint_voice_right_after_a_loud_one(tiny, decodings):
    result = tiny.transcribe(join("sentence-00", load_clip("sentence-03") / 300, "command"), "en")
    assert errors(result.text, "sentence-00", "sentence-03", "command") == 0
    assert len(decodings) == 1


@pytest.mark.parametrize("word_timestamps", [False, True])
@pytest.mark.parametrize("pause", [2.5, 9.0])
def test_dictation_reads_as_one_sentence_on_its_own_clock(tiny, decodings, pause, word_timestamps):
    samples = load_clip("sentence-00")
    plain = tiny.transcribe(samples, "en", word_timestamps=True)
    words = [word for segment in plain.segments for word in segment.words]
    cuts = [round(word.start * 16_000) - 400 for word in words[4:-2:4]]
    decodings.clear()
    parts = np.split(samples, cuts)
    dictated = join(*(x for part in parts for x in (part, pause)))
    result = tiny.transcribe(dictated, "en", word_timestamps=word_timestamps)
    assert errors(result.text, "sentence-00") == 0
    assert result.text.count(".") == plain.text.count(".")
    assert max(window.seconds for window, _ in decodings) < len(samples) / 16_000 + 2.5
    starts = [cut / 16_000 + at * pause for at, cut in enumerate([0, *cuts])]
    ends = [start + len(part) / 16_000 for start, part in zip(starts, parts, strict=True)]
    assert [segment.start for segment in result.segments] == pytest.approx(starts, abs=0.35)
    assert [segment.end for segment in result.segments] == pytest.approx(ends, abs=0.45)


def test_a_prompt_leads_every_window(tiny, decodings):
    tiny.transcribe(join(SENTENCES[0], 20.0, SENTENCES[1]), "en", initial_prompt="A walk.")
    prompts = {window.start > 20: context.prompt for window, context in decodings}
    assert prompts[True] == prompts[False] != ()


def test_a_given_language_is_kept_and_doubted_aloud(tiny):
    with pytest.warns(wakeful.WakefulWarning, match="sounds like English; it was taken as German"):
        result = tiny.transcribe(join(*SENTENCES[:3]), "de", temperature=0)
    assert {result.language, *(segment.language for segment in result.segments)} == {"de"}


@pytest.mark.parametrize("count", [1, 3])
def test_english_that_is_to_be_translated_from_another_language_is_pointed_out(tiny, count):
    with pytest.warns(wakeful.WakefulWarning, match="sounds like English; it was taken as German"):
        tiny.transcribe(join(*SENTENCES[:count]), "de", task="translate", temperature=0)


@pytest.mark.parametrize(
    ("tag", "script"),
    [
        ("zh", None),
        ("zh-CN", "Hans"),
        ("zh_tw", "Hant"),
        ("zh-Hans-HK", "Hans"),
        ("sr-Latn-RS", "Latn"),
        ("en-SG", None),
    ],
)
def test_the_script_that_a_tag_asks_for(tag, script):
    assert script_of(tag) == script


def test_a_script_that_cannot_be_written_is_refused(tiny):
    with pytest.raises(wakeful.OptionError, match="Hans or Hant"):
        tiny.transcribe(load_clip("command"), "zh-Latn")


def test_a_sentences_last_word_stays_before_the_pause(tiny):
    result = tiny.transcribe(join(*(part for name in SENTENCES[:4] for part in (name, 2.5))), "en")
    long_pauses = [b.start - a.end > 2 for a, b in pairwise(result.segments)]
    assert sum(long_pauses) == 3
    assert [segment.text.endswith(".") for segment in result.segments[:-1]] == long_pauses
