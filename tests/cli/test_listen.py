"""`wakeful listen`, and the commands as clients of a daemon."""

import json
import subprocess
import time
from itertools import islice, repeat

import pytest

from benchmarks.dictation import dictate
from support.commands import COMMAND
from support.daemons import as_wav, encoded
from support.language_checkpoints import SMOL
from support.media import CLIPS, TEXTS
from support.speech import join
from wakeful.cli import captions
from wakeful.cli.compatibility import translate_arguments
from wakeful.cli.first_utterance import FirstUtterance
from wakeful.client.connection import Connection
from wakeful.client.live import RemoteLiveSession
from wakeful.speech.live.events import Final, SpeechStarted, Words
from wakeful.speech.live.phrases import TurnRules

pytestmark = pytest.mark.whole


def wakeful(*arguments, sound=b"", status=0):
    done = subprocess.run([*COMMAND, *map(str, arguments)], input=sound, capture_output=True)
    assert done.returncode == status, done.stderr
    return (done.stderr if status else done.stdout).decode()


def test_listen_prints_a_line_for_each_utterance():
    sound = encoded(join("command", 1.0, "thanks"), 16_000)
    assert wakeful("listen", "--model", "tiny", sound=sound).splitlines() == [
        TEXTS["command"],
        TEXTS["thanks"],
    ]


@pytest.mark.parametrize("as_json", [False, True])
def test_a_daemon_gives_early_words_only_to_a_display_that_shows_them(daemon, monkeypatch, as_json):
    monkeypatch.setattr(captions, "enable_escape_codes", lambda: False)
    rules = TurnRules(gives_early_words=captions.open_display(as_json).shows_early_words)
    events = []
    session = RemoteLiveSession(Connection(daemon.url), {"language": "en"}, rules, events.append)
    session.feed(join("sentence-00")[:48_000])
    deadline = time.monotonic() + (60 if as_json else 1)
    while time.monotonic() < deadline and not any(isinstance(e, Words) for e in events):
        time.sleep(0.02)
    session.close()
    assert any(isinstance(event, Words) for event in events) == as_json


@pytest.mark.parametrize("kind", ["wav", "flac", "raw"])
def test_listen_reads_each_kind_of_input_and_uses_a_daemon(daemon, kind):
    sound, *flags = {
        "wav": [as_wav(join("command"))],
        "flac": [(CLIPS / "command.flac").read_bytes(), "-"],
        "raw": [encoded(join("command"), 44_100), "--rate", 44_100],
    }[kind]
    address = {"wav": daemon.url, "flac": daemon.port, "raw": daemon.socket}[kind]
    assert wakeful("listen", *flags, "--server", address, sound=sound) == f"{TEXTS['command']}\n"


@pytest.mark.parametrize("is_remote", [False, True])
def test_only_what_begins_with_the_wake_phrase_is_answered(caller, daemon, is_remote):
    where = ["--server", daemon.url] if is_remote else ["--model", "tiny"]
    flags = "--json", "--answer", "--llm", caller, "--wake-phrase", "thank you", "--max-tokens", 1
    sound = as_wav(
        join("command", 1.0, "thanks", 0.1, "command", 1.0, "thanks", 1.0, "digits", 1.0, "command")
    )
    events = list(map(json.loads, wakeful("listen", *where, *flags, sound=sound).splitlines()))
    texts = {e["turn"]: e["text"] for e in events if e["type"] == "final"}
    answered = [(texts[e["turn"]][-8:], e["text"]) for e in events if e["type"] == "answer"]
    assert answered == [("kitchen.", "Let me see."), ("he door.", "Let me see.")]


def test_a_terminal_shows_tentative_words_dim_and_redraws_one_line(monkeypatch):
    shown, display = [], captions.Captions()
    monkeypatch.setattr(captions, "print_text", shown.append)
    monkeypatch.setenv("COLUMNS", "12")
    for event in (
        Words(0, "one", " two"),
        Words(0, " two three", " four five"),
        Final(0, "x", "en"),
    ):
        display.show(event)
    lines = ["one\x1b[2m two\x1b[0m", "one two\n", "three\x1b[2m four \x1b[0m", "three\n"]
    assert shown == [f"\r\x1b[K{line}" for line in lines]


def test_transcribe_writes_the_same_files_through_a_daemon(daemon, tmp_path):
    (bad := tmp_path / "bad.wav").write_text("no audio")
    asked = (
        "transcribe",
        bad,
        CLIPS / "digits.flac",
        "-f",
        "all",
        "--word-timestamps",
        "--beam-size",
        2,
    )
    for name, where in (("own", ["--model", "tiny"]), ("served", ["--server", daemon.socket])):
        assert f"cannot read {bad}: it is not" in wakeful(
            *asked, *where, "-o", tmp_path / name, status=1
        )
    own, served = (
        {p.name: p.read_text() for p in (tmp_path / n).iterdir()} for n in ("own", "served")
    )
    assert own == served and len(own) == 5


def test_chat_uses_a_daemon_and_a_missing_one_is_named(daemon, smol, tmp_path):
    asked = "chat", "Name a colour.", "--max-tokens", 6, "--model", SMOL, "--server"
    assert wakeful(*asked, daemon.url) == "".join(smol.chat("Name a colour.", 6)) + "\n"
    assert "--threads cannot be used" in wakeful(*asked, daemon.url, "--threads", 1, status=2)
    assert "wakeful serve" in wakeful(*asked, tmp_path / "none.sock", status=1)
    assert translate_arguments(["chat", "--server", "Why?"]) == ["chat", "--server=", "Why?"]


@pytest.mark.parametrize("is_remote", [False, True])
def test_once_prints_the_first_utterance_and_nothing_of_the_next(daemon, is_remote):
    where = ["--server", daemon.url] if is_remote else ["--model", "tiny"]
    sound = encoded(join(1.0, "command", 1.0, "thanks", 1.0, "digits"), 16_000)
    events = list(
        map(json.loads, wakeful("listen", "--once", "--json", *where, sound=sound).splitlines())
    )
    assert {event["turn"] for event in events} == {0} and events[-1]["text"] == TEXTS["command"]
    assert "no speech" in wakeful("listen", "--once", *where, sound=bytes(64_000), status=1)


def test_once_records_before_anything_heavy_is_loaded_and_loses_no_word(daemon):
    heard = dictate(encoded(join("command"), 16_000), "--server", daemon.socket)
    assert heard.text == TEXTS["command"] and not heard.was_numpy_loaded


def test_once_lets_a_microphone_go_if_nobody_speaks():
    first = FirstUtterance(is_microphone=True)
    assert len(list(first.sound(repeat([0] * 16_000)))) == 16
    next(first.events([SpeechStarted(0, 1.0)]))
    assert len(list(islice(first.sound(repeat([0] * 16_000)), 99))) == 99


@pytest.mark.parametrize("is_remote", [False, True])
def test_listen_takes_a_vocabulary(daemon, tmp_path, is_remote):
    where = ["--server", daemon.url] if is_remote else ["--model", "tiny"]
    (names := tmp_path / "names.txt").write_text("Zorvex\nKwilly\nFenwyck\n")
    asked, sound = ("listen", "--once", *where), encoded(join("jargon"), 16_000)
    assert "Fenwyck" not in wakeful(*asked, sound=sound)
    assert "Fenwyck" in wakeful(*asked, "--vocabulary", names, sound=sound)
