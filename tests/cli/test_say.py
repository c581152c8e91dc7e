import subprocess
import sys

import pytest

from benchmarks.room import converse
from benchmarks.scoring import score
from benchmarks.speaking import TEXT
from support.commands import COMMAND, wakeful


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["Hello", "-o", "a.txt"], "use one of .wav"),
        (["Hello", "--speed", "9"], "speed must be"),
        (["```\ncode\n```"], "nothing to say"),
        ([], "nothing to say"),
        (["a" * 100_001], "limit of 100,000 characters"),
        (["Hello", "-o", "a.wav", "--server", "--threads", "1"], "cannot be used with --server"),
    ],
)
def test_bad_input_is_refused(arguments, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    result = wakeful("say", *arguments)
    assert result.exit_code == 2 and message in result.stderr
    assert not list(tmp_path.iterdir())


def test_without_the_extra_it_names_it_and_the_old_file_stays(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "piper", None)
    (path := tmp_path / "a.wav").write_text("old")
    result = wakeful("say", "Hello", "-o", path)
    assert result.exit_code and "wakeful[voice]" in result.stderr
    assert path.read_text() == "old" and list(tmp_path.iterdir()) == [path]


def test_without_a_loudspeaker_it_suggests_a_file(monkeypatch):
    monkeypatch.setitem(sys.modules, "sounddevice", None)
    result = wakeful("say", "Hello")
    assert result.exit_code and "loudspeaker" in result.stderr and "-o" in result.stderr


@pytest.mark.voice
def test_our_recogniser_understands_piped_text(base, tmp_path):
    path = tmp_path / "said.flac"
    subprocess.run([*COMMAND, "say", "-o", path], input=TEXT, text=True, check=True)
    assert score(TEXT, base.transcribe(path, language="en").text).percent < 5


@pytest.mark.voice
def test_it_plays_all_of_it_before_it_ends():
    done, log = converse(["say", "The lights are off now, and the back door is locked."])
    assert done.returncode == 0, done.stderr
    ((start, end),) = log.sounds()
    assert end - start > 2
