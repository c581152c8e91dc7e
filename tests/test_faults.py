"""Real faults, put in a real process's way. Each ends in a clear error or a recovery."""

import json
import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from support.commands import heed_interrupts
from support.daemons import eventually
from support.language_checkpoints import random_tokens, write_model
from support.media import CLIPS, TEXTS, write_audio
from support.mock_hub import serving
from support.speech import SENTENCES, join
from wakeful import LanguageModel

pytestmark = pytest.mark.whole
TRANSCRIBE = "transcribe", "--model", "tiny", "--language", "en"


def command(*arguments, limit=None):
    setup = (
        f"import resource; resource.setrlimit(resource.RLIMIT_{limit[0]}, [{limit[1]}] * 2); "
        if limit
        else ""
    )
    return [
        sys.executable,
        "-c",
        f"{setup}from wakeful.cli import main; main()",
        *map(str, arguments),
    ]


def wakeful(*arguments, limit=None, **variables):
    done = subprocess.run(
        command(*arguments, limit=limit), env=os.environ | variables, capture_output=True, text=True
    )
    assert "Traceback" not in done.stderr
    return done


def test_a_full_disk_keeps_the_old_transcript(tmp_path, tiny):
    (old := tmp_path / "command.json").write_text("old")
    done = wakeful(
        *TRANSCRIBE, CLIPS / "command.flac", "-f", "json", "-o", tmp_path, limit=("FSIZE", 99)
    )
    assert (done.returncode, f"cannot write {old}" in done.stderr, old.read_text()) == (
        1,
        True,
        "old",
    )


@pytest.mark.voice
@pytest.mark.parametrize("suffix", ["wav", "mp3", "m4a"])
def test_a_full_disk_while_speaking_gives_one_line_and_leaves_nothing(tmp_path, voice, suffix):
    path = tmp_path / f"a.{suffix}"
    done = wakeful("say", " ".join(TEXTS.values()), "-o", path, limit=("FSIZE", 9999))
    assert (done.returncode, done.stderr) == (1, f"error: cannot write {path}: File too large\n")
    assert not list(tmp_path.iterdir())


@pytest.mark.voice
@pytest.mark.parametrize("size", [0, 1], ids=["while loading", "while speaking"])
@pytest.mark.parametrize("number", [signal.SIGHUP, signal.SIGTERM])
def test_a_signal_while_speaking_leaves_nothing(tmp_path, voice, number, size):
    arguments = command("say", "One more sentence. " * 999, "-o", tmp_path / "a.wav")
    with subprocess.Popen(arguments, preexec_fn=heed_interrupts) as child:
        eventually(lambda: [p for p in tmp_path.iterdir() if p.stat().st_size >= size], 90)
        child.send_signal(number)
    assert (child.returncode, list(tmp_path.iterdir())) == (130, [])


def test_a_full_disk_while_packing_still_gives_the_words(tmp_path):
    done = wakeful(
        *TRANSCRIBE, CLIPS / "command.flac", limit=("FSIZE", 1 << 20), WAKEFUL_CACHE=str(tmp_path)
    )
    assert (done.stdout.strip(), "cannot be cached" in done.stderr) == (TEXTS["command"], True)
    assert not list(tmp_path.rglob("*.partial"))


def test_kills_during_packing_and_during_writing_are_recovered_from(tmp_path, monkeypatch):
    monkeypatch.setenv("WAKEFUL_CACHE", str(tmp_path))
    write_audio(
        sound := tmp_path / "talk.flac",
        join(*(part for name in SENTENCES * 3 for part in (name, 2.5))),
    )
    arguments = *TRANSCRIBE, sound, "-o", tmp_path, "--skip-existing", "--batch-size", 1
    for sign in ("packed/decoder*.partial", "talk.txt.partial"):
        with subprocess.Popen(command(*arguments), stderr=subprocess.DEVNULL) as child:
            eventually(lambda sign=sign: [p for p in tmp_path.glob(sign) if p.stat().st_size], 90)
            child.kill()
        assert (child.returncode, (tmp_path / "talk.txt").exists()) == (-signal.SIGKILL, False)
    kept = (tmp_path / "talk.txt.partial").read_text()
    assert wakeful(*arguments).returncode == 0
    assert (tmp_path / "talk.txt").read_text().startswith(kept) and not list(
        tmp_path.rglob("*.partial")
    )


