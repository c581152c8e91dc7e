"""`wakeful listen --answer --speak`, whole and at the real pace, in a simulated room."""

import json

import pytest

from benchmarks.room import Acoustics, Line, converse
from benchmarks.serving import RunningDaemon
from support.daemons import as_wav
from support.language_checkpoints import write_scripted
from support.media import TEXTS, load_clip
from support.speech import join
from wakeful import defaults

pytestmark = pytest.mark.voice

ANSWER = "The lights are off now, and I have also closed the blinds and locked the back door."
ECHOING = Acoustics(echo_db=-25)


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    llm = write_scripted(tmp_path_factory.mktemp("answerer"), ANSWER)
    return "--model", "tiny", "--llm", llm, "--threads", 1


def listen(flags, *more, status=0, **options):
    done, log = converse(
        ["listen", "--answer", "--speak", "--language", "en", *flags], *more, **options
    )
    assert done.returncode == status, done.stderr
    return done, log


def test_it_answers_aloud_and_is_interrupted_through_a_daemon(models):
    lines = [Line(load_clip("command"), "line", 2), Line(load_clip("digits"), "start", 1.0)]
    with RunningDaemon(*models, "--voice", defaults.VOICE) as daemon:
        done, log = listen(["--json", "--server", daemon.url], lines, ECHOING)
    events = list(map(json.loads, done.stdout.splitlines()))
    (heard,) = [event["heard"] for event in events if event["type"] == "interrupted"]
    assert ANSWER.startswith(heard.rstrip(".…—- ")) and "door" not in heard
    assert [event["text"] for event in events if event["type"] == "answer"] == [ANSWER] * 2
    assert len(log.sounds()) == 2
    assert "warning" not in done.stderr


def test_every_question_of_a_recording_is_answered_and_played_to_its_end(models, voice):
    done, log = listen(models, input=as_wav(join("command", 1.5, "thanks")))
    assert sorted(done.stdout.splitlines()) == [
        *[f"> {ANSWER}"] * 2,
        TEXTS["command"],
        TEXTS["thanks"],
    ]
    seconds = sum(map(len, voice.speak(ANSWER))) / voice.rate
    assert sum(end - start for start, end in log.sounds(0.6)) > 1.6 * seconds


@pytest.mark.parametrize(("kind", "name"), [("input", "microphone"), ("output", "loudspeaker")])
def test_a_missing_device_is_named_before_a_model_loads(kind, name):
    done, _ = listen(["--model", "/absent", "--voice", "/absent"], unplugged={kind: -1}, status=1)
    assert f"cannot open the {name}" in done.stderr


@pytest.mark.parametrize(("kind", "name"), [("input", "microphone"), ("output", "loudspeaker")])
def test_an_unplugged_device_is_named(models, kind, name):
    lines = [Line(load_clip("thanks"), "line", 1.5)]
    done, _ = listen(models, lines, unplugged={kind: 0.2}, without=["livekit"], status=1)
    assert done.stderr.count("does not listen while it speaks") == 1
    assert done.stderr.endswith(f"the {name} has stopped; was it unplugged?\n")


@pytest.mark.parametrize("flags", [["--speak"], ["--answer", "--voice", "any"]])
def test_a_flag_is_refused_without_the_one_that_it_needs(flags):
    done, _ = converse(["listen", *flags])
    assert done.returncode and " needs --" in done.stderr
