"""`auto`, the default model: which model it takes for what, and what it does without one."""

import json
import os
import subprocess
import threading
from functools import cache
from pathlib import Path

import numpy as np
import pytest

import wakeful
from benchmarks import corpus as recordings
from benchmarks.audio import read_samples
from benchmarks.scoring import score, total
from benchmarks.serving import RunningDaemon
from support.commands import COMMAND
from support.daemons import as_wav
from support.media import clip_path
from support.speech import TEXTS, join
from wakeful.recognizers import registry
from wakeful.recognizers.auto import Specialty, members
from wakeful.weights.hub import locate

pytestmark = pytest.mark.corpus

BASE, SMALL, TURBO, TINY, PARAKEET = map(
    registry.model_id, ("base", "small", "turbo", "tiny", "parakeet")
)


@pytest.fixture(scope="module")
def auto(load, corpus):
    return load()


@cache
def clips(language):
    return [each for each in recordings.transcribed("multilingual") if each.language == language]


def joined(parts):
    return join(*(piece for part in parts for piece in (read_samples(part.path), 0.7)))


def errors(parts, text):
    return score(" ".join(part.text for part in parts), text, parts[0].language).errors


def test_the_benchmark_recording(auto):
    recording = recordings.benchmark_recording()
    result = auto.transcribe(recording.path)
    assert (result.models, result.language, result.warnings) == ([PARAKEET], "en", ())
    assert score(recording.text, result.text).percent <= 4.2


@pytest.mark.parametrize("language", ["de", "ru"])
def test_a_european_language_is_as_good_as_parakeets(auto, parakeet, language):
    def count(results):
        return sum(errors([c], r.text) for c, r in zip(clips(language), results, strict=True))

    paths = [clip.path for clip in clips(language)]
    results = list(auto.transcribe_many(paths))
    assert {(result.language, *result.models) for result in results} == {(language, PARAKEET)}
    assert count(results) <= count(parakeet.transcribe_many(paths)) + 1


def test_another_language_goes_to_turbo_which_knows_it_in_a_short_clip(auto):
    chosen = [clips("zh")[at] for at in (2, 6, 13)]  # that a coarser pooling takes for English
    results = list(auto.transcribe_many(clip.path for clip in chosen))
    assert {(result.language, *result.models) for result in results} == {("zh", TURBO)}
    scores = (score(c.text, r.text, "zh") for c, r in zip(chosen, results, strict=True))
    assert total(scores).percent < 20


@pytest.mark.parametrize("is_english_first", [True, False])
def test_it_follows_a_change_of_language(auto, is_english_first):
    english, chinese = join("sample", 0.7), joined(clips("zh")[10:12])
    first, second = (english, chinese) if is_english_first else (chinese, english)
    result = auto.transcribe(join(first, 16.0, second))
    expected = [PARAKEET, TURBO] if is_english_first else [TURBO, PARAKEET]
    assert (result.models, result.untranscribed) == (expected, ())
    assert {segment.language for segment in result.segments} == {"en", "zh"}
    assert "walked along the river" in result.text and "政策" in result.text


def test_it_follows_one_within_a_window(auto):
    result = auto.transcribe(join("sample", 0.7, joined(clips("zh")[10:12])))
    assert "walked along the river" in result.text and "政策" in result.text
    assert TURBO in result.models


@pytest.mark.parametrize(
    ("options", "model"),
    [
        ({"language": "en"}, PARAKEET),
        ({"languages": ["en", "de"]}, PARAKEET),
        ({"temperature": 0, "beam_size": 1, "vocabulary": ["Zorvex"]}, PARAKEET),
        ({"vad": False, "word_timestamps": True}, PARAKEET),
        ({"languages": ["en", "zh"]}, TURBO),
        ({"initial_prompt": "Hello.", "language": "en"}, TURBO),
        ({"task": "translate"}, SMALL),
    ],
)
def test_the_options_choose_if_they_can(auto, options, model):
    result = auto.transcribe(clip_path("command"), **options)
    assert (result.text, result.models, result.language) == (TEXTS["command"], [model], "en")


