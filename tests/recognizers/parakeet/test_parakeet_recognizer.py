"""A small random Parakeet, as a user meets it. Its words mean nothing, but they are many."""

import json
import re

import pytest
from typer.testing import CliRunner

import wakeful
from support.media import clip_path, load_clip, silence
from support.parakeet_checkpoints import write_checkpoint
from support.speech import SENTENCES, join
from wakeful.cli.app import app
from wakeful.server.openai.realtime_settings import InputTranscription
from wakeful.speech.options import Options

pytestmark = pytest.mark.filterwarnings("ignore:some speech is unclear")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return write_checkpoint(tmp_path_factory.mktemp("parakeet"))


@pytest.fixture(scope="module")
def model(folder):
    return wakeful.Transcriber(folder)


def test_neither_the_batch_nor_the_threads_change_a_result(folder, model):
    sounds = [join(*SENTENCES, 2.5, "digits"), *map(load_clip, ("command", "thanks", "sample"))]
    alone = wakeful.Transcriber(folder, threads=1, batch_size=1)
    expected = [alone.transcribe(sound, word_timestamps=True).segments for sound in sounds]
    assert all(expected[:2])
    for other in (model, wakeful.Transcriber(folder, threads=3, batch_size=3)):
        assert [t.segments for t in other.transcribe_many(sounds, word_timestamps=True)] == expected


def test_only_f32_encodes_a_short_pause_whole(folder):
    def rows(precision):
        counts = []
        model = wakeful.Transcriber(folder, precision=precision)._model
        sound = join(*["command", 0.4] * 3, "command")
        list(
            model.events(
                [sound], Options(), lambda _, step, __: counts.append(step.get("neighbours"))
            )
        )
        return next(len(found) for found in counts if found is not None)

    assert 5 <= rows("f32") - rows("int8") <= 20  # of 80 ms


def test_words_are_in_order_and_make_up_the_text(model):
    result = model.transcribe(join(5, "sample", 1.5, "command"), word_timestamps=True)
    words = [word for segment in result.segments for word in segment.words]
    assert "".join(word.word for word in words).strip() == result.text
    times = [time for word in words for time in (word.start, word.end)]
    assert times == sorted(times)
    assert 4.5 < times[0] < times[-1] <= round(result.duration, 3)
    assert all(0 <= word.probability <= 1 for word in words)


@pytest.mark.parametrize(("language", "letters"), [("de", "a-z"), ("ru", "а-я"), ("el", "α-ω")])
def test_a_given_language_keeps_the_text_in_its_script(model, language, letters):
    result = model.transcribe(clip_path("sample"), language)
    assert result.language == language
    assert re.fullmatch(f"[{letters}]+", re.sub(r"\W", "", result.text))


def test_nonsense_comes_with_a_warning_and_silence_with_none(model):
    with pytest.warns(wakeful.WakefulWarning, match="not in one of Parakeet's .*give its language"):
        assert model.transcribe(clip_path("sample")).warnings
    for quiet in (silence(3), silence(0.001)):
        for vad in (True, False):
            result = model.transcribe(quiet, vad=vad)
            assert (result.text, result.language, result.warnings) == ("", None, ())


@pytest.mark.parametrize("samples", [1, 159, 160, 161, 320, 700, 1281, 2600])
def test_the_shortest_sounds(model, samples):
    result = model.transcribe(load_clip("command")[8000:][:samples], vad=False)
    assert all(0 <= s.start <= s.end <= result.duration + 0.001 for s in result.segments)


@pytest.mark.parametrize(
    "options",
    [
        {"language": "zh"},
        {"languages": ["en", "ja"]},
        {"task": "translate"},
        {"beam_size": 5},
        {"initial_prompt": "Dear all"},
    ],
)
def test_what_it_cannot_do_names_a_model_that_can(model, options):
    with pytest.raises(wakeful.OptionError, match="a Whisper model such as 'base'"):
        model.transcribe(silence(1), **options)


def test_it_takes_no_draft(folder):
    with pytest.raises(wakeful.ModelError, match="cannot draft"):
        wakeful.Transcriber(folder, draft_model=folder)


def test_realtime_keywords_are_its_vocabulary(model):
    settings = InputTranscription(keywords=["Zorvex", "Kwilly"])
    request = model._model.request(settings.options(takes_prompt=False))
    assert request.options.vocabulary == ("Zorvex", "Kwilly")
    assert settings.options(takes_prompt=True).initial_prompt == "Zorvex, Kwilly"


def test_bench_takes_a_models_name_and_shows_each_stage(folder, monkeypatch):
    monkeypatch.setattr("wakeful.bench.speech._REPEATS", 1)
    monkeypatch.setattr("wakeful.api.plans.locate", lambda *_: folder)
    monkeypatch.setattr("wakeful.api.loader.locate", lambda *_: folder)
    report = json.loads(CliRunner().invoke(app, ["bench", "parakeet", "--json"]).stdout)
    shares = {stage["name"]: stage["share_of_limit"] for stage in report["stages"]}
    stages = "mel", "subsampling", "linear layers", "attention", "convolution", "decoder"
    assert report["model"] == "parakeet"
    assert all(shares[stage] > 0 for stage in stages)
    both = CliRunner().invoke(app, ["bench", "parakeet", "--model", "tiny"])
    assert both.exit_code == 2 and "give one model" in both.stderr
