"""Live sessions, `wakeful listen`, and the commands as clients of a daemon."""

import json
import queue
import subprocess
import sys
import threading
from contextlib import nullcontext
from types import SimpleNamespace

import numpy as np
import pytest

from support.daemons import as_wav, encoded
from support.language_checkpoints import SMOL
from support.media import CLIPS, TEXTS
from support.speech import SENTENCES, errors, join
from wakeful import AudioError
from wakeful.api.local_speech import LocalSpeechModel
from wakeful.assistant.wake_phrase import after_phrase
from wakeful.audio import capture
from wakeful.cli import captions
from wakeful.cli.compatibility import translate_arguments
from wakeful.runtime.precedence import Rank
from wakeful.speech.live.events import Finished, Started, Words
from wakeful.speech.live.phrases import PhraseAudio, TurnRules
from wakeful.speech.transcript import Transcript

pytestmark = pytest.mark.whole


@pytest.fixture(scope="module")
def transcriber():
    return LocalSpeechModel("tiny")


def listen(transcriber, samples, is_paced, **options):
    """Paced, each pass ends before more sound comes, however slow the machine is."""
    events = []
    session = transcriber.listen(options, TurnRules(), events.append)
    for start in range(0, len(samples), 1600):
        session.feed(samples[start : start + 1600])
        with session._changed:
            session._changed.wait_for(lambda: not (is_paced and session._pass))
    session.end_turn()
    session.catch_up(wholly=True)
    return events


def test_words_are_committed_early_and_never_change(transcriber):
    events = listen(transcriber, join(0.5, "sentence-00", 1.0, "command"), is_paced=True)
    finals = [event for event in events if isinstance(event, Finished)]
    for final, name in zip(finals, ("sentence-00", "command"), strict=True):
        words = [e for e in events if isinstance(e, Words) and e.turn == final.turn]
        assert "".join(event.committed for event in words) == final.text
        assert name == "command" or sum(bool(e.committed) for e in words) > 1  # that is too brief
        assert any(event.tentative for event in words) and not words[-1].tentative
        assert (errors(final.text, name), final.language) == (0, "en")


def test_a_burst_of_speech_with_no_long_pause_is_heard_whole(transcriber):
    names = SENTENCES[:4] * 3
    samples = join(*(part[np.abs(part) > 1e-4] for part in map(join, names)))
    events = listen(transcriber, samples, is_paced=False, language="en")
    assert len(samples) > 35 * 16_000
    assert errors(" ".join(e.text for e in events if isinstance(e, Finished)), *names) <= 6


def test_silence_and_clicks_start_nothing_and_are_not_kept(transcriber):
    click = np.zeros(8000, np.float32)
    click[100] = 1
    events = listen(transcriber, join(20.0, click, 5.0, "thanks"), is_paced=False)
    assert [round(event.seconds) for event in events if isinstance(event, Started)] == [25]
    sound = PhraseAudio()
    for index in range(5000):
        sound.add(np.zeros(512, np.float32), index % 100 == 0, TurnRules())
    assert (len(sound.frames), sound.first_frame, sound.is_speech) == (9, 4991, False)


def test_callers_share_steps_and_one_that_fails_takes_no_other_with_it(transcriber, monkeypatch):
    session, sizes, gate = transcriber.services().urgent._batch.session, [], threading.Event()
    alone = {
        list(transcriber.events([join(name)], {"language": "en"}))[-1].text
        for name in SENTENCES[:3]
    }
    step, results = session.step, queue.SimpleQueue()
    monkeypatch.setattr(session, "step", lambda feeds: sizes.append(len(feeds)) or step(feeds))

    def fail(_):
        gate.wait()
        yield 1 / 0

    transcriber.services().urgent.perform(fail, results.put)
    for name in SENTENCES[:3]:
        deliver = lambda event: isinstance(event, Transcript) and results.put(event)  # noqa: E731
        transcriber.services().urgent.transcribe(
            join(name), transcriber.request({"language": "en"}), deliver
        )
    gate.set()
    assert isinstance(results.get(timeout=60), ZeroDivisionError)
    assert {results.get(timeout=60).text for _ in range(3)} == alone
    assert max(sizes) == 3


def test_a_long_window_gives_way_between_its_layers(transcriber, monkeypatch):
    ranks, results = [], queue.SimpleQueue()
    monkeypatch.setattr(transcriber.services().bulk._precedence, "give_way", ranks.append)

    def encode(lane):
        lane.hold(samples := join("command"), lane.session.network.layout(samples, None))
        yield from ()

    transcriber.services().bulk.perform(encode, results.put)
    assert results.get(timeout=60) is None
    assert ranks.count(Rank.BULK) > 3 + 4  # once for each graph, and at least once a layer


def wakeful(*arguments, sound=b"", status=0):
    done = subprocess.run(
        [sys.executable, "-m", "wakeful", *map(str, arguments)], input=sound, capture_output=True
    )
    assert done.returncode == status, done.stderr
    return (done.stderr if status else done.stdout).decode()


def test_listen_prints_a_line_for_each_utterance():
    sound = encoded(join("command", 1.0, "thanks"), 16_000)
    assert wakeful("listen", "--model", "tiny", sound=sound).splitlines() == [
        TEXTS["command"],
        TEXTS["thanks"],
    ]


@pytest.mark.parametrize("kind", ["wav", "flac", "raw"])
def test_listen_reads_each_kind_of_input_and_uses_a_daemon(daemon, kind):
    sound, *flags = {
        "wav": [as_wav(join("command"))],
        "flac": [(CLIPS / "command.flac").read_bytes(), "-"],
        "raw": [encoded(join("command"), 44_100), "--rate", 44_100],
    }[kind]
    address = {"wav": daemon.url, "flac": daemon.port, "raw": daemon.socket}[kind]
    assert wakeful("listen", *flags, "--server", address, sound=sound) == f"{TEXTS['command']}\n"


@pytest.mark.parametrize("is_remote", [pytest.param(False, marks=pytest.mark.slow), True])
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


@pytest.mark.parametrize(
    ("text", "phrase", "rest"),
    [
        ("Hey, Wakeful! What time is it?", "hey wakeful", "What time is it?"),
        ("Hey wake full, stop.", "Hey Wakeful", "stop."),
        ("Computer.", "computer", ""),
        ("My computer is slow.", "computer", None),
        ("Computational biology.", "computer", None),
        ("你好小明今天天气", "你好小明", "今天天气"),
    ],
)
def test_the_wake_phrase_is_matched_as_it_may_be_transcribed(text, phrase, rest):
    assert after_phrase(text, phrase) == rest


def test_a_terminal_shows_tentative_words_dim_and_redraws_one_line(monkeypatch):
    shown, display = [], captions.Captions()
    monkeypatch.setattr(captions, "print_text", shown.append)
    monkeypatch.setenv("COLUMNS", "12")
    for event in (
        Words(0, "one", " two"),
        Words(0, " two three", " four five"),
        Finished(0, "x", "en"),
    ):
        display.show(event)
    lines = ["one\x1b[2m two\x1b[0m", "one two\n", "three\x1b[2m four \x1b[0m", "three\n"]
    assert shown == [f"\r\x1b[K{line}" for line in lines]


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
    blocks = capture.microphone("3")
    assert len(next(blocks)) == pytest.approx(16_000, abs=40)
    with pytest.raises(AudioError, match="unplugged"):
        next(blocks)
    monkeypatch.setitem(sys.modules, "sounddevice", None)
    with pytest.raises(AudioError, match=r"wakeful\[mic\]"):
        next(capture.microphone(None))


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
