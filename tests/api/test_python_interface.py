"""Writing transcripts, detecting languages, speaking and closing, from Python."""

import gc
import io
import json
import weakref

import numpy as np
import pytest

import wakeful
from support.commands import names, transcribe
from support.media import clip_path, load_clip, write_audio
from support.speech import TEXTS, join
from wakeful import AudioError, ModelError, OptionError, WakefulWarning
from wakeful.runtime.executable import Executable
from wakeful.speech.output.style import SubtitleStyle
from wakeful.speech.output.writers import FORMATS


@pytest.fixture(scope="module")
def result(tiny):
    return tiny.transcribe(clip_path("sample"), word_timestamps=True)


@pytest.mark.parametrize("format", [name for name in FORMATS if name != "rttm"])
def test_format_and_save_give_what_the_command_writes(result, format, tmp_path):
    expected = transcribe(clip_path("sample"), "--word-timestamps", "-f", format).stdout
    assert result.format(format) == expected
    result.save(path := tmp_path / "new" / f"talk.{format.upper()}")
    assert path.read_bytes() == expected.encode()
    assert names(tmp_path) == [f"new/{path.name}"]


@pytest.mark.parametrize(
    "style",
    [
        {"subtitle_style": "broadcast"},
        {"max_line_width": 20},
        {"max_line_count": 1},
        {"max_words_per_line": 3},
        {"highlight_words": True},
    ],
)
def test_each_subtitle_option_acts_as_its_flag_does(result, style, tmp_path):
    flags = [f"--{name}={value}" for name, value in style.items()]
    expected = transcribe(clip_path("sample"), "-f", "srt", *flags).stdout
    result.save(tmp_path / "a.srt", **style)
    assert result.format("srt", **style) == (tmp_path / "a.srt").read_text("utf-8") == expected
    assert expected != result.format("srt")


def test_their_keywords_are_the_declared_ones():
    declared = {name: each.default for name, each in SubtitleStyle.declarations().items()}
    transcript = wakeful.Transcript
    assert transcript.format.__kwdefaults__ == transcript.save.__kwdefaults__ == declared


def test_cues_without_word_times_come_with_a_warning(tiny):
    plain = tiny.transcribe(clip_path("sample"))
    with pytest.warns(WakefulWarning, match="word_timestamps=True"):
        assert "river" in plain.format("srt", subtitle_style="broadcast")


def test_saving_again_replaces_our_file_and_keeps_a_corrected_one(result, tmp_path):
    path = tmp_path / "talk.srt"
    result.save(path, max_words_per_line=2)
    result.save(path)
    assert (names(tmp_path), path.read_text("utf-8")) == (["talk.srt"], result.format("srt"))
    path.write_text("corrected")
    with pytest.warns(WakefulWarning, match="has been edited"):
        result.save(path)
    assert (tmp_path / "talk.~1~.srt").read_text() == "corrected"
    assert path.read_text("utf-8") == result.format("srt")


def test_what_cannot_be_written_is_refused(result, tmp_path):
    for act, message in (
        (lambda: result.format("docx"), "choose from txt"),
        (lambda: result.format("txt", max_line_width=9), "for srt and vtt"),
        (lambda: result.format("srt", max_line_width=0), "from 1, not 0"),
        (lambda: result.save(tmp_path / "talk"), "use one of .txt"),
        (lambda: result.save(None), "takes a path"),
    ):
        with pytest.raises(OptionError, match=message):
            act()
    (tmp_path / "taken.srt").mkdir()
    with pytest.raises(wakeful.StorageError, match="cannot write"):
        result.save(tmp_path / "taken.srt")


def test_detect_language_agrees_with_transcribe(tiny, result):
    code, probability = tiny.detect_language(clip_path("sample"))
    assert (code, probability) == ("en", pytest.approx(result.language_probability, rel=1e-3))
    assert tiny.detect_language(load_clip("sample"), languages=["de", "fr"])[0] in ("de", "fr")
    assert tiny.detect_language(np.repeat(load_clip("sample"), 2), sample_rate=32_000)[0] == "en"


