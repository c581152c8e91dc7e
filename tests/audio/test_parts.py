"""Headers that understate the length, and files that were joined, from a file and from a pipe."""

import io
import re
import struct

import numpy as np
import pytest

from support.media import RATE, load_clip, pipe_of, tone, write_audio
from wakeful.audio.source import open_audio
from wakeful.errors import AudioError

SPEECH = load_clip("sentence-00")
STEREO = np.stack([tone(2, 1000, 48_000)] * 2)
LIST = b"LIST" + struct.pack("<I", 4012) + b"INFOICMT" + struct.pack("<I", 4000) + b"\x55" * 4000
ID3 = b"ID3\x03\0\0\0\0\x40\0APIC" + b"\x55" * 8188


class Trickle(io.RawIOBase):
    """A pipe that gives so little at a time that every header lies across two reads."""

    def __init__(self, data):
        self._file = io.BytesIO(data)

    def read(self, size):
        return self._file.read(min(size, 29))


def read(source, **options):
    warnings = []
    with open_audio(source, warn=warnings.append, **options) as audio:
        return np.hstack([np.zeros((audio.channels, 0)), *audio.blocks()])[0], warnings


@pytest.fixture(params=["file", "pipe", "trickle"])
def read_bytes(request):
    def read_bytes(data):
        if request.param != "pipe":
            return read((io.BytesIO if request.param == "file" else Trickle)(bytes(data)))
        with pipe_of(bytes(data)) as pipe:
            return read(pipe)

    return read_bytes


@pytest.fixture
def encode(tmp_path):
    def encode(kind, samples=SPEECH, **options):
        if kind == "rf64":
            kind, options = "wav", options | {"options": {"rf64": "always"}}
        return bytearray(write_audio(tmp_path / f"a.{kind}", samples, **options).read_bytes())

    return encode


