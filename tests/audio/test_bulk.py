"""A WAV file read in large packets gives what the demuxer's own would."""

import io

import numpy as np
import pytest

from support.media import write_audio
from wakeful.audio import media
from wakeful.audio.source import open_audio
from wakeful.errors import AudioError

NOISE = np.random.default_rng(0).normal(0, 0.1, 1024 * 700).astype(np.float32)


def read(source):
    blocks, warnings = [], []
    try:
        with open_audio(source, warn=warnings.append) as audio:
            blocks.extend(audio.blocks())
    except AudioError as error:
        warnings.append(str(error))
    return blocks, warnings


def small_packets(container, stream, part):
    return container.demux(stream)


@pytest.mark.parametrize(
    ("codec", "rate", "channels"),
    [("pcm_s16le", 16_000, 1), ("pcm_s24le", 44_100, 1), ("pcm_s16le", 48_000, 2)],
)
@pytest.mark.parametrize("change", [bytes, lambda data: data[:-70_001], lambda data: data * 2])
def test_the_samples_and_warnings_are_the_same(
    tmp_path, monkeypatch, codec, rate, channels, change
):
    sound = NOISE if channels == 1 else np.stack([NOISE, NOISE[::-1]])
    data = change(write_audio(tmp_path / "a.wav", sound, rate=rate, codec=codec).read_bytes())
    blocks, warnings = read(data)
    monkeypatch.setattr(media, "packets_of", small_packets)
    expected, expected_warnings = read(data)
    assert warnings == expected_warnings
    assert (len(blocks) < len(expected)) == (channels == 1)
    np.testing.assert_array_equal(np.hstack(blocks), np.hstack(expected))


def test_a_failed_read_loses_no_more(tmp_path, monkeypatch):
    class Failing(io.BytesIO):
        def read(self, size=-1):
            if self.tell() <= 1_300_000 < self.tell() + size:
                raise OSError("a bad sector")
            return super().read(size)

    data = write_audio(tmp_path / "a.wav", NOISE).read_bytes()
    blocks, warnings = read(Failing(data))
    monkeypatch.setattr(media, "packets_of", small_packets)
    expected, expected_warnings = read(Failing(data))
    assert warnings == expected_warnings and "a bad sector" in warnings[-1]
    expected = np.hstack(expected)
    np.testing.assert_array_equal(np.hstack(blocks)[:, : expected.shape[1]], expected)