def test_detect_language_reads_only_the_start(tiny, tmp_path):
    class Counted(io.BytesIO):
        bytes_read = 0

        def read(self, size=-1):
            self.bytes_read += len(data := super().read(size))
            return data

    whole = write_audio(tmp_path / "a.wav", np.tile(join("sample", 1.0), 200)).read_bytes()
    assert tiny.detect_language(file := Counted(whole))[0] == "en"
    assert 0 < file.bytes_read < len(whole) / 2


def test_detect_language_says_why_it_cannot(tiny, tmp_path):
    with pytest.raises(AudioError, match="no speech"):
        tiny.detect_language(np.zeros(48_000, np.int16))
    with pytest.raises(AudioError, match=r"absent\.wav"):
        tiny.detect_language(tmp_path / "absent.wav")


@pytest.mark.corpus
@pytest.mark.parametrize("model", ["base", "parakeet"])
def test_detect_language_on_real_speech(load, model, corpus):
    lines = (corpus / "multilingual" / "manifest.jsonl").read_text("utf-8").splitlines()
    last = {entry["language"]: entry["audio"] for entry in map(json.loads, lines)}
    codes = ["de", "es", "fr", "pt", "ru"]
    found = [load(model).detect_language(corpus / "multilingual" / last[code]) for code in codes]
    assert [code for code, _ in found] == codes


@pytest.mark.parametrize(
    ("theirs", "ours"),
    [
        ("vad_filter", "use vad,"),
        ("vad_parameters", "use vad_threshold"),
        ("log_prob_threshold", "use logprob_threshold"),
        ("hotwords", "use vocabulary"),
        ("batch_size", r"to Transcriber\(\)"),
    ],
)
def test_an_option_of_faster_whispers_names_ours(tiny, theirs, ours):
    for method in (tiny.transcribe, tiny.stream, tiny.transcribe_many, tiny.listen):
        with pytest.raises(OptionError, match=f"{theirs} is faster-whisper's; .*{ours}"):
            method([join("thanks")], **{theirs: 1})


def test_so_does_one_of_its_constructors():
    with pytest.raises(OptionError, match="compute_type is faster-whisper's; use precision"):
        wakeful.Transcriber("tiny", compute_type="int8")


def programs():
    return weakref.WeakSet(found for found in gc.get_objects() if type(found) is Executable)


def test_a_with_block_frees_the_model():
    others = programs()
    with wakeful.Transcriber("tiny") as ears:
        assert ears.transcribe(join("thanks"), "en").text == TEXTS["thanks"]
        own = weakref.WeakSet(programs() - others)
        assert own
    assert not own
    with pytest.raises(ModelError, match="this Transcriber has been closed"):
        ears.transcribe(join("thanks"))
    ears.close()


def test_a_stream_that_has_begun_outlives_its_block(result):
    with wakeful.Transcriber("tiny") as ears:
        segments = ears.stream(clip_path("sample"), word_timestamps=True)
    assert tuple(segments) == result.segments


@pytest.mark.voice
def test_a_voice_speaks_streams_and_saves(tiny, tmp_path):
    text = "The morning train was **late** again. We walked along the river."
    with wakeful.Voice() as voice:
        samples, blocks = voice.speak(text), list(voice.stream(text))
        assert (samples.dtype, samples.ndim, len(blocks) > 1) == (np.float32, 1, True)
        assert np.array_equal(samples, np.concatenate(blocks))
        assert len(voice.speak(text, speed=2)) < 0.7 * len(samples)
        voice.save(text, tmp_path / "a.mp3")
        heard = tiny.transcribe(samples, "en", sample_rate=voice.sample_rate)
        for act, message in (
            (lambda: voice.stream("```\n```"), "nothing to say"),
            (lambda: voice.stream(None), "must be a str"),
            (lambda: voice.speak(text, speed=9), "from 0.25 to 4"),
            (lambda: voice.save(text, tmp_path / "a.txt"), "use one of .wav"),
        ):
            with pytest.raises(OptionError, match=message):
                act()
    assert "along the river" in heard.text
    assert "along the river" in tiny.transcribe(tmp_path / "a.mp3", "en").text
    assert names(tmp_path) == ["a.mp3"]
    with pytest.raises(ModelError, match="has been closed"):
        voice.speak(text)
