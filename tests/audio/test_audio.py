"""Reading recordings as they really come."""

import io
import json
import os
import struct
import subprocess
import sys
import threading
import tracemalloc
import wave

import numpy as np
import pytest

from support.media import (
    RATE,
    Track,
    clip_path,
    load_clip,
    overwrite_middle,
    pad_frames_to_one_size,
    pipe_of,
    silence,
    tone,
    truncate,
    write_audio,
    write_tracks,
)
from wakeful.audio.clock import Clock
from wakeful.audio.live_arrays import resampled
from wakeful.audio.source import SamplesAtRate, open_audio
from wakeful.errors import AudioError

SPEECH = load_clip("sentence-00")
OTHER = load_clip("sentence-01")
LONG = load_clip("sample")


def read(source, **options):
    """All the samples, [channels, n], and the warnings."""
    warnings = []
    with open_audio(source, warn=warnings.append, **options) as audio:
        blocks = list(audio.blocks())
    for block in blocks:
        assert block.dtype == np.float32
        assert block.flags.c_contiguous
        assert block.shape[0] == audio.channels
        assert 0 < block.shape[1] <= 8 * RATE
    return np.concatenate([np.zeros((audio.channels, 0), np.float32), *blocks], axis=1), warnings


def start_of(part, samples):
    """The time at which `part` is heard, which it must be, clearly."""
    size = 1 << (len(samples) + len(part)).bit_length()
    match = np.fft.irfft(np.fft.rfft(samples, size) * np.fft.rfft(part, size).conj())
    start = int(match[: len(samples)].argmax())
    found = samples[start : start + len(part)]
    assert match[start] > 0.8 * np.linalg.norm(found) * np.linalg.norm(part)
    return start / RATE


def at(seconds, within=0.01):
    return pytest.approx(seconds, abs=within)


def wav_header(size):
    fields = (b"RIFF", min(size + 36, 2**32 - 1), b"WAVEfmt ", 16, 1, 1, RATE, 2 * RATE, 2, 16)
    return struct.pack("<4sI8sIHHIIHH4sI", *fields, b"data", size)


@pytest.fixture(autouse=True)
def nothing_reaches_stderr(capfd):
    yield
    assert capfd.readouterr().err == ""


