"""A real daemon in a process of its own, for benchmarks and tests."""

import base64
import json
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from socket import IPPROTO_TCP, TCP_NODELAY, create_connection

import httpx
import psutil
from websockets.sync.client import ClientConnection, connect
from wyoming.event import Event, Eventable, read_event, write_event

from benchmarks.workspace import BenchmarkError
from wakeful.system.streams import HAS_UNIX_SOCKETS

_LAUNCHER = """{setup}
from wakeful.cli import main
from wakeful.server import limits
vars(limits).update({limits})
main()"""


class RunningDaemon:
    """`limits` overrides those in `wakeful.server.limits`, and `setup` is code to run first."""

    def __init__(
        self, *flags: object, waits: bool = True, limits: dict | None = None, setup: str = ""
    ) -> None:
        self._folder = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
        self.socket, self._log = (Path(self._folder.name, name) for name in ("socket", "log"))
        launcher = _LAUNCHER.format(setup=setup, limits=limits or {})
        start = ["-c", launcher] if limits or setup else ["-m", "wakeful"]
        socket = ["--socket", self.socket] if HAS_UNIX_SOCKETS else []
        command = [sys.executable, "-P", *start, "serve", "--port", "0", *socket, *flags]
        with self._log.open("w") as log:
            self.child = subprocess.Popen(list(map(str, command)), stdout=log, stderr=log)
        self.process = psutil.Process(self.child.pid)
        listening = self.wait_for("Listening on.*")
        self.port = int(re.search(r"http://\S+:(\d+)", listening)[1])
        wyoming = re.search(r"wyoming://\S+:(\d+)", listening)
        self.url, self.wyoming_port = f"http://127.0.0.1:{self.port}", wyoming and int(wyoming[1])
        self.connect()
        if waits:
            self.wait_for("Ready")

    def connect(self) -> None:
        self.http = httpx.Client(base_url=self.url, timeout=600, trust_env=False)
        transport = httpx.HTTPTransport(uds=str(self.socket) if HAS_UNIX_SOCKETS else None)
        self.unix = httpx.Client(
            base_url=f"http://localhost:{self.port}", timeout=600, transport=transport
        )

    def __enter__(self) -> "RunningDaemon":
        return self

    def __exit__(self, *_: object) -> None:
        self.http.close()
        self.unix.close()
        self.child.terminate()
        try:
            self.child.wait(20)
        finally:
            self.child.kill()
            self._folder.cleanup()

    @property
    def log(self) -> str:
        return self._log.read_text()

    def wait_for(self, pattern: str) -> str:
        while not (found := re.search(f"({pattern}).*\n", self.log)):
            if self.child.poll() is not None:
                raise BenchmarkError(f"the daemon ended: {self.log}")
            time.sleep(0.02)
        return found[0]

    def cpu_seconds(self) -> float:
        """To the nanosecond, over the threads that it has now."""
        files = Path(f"/proc/{self.child.pid}/task").glob("*/schedstat")
        return sum(int(path.read_text().split()[0]) for path in files) / 1e9

    def metric(self, name: str) -> float:
        lines = self.unix.get("/metrics").text.splitlines()
        return sum(float(line.split()[-1]) for line in lines if re.match(name, line))

    def transcribe(self, audio: bytes, **fields: str) -> httpx.Response:
        fields = {"model": "whisper-1", **fields}
        return self.unix.post("/v1/audio/transcriptions", data=fields, files={"file": audio})

    def realtime(self, query: str = "", **options) -> ClientConnection:
        return connect(f"ws://127.0.0.1:{self.port}/v1/realtime?{query}", proxy=None, **options)

    @contextmanager
    def wyoming(self, *events: Eventable) -> Iterator[Iterator[Event]]:
        """Sends the events on a new connection, and gives the answers. An error event is raised."""

        def answers() -> Iterator[Event]:
            while (event := read_event(file)) and event.type != "error":
                yield event
            raise BenchmarkError(f"Wyoming gave {event.data if event else 'no answer'}")

        with (
            create_connection(("127.0.0.1", self.wyoming_port), 600) as client,
            client.makefile("rwb") as file,
        ):
            client.setsockopt(IPPROTO_TCP, TCP_NODELAY, 1)  # as asyncio's clients do
            for event in events:
                write_event(event.event(), file)
            yield answers()


def remove_socket_folder(heavy_child: psutil.Process) -> None:
    """As a cleaner of temporary files would."""
    path = next(found.laddr for found in heavy_child.net_connections("unix") if found.laddr)
    shutil.rmtree(Path(path).parent)


def send(socket: ClientConnection, kind: str, **fields: object) -> None:
    socket.send(json.dumps({"type": kind, **fields}))


def append(socket: ClientConnection, pcm: bytes) -> None:
    send(socket, "input_audio_buffer.append", audio=base64.b64encode(pcm).decode())
