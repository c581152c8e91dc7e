"""The daemon's guards, limits, scheduling, and how it starts and stops."""

import json
import os
import signal
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

import httpx
import openai
import pytest
from websockets.exceptions import ConnectionClosed, InvalidStatus
from wyoming.info import Describe

from benchmarks.serving import RunningDaemon
from benchmarks.soak import soak
from support.daemons import ASK, COMMAND, as_wav, converse, eventually
from support.language_checkpoints import SMOL, write_model
from support.media import TEXTS, silence
from support.speech import SENTENCES, join

pytestmark = pytest.mark.whole
AT_WORK = r'wakeful_in_flight\{kind="request'
KEY = {"authorization": "Bearer secret"}


def long_stream(daemon, minutes=20):
    audio = as_wav(join(*SENTENCES * 3 * minutes))
    fields = {"data": {"model": "whisper-1", "stream": "true"}, "files": {"file": audio}}
    request = daemon.unix.build_request("POST", "/v1/audio/transcriptions", **fields)
    return closing(daemon.unix.send(request, stream=True))


def is_idle(daemon):
    before = sum(daemon.process.cpu_times()[:2])
    time.sleep(0.3)
    return sum(daemon.process.cpu_times()[:2]) == before


def test_a_command_overtakes_a_long_file_whose_work_ends_when_its_client_leaves(daemon):
    left = r'wakeful_requests_total\{route="/v1/audio/transcriptions",status="499'
    before = daemon.metric(left), daemon.metric("wakeful_audio_seconds_total")
    with long_stream(daemon):
        assert daemon.transcribe(COMMAND).json()["text"] == TEXTS["command"]
        assert daemon.metric(AT_WORK) == 1
    eventually(lambda: is_idle(daemon), 10)  # the whole of it would take longer
    assert (daemon.metric(left), daemon.metric(AT_WORK)) == (before[0] + 1, 0)
    assert daemon.metric("wakeful_audio_seconds_total") - before[1] < 5


def test_a_long_prompt_is_given_up_when_its_client_leaves(daemon):
    messages = [{"role": "user", "content": "word " * 8000}]
    with pytest.raises(httpx.TimeoutException):
        daemon.http.post(
            "/v1/chat/completions", json={"model": SMOL, "messages": messages}, timeout=1
        )
    eventually(lambda: is_idle(daemon), 8)


def test_nothing_wakes_an_idle_daemon(daemon):
    def switches():
        return daemon.process.num_ctx_switches().voluntary

    def is_asleep():
        before = switches()
        time.sleep(1.2)
        return switches() == before

    eventually(is_asleep)


def test_many_clients_get_their_own_answers(daemon):
    rows = soak(daemon, requests=40, clients=8, inputs=2, rest=0)
    assert [(row.get("wrong"), row["5xx"], row["right"]) for row in rows] == [(None, 0, 8)] * 4


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"origin": "https://pages.test"}, 403),
        ({"origin": "null"}, 403),
        ({"origin": "http://127.0.0.1:1"}, 403),
        ({"host": "rebound.test", "origin": "http://rebound.test"}, 403),
        ({"host": "localhost.rebound.test"}, 403),
        ({"host": "["}, 403),
        ({"host": "localhost:1", "origin": "http://localhost:1"}, 200),
        ({"host": "[::1]:1"}, 200),
    ],
)
def test_a_foreign_page_cannot_use_it(daemon, headers, status):
    assert daemon.http.get("/v1/models", headers=headers).status_code == status


def test_nor_its_websocket_and_the_unix_socket_is_its_owners(daemon):
    with pytest.raises(InvalidStatus, match="403"), daemon.realtime(origin="https://pages.test"):
        pass
    assert daemon.socket.stat().st_mode & 0o777 == 0o600
    assert daemon.http.get("/page/..%2fapp.py").status_code == 404


@pytest.fixture(scope="module")
def strict():
    limits = {"STALL_SECONDS": 1.5, "UPLOAD_BYTES": 9 << 20, "AUDIO_SECONDS": 200}
    limits |= {"CONNECTIONS": 8, "LIVE_SESSIONS": 1, "FRAME_BYTES": 9999}
    flags = "--model", "tiny", "--api-key", "secret", "--queue-size", 1, "--wyoming-port", 0
    with RunningDaemon(*flags, limits=limits, waits=False) as daemon:
        assert converse(daemon, Describe())[0].type == "info"
        assert (
            daemon.transcribe(COMMAND).json()["text"] == TEXTS["command"]
        )  # it waits for the model
        yield daemon


