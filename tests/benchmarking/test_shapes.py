"""The random speech models do the work of real speech."""

from collections import Counter

import numpy as np
import pytest
from safetensors.numpy import load_file

import wakeful
from benchmarks.audio import SAMPLE_RATE, read_pcm16
from benchmarks.gpu.recordings import SPEECH
from benchmarks.shapes import random_checkpoint
from wakeful.speech.repair import RepairSwitches

SECONDS = 60
# These depend on the sound alone, or are counted for every window, and decode nothing again.
RULES = {"pauses at abrupt edges", "late words", "reheard text"}


@pytest.fixture(autouse=True)
def own_work_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("WAKEFUL_BENCHMARK_DIR", str(tmp_path))


@pytest.fixture
def fired(monkeypatch):
    counts, make = Counter(), RepairSwitches.__init__
    monkeypatch.setattr(RepairSwitches, "__init__", lambda self: make(self, fired=counts))
    return counts


@pytest.mark.parametrize("precision", ["int8", "f32"])
@pytest.mark.parametrize(
    ("name", "tokens_a_second", "tokens_a_word"),
    [("toy-parakeet", 4.7, 1.85), ("toy-whisper", 3.1, 1.25)],
)
def test_they_write_english_at_the_rate_of_speech_with_no_repair(
    name, tokens_a_second, tokens_a_word, precision, fired
):
    pcm = np.resize(read_pcm16(SPEECH), SECONDS * SAMPLE_RATE)
    transcript = wakeful.Transcriber(random_checkpoint(name), "cpu", precision).transcribe(pcm)
    tokens = sum(len(segment.tokens) for segment in transcript.segments)
    assert tokens / SECONDS == pytest.approx(tokens_a_second, rel=0.15)
    assert tokens / len(transcript.text.split()) == pytest.approx(tokens_a_word, rel=0.1)
    assert (transcript.language, transcript.warnings, transcript.untranscribed) == ("en", (), ())
    assert set(fired) <= RULES


def test_parakeets_text_depends_on_the_sound():
    pcm, transcriber = read_pcm16(SPEECH), wakeful.Transcriber(random_checkpoint("toy-parakeet"))
    first, second = (transcriber.transcribe(half).text for half in np.array_split(pcm, 2))
    assert first[:100] != second[:100]


@pytest.mark.parametrize("name", ["toy-parakeet", "toy-whisper"])
def test_the_weights_are_dense(name):
    """A GPU multiplies zeros faster, since they draw less power."""
    for values in load_file(random_checkpoint(name) / "model.safetensors").values():
        assert np.isfinite(values).all()
        assert np.count_nonzero(values) >= 0.99 * values.size
