"""The heavy model: a daemon of its own, so that releasing it gives back all that it held."""

import json
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import asdict
from pathlib import Path

from wakeful.backends.devices import check_name
from wakeful.client.models import RemoteChatModel
from wakeful.errors import ServerError
from wakeful.models import language
from wakeful.models.config import ModelConfig
from wakeful.models.language.decoder import Description
from wakeful.server.settings import DaemonSettings
from wakeful.weights.checkpoint import Checkpoint, read_json
from wakeful.weights.hub import locate


def _end(process: "subprocess.Popen[str]") -> None:
    process.kill()
    with suppress(subprocess.TimeoutExpired, OSError):
        process.communicate(timeout=10)


def _describe(folder: Path) -> Description:
    path = folder / "config.json"
    return language.describe(ModelConfig(read_json(path), str(path)))


class HeavyModel:
    def __init__(self, name: str, settings: DaemonSettings) -> None:
        check_name(settings.heavy_device)
        self.name, self._settings = name, settings
        self.devices: list[str] = []  # none while it is released
        self._lock = threading.Lock()
        self._resources = ExitStack()
        self._process: subprocess.Popen[str] | None = None
        self._timer: threading.Timer | None = None
        self._users = 0

    def fetch(self) -> None:
        """Download and check the model, so that no request waits for that or finds a fault."""
        self._folder = locate(self.name, {}, self._settings.model_dir, _describe).absolute()
        Checkpoint(self._folder).require(_describe(self._folder).graph.tensors)

    @contextmanager
    def in_use(self) -> Iterator[RemoteChatModel]:
        with self._lock:
            if self._timer:
                self._timer.cancel()
            if not self._process or self._process.poll() is not None:
                self._start()
            self._users += 1
        try:
            yield self._model
        finally:
            with self._lock:
                self._users -= 1
                if not self._users:
                    self._timer = threading.Timer(self._settings.heavy_idle, self._release_if_idle)
                    self._timer.daemon = True
                    self._timer.start()

    def release(self) -> None:
        self._resources.close()
        self._process, self.devices = None, []

    def _release_if_idle(self) -> None:
        with self._lock:
            if not self._users and self._timer is threading.current_thread():
                self.release()

    def _start(self) -> None:
        self.release()
        ours = self._settings
        folder = self._resources.enter_context(tempfile.TemporaryDirectory(prefix="wakeful-"))
        own = DaemonSettings(
            port=None,
            socket=str(Path(folder, "heavy.sock")),
            llm=str(self._folder),
            device=ours.heavy_device,
            llm_precision=ours.heavy_precision,
            threads=ours.threads,
            queue_size=ours.queue_size,
        )
        # With -P, nothing is imported from the working folder.
        command = [sys.executable, "-P", "-m", "wakeful.server.child", json.dumps(asdict(own))]
        # It ends when its input does, so it cannot outlive this process.
        process = subprocess.Popen(
            command,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            start_new_session=True,
        )
        self._resources.callback(_end, process)
        assert process.stdout and own.socket
        outcome = json.loads(process.stdout.readline() or "{}")
        if "devices" not in outcome:
            self.release()
            cause = outcome.get("error", "its process died")
            raise ServerError(f"{self.name} did not load: {cause}")
        self._process, self.devices = process, outcome["devices"]
        self._model = RemoteChatModel(own.socket, model=None)