class TestSources:
    def test_16_bit_samples_are_exact(self, tmp_path):
        pcm = np.arange(-32768, 32768, dtype="<i2")
        (tmp_path / "a.wav").write_bytes(wav_header(pcm.nbytes) + pcm.tobytes())
        assert np.array_equal(read(tmp_path / "a.wav")[0][0], pcm / 32768)
        assert np.array_equal(read(clip_path("sample"))[0][0], LONG)

    @pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
    def test_array(self, dtype):
        assert np.array_equal(read(LONG.astype(dtype))[0][0], LONG.astype(dtype))

    @pytest.mark.parametrize("kind", [bytes, bytearray, memoryview])
    def test_the_bytes_of_a_file(self, kind):
        assert np.array_equal(read(kind(clip_path("sample").read_bytes()))[0][0], LONG)

    @pytest.mark.parametrize("split", [False, True])
    @pytest.mark.parametrize("rate", [8000, RATE, 44_100])
    @pytest.mark.parametrize("channels", [1, 2, 6, 9])
    def test_an_array_reads_as_its_wav_file_does(self, channels, rate, split):
        pcm = np.random.default_rng(0).integers(-32768, 32768, (9 * rate + 7, channels), np.int16)
        if channels == 2:  # out of phase from the middle of a block
            pcm[5 * rate :, 1] = ~pcm[5 * rate :, 0]
        with wave.open(file := io.BytesIO(), "wb") as writer:
            writer.setparams((channels, 2, rate, 0, "NONE", ""))
            writer.writeframes(pcm.tobytes())
        expected, expected_warnings = read(file.getvalue(), split_channels=split)
        for array in (pcm, pcm.T.copy(), pcm.astype(">i2"), pcm / 32768):
            samples, warnings = read(SamplesAtRate(array, rate), split_channels=split)
            assert np.array_equal(samples, expected)
            assert warnings == expected_warnings

    @pytest.mark.parametrize("shape", [(0, 2), (2, 0), (1, 0)])
    def test_an_empty_array_with_channels(self, shape):
        assert read(np.zeros(shape, np.int16))[0].shape == (1, 0)

    def test_int16_is_converted_a_block_at_a_time(self):
        pcm = np.ones((600 * RATE, 2), np.int16)
        tracemalloc.start()
        with open_audio(pcm, warn=pytest.fail) as audio:
            assert audio.expected_seconds == 600
            assert sum(block.shape[1] for block in audio.blocks()) == len(pcm)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < pcm.nbytes / 10

    def test_a_live_stream_of_int16(self):
        pcm = np.arange(-32768, 32768, dtype=np.int16)
        assert np.array_equal(np.hstack(list(resampled(np.split(pcm, 8), RATE))), pcm / 32768)

    def test_no_samples_give_no_blocks(self):
        for source in (silence(0), io.BytesIO(wav_header(0))):
            samples, warnings = read(source)
            assert (samples.size, warnings) == (0, [])

    def test_an_array_does_not_load_ffmpeg(self):
        code = (
            "import sys, numpy; from wakeful.audio.source import open_audio;"
            "list(open_audio(numpy.zeros(9), warn=print).blocks()); print('av' in sys.modules)"
        )
        assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"

    @pytest.mark.parametrize("suffix", ["wav", "flac", "mp3", "m4a", "mkv", "ogg", "webm", "mov"])
    def test_a_file_and_a_pipe_both_start_at_zero(self, tmp_path, suffix):
        path = write_audio(tmp_path / f"a.{suffix}", LONG)
        with pipe_of(path.read_bytes()) as pipe:
            results = [read(path), read(pipe)]
        for (samples,), warnings in results:
            assert start_of(LONG, samples) == at(0, 0.002)
            assert len(samples) / RATE == at(len(LONG) / RATE, 0.1)
            assert warnings == []

    @pytest.mark.parametrize("size", [0, 0x7FFFF000, 0xFFFFFFFF])
    def test_a_wav_of_unknown_length_is_not_cut_short(self, size):
        with pipe_of(wav_header(size) + bytes(2 * RATE)) as pipe:
            samples, warnings = read(pipe)
        assert (samples.shape, warnings) == ((1, RATE), [])

    @pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
    def test_named_pipe(self, tmp_path):
        os.mkfifo(fifo := tmp_path / "fifo")
        feeder = threading.Thread(target=fifo.write_bytes, args=[clip_path("sample").read_bytes()])
        feeder.start()
        assert np.array_equal(read(fifo)[0][0], LONG)
        feeder.join()

    def test_a_file_object_is_read_from_its_position_and_left_open(self, tmp_path):
        file = io.BytesIO(b"prefix" + write_audio(tmp_path / "a.m4a", SPEECH).read_bytes())
        file.seek(6)
        assert start_of(SPEECH, read(file)[0][0]) == at(0)
        assert not file.closed

    @pytest.mark.parametrize(
        "name", ["12:30.flac", "pipe:0", "concat:a|b", "data:x", "a%03d.png", "-", "wrong.mp3"]
    )
    def test_any_name_is_a_plain_path(self, tmp_path, monkeypatch, name):
        (tmp_path / name).write_bytes(clip_path("sentence-00").read_bytes())
        monkeypatch.chdir(tmp_path)
        assert np.array_equal(read(name)[0][0], SPEECH)

    def test_cover_art(self, tmp_path):
        path = write_audio(tmp_path / "a.mp3", SPEECH, cover_art=True)
        assert b"PNG" in path.read_bytes()
        (samples,), warnings = read(path)
        assert (start_of(SPEECH, samples), warnings) == (at(0), [])

    def test_a_live_webm_has_no_expected_length(self, tmp_path):
        path = write_audio(tmp_path / "a.webm", SPEECH, options={"live": "1"})
        with open_audio(path, warn=pytest.fail) as audio:
            assert audio.expected_seconds is None
            assert start_of(SPEECH, np.hstack(list(audio.blocks()))[0]) == at(0)

    @pytest.mark.parametrize("rate", [8000, 22050, 44100, 96000])
    def test_resampling(self, tmp_path, rate):
        (samples,), _ = read(write_audio(tmp_path / "a.wav", tone(9, rate=rate), rate=rate))
        assert len(samples) == 9 * RATE
        assert np.abs(samples - tone(9))[100:-100].max() < 1e-3

    def test_memory_does_not_grow_with_length(self):
        minute = bytes(2 * 60 * RATE)
        read(clip_path("thanks"))  # imports are not counted
        tracemalloc.start()
        with (
            pipe_of([wav_header(0xFFFFFFFF), *[minute] * 5]) as pipe,
            open_audio(pipe, warn=pytest.fail) as audio,
        ):
            total = sum(block.size for block in audio.blocks())
        peak_bytes = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert total == 300 * RATE
        assert peak_bytes < 2e6


