"""The public class, with whisper-tiny on the synthetic clips."""

import io
import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import psutil
import pytest

import wakeful
from support.media import (
    Track,
    clip_path,
    load_clip,
    overwrite_middle,
    pipe_of,
    silence,
    tone,
    write_audio,
    write_tracks,
)
from support.speech import SENTENCES, errors, join, said, words
from wakeful.recognizers.whisper.session import Lane
from wakeful.speech.options import Options


@pytest.fixture(scope="module")
def long_audio():
    """Three windows of different lengths."""
    return join(*SENTENCES, 3, "sample", 2.5, "command")


def test_a_path_a_file_and_samples_give_the_same(tiny):
    path = clip_path("sample")
    result = tiny.transcribe(path)
    assert errors(result.text, "sample") == 0
    assert (result.language, result.devices) == ("en", ["cpu"])
    assert 0.9 < result.language_probability <= 1
    assert result.duration == len(load_clip("sample")) / 16_000
    assert result.realtime_factor == result.duration / result.processing_time
    assert result.untranscribed == result.warnings == ()
    for source in (str(path), io.BytesIO(path.read_bytes()), load_clip("sample")):
        assert tiny.transcribe(source).segments == result.segments


def test_the_transcript_depends_on_neither_batch_nor_threads_nor_streaming(tiny, long_audio):
    expected = tiny.transcribe(long_audio, word_timestamps=True)
    assert errors(expected.text, *SENTENCES, "sample", "command") <= 4
    alone = wakeful.Transcriber("tiny", threads=3, batch_size=1)
    assert tuple(alone.stream(long_audio, word_timestamps=True)) == expected.segments


def test_many_recordings_share_batches_and_keep_their_own_results(tiny, tmp_path):
    sources = [clip_path("command"), tmp_path / "missing.wav", silence(1), clip_path("thanks")]
    first, missing, silent, last = tiny.transcribe_many(sources)
    assert first.segments == tiny.transcribe(sources[0]).segments
    assert isinstance(missing, wakeful.AudioError)
    assert (silent.text, silent.language) == ("", None)
    assert last.text == "Thank you."


def test_threads_can_share_a_model(tiny):
    clips = [load_clip(name) for name in SENTENCES[:4]]
    with ThreadPoolExecutor(4) as threads:
        found = list(threads.map(lambda clip: tiny.transcribe(clip, "en").segments, clips))
    assert found == [tiny.transcribe(clip, "en").segments for clip in clips]


def test_a_stream_gives_segments_before_its_source_ends_and_can_be_left(tiny, tmp_path):
    data = write_audio(tmp_path / "a.wav", join("command", 60)).read_bytes()
    released = threading.Event()

    class Stalling(io.RawIOBase):
        gave_up = False
        source = io.BytesIO(data[: len(data) * 3 // 4])

        def readable(self):
            return True

        def readinto(self, buffer):
            if not (count := self.source.readinto(buffer)) and len(buffer):
                Stalling.gave_up |= not released.wait(20)
            return count

    stream = tiny.stream(Stalling(), "en")
    try:
        assert errors(next(stream).text, "command") == 0
        stream.close()
        assert not Stalling.gave_up
    finally:
        released.set()
    assert tiny.transcribe(load_clip("thanks")).text == "Thank you."


@pytest.mark.parametrize(
    ("audio", "message"),
    [
        (np.full(9, np.nan, np.float32), "NaN"),
        (np.zeros((2, 9), np.float32), "shape"),
        (np.zeros(9, np.int32), "int32"),
        ("no such file.wav", "no such file.wav"),
    ],
)
def test_bad_audio_is_refused(tiny, audio, message):
    with pytest.raises(wakeful.AudioError, match=message):
        tiny.transcribe(audio)
    with pytest.raises(wakeful.AudioError, match=message):
        list(tiny.stream(audio))
    with pytest.raises(wakeful.AudioError):
        tiny.encode(audio)


def test_encode_takes_one_window(tiny):
    encoded = tiny.encode(load_clip("thanks"))
    assert (encoded.shape, encoded.dtype) == ((1500, 384), np.float32)
    with pytest.raises(wakeful.AudioError, match="at most 30 s"):
        tiny.encode(silence(31))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"model": "huge"}, "unknown model 'huge'"),
        ({"model": "./no/such/folder"}, "unknown model"),
        ({"model": 3}, "not int"),
        ({"device": "abacus"}, "device 'abacus'"),
        ({"precision": "int3"}, "precision 'int3'"),
        ({"device": "reference", "precision": "int8"}, "on reference; choose from: f32"),
        ({"threads": 0}, "threads"),
        ({"batch_size": 1.5}, "batch_size"),
    ],
)
def test_bad_arguments_are_refused(arguments, message):
    with pytest.raises(wakeful.WakefulError, match=message):
        wakeful.Transcriber(**arguments)


