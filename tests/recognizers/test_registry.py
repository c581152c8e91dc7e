"""A second recogniser needs only its own folder and a line in the registry."""

import json
import re
from pathlib import Path

import pytest
from typer.testing import CliRunner
from wyoming.asr import Transcribe, Transcript
from wyoming.audio import AudioChunk, AudioStop
from wyoming.info import Describe, Info

import wakeful
from benchmarks.serving import RunningDaemon, append, send
from support import toy_recognizer
from support.daemons import as_wav, converse, encoded
from support.media import load_clip, write_audio
from support.speech import join
from wakeful.api.loader import Loader
from wakeful.cli.app import app, make_app
from wakeful.recognizers import registry
from wakeful.speech.live.events import Final
from wakeful.speech.live.phrases import TurnRules
from wakeful.speech.options import Options

LOUD = load_clip("thanks")
SOUND = join(0.5, LOUD, 1.0, LOUD / 20, 16.0, LOUD, 1.0)
SAID = "loud soft loud"


@pytest.fixture
def toy(tmp_path, monkeypatch):
    monkeypatch.setattr(registry, "FAMILIES", dict(registry.FAMILIES))
    toy_recognizer.register()
    return toy_recognizer.write_checkpoint(tmp_path)


def test_samples_become_timed_words(toy):
    result = wakeful.Transcriber(toy).transcribe(SOUND, word_timestamps=True)
    assert (result.text, result.language, result.devices) == (SAID, "la", ["cpu"])
    assert result.segments[0].words[0].start == pytest.approx(0.6, abs=0.2)


def test_its_traits_are_honoured(toy, tiny):
    transcriber = wakeful.Transcriber(toy)
    assert transcriber.transcribe(SOUND, loud_level=0.001).text == "loud loud loud"
    for model, options, message in (
        (transcriber, {"beam_size": 2}, "beam_size=2; a Whisper model such as 'base'"),
        (transcriber, {"language": "en"}, "not 'en'"),
        (tiny, {"loud_level": 0.5}, "loud_level=0.5; a Toy model such as 'toy'"),
    ):
        with pytest.raises(wakeful.OptionError, match=message):
            model.transcribe(SOUND, **options)
    with pytest.raises(wakeful.AudioError, match="at most 12 s"):
        transcriber.encode(join(13))


def test_recordings_share_its_steps(toy):
    rows = []
    events = (
        Loader()
        .speech(toy)
        .events(
            [SOUND] * 4, Options(), lambda graph, step, _: rows.append(len(step.get("peaks", ())))
        )
    )
    assert [e.text for e in events if isinstance(e, wakeful.Transcript)] == [SAID] * 4
    assert sum(rows) == 12
    assert max(rows) > 1


def test_the_commands_take_it(toy, tmp_path):
    path = str(write_audio(tmp_path / "a.flac", SOUND))
    for arguments, expected in (
        (["transcribe", path, "--model", toy, "-f", "srt"], "\nsoft\n\n3\n"),
        (["plan", toy], "bursts a second"),
        (["bench", path, "--model", toy], "\ntoy "),
    ):
        result = CliRunner().invoke(app, arguments)
        assert (result.exit_code, expected in result.output) == (0, True), result.output


def test_its_one_declaration_gives_the_command_a_flag(toy, tmp_path):
    app, path = make_app(), str(write_audio(tmp_path / "a.flac", SOUND))

    def run(*flags):
        return CliRunner().invoke(app, ["transcribe", path, *flags])

    shown = " ".join(run("--help").output.split())
    assert re.search(
        r"--loud-level \S+ The peak above which a burst is loud. \[default: 0.2", shown
    )
    assert run("--model", toy).stdout.split() == SAID.split()
    assert run("--model", toy, "--loud-level", "0.001").stdout.split() == ["loud"] * 3
    assert "from 0 to 1, not 2.0" in run("--model", toy, "--loud-level", "2").stderr
    assert "a Toy model such as 'toy' can" in run("--model", "tiny", "--loud-level", "1").stderr


def test_a_live_session(toy):
    events = []
    session = Loader().speech(toy).listen(Options(), TurnRules(), events.append)
    session.feed(SOUND)
    session.catch_up(wholly=True)
    assert [event.text for event in events if isinstance(event, Final)] == SAID.split()


@pytest.mark.whole
def test_the_daemons_protocols_and_its_own_option_there(toy, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[1]), prepend=":")
    setup = "from support import toy_recognizer; toy_recognizer.register()"
    with RunningDaemon("--model", toy, "--wyoming-port", 0, setup=setup) as daemon:
        assert daemon.transcribe(as_wav(SOUND)).json()["text"] == SAID

        path = str(write_audio(Path(toy) / "a.flac", SOUND))
        flags = ["--server", str(daemon.socket), "--loud-level", "0.001"]
        result = CliRunner().invoke(make_app(), ["transcribe", path, *flags])
        assert result.stdout.split() == ["loud"] * 3, result.output

        chunk = AudioChunk(16_000, 2, 1, encoded(SOUND, 16_000))
        info, heard = converse(daemon, Describe(), Transcribe(), chunk, AudioStop(), answers=2)
        (model,) = Info.from_event(info).asr[0].models
        assert (model.languages, model.attribution.name) == (["la"], "Wakeful's tests")
        assert Transcript.from_event(heard).text == SAID

        with daemon.realtime() as live:
            append(live, encoded(LOUD))
            send(live, "input_audio_buffer.commit")
            events = (json.loads(live.recv(60)) for _ in range(99))
            assert next(e["transcript"] for e in events if "transcript" in e) == "loud"