class TestClock:
    @pytest.mark.parametrize("suffix", ["mkv", "mp4"])
    @pytest.mark.parametrize("video", [None, (0, 10)])
    def test_a_late_track_is_led_by_silence(self, tmp_path, suffix, video):
        (samples,), warnings = read(
            write_audio(tmp_path / f"a.{suffix}", SPEECH, delay=5, video=video)
        )
        assert (start_of(SPEECH, samples), warnings) == (at(5), [])

    @pytest.mark.parametrize("delay", [0, 3])
    def test_a_broadcast_starts_with_its_picture(self, tmp_path, delay):
        path = write_audio(tmp_path / "a.ts", SPEECH, delay=900 + delay, video=(900, 908))
        (samples,), warnings = read(path)
        assert (start_of(SPEECH, samples), warnings) == (at(delay, 0.04), [])

    def test_a_gap_is_filled(self, tmp_path):
        path = write_tracks(tmp_path / "a.mkv", [Track([(0, SPEECH), (30, OTHER)])])
        (samples,), (warning,) = read(path)
        assert (start_of(SPEECH, samples), start_of(OTHER, samples)) == (at(0), at(30))
        assert not samples[5 * RATE : 29 * RATE].any()
        assert warning.startswith("the track has no audio from 0:04.")
        assert warning.endswith("to 0:30.0")

    def test_an_absurd_jump_is_ignored(self, tmp_path):
        path = write_tracks(tmp_path / "a.mkv", [Track([(0, SPEECH), (1e6, OTHER)])])
        (samples,), (warning,) = read(path)
        assert start_of(OTHER, samples) < 5
        assert "ignored a jump" in warning

    @pytest.mark.parametrize("error", [-50, 500, 1e9])
    def test_a_run_of_corrupt_timestamps_shifts_nothing(self, error):
        clock = Clock(origin=0, end=200, longest_gap=3600, warn=lambda _: None)
        clock.now = 100
        silences = []
        for timestamp in (100, 101 + error, 102 + error, 103, 107):
            silences.append(clock.silence_before(timestamp, tolerance=0.1))
            clock.now += silences[-1] + 1
        assert silences == [0, 0, 0, 0, 3]

    @pytest.mark.parametrize("suffix", ["aac", "ts", "mp3"])
    def test_rate_and_layout_change_midway(self, tmp_path, suffix):
        stereo = np.stack([tone(2, 1000, 48000)] * 2)
        first = write_audio(tmp_path / f"a.{suffix}", SPEECH).read_bytes()
        second = write_audio(tmp_path / f"b.{suffix}", stereo, rate=48000).read_bytes()
        (samples,), _ = read(io.BytesIO(first + second))
        assert start_of(SPEECH, samples) < 0.1
        assert len(samples) / RATE == at(len(SPEECH) / RATE + 2, 0.25)
        assert np.abs(np.fft.rfft(samples[-RATE:])).argmax() == 1000
        split, warnings = read(io.BytesIO(first + second), split_channels=True)
        assert split.shape == (1, len(samples))
        assert any("channels changes from 1 to 2" in warning for warning in warnings)


