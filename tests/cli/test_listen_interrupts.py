"""Ctrl-C during `wakeful listen`: the first loses no word, and a second stops at once."""

import json
import signal
import subprocess
import sys
import time
from contextlib import contextmanager

import pytest

from benchmarks.dictation import with_stand_in_microphone
from support.commands import COMMAND, heed_interrupts
from support.daemons import encoded
from support.language_checkpoints import SMOL
from support.media import TEXTS
from support.speech import errors, join

pytestmark = [
    pytest.mark.whole,
    pytest.mark.skipif(sys.platform == "win32", reason="needs signals"),
]
SPOKEN = "sample", "sentence-00"
TINY = "--model", "tiny"


@contextmanager
def listening(*flags, command=COMMAND, stdin=subprocess.PIPE):
    arguments = [*command, "listen", "--silence", 10, *flags]
    pipes = {"stdin": stdin, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(list(map(str, arguments)), preexec_fn=heed_interrupts, **pipes) as child:
        try:
            yield child
        finally:
            child.kill()


def interrupted(*flags, number=signal.SIGINT, command=COMMAND):
    """The output, when the input stalls in mid-turn. The write returns once most has been read."""
    with listening(*flags, command=command) as child:
        child.stdin.write(encoded(join(*SPOKEN), 16_000))
        child.stdin.flush()
        child.send_signal(number)
        assert child.wait(120) == 0, child.stderr.read()
        return child.stdout.read().decode()


@pytest.mark.parametrize(
    ("flags", "number"),
    [(["--once"], signal.SIGINT), (["--once"], signal.SIGTERM), ([], signal.SIGINT)],
)
def test_the_words_so_far_are_printed(flags, number):
    assert errors(interrupted(*TINY, *flags, number=number), *SPOKEN) <= 1


def test_as_json_through_a_daemon(daemon):
    last = json.loads(interrupted("--once", "--json", "--server", daemon.url).splitlines()[-1])
    assert last["type"] == "final" and errors(last["text"], *SPOKEN) <= 1


def test_they_get_no_answer(caller):
    assert errors(interrupted(*TINY, "--answer", "--llm", caller), *SPOKEN) <= 1


def test_an_answer_is_cut_short_for_the_words_that_wait_behind_it(smol):
    flags = *TINY, "--answer", "--llm", SMOL, "--silence", 0.5, "--json"
    with listening(*flags, "--system", "Tell a very long story.") as child:
        child.stdin.write(encoded(join(1.0, "command", 1.0, "sentence-00"), 16_000))
        child.stdin.flush()
        assert any(b'"answer_text"' in line for line in child.stdout)
        child.send_signal(signal.SIGINT)
        events = list(map(json.loads, child.stdout))
        assert child.wait(120) == 0
    assert [event["type"] for event in events].count("answer") == 1
    assert events[-1]["type"] == "final" and errors(events[-1]["text"], "sentence-00") == 0


def test_what_a_microphone_recorded_while_the_model_loaded_is_kept(tmp_path):
    (path := tmp_path / "sound").write_bytes(sound := encoded(join("thanks"), 16_000))
    command = with_stand_in_microphone(path)
    with listening("--once", *TINY, command=command, stdin=subprocess.DEVNULL) as child:
        assert child.stderr.readline().startswith(b"recording")
        time.sleep(len(sound) / 32_000 + 0.3)
        child.send_signal(signal.SIGINT)
        assert (child.wait(120), child.stdout.read().decode()) == (0, f"{TEXTS['thanks']}\n")


def test_a_second_stops_at_once(tmp_path):
    (path := tmp_path / "sound").touch()
    command = with_stand_in_microphone(path)
    with listening("--once", *TINY, command=command, stdin=subprocess.DEVNULL) as child:
        assert b"Listening.\n" in iter(child.stderr.readline, b"")
        child.send_signal(signal.SIGINT)
        assert b"again stops at once" in child.stderr.readline()
        child.send_signal(signal.SIGINT)
        assert child.wait(20) == 130


@pytest.mark.voice
def test_an_assistant_that_speaks_prints_them_too(caller):
    program = (
        "import sys; from benchmarks.room import Room; from wakeful.cli import main;"
        "sys.modules['sounddevice'] = Room(); main()"
    )
    flags = *TINY, "--answer", "--speak", "--llm", caller
    assert errors(interrupted(*flags, command=[sys.executable, "-c", program]), *SPOKEN) <= 1