def test_a_key_is_needed_on_the_port_alone(strict):
    with pytest.raises(openai.AuthenticationError, match="key is missing or wrong"):
        openai.OpenAI(base_url=f"{strict.url}/v1", api_key="wrong").models.list()
    with pytest.raises(InvalidStatus, match="401"), strict.realtime():
        pass
    statuses = [strict.http.get(path).status_code for path in ("/metrics", "/health", "/")]
    assert statuses == [401, 200, 200]
    assert strict.http.get("/metrics", headers=KEY | {"host": "box.test"}).status_code == 200


def test_live_sessions_and_frames_are_limited(strict):
    with strict.realtime(subprotocols=["realtime", "openai-insecure-api-key.secret"]) as live:
        with pytest.raises(InvalidStatus, match="429"), strict.realtime(additional_headers=KEY):
            pass
        live.send("x" * 10_000)
        with pytest.raises(ConnectionClosed, match="1009"):
            list(live)


def test_long_and_large_uploads_are_refused(strict):
    assert "longer than" in strict.transcribe(as_wav(silence(201))).json()["error"]["message"]
    assert strict.transcribe(bytes(10 << 20)).status_code == 413
    headers = {"content-type": "multipart/form-data; boundary=b"}
    head = b'--b\r\ncontent-disposition: form-data; name="file"; filename="a"\r\n\r\n'
    chunks = iter([head, *[bytes(1 << 20)] * 10])
    assert (
        strict.unix.post("/v1/audio/transcriptions", content=chunks, headers=headers).status_code
        == 413
    )


def test_a_full_queue_is_told_at_once_and_slow_clients_are_dropped(strict):
    def connect(data=b"", port=strict.port):
        client = clients.enter_context(socket.create_connection(("127.0.0.1", port), 20))
        client.sendall(data)
        return client

    with ExitStack() as clients:
        head = b"POST /v1/chat/completions HTTP/1.1\r\nhost: a\r\nauthorization: Bearer secret\r\n"
        body = connect(head + b"content-length: 9\r\n\r\n{")
        eventually(lambda: strict.metric(AT_WORK))
        with pytest.raises(openai.RateLimitError, match="is full"):
            client = openai.OpenAI(base_url=f"{strict.url}/v1", api_key="secret", max_retries=0)
            client.audio.transcriptions.create(file=COMMAND, model="tiny")
        quiet = [connect(head), connect(port=strict.wyoming_port)]
        assert b" 429 " in [connect() for _ in range(9)][-1].recv(99)
        assert b" 408 " in body.recv(99)
        assert [client.recv(99) for client in quiet] == [b"", b""]


@pytest.mark.parametrize(
    ("flags", "status", "message"),
    [
        (["--host", "0.0.0.0"], 2, "needs --api-key"),
        (["--model", "none"], 2, "nothing to serve"),
        (["--model", "nonsense"], 1, "unknown model"),
        (["--port", "{port}"], 1, "in use"),
        (["--socket", "{socket}"], 1, "in use"),
    ],
)
def test_it_refuses_to_start_with_the_cause(daemon, flags, status, message, tmp_path):
    given = [flag.format(port=daemon.port, socket=daemon.socket) for flag in flags]
    command = [
        sys.executable,
        "-m",
        "wakeful",
        "serve",
        "--port",
        "0",
        "--socket",
        tmp_path / "s",
        *given,
    ]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, message in done.stderr.splitlines()[-1]) == (status, True)
    assert daemon.socket.exists()


def test_sigterm_ends_the_work_that_is_too_long_to_finish():
    with RunningDaemon("--model", "tiny", limits={"GRACE_SECONDS": 2}) as daemon:
        with long_stream(daemon) as response, daemon.realtime() as live:
            daemon.child.send_signal(signal.SIGTERM)
            last = json.loads(response.read().split(b"data: ")[-1])
            with pytest.raises(ConnectionClosed, match="1012"):
                list(live)
        assert (last["error"]["code"], daemon.child.wait(20)) == ("stopping", 0)
        assert not daemon.socket.exists() and "Error" not in daemon.log


