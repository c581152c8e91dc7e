"""Guards of accuracy, with the real networks. A comment gives the measured figure."""

import numpy as np
import pytest

from benchmarks.audio import SAMPLE_RATE, read_samples
from benchmarks.speakers import conversations
from benchmarks.speakers.labelling import (
    RememberingNetworks,
    count_speakers,
    diarize,
    load_networks,
)
from wakeful.errors import AudioError
from wakeful.loading import Placement
from wakeful.speech.speaker_words import with_speakers

pytestmark = [pytest.mark.corpus, pytest.mark.usefixtures("corpus")]


@pytest.fixture(scope="module")
def networks():
    return RememberingNetworks(load_networks(Placement()))


@pytest.fixture(scope="module")
def scoring():
    from benchmarks.speakers import scoring  # which needs the dev extra

    return scoring


@pytest.fixture(scope="module")
def wrong_words(networks, parakeet, scoring):
    def percent(conversation):
        segments = parakeet.transcribe(conversation.samples, "en", word_timestamps=True).segments
        labelled = with_speakers(segments, diarize(networks, conversation.blocks))
        words = [word for segment in labelled for word in segment.words]
        return scoring.word_speakers(words, conversation.texts).percent

    return percent


def test_diarization_error_on_real_meetings(networks, scoring):
    results = [(c, diarize(networks, c.blocks)) for c in conversations.meetings()]
    assert len(results) == 12
    assert scoring.diarization_error(results) < 16  # 14.0


def test_words_of_a_real_call_and_a_real_meeting(wrong_words):
    percents = [wrong_words(c) for c in conversations.meetings() if c.texts]
    assert len(percents) == 2
    assert max(percents) < 10  # 4.4 and 1.2


@pytest.mark.parametrize("readers", [1, 2, 10])
def test_readers_are_counted(networks, readers):
    assert count_speakers(diarize(networks, conversations.joined(readers, 4).blocks)) == readers


def test_words_of_joined_readers(wrong_words):
    assert wrong_words(conversations.joined(10, 4)) < 3


def test_a_short_clip_of_two_people_has_two_speakers(networks, corpus):
    call = read_samples(corpus / "longform/telephone-two-speakers.flac")
    assert count_speakers(diarize(networks, [call[-20 * SAMPLE_RATE :]])) == 2


def test_a_count_divides_even_one_voice(networks):
    assert count_speakers(diarize(networks, conversations.joined(1, 4).blocks, 2)) == 2


def test_names_go_to_their_readers_and_to_no_stranger(networks):
    from benchmarks.speakers.accuracy import name_outcomes  # which needs the dev extra

    assert [name_outcomes(networks, 4, seed, "clean") for seed in range(2)] == [(3, 0, 0)] * 2


def test_one_caller_does_not_get_the_name_of_the_other(networks, corpus):
    call = read_samples(corpus / "longform/telephone-two-speakers.flac")
    diane, sheila = call[int(11.1 * SAMPLE_RATE) : 14 * SAMPLE_RATE], call[22 * SAMPLE_RATE :]
    alone = sheila[: int(5.5 * SAMPLE_RATE)]
    assert {t.speaker for t in diarize(networks, [alone], known={"Diane": diane})} == {"Speaker 1"}
    turns = diarize(networks, [call], known={"Diane": diane})
    assert [t.speaker for t in turns if t.start < 19.5 < t.end] == ["Diane"]
    assert [t.speaker for t in turns if t.start < 25 < t.end] == ["Speaker 1"]


def test_noise_and_music_have_next_to_no_turns(networks, corpus):
    paths = [path for path in (corpus / "nonspeech").iterdir() if path.suffix != ".jsonl"]
    turns = [turn for path in paths for turn in diarize(networks, [read_samples(path)])]
    assert len(paths) > 5
    assert sum(turn.end - turn.start for turn in turns) < 1  # 0


def test_noise_and_silence_are_refused_as_references(networks, corpus):
    noise = read_samples(corpus / "nonspeech/train.ogg")[: 8 * SAMPLE_RATE]
    for sound in (noise, np.zeros_like(noise)):
        with pytest.raises(AudioError, match="'Ann' holds no speech"):
            diarize(networks, [], known={"Ann": sound})
