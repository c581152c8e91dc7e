"""Whisper base on real recordings. The full tables come from `python -m benchmarks.accuracy`."""

import difflib
from itertools import groupby

import numpy as np
import pytest

import wakeful
from benchmarks import corpus as recordings
from benchmarks.audio import read_samples
from benchmarks.scoring import score, total
from support.media import load_clip, silence, tone
from support.speech import join, word_start_offsets, words
from wakeful.recognizers.whisper.network import WhisperNetwork
from wakeful.recognizers.whisper.session import Lane

pytestmark = [pytest.mark.corpus, pytest.mark.timeout(600), pytest.mark.usefixtures("corpus")]


def samples_of(recording):
    return read_samples(recording.path)


def first(language, count=1):
    found = [r for r in recordings.transcribed("multilingual") if r.language == language]
    return sorted(found, key=lambda recording: recording.seconds)[:count]


def test_the_benchmark_recording(base):
    recording = recordings.benchmark_recording()
    result = base.transcribe(recording.path)
    assert (result.language, result.untranscribed) == ("en", ())
    # Our own bound: about four words more than the 10.73% that this model scores.
    assert score(recording.text, result.text).percent <= 11.07


def test_the_benchmark_recording_with_merged_rows(base):
    recording = recordings.benchmark_recording()
    result = base.transcribe(recording.path, "en")
    assert not result.untranscribed and score(recording.text, result.text).percent <= 11.07


def test_no_text_from_noise_or_music(base, corpus):
    paths = [
        corpus / "nonspeech" / entry["audio"] for entry in recordings.read_manifest("nonspeech")
    ]
    assert [result.text for result in base.transcribe_many(paths)] == [""] * len(paths)


@pytest.mark.filterwarnings("ignore::wakeful.WakefulWarning")
def test_every_format_goes_through_or_is_refused(tiny, corpus):
    paths = [corpus / "formats" / entry["audio"] for entry in recordings.read_manifest("formats")]
    results = dict(zip(paths, tiny.transcribe_many(paths), strict=True))
    assert sum(isinstance(result, wakeful.AudioError) for result in results.values()) <= 1
    for recording in recordings.transcribed("formats"):
        assert score(recording.text, results[recording.path].text).percent < 35


def unbroken_speech():
    """90 s of one chapter, with the pauses between its utterances taken out."""
    clips, seconds = [], 0
    for recording in (
        r for r in recordings.transcribed("english") if r.whole_chapter == "8226-274371"
    ):
        samples = samples_of(recording)
        loud = np.flatnonzero(np.abs(samples) > 0.02)
        clips.append((samples[max(0, loud[0] - 800) : loud[-1] + 800], recording.text))
        if (seconds := seconds + len(clips[-1][0]) / 16_000) >= 90:
            return join(*(samples for samples, _ in clips)), " ".join(text for _, text in clips)
    raise AssertionError("the chapter is too short")


def longest_miss(expected, heard):
    """The most words in a row that were left out or put in."""
    edits = difflib.SequenceMatcher(
        None, words(expected), words(heard), autojunk=False
    ).get_opcodes()
    return max(abs((i2 - i1) - (j2 - j1)) for _, i1, i2, j1, j2 in edits)


@pytest.mark.parametrize(
    "leads",
    [range(0, 30, 7), pytest.param(range(30), marks=[pytest.mark.slow, pytest.mark.timeout(600)])],
)
def test_each_sentence_once_behind_any_silence(leads, base):
    speech, text = unbroken_speech()
    results = base.transcribe_many((join(lead, speech) for lead in leads), language="en")
    for lead, result in zip(leads, results, strict=True):
        assert longest_miss(text, result.text) <= 2, lead
        assert score(text, result.text).percent < 5, lead
        assert lead - 0.1 <= result.segments[0].start < lead + 0.5


def test_word_times(base, corpus):
    offsets = word_start_offsets(base, corpus)
    share = np.mean(np.abs(offsets) <= 0.2)
    print(f"{share:.1%} of {len(offsets)} words within 0.2 s; median {np.median(offsets):+.2f} s")
    assert len(offsets) > 700
    assert share >= 0.93


def test_the_language_is_found_after_an_intro(base):
    (spanish,) = first("es")
    result = base.transcribe(join(silence(20), tone(20), samples_of(spanish)))
    assert (result.language, result.language_probability > 0.8) == ("es", True)
    assert result.segments[0].start >= 40


