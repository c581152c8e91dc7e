"""No word is invented where speech is cut off, and brief speech gives text."""

import numpy as np
import pytest

from benchmarks import corpus as recordings
from benchmarks import edges
from benchmarks.audio import SAMPLE_RATE, read_samples
from support.speech import aligned_words, join, words

pytestmark = [pytest.mark.corpus, pytest.mark.timeout(900), pytest.mark.usefixtures("corpus")]
each_recognizer = pytest.mark.parametrize("model", ["base", "parakeet"])


@each_recognizer
def test_a_recording_that_ends_in_a_sentence_ends_there(load, corpus, model):
    result = load(model).transcribe(corpus / "english/4088-158079-0002.flac", word_timestamps=True)
    assert words(result.text)[-2:] == ["their", "conduct"]
    assert result.segments[-1].words[-1].start < result.duration


@each_recognizer
@pytest.mark.parametrize(
    ("number", "end"), [("02", 2.23), ("06", 2.76), ("08", 3.45), ("09", 2.82), ("11", 3.12)]
)
def test_speech_that_stops_on_a_word_gains_none(load, corpus, model, number, end):
    path = corpus / f"english/4088-158079-00{number}.flac"
    said = " ".join(word for word, _, stop in dict(aligned_words(corpus))[path] if stop <= end)
    heard = load(model).transcribe(read_samples(path)[: int(end * SAMPLE_RATE)]).text
    assert heard and not edges.gains_a_word(said, heard)


@each_recognizer
def test_few_of_many_cuts_gain_a_word_and_none_has_one_past_its_end(load, model):
    clips = edges.clips("cut", 100) + edges.clips("cut-then-silence", 100, seed=1)
    found = edges.measure(load(model), clips, None)
    assert (found.clips, found.late, found.empty) == (200, 0, 0)
    assert found.gained < 0.02 * found.clips


def test_a_word_that_whisper_guesses_in_a_brief_clip_is_placed_within_it(base):
    assert edges.measure(base, edges.clips("phrases", 160), None).late == 0


@pytest.mark.parametrize(
    ("said", "heard", "gains"),
    [
        ("through the gates", "through the gates of the house.", True),
        ("through the gates", "Through the gates.", False),
        ("on the picket", "on the pick it", False),
    ],
)
def test_what_counts_as_a_gain(said, heard, gains):
    assert edges.gains_a_word(said, heard) == gains


def test_by_default_each_crop_of_an_accented_call_gives_text(load, corpus):
    call = read_samples(corpus / "longform/earnings22-4482311_3_62.flac")
    starts = np.arange(1, 56, 3) * SAMPLE_RATE
    crops = (join(call[start : start + round(2.2 * SAMPLE_RATE)], 1.0) for start in starts)
    assert [at for at, result in enumerate(load().transcribe_many(crops)) if not result.text] == []


def test_by_default_noise_and_music_give_none(load, corpus):
    paths = [corpus / "nonspeech" / each["audio"] for each in recordings.read_manifest("nonspeech")]
    assert [result.text for result in load().transcribe_many(paths)] == [""] * len(paths)
