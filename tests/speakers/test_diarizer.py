"""The diarizer's logic, on networks that read who speaks from the samples' values."""

import tracemalloc
from itertools import pairwise

import numpy as np
import pytest

from benchmarks.speakers.labelling import count_speakers, diarize
from wakeful.errors import AudioError
from wakeful.graph.protocols import Scratch
from wakeful.models.campplus import MIN_SOUND, WIDTH
from wakeful.models.segmentation import CLASSES, FIELD, FRAMES, HOP, WINDOW
from wakeful.speakers.clustering import NOISE_SECONDS
from wakeful.speakers.diarizer import Diarizer

RATE = 16_000
PEOPLE = 12


class MarkedNetworks:
    """A sample is a whole number, with one bit for each person who speaks."""

    def __init__(self, likeness=0.0):
        common, *own = np.linalg.qr(np.random.default_rng(0).normal(size=(WIDTH, PEOPLE + 1)))[0].T
        self._voices = likeness**0.5 * common + (1 - likeness) ** 0.5 * np.array(own)

    def activity(self, windows, scratch):
        scores = np.full((len(windows), FRAMES, len(CLASSES)), -20, np.float32)
        for own, window in zip(scores, windows, strict=True):
            assert len(window) == WINDOW
            marks = window[FIELD // 2 :: HOP][:FRAMES].astype(int)
            people = [p for p in range(PEOPLE) if np.bitwise_or.reduce(marks) >> p & 1]
            for mark in np.unique(marks):
                local = tuple(i % 3 for i, person in enumerate(people) if mark >> person & 1)
                own[marks == mark, CLASSES.index(local)] = 0
        return scores

    def embeddings(self, sounds, scratch):
        assert min(map(len, sounds)) >= MIN_SOUND
        return np.array([self._embedding(sound) for sound in sounds], np.float32)

    def _embedding(self, sound):
        shares = (sound[::HOP].astype(int)[:, None] >> np.arange(PEOPLE) & 1).mean(axis=0)
        noise = np.random.default_rng([len(sound), int(sound.sum())]).normal(size=WIDTH)
        return shares @ self._voices + noise * (NOISE_SECONDS * RATE / len(sound) / WIDTH) ** 0.5


NETWORKS = MarkedNetworks()


def marked(*turns, seconds=0):
    """Each turn is a person, a start and an end."""
    samples = np.zeros(int(max([seconds, *(end for *_, end in turns)]) * RATE), np.float32)
    for person, start, end in turns:
        samples[int(start * RATE) : int(end * RATE)] += 1 << person
    return samples


def in_turn(people, seconds=6):
    return marked(*((p, i * seconds, (i + 1) * seconds - 0.3) for i, p in enumerate(people)))


def labels(samples, networks=NETWORKS, **options):
    return [turn.speaker for turn in diarize(networks, [samples], **options)]


def test_speakers_are_numbered_by_first_speech_and_both_have_their_overlap():
    truth = (5, 1, 4), (2, 3, 19), (5, 12, 14), (0, 21, 33.3)
    turns = diarize(NETWORKS, [marked(*truth)])
    assert [turn.speaker for turn in turns] == ["Speaker 1", "Speaker 2", "Speaker 1", "Speaker 3"]
    times = [(turn.start, turn.end) for turn in turns]
    np.testing.assert_allclose(times, [turn[1:] for turn in truth], atol=0.03)


@pytest.mark.parametrize(
    "samples", [8000, WINDOW - 1, WINDOW, WINDOW + 1, 556_900, 556_901, 636_280]
)
def test_a_turn_reaches_the_end_of_any_length_and_no_further(samples):
    (turn,) = diarize(NETWORKS, [np.ones(samples, np.float32)])
    assert samples / RATE - 0.06 < turn.end <= samples / RATE


@pytest.mark.parametrize("seconds", [0, 0.001, 12])
def test_silence_has_no_turns(seconds):
    assert labels(marked(seconds=seconds), speaker_count=2) == []


def test_one_brief_word_has_a_speaker_and_a_click_has_none():
    assert labels(marked((0, 1, 1.25), seconds=3)) == ["Speaker 1"]
    assert labels(marked((0, 1, 1.05), seconds=3)) == []


def test_the_sizes_of_the_blocks_change_nothing():
    samples = in_turn([0, 1, 2, 0, 1] * 3)
    cuts = np.sort(np.random.default_rng(0).integers(len(samples), size=300))
    blocks = np.split(samples, [0, 0, 1, *cuts])
    assert diarize(NETWORKS, blocks) == diarize(NETWORKS, [samples])


def test_a_turn_runs_over_a_pause_but_not_over_another_speaker():
    samples = marked((1, 0, 4), (0, 5, 8), (0, 8.6, 12), (1, 12.1, 12.7), (0, 12.8, 16))
    assert labels(samples) == ["Speaker 1", "Speaker 2", "Speaker 1", "Speaker 2"]


@pytest.mark.parametrize("likeness", [0, 0.5])
def test_voices_are_found_throughout_a_long_recording(likeness):
    people = [*range(PEOPLE - 1)] * 14 + [PEOPLE - 1, 0] * 4
    found = labels(
        in_turn(people), MarkedNetworks(likeness), speaker_count=PEOPLE if likeness else None
    )
    assert found == [f"Speaker {person + 1}" for person in people]


@pytest.mark.parametrize("count", [1, 2, 3, 4])
def test_a_given_count_is_kept(count):
    assert count_speakers(diarize(NETWORKS, [in_turn([0, 1, 2, 3] * 2)], count)) == count


def test_too_small_a_count_costs_the_least_heard_speaker_a_label():
    found = labels(in_turn([0, 1] * 4 + [2]), speaker_count=2)
    assert all(one != other for one, other in pairwise(found[:8]))


def test_a_count_beyond_the_speech_invents_no_turns():
    assert labels(marked((0, 0, 2)), speaker_count=9) == ["Speaker 1"]


def test_a_name_goes_to_its_voice_and_strangers_are_numbered():
    known = {"Ann": marked((1, 0, 4), (2, 5, 6)), "Absent": marked((7, 0, 4))}
    assert labels(in_turn([0, 1, 2, 1]), known=known) == ["Speaker 1", "Ann", "Speaker 2", "Ann"]


def test_a_voice_has_one_name():
    known = {"Ann": marked((1, 0, 1)), "Anne": marked((1, 0, 8))}
    assert labels(in_turn([0, 1]), known=known) == ["Speaker 1", "Anne"]


@pytest.mark.parametrize("seconds", [0, 5])
def test_a_reference_with_no_speech_is_refused(seconds):
    with pytest.raises(AudioError, match="'Ann' holds no speech"):
        diarize(NETWORKS, [], known={"Ann": marked(seconds=seconds)})


def test_no_audio_is_kept():
    minute, diarizer = in_turn([0, 1] * 5), Diarizer(NETWORKS, Scratch())
    diarizer.add(minute)
    tracemalloc.start()
    for _ in range(10):
        diarizer.add(minute)
    kept, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert kept < 10 * minute.nbytes / 40


def test_a_given_count_finds_a_speaker_who_says_too_little_to_be_counted():
    samples = np.concatenate([in_turn([0, 1] * 30), marked((2, 11, 12), seconds=15)])
    assert labels(samples)[-1] != "Speaker 3"
    assert labels(samples, speaker_count=3) == ["Speaker 1", "Speaker 2"] * 30 + ["Speaker 3"]