class TestTracksAndChannels:
    @pytest.fixture
    def two_tracks(self, tmp_path):
        english = Track([(0, SPEECH)], language="eng")
        german = Track([(2, OTHER)], language="ger", default=True)
        return write_tracks(tmp_path / "a.mkv", [english, german], video=(0, 7))

    def test_choosing_a_track(self, two_tracks):
        assert start_of(SPEECH, read(two_tracks, track=0)[0][0]) == at(0)
        assert start_of(OTHER, read(two_tracks, track=1)[0][0]) == at(2)
        assert start_of(OTHER, read(two_tracks)[0][0]) == at(2)

    @pytest.mark.parametrize("track", [2, -1])
    def test_a_missing_track_lists_the_others(self, two_tracks, track):
        with pytest.raises(AudioError, match=r"0 \(flac, mono, eng\), 1 \(flac, mono, ger\)"):
            read(two_tracks, track=track)

    def test_stereo_is_averaged_or_split(self, tmp_path):
        stereo = np.stack([SPEECH[: len(OTHER)], OTHER])
        path = write_audio(tmp_path / "a.wav", stereo)
        (mix,), warnings = read(path)
        assert np.array_equal(mix, stereo.mean(axis=0))
        assert warnings == []
        assert np.array_equal(read(path, split_channels=True)[0], stereo)

    @pytest.mark.parametrize("gain", [-1, -0.7])
    def test_inverted_stereo_uses_one_channel(self, tmp_path, gain):
        left = np.concatenate([silence(8), LONG])
        (samples,), (warning,) = read(write_audio(tmp_path / "a.wav", [left, gain * left]))
        assert np.array_equal(samples, left)
        assert "out of phase" in warning

    @pytest.mark.parametrize("count", [6, 8])
    def test_speech_on_any_surround_channel_keeps_its_level(self, tmp_path, count):
        for channel in range(count):
            surround = np.zeros((count, RATE), np.float32)
            surround[channel] = SPEECH[:RATE]
            (samples,), warnings = read(write_audio(tmp_path / "a.wav", surround))
            assert np.allclose(samples, SPEECH[:RATE], atol=1e-6)
            assert warnings == []

    def test_eight_planar_channels(self, tmp_path):
        surround = np.zeros((8, RATE), np.float32)
        surround[2] = SPEECH[:RATE]
        samples, _ = read(write_audio(tmp_path / "a.m4a", surround), split_channels=True)
        assert (len(samples), start_of(surround[2], samples[2])) == (8, at(0))