@pytest.mark.parametrize("vad", [True, False])
@pytest.mark.parametrize("seconds", [0, 0.001, 60])
def test_zeros_give_no_text(tiny, seconds, vad):
    result = tiny.transcribe(silence(seconds), vad=vad)
    assert (result.segments, result.untranscribed, result.duration) == ((), (), seconds)


def test_noise_and_tones_give_no_text(tiny):
    noise = np.random.default_rng(0).standard_normal(320_000).astype(np.float32)
    assert tiny.transcribe(join(noise / 1000, noise / 10, tone(10))).text == ""


def test_times_stay_on_the_original_clock(tiny):
    result = tiny.transcribe(join(30, "command", 40, "sentence-03"), word_timestamps=True)
    alone = [
        tiny.transcribe(load_clip(n), word_timestamps=True) for n in ("command", "sentence-03")
    ]
    offsets = 30, 70 + alone[0].duration
    for segment, expected, offset in zip(result.segments, alone, offsets, strict=True):
        starts = [word.start + offset for word in expected.segments[0].words]
        assert [word.start for word in segment.words] == pytest.approx(starts, abs=0.2)
        assert segment.end == pytest.approx(expected.segments[0].end + offset, abs=0.2)
        assert "".join(word.word for word in segment.words) == segment.text
        assert all(0 < word.probability <= 1 for word in segment.words)


def test_inverted_stereo_gives_the_words_and_a_warning(tiny, tmp_path):
    path = write_audio(tmp_path / "a.wav", np.stack([load_clip("command"), -load_clip("command")]))
    with pytest.warns(wakeful.WakefulWarning, match="out of phase"):
        result = tiny.transcribe(path)
    assert errors(result.text, "command") == 0
    assert len(result.warnings) == 1


def test_a_track_that_starts_late_keeps_the_players_clock(tiny, tmp_path):
    path = write_audio(tmp_path / "a.mkv", load_clip("command"), delay=5, video=(0, 9))
    assert 5 <= tiny.transcribe(path).segments[0].start < 5.5


@pytest.mark.parametrize(("pause", "volume"), [(10, 0.02), (10, 0.002), (0.8, 0.056)])
def test_a_quiet_sentence_after_a_loud_one(tiny, pause, volume):
    audio = join("sentence-00", pause, load_clip("sentence-03") * volume)
    assert errors(tiny.transcribe(audio).text, "sentence-00", "sentence-03") <= 1


def test_speech_before_and_after_damage(base, tmp_path):
    path = overwrite_middle(write_audio(tmp_path / "a.mp3", join("sentence-00", 1, "sentence-03")))
    with pytest.warns(wakeful.WakefulWarning, match="damaged audio at 0:0[45]"):
        assert errors(base.transcribe(path).text, "sentence-00", "sentence-03") <= 1


def test_a_track_can_be_chosen(tiny, tmp_path):
    tracks = [Track([(0, load_clip(name))]) for name in ("command", "thanks")]
    assert tiny.transcribe(write_tracks(tmp_path / "a.mkv", tracks), track=1).text == "Thank you."


def test_channels_are_labelled_and_merged_by_time(tiny, tmp_path):
    left, right = join("sentence-00", 12, "sentence-04"), join(3, "sentence-03", 3, "command", 20)
    path = write_audio(tmp_path / "a.wav", np.stack([left, right[: len(left)]]))
    result = tiny.transcribe(path, split_channels=True)
    assert [segment.channel for segment in result.segments] == [0, 1, 1, 0]
    assert errors(result.text, "sentence-00", "sentence-03", "command", "sentence-04") <= 1


