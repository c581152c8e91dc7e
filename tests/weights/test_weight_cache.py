"""Whatever happens to the cache of packed weights, the model is right."""

import errno
import os
import socket
import subprocess
import sys

import numpy as np
import pytest

import wakeful
from support.commands import COMMAND
from support.media import load_clip
from support.whisper_checkpoints import write_checkpoint
from wakeful.weights import packed

LOAD = """
import logging, sys, numpy, wakeful
logging.basicConfig(level=logging.INFO)
print(wakeful.Transcriber(sys.argv[1]).encode(numpy.ones(999, "f4")).sum())
"""
DIE_WHILE_PACKING = """
import os, signal, wakeful.backends.cpu.packing as packing
packing.vocabulary = lambda *_: os.kill(os.getpid(), signal.SIGKILL)
"""


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("WAKEFUL_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache" / "packed"


@pytest.fixture
def folder(tmp_path):
    return write_checkpoint(tmp_path / "whisper")


def output(folder):
    return wakeful.Transcriber(folder).encode(load_clip("thanks"))


def start(script, folder):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen([sys.executable, "-c", script, folder], **pipes)


def test_a_second_load_packs_nothing(cache, folder, monkeypatch):
    expected = output(folder)
    monkeypatch.setattr(packed, "atomic_write", None)
    np.testing.assert_array_equal(output(folder), expected)


def flip(share):
    def change(data):
        data[int(share * (len(data) - 1))] ^= 0x40
        return data

    return change


@pytest.mark.parametrize(
    "damage",
    [
        flip(0),
        flip(0.5),
        flip(1),
        lambda d: d[:-1],
        lambda d: d[:7],
        lambda d: b"",
        lambda d: d + d,
    ],
)
def test_a_damaged_file_is_rebuilt(cache, folder, damage):
    expected = output(folder)
    (path,) = cache.glob("encoder*.bin")
    whole = path.read_bytes()
    path.write_bytes(damage(bytearray(whole)))
    np.testing.assert_array_equal(output(folder), expected)
    assert path.read_bytes() == whole


def test_changed_weights_replace_their_cache_even_with_the_same_size_and_date(
    cache, folder, tmp_path
):
    before, stat = output(folder), (folder / "model.safetensors").stat()
    write_checkpoint(folder, seed=1)
    os.utime(folder / "model.safetensors", ns=(stat.st_atime_ns, stat.st_mtime_ns))
    after = output(folder)
    assert len(list(cache.glob("encoder*.bin"))) == 1
    assert not np.allclose(after, before)
    np.testing.assert_array_equal(after, output(write_checkpoint(tmp_path / "fresh", seed=1)))


def test_another_version_is_rebuilt(cache, folder, monkeypatch):
    output(folder)
    (path,) = cache.glob("encoder*.bin")
    before = path.read_bytes()
    monkeypatch.setattr(packed, "VERSION", packed.VERSION + 1)
    output(folder)
    assert path.read_bytes() != before


def test_processes_that_start_together_pack_once(cache, folder):
    results = [process.communicate() for process in [start(LOAD, folder) for _ in range(3)]]
    assert len({float(out) for out, _ in results}) == 1
    assert sum(errors.count("Preparing") for _, errors in results) == len(list(cache.glob("*.bin")))


@pytest.mark.skipif(os.name != "posix", reason="needs SIGKILL")
def test_a_killed_process_leaves_nothing_in_the_way(cache, folder):
    killed = start(DIE_WHILE_PACKING + LOAD, folder)
    killed.communicate()
    assert killed.returncode == -9
    assert [path.suffix for path in sorted(cache.glob("decoder*"))] == [".lock", ".partial"]
    output(folder)
    assert list(cache.glob("decoder*.bin"))
    assert not list(cache.glob("*.partial"))


def test_a_full_disk_gives_a_warning_and_the_right_model(cache, folder, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch, pytest.warns(wakeful.WakefulWarning, match="No space"):
        patch.setattr(os, "fsync", full)
        found = output(folder)
    assert {path.suffix for path in cache.iterdir()} <= {".lock"}
    np.testing.assert_array_equal(found, output(folder))


def test_an_unusable_cache_folder_gives_a_warning(cache, folder):
    cache.parent.write_text("a file is in the way")
    with pytest.warns(wakeful.WakefulWarning, match="held in memory"):
        assert np.isfinite(output(folder)).all()


def test_a_cached_model_loads_with_no_network(tiny, monkeypatch):
    attempts = []
    monkeypatch.setattr(socket.socket, "connect", lambda *call: attempts.append(call))
    monkeypatch.setattr(socket, "getaddrinfo", lambda *call, **_: attempts.append(call))
    assert "Thank you" in wakeful.Transcriber("tiny").transcribe(load_clip("thanks")).text
    assert attempts == []


def test_a_model_that_cannot_be_downloaded_names_the_command_that_fetches_it(tmp_path):
    offline = os.environ | {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": str(tmp_path)}
    command = [*COMMAND, "transcribe", "--model", "medium", "any.wav"]
    done = subprocess.run(command, env=offline, capture_output=True, text=True)
    assert done.returncode == 1
    assert done.stderr.endswith("hf download openai/whisper-medium\n")
    assert done.stderr.count("\n") == 1
