"""What has gone wrong on Windows. These pass on every system, and are also run under Wine."""

import json
import os
import signal
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest
import xxhash

import wakeful
from benchmarks.serving import RunningDaemon
from support import parakeet_checkpoints
from support.media import CLIPS, TEXTS, load_clip
from support.op_table import relative_error
from support.whisper_checkpoints import write_checkpoint
from wakeful.system import file_system, streams
from wakeful.weights import calibration, stored
from wakeful.weights import checkpoint as checkpoints

COMMAND = [sys.executable, "-m", "wakeful"]
on_windows = pytest.mark.skipif(sys.platform != "win32", reason="it is about Windows")


def test_whisper_transcribes(tiny):
    assert tiny.transcribe(CLIPS / "command.flac").text == TEXTS["command"]


def test_parakeet_agrees_with_the_reference(tmp_path):
    folder, clip = parakeet_checkpoints.write_checkpoint(tmp_path, "biased"), load_clip("thanks")
    both = wakeful.Transcriber(folder, "cpu", "f32"), wakeful.Transcriber(folder, "reference")
    assert relative_error(*(model.encode(clip) for model in both)) < 1e-4
    found, expected = (model.transcribe(clip) for model in both)
    assert (found.text, found.untranscribed) == (expected.text, expected.untranscribed)


def test_packed_weights_are_replaced_and_removed_while_a_model_uses_them(tmp_path, monkeypatch):
    monkeypatch.setenv("WAKEFUL_CACHE", str(tmp_path / "cache"))
    folder, clip = write_checkpoint(tmp_path / "whisper"), load_clip("thanks")
    before = (first := wakeful.Transcriber(folder)).encode(clip)
    write_checkpoint(folder, seed=1)
    monkeypatch.setattr("wakeful.weights.packed.warn", pytest.fail)
    after = (second := wakeful.Transcriber(folder)).encode(clip)
    assert not np.allclose(before, after)
    assert stored.remove(*stored.made_files(folder)) and not stored.made_files(folder)
    np.testing.assert_array_equal(first.encode(clip), before)
    np.testing.assert_array_equal(second.encode(clip), after)


@pytest.mark.parametrize("times_differ", [False, True])
def test_a_calibration_of_the_first_release_opens(tmp_path, monkeypatch, times_differ):
    """On Windows that release sealed it with the time of creation, and this one does not."""
    monkeypatch.setenv("WAKEFUL_CACHE", str(tmp_path / "cache"))
    if times_differ:
        monkeypatch.setattr(checkpoints, "change_time_ns", lambda _: 1)
    model = checkpoints.Checkpoint(write_checkpoint(tmp_path / "model"))
    stat = (model.folder / "model.safetensors").stat()
    fingerprint = repr([("model.safetensors", stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)])
    scales = {"a": {"clip": 2.0, "peak": 9.0, "frequent": [3], "shadowed": True}}
    seal = xxhash.xxh3_128_hexdigest(json.dumps([1, fingerprint, scales]).encode())
    (path := calibration.path_of(model)).parent.mkdir(parents=True)
    path.write_text(json.dumps({"version": 1, "seal": seal, "scales": scales}))
    expected = {"a": calibration.Scale(2, 9, (3,))}
    assert calibration.load(model, {"a": 8}) == expected
    assert json.loads(path.read_text())["version"] == 2
    assert calibration.load(model, {"a": 8}) == expected


def test_a_calibration_outlasts_new_dates_but_not_new_weights(tmp_path, monkeypatch):
    monkeypatch.setenv("WAKEFUL_CACHE", str(tmp_path / "cache"))
    folder, scales = write_checkpoint(tmp_path / "model"), {"a": calibration.Scale(2, 9, (3,))}
    calibration.save(checkpoints.Checkpoint(folder), scales)
    os.utime(folder / "model.safetensors", (1e9, 1e9))
    assert calibration.load(checkpoints.Checkpoint(folder), {"a": 8}) == scales
    write_checkpoint(folder, seed=1)
    with pytest.warns(wakeful.WakefulWarning, match="stale"):
        assert calibration.load(checkpoints.Checkpoint(folder), {"a": 8}) is None


@pytest.mark.whole
@pytest.mark.parametrize("has_unix_sockets", sorted({False, streams.HAS_UNIX_SOCKETS}))
def test_the_daemon_transcribes_and_starts_a_heavy_model(caller, has_unix_sockets):
    setup = f"import wakeful.server.heavy as heavy; heavy.HAS_UNIX_SOCKETS = {has_unix_sockets}"
    with RunningDaemon("--model", "tiny", "--heavy-llm", caller, setup=setup) as daemon:
        assert (
            daemon.transcribe((CLIPS / "thanks.flac").read_bytes()).json()["text"]
            == TEXTS["thanks"]
        )
        asked = {"model": caller, "messages": [{"role": "user", "content": "Hello"}]}
        assert "Let me see." in daemon.http.post("/v1/chat/completions", json=asked).text
        if sys.platform == "linux":  # Wine lists no connections
            (child,) = daemon.process.children()
            ports = {c.laddr.port for c in child.net_connections("tcp") if c.status == "LISTEN"}
            answers = [daemon.http.get(f"http://127.0.0.1:{port}/v1/models") for port in ports]
            assert [a.status_code for a in answers] == ([] if has_unix_sockets else [401])


@pytest.mark.whole
def test_a_closed_pipe_ends_the_command_quietly(tiny):
    command = [*COMMAND, "transcribe", CLIPS / "thanks.flac", "--model", "tiny"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as child:
        child.stdout.close()
        assert (child.stderr.read(), child.wait()) == (b"", 141)


def test_ctrl_c_ends_a_wait_for_a_queue(request):
    import _thread
    import queue

    # A background job inherits SIGINT ignored.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, before))
    main = threading.get_ident()
    # Only a real signal wakes a wait elsewhere. Windows' handler runs on another thread, as here.
    kill = getattr(signal, "pthread_kill", lambda *_: _thread.interrupt_main())
    threading.Timer(0.1, kill, [main, signal.SIGINT]).start()
    with pytest.raises(KeyboardInterrupt):
        streams.next_of(queue.SimpleQueue())


def test_wildcards_are_expanded_where_the_shell_does_not(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("b [1].mp3", "a [1].mp3", "a 1.mp3", "c [1].wav"):
        Path(name).touch()
    expected = ["a [1].mp3", "b [1].mp3"] if sys.platform == "win32" else ["? [1].mp3"]
    assert file_system.expand_wildcards("? [1].mp3") == expected
    assert file_system.expand_wildcards("*.ogg") == ["*.ogg"]


@on_windows
@pytest.mark.parametrize(
    "flags", [["serve", "--port=0", "--socket=a"], ["chat", "Hi", "--server=a.sock"]]
)
def test_a_unix_socket_is_refused_by_name(flags):
    done = subprocess.run([*COMMAND, *flags], input="", capture_output=True, text=True)
    assert done.returncode == 2 and "no Unix sockets" in done.stderr


def test_a_folder_has_one_holder_at_a_time(tmp_path):
    entered = threading.Event()

    def enter():
        with file_system.locked(tmp_path):
            entered.set()

    with file_system.locked(tmp_path):
        (other := threading.Thread(target=enter)).start()
        assert not entered.wait(0.2)
    other.join()
    assert entered.is_set()
    assert not list(tmp_path.iterdir())
