"""The two speaker networks against their makers' PyTorch code."""

import shutil
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import numpy as np
import pytest

from benchmarks.audio import read_samples
from support import speaker_checkpoints as random
from support.op_table import relative_error
from wakeful.api.placement import assign_roles
from wakeful.errors import ModelError
from wakeful.graph.protocols import Scratch
from wakeful.loading import Placement
from wakeful.models.campplus import MIN_SOUND
from wakeful.models.segmentation import FRAMES, WINDOW
from wakeful.speakers.checkpoints import locate
from wakeful.speakers.networks import BATCH, SpeakerNetworks

F32 = 1e-3


@cache
def networks(folder, precision=None, device="cpu", threads=2):
    roles = assign_roles(Placement(device=device, precision=precision, threads=threads))
    return SpeakerNetworks(locate(folder), roles.for_speakers)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return random.write_random(tmp_path_factory.mktemp("speakers"))


def errors(found, expected):
    return np.array([relative_error(*pair) for pair in zip(found, expected, strict=True)])


def centred(scores):
    """Less each class's mean over time, which would hide an error in the rest."""
    return scores - scores.mean(axis=1, keepdims=True)


@pytest.mark.parametrize(
    ("device", "precision", "bound"),
    [("reference", None, F32), ("cpu", "f32", F32), ("cpu", None, 0.1)],
)
def test_random_networks_match_pytorch(folder, device, precision, bound):
    ours, expected = networks(folder, precision, device), np.load(random.BY_PYTORCH)
    with expected:
        activity = ours.activity(random.WINDOWS, Scratch())
        assert errors(activity, expected["activity"]).max() < bound
        assert errors(centred(activity), centred(expected["activity"])).max() < bound
        embeddings = ours.embeddings(random.SOUNDS, Scratch())
        assert errors(embeddings, expected["embeddings"]).max() < bound


def test_a_result_depends_on_neither_its_company_nor_the_threads(folder):
    windows = [random.noise(WINDOW, seed) for seed in range(BATCH + 1)]
    sounds = [*random.SOUNDS, *windows[:2]]
    alone, shared = networks(folder, threads=1), networks(folder)
    with ThreadPoolExecutor(2) as pool:
        activity = pool.submit(shared.activity, windows, Scratch())
        embeddings = pool.submit(shared.embeddings, sounds, Scratch())
    for index in (1, -1):
        own = alone.activity([windows[index]], Scratch())[0]
        np.testing.assert_array_equal(activity.result()[index], own)
        own = alone.embeddings([sounds[index]], Scratch())[0]
        np.testing.assert_array_equal(embeddings.result()[index], own)


def test_silence_and_nothing(folder):
    ours, silence = networks(folder), np.zeros(WINDOW, np.float32)
    assert np.isfinite(ours.activity([silence], Scratch())).all()
    assert np.isfinite(ours.embeddings([silence[:MIN_SOUND]], Scratch())).all()
    assert ours.activity([], Scratch()).shape == (0, FRAMES, 7)
    assert ours.embeddings([], Scratch()).shape == (0, 192)


def test_a_wrong_length_is_refused(folder):
    with pytest.raises(ValueError, match="must have 160000 samples"):
        networks(folder).activity([random.noise(WINDOW - 1)], Scratch())
    with pytest.raises(ValueError, match="at least 720 samples"):
        networks(folder).embeddings([random.noise(MIN_SOUND - 1)], Scratch())


@pytest.mark.parametrize("which", range(2))
def test_a_file_that_is_damaged_after_its_first_use_is_refused(folder, tmp_path, which):
    files = locate(shutil.copytree(folder, tmp_path / "copy"))
    plan = assign_roles(Placement(device="cpu", threads=1)).for_speakers
    SpeakerNetworks(files, plan)
    with files[which].open("r+b") as file:
        file.seek(files[which].stat().st_size // 2)
        file.write(bytes(1000))
    with pytest.raises(ModelError, match=f"{files[which].name} is damaged"):
        SpeakerNetworks(files, plan)


@pytest.mark.comparison
def test_the_stored_results_are_pytorchs():
    with np.load(random.BY_PYTORCH) as stored:
        for name, found in random.by_pytorch().items():
            assert errors(found, stored[name]).max() < F32 / 4


@pytest.mark.comparison
@pytest.mark.corpus
def test_real_networks_match_pytorch(speaker_model, corpus):
    from support import makers_networks as makers

    names = "ami-trn00", "ami-trn04", "ami-trn08", "ami-EN2002a"
    recordings = (read_samples(corpus / f"conversation/{name}.flac") for name in names)
    windows = [samples[WINDOW : 2 * WINDOW] for samples in recordings]
    lengths = 8000, 33_333, 64_000, WINDOW
    sounds = [window[:length] for window, length in zip(windows, lengths, strict=True)]
    files = locate(speaker_model)
    activity = makers.activity(makers.load(makers.segmentation(), files.segmentation), windows)
    embeddings = makers.embeddings(makers.load(makers.campplus(), files.embedding), sounds)

    exact, default = networks(speaker_model, "f32"), networks(speaker_model)
    assert errors(exact.activity(windows, Scratch()), activity).max() < F32
    assert errors(exact.embeddings(sounds, Scratch()), embeddings).max() < F32
    classes = default.activity(windows, Scratch()).argmax(axis=2)
    assert np.mean(classes == activity.argmax(axis=2)) > 0.98
    assert errors(default.embeddings(sounds, Scratch()), embeddings).max() < 0.02