def test_a_draft_model_and_encode_still_work():
    drafted = wakeful.Transcriber(draft_model="tiny").transcribe(clip_path("thanks"), "en")
    assert (drafted.text, drafted.models) == (TEXTS["thanks"], [SMALL])
    assert wakeful.Transcriber().encode(join("thanks")).shape == (1500, 512)


def test_silence_has_no_model_and_a_named_model_gives_its_id(auto, tiny):
    assert auto.transcribe(np.zeros(32_000, np.float32)).models == []
    assert json.loads(tiny.transcribe(clip_path("thanks")).format("json"))["models"] == [TINY]


@pytest.mark.parametrize("arguments", [["plan", "auto"], ["bench", "--model", "auto"]])
def test_a_command_for_one_model_asks_for_one(arguments):
    done = subprocess.run([*COMMAND, *arguments], capture_output=True, text=True)
    assert done.returncode and "name one, such as parakeet" in done.stderr


def offline(tmp_path, here, *arguments):
    """Run the command with only these models to be had."""
    for name in here:
        repository = locate(name, registry.short_names()).parents[1]
        (tmp_path / repository.name).symlink_to(repository)
    command = [*COMMAND, "transcribe", "--model-dir", tmp_path, "-f", "json", *arguments]
    environment = os.environ | {"HF_HUB_OFFLINE": "1"}
    return subprocess.run(list(map(str, command)), env=environment, capture_output=True, text=True)


@pytest.mark.parametrize("job", ["English", "Chinese"])
def test_a_job_needs_no_model_that_it_does_not_use(corpus, tmp_path, job):
    here, arguments, model = {
        "English": (["parakeet"], [clip_path("thanks"), "--language", "en"], PARAKEET),
        "Chinese": (["base", "turbo"], [clips("zh")[11].path], TURBO),
    }[job]
    done = offline(tmp_path, here, *arguments)
    assert (json.loads(done.stdout)["models"], "warning" in done.stderr) == ([model], False)


@pytest.mark.parametrize(("here", "model"), [(["tiny", "base"], BASE), (["parakeet"], PARAKEET)])
def test_without_a_model_it_takes_the_best_that_is_here_and_says_so(corpus, tmp_path, here, model):
    done = offline(tmp_path, here, clip_path("command"))
    result = json.loads(done.stdout)
    assert (result["text"].strip(), result["models"]) == (TEXTS["command"], [model])
    if model == BASE:
        assert f"using base, because model {PARAKEET!r} is not on this machine" in done.stderr
        assert "using base" in result["warnings"][0]


def test_with_no_model_it_says_which_to_fetch(corpus, tmp_path):
    done = offline(tmp_path, [], clip_path("command"))
    assert (done.returncode, f"hf download {BASE}" in done.stderr) == (1, True)


def test_with_little_memory_it_takes_a_smaller_model(corpus, monkeypatch, base):
    monkeypatch.setattr(members, "free_memory", lambda: 400 * 10**6)
    with pytest.warns(wakeful.WakefulWarning, match="using base, because parakeet needs 820 MB"):
        assert wakeful.Transcriber().transcribe(clip_path("thanks")).models == [BASE]


def test_a_model_loads_once_and_off_the_callers_thread():
    threads, may_end = [], threading.Event()

    def load(name):
        threads.append(threading.current_thread())
        may_end.wait(60)
        return name, None

    pool = members.Members(load, lambda _: False)
    waiting = [pool.fetch(Specialty.DETECTING) for _ in range(3)]
    assert not any(future.done() for future in waiting)
    may_end.set()
    assert {future.result(60).id for future in waiting} == {"base"}
    assert len(threads) == 1 and threads[0] is not threading.current_thread()


def test_the_daemon_has_it_by_default(corpus):
    with RunningDaemon() as daemon:
        english = daemon.transcribe(as_wav(join("command"))).json()
        assert (english["text"], english["models"]) == (TEXTS["command"], [PARAKEET])
        assert daemon.http.get("/wakeful/abilities").json()["translates"]
        assert daemon.process.memory_info().rss < 1.2e9
        assert daemon.transcribe(Path(clips("zh")[11].path).read_bytes()).json()["models"] == [
            TURBO
        ]