def understate(data, kind, size):
    """Leave the header as it stood when `size` bytes of sound had been written."""

    def put(at, layout, *values):
        struct.pack_into(layout, data, at, *values)

    at = data.find(b"SSND" if kind == "aiff" else b"data")
    match kind:
        case "wav":
            put(4, "<I", at + size)
            put(at + 4, "<I", size)
        case "rf64":
            put(20, "<3Q", at + size, size, size // 2)
        case "w64":
            put(16, "<Q", at + size + 24)
            put(at + 16, "<Q", size + 24)
        case "aiff":
            put(4, ">I", at + size + 8)
            put(data.find(b"COMM") + 10, ">I", size // 2)
            put(at + 4, ">I", size + 8)
        case "caf":
            put(at + 4, ">Q", size + 4)
        case "au":
            put(8, ">I", size)
        case "flac":
            put(22, ">I", size // 2)
        case "mp3":
            put(re.search(b"Info|Xing", data).start() + 8, ">2I", size // 1152, size // 8)
        case "mkv":
            put(data.find(b"\x18\x53\x80\x67") + 4, ">Q", 1 << 56 | size)
    return data


@pytest.mark.parametrize("kind", ["wav", "rf64", "w64", "aiff", "caf", "au", "flac", "mp3", "mkv"])
def test_a_stale_header_gives_all_the_sound_and_a_warning(encode, read_bytes, kind):
    samples, (warning,) = read_bytes(understate(encode(kind), kind, 2 * RATE))
    assert len(samples) == pytest.approx(len(SPEECH), abs=0.07 * RATE)
    assert kind == "mp3" or np.array_equal(samples[: len(SPEECH)], SPEECH)
    assert "header understates its length" in warning


@pytest.mark.parametrize("kind", ["wav", "rf64", "w64", "aiff", "caf", "au"])
def test_a_header_that_was_never_filled_in(encode, kind):
    data = bytes(understate(encode(kind), kind, 0))
    samples, (warning,) = read(io.BytesIO(data))
    assert np.array_equal(samples[: len(SPEECH)], SPEECH) and "understates" in warning
    with pipe_of(data) as pipe:
        assert np.array_equal(read(pipe)[0], samples)


def test_a_stale_size_that_splits_a_sample(encode, read_bytes):
    data = understate(encode("wav", codec="pcm_s24le"), "wav", 2 * RATE)
    assert np.array_equal(read_bytes(data)[0], SPEECH)


def test_samples_that_look_like_a_chunk_are_still_sound(encode):
    data = understate(encode("wav"), "wav", 2 * RATE)
    struct.pack_into("<4sI", data, data.find(b"data") + 8 + 2 * RATE, b"aBcD", 1 << 24)
    assert len(read(io.BytesIO(data))[0]) == len(SPEECH)


TRAILERS = {
    "LIST": LIST,
    "id3 chunk": b"id3 " + struct.pack("<I", len(ID3)) + ID3,
    "bare tag": ID3,
    "several": b"cue \4\0\0\0\0\0\0\0" + b"iXML\3\0\0\0abc\0" + LIST + b"TAG" + b"x" * 125,
    "cut short": LIST[:999],
    "padding": bytes(2000),
}


@pytest.mark.parametrize("name", TRAILERS)
def test_what_follows_the_sound_is_not_sound(encode, read_bytes, name):
    samples, warnings = read_bytes(encode("wav") + TRAILERS[name])
    assert np.array_equal(samples, SPEECH) and warnings == []


@pytest.mark.parametrize("size", [0, 2 * RATE, 0xFFFF_FF00])
@pytest.mark.parametrize("name", ["LIST", "id3 chunk", "bare tag"])
def test_nor_is_it_when_the_length_is_wrong(encode, read_bytes, name, size):
    samples, _ = read_bytes(understate(encode("wav"), "wav", size) + TRAILERS[name])
    assert np.array_equal(samples, SPEECH)


@pytest.mark.parametrize("padding", [b"", b"\0"])
def test_an_odd_length_with_or_without_its_padding(read_bytes, padding):
    fields = b"RIFF", 37 + RATE, b"WAVEfmt ", 16, 1, 1, RATE, RATE, 1, 8, b"data", RATE + 1
    sound = struct.pack("<4sI8sIHHIIHH4sI", *fields) + b"\x90" * (RATE + 1)
    samples, warnings = read_bytes(sound + padding + LIST)
    assert (len(samples), warnings) == (RATE + 1, [])


def test_an_empty_recording_with_tags_stays_empty(encode, read_bytes):
    data = understate(encode("wav"), "wav", 0)
    samples, warnings = read_bytes(data[: data.find(b"data") + 8] + LIST)
    assert (len(samples), warnings) == (0, [])


def assert_is_speech_tone_speech(samples):
    assert len(samples) / RATE == pytest.approx(2 * len(SPEECH) / RATE + 2, abs=0.25)
    middle = samples[len(SPEECH) + RATE // 2 :][:RATE]
    assert np.abs(np.fft.rfft(middle)).argmax() == 1000
    assert samples[-len(SPEECH) :].std() == pytest.approx(SPEECH.std(), rel=0.1)


@pytest.mark.parametrize(
    "kind", ["ogg", "flac", "wav", "rf64", "w64", "aiff", "caf", "au", "avi", "webm", "mkv", "m4a"]
)
def test_joined_files_of_other_rates_and_channels_are_all_read(encode, read_bytes, kind):
    samples, warnings = read_bytes(encode(kind) + encode(kind, STEREO, rate=48_000) + encode(kind))
    assert_is_speech_tone_speech(samples)
    assert warnings == []


@pytest.mark.parametrize("kinds", ["wav mp3 ogg", "flac m4a wav", "webm ogg mp3"])
def test_joined_files_of_other_formats_are_all_read(encode, read_bytes, kinds):
    first, second, third = kinds.split()
    data = encode(first) + encode(second, STEREO, rate=48_000) + encode(third)
    assert_is_speech_tone_speech(read_bytes(data)[0])


def test_a_joined_file_that_cannot_be_read_is_reported_and_the_next_is_read(encode, read_bytes):
    samples, (warning,) = read_bytes(encode("wav") + encode("wav")[:16] + bytes(99) + encode("wav"))
    assert np.array_equal(samples, np.tile(SPEECH, 2))
    assert warning.startswith("skipped what is joined to the file at 0:04.3: it is not")


def test_a_failed_read_in_a_joined_file_is_an_error(encode):
    class Failing(Trickle):
        def read(self, size):
            if not (data := self._file.read(size)):
                raise OSError(5, "Input/output error")
            return data

    with pytest.raises(AudioError, match="Input/output"):
        read(Failing(bytes(encode("wav") * 2)[:-9999]))


def test_splitting_one_channel_is_pointed_out(encode):
    for source in (io.BytesIO(encode("wav")), SPEECH):
        (warning,) = read(source, split_channels=True)[1]
        assert "only one channel" in warning


def test_a_joined_file_is_not_judged_by_the_first_one_s_name(encode, tmp_path):
    (path := tmp_path / "joined.flac").write_bytes(encode("flac") + encode("aac"))
    samples, warnings = read(path)
    assert (len(samples), warnings) == (pytest.approx(2 * len(SPEECH), abs=0.2 * RATE), [])
