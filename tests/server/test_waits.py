"""No wait is endless, and a heavy model that dies, hangs or loses its socket is replaced."""

import signal
import socket
import threading
from contextlib import suppress

import httpx
import psutil
import pytest

from benchmarks.serving import RunningDaemon, remove_socket_folder
from support.daemons import ASK, COMMAND, eventually
from support.media import TEXTS, silence
from wakeful.client import connection, live
from wakeful.client.models import RemoteChatModel, RemoteSpeechModel
from wakeful.errors import ServerError
from wakeful.speech.live.phrases import TurnRules
from wakeful.speech.options import Options
from wakeful.text.options import ChatOptions

pytestmark = pytest.mark.whole
# While the file exists, the heavy model's process never starts to load.
STUCK = """import os, sys, time
while "wakeful.server.child" in sys.orig_argv and os.path.exists({path!r}):
    time.sleep(0.05)
"""


def ask(daemon, timeout=100):
    question = {"model": "auto", "messages": ASK}
    return daemon.http.post("/v1/chat/completions", json=question, timeout=timeout)


def heavy_devices(daemon):
    return daemon.http.get("/health").json()["models"][-1]["devices"]


@pytest.fixture
def stuck(tmp_path, monkeypatch):
    (path := tmp_path / "stuck").touch()
    (tmp_path / "sitecustomize.py").write_text(STUCK.format(path=str(path)))
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=":")
    return path


def test_clients_that_give_up_on_the_heavy_model_leave_no_thread_behind(caller, stuck):
    flags = "--model", "tiny", "--heavy-llm", caller, "--queue-size", 4
    with RunningDaemon(*flags) as daemon:
        threads = daemon.process.num_threads()
        for _ in range(30):
            with suppress(httpx.TimeoutException):
                ask(daemon, timeout=0.1)
        assert daemon.process.num_threads() - threads < 12
        assert daemon.transcribe(COMMAND).json()["text"] == TEXTS["command"]
        stuck.unlink()
        assert ask(daemon).is_success


def test_a_heavy_model_that_never_loads_is_given_up(caller, stuck):
    flags = "--model", "none", "--heavy-llm", caller
    with RunningDaemon(*flags, limits={"LOAD_SECONDS": 1}) as daemon:
        assert "did not load: it took over 1 s" in ask(daemon).json()["error"]["message"]
        eventually(lambda: not daemon.process.children())


def test_a_request_does_not_wait_for_ever_for_the_daemons_own_models():
    setup = "import time, wakeful.server.daemon as d; d.Daemon.load = lambda _: time.sleep(99)"
    limits = {"LOAD_SECONDS": 0.2}
    with RunningDaemon("--model", "tiny", limits=limits, setup=setup, waits=False) as daemon:
        answer = daemon.transcribe(COMMAND)
    assert (answer.status_code, "still loading" in answer.text) == (503, True)


def test_a_heavy_model_that_is_lost_is_reported_and_replaced(caller):
    flags = "--model", "none", "--heavy-llm", caller
    with RunningDaemon(*flags, limits={"HEAVY_SILENCE_SECONDS": 3}) as daemon:
        assert ask(daemon).is_success
        for harm in (psutil.Process.kill, remove_socket_folder, psutil.Process.suspend):
            assert heavy_devices(daemon) == ["cpu"]
            (child,) = daemon.process.children()
            harm(child)
            if harm is not psutil.Process.suspend:
                eventually(lambda: not heavy_devices(daemon), 10)
            assert ask(daemon).is_success
            eventually(lambda child=child: not child.is_running())
        (child,) = daemon.process.children()
        with suppress(httpx.TimeoutException):
            ask(daemon, timeout=0.001)
        assert ask(daemon).is_success and child.is_running()  # a client's leaving is no fault


def test_a_client_gives_up_on_an_answer_that_falls_silent(monkeypatch):
    def answer_and_hang():
        with server.accept()[0] as client:
            client.sendall(b"HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n")
            while client.recv(4096):
                pass

    monkeypatch.setattr(connection, "SILENCE_SECONDS", 0.3)
    with socket.create_server(("127.0.0.1", 0)) as server:
        threading.Thread(target=answer_and_hang, daemon=True).start()
        reply = RemoteChatModel(str(server.getsockname()[1]), None).chat(ASK, ChatOptions())
        with pytest.raises(ServerError, match="timed out"):
            list(reply)


def test_a_live_client_is_told_of_a_wrong_key_and_of_a_daemon_that_hangs(monkeypatch):
    def listen(key):
        monkeypatch.setenv("WAKEFUL_API_KEY", key)
        return RemoteSpeechModel(daemon.url, None).listen(Options(), TurnRules(), lambda _: None)

    monkeypatch.setattr(live, "SILENCE_SECONDS", 1.5)
    with RunningDaemon("--model", "tiny", "--api-key", "secret\r") as daemon:
        with pytest.raises(ServerError, match="key is missing or wrong"):
            listen("wrong")
        session = listen("secret\r")
        daemon.child.send_signal(signal.SIGSTOP)
        try:
            session.feed(silence(0.5))
            session.end_turn()
            with pytest.raises(ServerError, match="no answer"):
                session.catch_up(wholly=True)
        finally:
            daemon.child.send_signal(signal.SIGCONT)
            session.close()
