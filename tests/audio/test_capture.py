"""What a pipe holds; and the microphone, with a stand-in for sounddevice."""

import io
import os
import sys
from contextlib import contextmanager, nullcontext
from types import SimpleNamespace

import numpy as np
import pytest

from support.media import RATE, TEXTS, load_clip, pipe_of, write_audio
from wakeful import AudioError, OptionError
from wakeful.audio import capture
from wakeful.audio.microphone import Microphone
from wakeful.audio.pipe import Pipe

SPEECH = load_clip("sentence-00")


def heard(data, rate=None):
    with pipe_of(data) as pipe:
        return np.hstack(list(capture.from_pipe(pipe, rate)))


def raw(samples):
    return np.round(samples * 32768).astype("<i2").tobytes()


@pytest.mark.parametrize("kind", ["aac", "ts", "mp3"])
@pytest.mark.parametrize("skipped", [0, 1001])
def test_a_stream_with_no_header_is_decoded_wherever_it_is_joined(tmp_path, kind, skipped):
    data = write_audio(tmp_path / f"a.{kind}", SPEECH).read_bytes()
    data = data[data.index(b"\xff") if kind == "mp3" else 0 :][skipped:]  # no ID3 tag
    samples = heard(data)
    assert len(samples) == pytest.approx(len(SPEECH), abs=0.6 * RATE)
    assert samples.std() == pytest.approx(SPEECH.std(), rel=0.15)
    with pytest.raises(OptionError, match="states its own"):
        heard(data, RATE)


def test_raw_samples_are_not_taken_for_a_format():
    random = np.random.default_rng(0)
    clips = [load_clip(name) for name in TEXTS if name != "sample"]
    pieces = [np.full(9000, level / 32768) for level in (0, -1, 0x4747, 0xFBFF - 0x10000)]
    for _ in range(150):  # quiet samples just under 0 are full of MP3's sync word
        clip = clips[random.integers(len(clips))]
        piece = clip[random.integers(len(clip) - 9000) :][:9000]
        pieces.append(piece * 10 ** random.uniform(-3.5, 0) - random.choice([0, 1, 3]) / 32768)
    for piece in pieces:
        assert raw(heard(raw(piece))) == raw(piece)


@pytest.mark.parametrize("kind", ["raw", "wav"])
def test_samples_are_given_without_waiting_for_more(tmp_path, kind):
    class Stalling(io.BytesIO):
        seekable = bool

        def read(self, size):
            return super().read(size) or (pytest.fail("it waited") if size else b"")

    data = raw(SPEECH) if kind == "raw" else write_audio(tmp_path / "a.wav", SPEECH).read_bytes()
    assert len(next(capture.from_pipe(Stalling(data[:RATE]), None))) > 0.49 * RATE


def test_a_wav_stream_ends_with_its_sound_and_another_may_follow(tmp_path):
    first = (
        write_audio(tmp_path / "a.wav", SPEECH).read_bytes() + b"LIST\x84\0\0\0INFO" + bytes(128)
    )
    second = write_audio(tmp_path / "a.wav", np.stack([SPEECH] * 2)).read_bytes()
    assert np.array_equal(heard(first + second), np.tile(SPEECH, 2))


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_a_pipe_that_is_ended_gives_what_had_arrived(tmp_path):
    os.mkfifo(path := tmp_path / "fifo")
    with path.open("r+b", buffering=0) as writer, Pipe(str(path)) as pipe:
        writer.write(b"abcdef")
        assert pipe.read(2) == b"ab"
        pipe.end()
        assert pipe.read(2) == b"cd"
        writer.write(b"too late")
        assert pipe.read() == b"ef"


def test_a_microphone_is_resampled_and_its_loss_is_an_error(monkeypatch):
    def stream(*, samplerate, blocksize, device, channels, dtype, callback, finished_callback):
        assert (device, channels, dtype) == (3, 1, "int16")
        callback(bytes(2 * samplerate), samplerate, None, SimpleNamespace(input_overflow=False))
        finished_callback()
        return nullcontext()

    module = SimpleNamespace(
        RawInputStream=stream, query_devices=lambda *_: {"default_samplerate": 48e3}
    )
    monkeypatch.setitem(sys.modules, "sounddevice", module)
    blocks = Microphone("3").blocks()
    assert len(next(blocks)) == pytest.approx(16_000, abs=40)
    with pytest.raises(AudioError, match="unplugged"):
        next(blocks)
    monkeypatch.setitem(sys.modules, "sounddevice", None)
    with pytest.raises(AudioError, match=r"wakeful\[mic\]"):
        Microphone(None)


def test_a_microphone_that_is_ended_gives_all_that_it_recorded(monkeypatch):
    @contextmanager
    def stream(*, samplerate, callback, **_):
        second = bytes(2 * samplerate), samplerate, None, SimpleNamespace(input_overflow=False)
        callback(*second)
        yield
        callback(*second)  # what the device still held

    module = SimpleNamespace(
        RawInputStream=stream, query_devices=lambda *_: {"default_samplerate": 48e3}
    )
    monkeypatch.setitem(sys.modules, "sounddevice", module)
    microphone = Microphone(None)
    microphone.end()
    assert sum(map(len, microphone.blocks())) == 2 * RATE