def test_systemd_passes_its_sockets_and_is_told_of_readiness(tmp_path):
    path, http = str(tmp_path / "http"), socket.socket(socket.AF_UNIX)
    notices, wyoming = (
        socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM),
        socket.create_server(("127.0.0.1", 0)),
    )
    launcher = f"""import fcntl, os, sys
passed = {(wyoming.fileno(), http.fileno())}
for target, source in enumerate([fcntl.fcntl(n, fcntl.F_DUPFD, 99) for n in passed], 3):
    os.dup2(source, target)
os.environ["LISTEN_PID"] = str(os.getpid())
arguments = "-m wakeful serve --model tiny --exit-after 2".split()
os.execv(sys.executable, [sys.executable, *arguments])"""
    variables = {
        "LISTEN_FDS": "2",
        "LISTEN_FDNAMES": "wyoming:http",
        "NOTIFY_SOCKET": f"{path}.notify",
    }
    with (
        http,
        notices,
        wyoming,
        httpx.Client(transport=httpx.HTTPTransport(uds=path), timeout=60) as client,
    ):
        http.bind(path), http.listen(), notices.bind(variables["NOTIFY_SOCKET"])
        passed = wyoming.fileno(), http.fileno()
        child = subprocess.Popen(
            [sys.executable, "-c", launcher], env=os.environ | variables, pass_fds=passed
        )
        fields = {"data": {"model": "tiny"}, "files": {"file": COMMAND}}
        assert (
            client.post("http://a/v1/audio/transcriptions", **fields).json()["text"]
            == TEXTS["command"]
        )
        port = type("Ports", (), {"wyoming_port": wyoming.getsockname()[1]})
        assert converse(port, Describe())[0].type == "info"
        assert [notices.recv(999).split()[0] for _ in range(3)] == [
            b"STATUS=Loading",
            b"READY=1",
            b"STOPPING=1",
        ]
    assert (child.wait(20), (tmp_path / "http").exists()) == (0, True)


def test_the_heavy_model_is_loaded_on_demand_released_and_replaced_if_it_dies(caller):
    with RunningDaemon("--model", "none", "--heavy-llm", caller, "--heavy-idle", 2) as daemon:

        def ask(_=None):
            answer = daemon.http.post(
                "/v1/chat/completions", json={"model": "auto", "messages": ASK}
            )
            return answer.json()["choices"][0]["message"]["content"][:11]

        assert not daemon.process.children()
        with ThreadPoolExecutor(3) as threads:
            assert set(threads.map(ask, range(3))) == {"Let me see."}
        (child,) = daemon.process.children()
        assert daemon.metric("wakeful_heavy_loaded") == 1
        child.kill()
        assert ask() == "Let me see."
        eventually(lambda: not daemon.process.children())
        eventually(lambda: daemon.metric("wakeful_heavy_loaded") == 0)


def test_the_heavy_model_imports_nothing_from_the_working_folder(caller, tmp_path, monkeypatch):
    (tmp_path / "random.py").write_text("open('imported', 'w')")
    monkeypatch.chdir(tmp_path)
    with RunningDaemon("--model", "none", "--heavy-llm", caller) as daemon:
        answer = daemon.http.post("/v1/chat/completions", json={"model": "auto", "messages": ASK})
    assert (answer.status_code, (tmp_path / "imported").exists()) == (200, False)


@pytest.mark.slow
def test_on_the_array_weights_cross_once_and_two_daemons_run_side_by_side(
    machine, tmp_path, monkeypatch
):
    """One is on the simulator, and one on the stand-in for the driver, which counts uploads."""
    (tmp_path / "sitecustomize.py").write_text(
        "import sys, pathlib\nif 'serve' in sys.orig_argv:\n"
        " from wakeful.backends.xdna import system\n"
        f" system.ROOT, system.memlock_limit = pathlib.Path({str(tmp_path)!r}), lambda: None\n"
    )
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    folder = write_model(tmp_path / "lfm2", "lfm2")

    def serving(device):
        return RunningDaemon(
            "--model", "none", "--llm", folder, "--device", device, "--decode-device", device
        )

    def ask(daemon, content):
        asked = {
            "model": "auto",
            "messages": [{"role": "user", "content": content}],
            "max_tokens": 3,
        }
        answer = daemon.http.post("/v1/chat/completions", json=asked).json()
        return answer["choices"][0]["message"]["content"], answer["devices"]

    with serving("xdna-sim") as simulated, serving("xdna") as driven:
        for content in "abcd":  # each of the four conversations gets its cache
            ask(driven, content * 9)
        uploads = machine.counts()["user bo"]
        for content in ("a" * 9, "d" * 9):
            time.sleep(1)
            text, devices = ask(simulated, content)
            assert (ask(driven, content)[0], devices) == (text, ["cpu", "xdna-sim"])
        assert machine.counts()["user bo"] == uploads > 0