def test_two_languages_in_turn(base):
    english = [samples_of(r) for r in recordings.short_clips()[:2]]
    german = [samples_of(r) for r in first("de", 2)]
    audio = join(english[0], 0.4, german[0], 0.4, english[1], 0.4, german[1])
    labels = [s.language for s in base.transcribe(audio, languages=["en", "de"]).segments]
    assert [a for a, b in zip(labels, [*labels[1:], None], strict=True) if a != b] == [
        "en",
        "de",
    ] * 2


@pytest.fixture
def merging(monkeypatch):
    """For each run of the encoder, whether it merged rows."""
    runs, prepare = [], WhisperNetwork.encoder_inputs

    def noted(network, windows, scratch):
        runs.extend(layout.merges for _, layout in windows)
        return prepare(network, windows, scratch)

    monkeypatch.setattr(WhisperNetwork, "encoder_inputs", noted)
    return runs


def test_rows_are_merged_once_the_language_is_known_to_be_english(base, merging):
    speech, text = unbroken_speech()
    assert score(text, base.transcribe(speech).text).percent < 5
    assert merging[0] is False and all(merging[1:]) and len(merging) > 2
    merging.clear()
    assert base.transcribe(join(*map(samples_of, first("de", 7)))).language == "de"
    assert not any(merging)


def test_utterances_in_one_of_two_languages_are_not_encoded_again(base, merging):
    speech, _ = unbroken_speech()
    given = base.transcribe(speech, "en")
    runs = merging.copy()
    merging.clear()
    assert base.transcribe(speech, languages=["en", "de"]).text == given.text
    assert merging == runs


@pytest.mark.filterwarnings("ignore::wakeful.WakefulWarning")
@pytest.mark.parametrize("language", ["de", "es", "fr", "zh"])
def test_a_sentence_in_another_language_is_followed_among_merged_rows(base, language):
    english = [samples_of(r) for r in recordings.short_clips()]
    (foreign,) = first(language)
    result = base.transcribe(join(*english[:12], 0.4, samples_of(foreign), 0.4, *english[12:15]))
    labels = [code for code, _ in groupby(segment.language for segment in result.segments)]
    assert labels == ["en", language, "en"]


def test_translation(base):
    (spanish,) = first("es")
    result = base.transcribe(spanish.path, task="translate")
    assert result.language == "es"
    assert {"the", "is", "of", "to", "in"} & set(words(result.text))
    assert score(spanish.text, result.text, "es").percent > 70


@pytest.mark.parametrize("language", ["ja", "zh"])
def test_words_without_spaces(base, language):
    (recording,) = first(language)
    result = base.transcribe(recording.path, word_timestamps=True)
    found = [word for segment in result.segments for word in segment.words]
    assert result.language == language
    assert "".join(word.word for word in found).strip() == result.text
    assert "\ufffd" not in result.text
    assert len(found) > len(result.text) / 4


def test_pooled_short_clips_stay_within_a_point_of_whole_windows(base):
    clips = recordings.short_clips()

    def percent(pooled):
        results = base.transcribe_many(
            [c.path for c in clips], language="en", pooled_padding=pooled
        )
        return total(score(c.text, r.text) for c, r in zip(clips, results, strict=True)).percent

    assert percent(True) <= percent(False) + 1


def test_merged_rows_cover_the_window_and_keep_the_words_and_their_times(base, monkeypatch):
    sizes, note = [], Lane.note_merged
    monkeypatch.setattr(
        Lane, "note_merged", lambda lane, logs: (note(lane, logs), sizes.append(lane.sizes))
    )
    clip, asked = load_clip("sample"), {"language": "en", "word_timestamps": True}
    whole = base.transcribe(clip, merged_rows=False, **asked)
    base.transcribe(clip, beam_size=2, **asked)
    base.transcribe(clip)
    assert not sizes
    merged = base.transcribe(clip, **asked)
    assert sizes and all(own.sum() == 1500 for own in sizes)
    assert len(sizes[0]) < 0.7 * len(clip) / 320
    assert score(whole.text, merged.text).errors == 0
    starts = [[w.start for s in result.segments for w in s.words] for result in (whole, merged)]
    assert np.median(np.abs(np.subtract(*starts))) <= 0.04


def test_merged_rows_are_refused_where_they_were_not_validated(base, load):
    for model, options in ((load("tiny", precision="f32"), {}), (base, {"pooled_padding": False})):
        with pytest.raises(wakeful.OptionError, match="merged_rows needs"):
            model.transcribe(load_clip("thanks"), merged_rows=True, **options)