class TestDamage:
    @pytest.mark.parametrize("seed", range(2))
    @pytest.mark.parametrize("suffix", ["mp3", "aac", "flac", "m4a", "ogg"])
    def test_damage_in_the_middle_keeps_the_clock(self, tmp_path, suffix, seed):
        path = write_audio(tmp_path / f"a.{suffix}", LONG)
        damaged_bytes = 600
        if suffix == "aac":  # it has no timestamps, so lost time is reckoned from lost bytes
            damaged_bytes = pad_frames_to_one_size(path) + 8  # so that a header is always hit
        head, tail = LONG[: 3 * RATE], LONG[-3 * RATE :]
        (whole,), _ = read(path)
        (samples,), warnings = read(overwrite_middle(path, damaged_bytes, seed))
        assert start_of(head, samples) == start_of(head, whole)
        assert start_of(tail, samples) == at(start_of(tail, whole), 0.07)
        (warning,) = warnings
        assert any(f" 0:0{second}." in warning for second in (3, 4, 5))

    @pytest.mark.parametrize("suffix", ["mkv", "flac", "wav", "m4a"])
    def test_tags_that_are_not_utf8_are_no_fault(self, tmp_path, suffix):
        path = write_audio(tmp_path / f"a.{suffix}", SPEECH, title="a title")
        assert b"a title" in path.read_bytes()
        path.write_bytes(path.read_bytes().replace(b"a title", b"\xff\xfet\xeftle"))
        (samples,), warnings = read(path)
        assert (start_of(SPEECH, samples), warnings) == (at(0), [])

    def test_a_track_whose_language_is_not_utf8_is_listed(self, tmp_path):
        path = write_tracks(tmp_path / "a.mkv", [Track([(0, SPEECH)], language="qqq")])
        path.write_bytes(path.read_bytes().replace(b"qqq", b"q\xffq", 1))
        with pytest.raises(AudioError, match=r"its tracks are 0 \(flac, mono") as raised:
            read(path, track=1)
        assert str(raised.value).isprintable()

    def test_warnings_are_capped(self, tmp_path):
        pieces = [(3 * number, tone(0.5)) for number in range(20)]
        _, warnings = read(write_tracks(tmp_path / "a.mkv", [Track(pieces)]))
        assert warnings[5:] == ["the audio has 14 more faults, not listed"]

    @pytest.mark.parametrize("suffix", ["wav", "flac", "mp3", "mkv", "webm", "m4a"])
    def test_a_truncated_file_gives_what_is_there(self, tmp_path, suffix):
        options = {"movflags": "faststart"} if suffix == "m4a" else None
        path = truncate(write_audio(tmp_path / f"a.{suffix}", LONG, options=options))
        with pipe_of(path.read_bytes()) as pipe:
            results = [read(path), read(pipe)]
        for (samples,), (warning,) in results:
            assert start_of(LONG[: 3 * RATE], samples) == at(0)
            assert 3.5 < len(samples) / RATE < 5.5
            assert "cut short" in warning

    def test_a_picture_that_outlasts_the_sound_is_no_fault(self, tmp_path):
        for name in ("a.mkv", "a.mp4"):
            assert read(write_audio(tmp_path / name, SPEECH, video=(0, 20)))[1] == []

    @pytest.mark.parametrize("bad", [np.nan, np.inf, -1e30])
    def test_bad_floats_become_silence(self, tmp_path, bad):
        damaged, expected = LONG.copy(), LONG.copy()
        damaged[5 * RATE], expected[5 * RATE] = bad, 0
        (samples,), warnings = read(write_audio(tmp_path / "a.wav", damaged, codec="pcm_f32le"))
        assert np.array_equal(samples, expected)
        assert warnings == ["skipped NaN or infinite samples at 0:05.0"]

    @pytest.mark.parametrize(
        ("failure", "expected"),
        [(OSError(5, "Input/output error"), AudioError), (KeyboardInterrupt(), KeyboardInterrupt)],
    )
    @pytest.mark.parametrize("good_bytes", [5000, 1_000_000])
    def test_a_failed_read_is_not_the_end_of_the_file(self, failure, expected, good_bytes):
        class Failing(io.BytesIO):
            def read(self, size):
                if self.tell() > good_bytes:
                    raise failure
                return super().read(size)

        with pytest.raises(expected):
            read(Failing(wav_header(2_000_000) + bytes(2_000_000)))

    @pytest.mark.parametrize("suffix", ["wav", "flac", "mp3", "mkv", "m4a", "ogg", "ts"])
    def test_random_damage_gives_finite_samples_or_one_line(self, tmp_path, suffix):
        whole = write_audio(tmp_path / f"a.{suffix}", SPEECH[:RATE]).read_bytes()
        random = np.random.default_rng(0)
        for _ in range(25):
            data = np.frombuffer(whole, np.uint8).copy()
            for reach in (100, 1000, len(data)):
                data[random.integers(reach, size=2)] = random.integers(256, size=2)
            try:
                assert np.isfinite(read(io.BytesIO(data.tobytes()))[0]).all()
            except AudioError as error:
                assert str(error).isprintable()


@pytest.mark.corpus
def test_every_format_in_the_corpus(corpus):
    for line in (corpus / "formats" / "manifest.jsonl").read_text().splitlines():
        entry = json.loads(line)
        path = corpus / "formats" / entry["audio"]
        if path.name == "test-44100Hz-be-1ch-4bytes.wav":
            with pytest.raises(AudioError, match="FFmpeg does not support"):
                read(path)
            continue
        (samples,), warnings = read(path)
        assert len(samples) / RATE == at(entry["seconds"], 0.05), path.name
        assert bool(warnings) == ("early-eof" in path.name), (path.name, warnings)