def test_a_read_only_cache_is_used_and_what_it_lacks_is_held_in_memory(tmp_path):
    """Root ignores permissions, so writing is refused by an audit hook."""
    folder, cache = write_model(tmp_path / "model"), str(tmp_path / "cache")
    guard = f"""import os, sys
def refuse(event, given):
    writes = event == "open" and given[2] & (os.O_WRONLY | os.O_RDWR)
    if writes and str(given[0]).startswith({cache!r}):
        raise OSError(30, "Read-only file system")
sys.addaudithook(refuse)
from wakeful.cli import main
main()"""
    asked = ["chat", "Hi", "--model", str(folder), "--max-tokens", "4"]

    def guarded():
        variables = os.environ | {"WAKEFUL_CACHE": cache}
        return subprocess.run(
            [sys.executable, "-c", guard, *asked], env=variables, capture_output=True, input=b""
        )

    cold, _, warm = guarded(), wakeful(*asked, WAKEFUL_CACHE=cache), guarded()
    assert (cold.returncode, b"Read-only" in cold.stderr, warm.stderr, warm.stdout) == (
        0,
        True,
        b"",
        cold.stdout,
    )


@pytest.mark.parametrize("megabytes", [250, 500, 900])
def test_a_memory_cap_gives_the_words_or_one_line(megabytes, tiny):
    """The first allocation to meet the cap gives the line, and it may be one in NumPy's BLAS."""
    done = wakeful(*TRANSCRIBE, CLIPS / "command.flac", limit=("AS", megabytes << 20))
    if done.stdout.strip() != TEXTS["command"]:
        assert done.returncode == 1, done.stderr
        assert "memory" in done.stderr.splitlines()[-1].lower()


def test_a_download_that_fails_half_way_is_an_error_and_is_taken_up_again(tmp_path):
    with serving(write_model(tmp_path / "model"), tmp_path / "hub") as hub:
        where, hub.broken = hub.variables, {"model.safetensors"}
        # A model of the wrong kind is refused before its weights, which would fail, are fetched.
        wrong = wakeful("transcribe", CLIPS / "thanks.flac", "--model", "own/model", **where)
        assert "not 'whisper'" in wrong.stderr
        asked = "chat", "Hi", "--model", "own/model", "--max-tokens", 2
        failed = wakeful(*asked, **where)
        assert (failed.returncode, "could not be downloaded" in failed.stderr) == (1, True)
        assert "Downloading own/model" in failed.stderr and "Fetching" not in failed.stderr
        hub.broken.clear()
        assert wakeful(*asked, **where).returncode == 0
    (listed,) = json.loads(wakeful("models", "--json", **where).stdout)
    assert (
        listed["model"] == "own/model"
        and min(listed["downloaded_bytes"], listed["cached_bytes"]) > 0
    )
    assert wakeful("models", "--remove", "other/model", **where).returncode == 1
    assert "removed own/model" in wakeful("models", "--remove", "own/model", **where).stdout
    assert json.loads(wakeful("models", "--json", **where).stdout) == []


def test_both_models_work_in_a_child_forked_while_many_threads_use_them(tiny, tmp_path):
    mind, prompt = LanguageModel(write_model(tmp_path, "lfm2")), random_tokens(300)

    def work(_=None):
        return list(mind.generate(prompt, 150, ignore_eos=True)), tiny.transcribe(
            join("thanks"), "en"
        ).text

    expected, children = work(), []
    with ThreadPoolExecutor(16) as threads:
        results = threads.map(work, range(16))
        eventually(lambda: mind._model.loaded.batcher._is_stepping)
        for _ in range(2):
            if not (pid := os.fork()):
                signal.signal(signal.SIGALRM, signal.SIG_DFL)
                signal.alarm(60)
                try:
                    os._exit(work() != expected)
                finally:
                    os._exit(2)
            children.append(pid)
        assert list(results) == [expected] * 16
    assert [os.waitpid(pid, 0)[1] for pid in children] == [0, 0]