@pytest.mark.parametrize("mode", [{}, {"vad": False}, {"condition_on_previous_text": True}])
def test_clip_ranges(tiny, mode):
    audio = join(
        "command", silence(10)[: 160_000 - len(load_clip("command"))], "sentence-03", 9, "thanks"
    )
    result = tiny.transcribe(audio, clip_timestamps="9.5,15,20", **mode)
    assert errors(result.text, "sentence-03", "thanks") == 0
    assert 9.5 <= result.segments[0].start < 10.5
    assert result.duration == len(audio) / 16_000


def test_true_repeats_survive(tiny):
    assert words(tiny.transcribe(load_clip("digits")).text) == words(said("digits"))
    assert errors(tiny.transcribe(join(*["command", 0.3] * 8)).text, *["command"] * 8) <= 1


def test_pooling_costs_what_the_clip_costs_and_can_be_turned_off(tiny, monkeypatch):
    rows, hold = [], Lane.hold
    monkeypatch.setattr(Lane, "hold", lambda *call: rows.append(call[2].rows) or hold(*call))
    pooled, whole = (
        tiny.transcribe(load_clip("command"), "en", pooled_padding=p) for p in (None, False)
    )
    assert rows[0] < 650
    assert rows[1:] == [1500]
    assert pooled.text == whole.text


def test_a_draft_model_leaves_the_result_unchanged_in_fewer_steps(base, long_audio):
    drafted = wakeful.Transcriber("base", draft_model="tiny")

    def transcribe(transcriber):
        graphs = []
        *_, result = transcriber._model.events(
            [load_clip("sample")],
            Options(language="en"),
            lambda graph, *_: graphs.append(graph.name),
        )
        return replace(result, processing_time=0), graphs.count("decoder")

    (found, steps), (expected, plain_steps) = transcribe(drafted), transcribe(base)
    assert found == expected
    assert steps < plain_steps / 2
    with pytest.raises(wakeful.OptionError, match="greedy"):
        drafted.transcribe(long_audio, beam_size=2)


def test_ctrl_c_as_a_recording_is_opened_leaves_no_thread_or_descriptor(
    tiny, tmp_path, monkeypatch
):
    path = write_audio(tmp_path / "a.wav", silence(120))  # more than is read ahead
    start = threading.Thread.start

    def interrupted(thread):
        start(thread)
        started.append(thread)
        raise KeyboardInterrupt

    started = []
    monkeypatch.setattr(threading.Thread, "start", interrupted)
    with pytest.raises(KeyboardInterrupt):
        tiny.transcribe(path)
    (reader,) = started
    reader.join(20)
    assert not reader.is_alive()
    assert str(path) not in [file.path for file in psutil.Process().open_files()]


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*use of fork:DeprecationWarning")
def test_a_stream_begun_before_a_fork_is_refused_in_the_child_and_goes_on_in_the_parent(
    tiny, tmp_path
):
    data = write_audio(tmp_path / "a.wav", join("command", 200, "thanks")).read_bytes()
    forked = threading.Event()

    def chunks():
        yield data[: -(1 << 18)]
        forked.wait(60)
        yield data[-(1 << 18) :]

    with pipe_of(chunks()) as pipe:
        stream = tiny.stream(pipe, "en")
        next(stream)
        if not (child := os.fork()):
            signal.signal(signal.SIGALRM, signal.SIG_DFL)
            signal.alarm(20)
            try:
                with pytest.raises(wakeful.AudioError, match="forked"):
                    list(stream)
                os._exit(0)
            finally:
                os._exit(1)
        forked.set()
        assert [segment.text for segment in stream] == [" Thank you."]
    assert os.waitpid(child, 0)[1] == 0


@pytest.mark.parametrize("shape", [(2, 31 * 16_000), (31 * 16_000, 2)])
def test_encode_measures_an_array_of_channels_along_its_time(tiny, shape):
    with pytest.raises(wakeful.AudioError, match="at most 30 s of samples, not 31 s"):
        tiny.encode(np.zeros(shape, np.int16))
