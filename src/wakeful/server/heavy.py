"""The larger model, loaded on demand in a child daemon, so that ending that frees all memory."""

import json
import os
import secrets
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict
from pathlib import Path

from wakeful.api.loader import Loader
from wakeful.backends.devices import check_name
from wakeful.client.connection import NoAnswerError
from wakeful.client.models import RemoteChatModel
from wakeful.errors import ServerError
from wakeful.server import limits
from wakeful.server.settings import DaemonSettings
from wakeful.system.streams import HAS_UNIX_SOCKETS

_EXIT_SECONDS = 10


def _timer(seconds: float, action: Callable[..., None], *arguments: object) -> threading.Timer:
    timer = threading.Timer(seconds, action, arguments)
    timer.daemon = True
    timer.start()
    return timer


class _Child:
    """The child process, and a thread that waits for its model to load and then for its exit."""

    def __init__(self, model: Path, ours: DaemonSettings, on_change: Callable[[], None]) -> None:
        self._on_change = on_change
        self._folder = tempfile.TemporaryDirectory(prefix="wakeful-", ignore_cleanup_errors=True)
        # Without Unix sockets it listens on loopback, with a key that only this process has.
        self._socket = Path(self._folder.name, "heavy.sock") if HAS_UNIX_SOCKETS else None
        self._key = None if self._socket else secrets.token_hex()
        self.model: RemoteChatModel  # set when it has loaded
        self.devices: list[str] = []  # none until it has loaded
        self.failure: str | None = None  # why it has ended
        own = DaemonSettings(
            port=None if self._socket else 0,
            socket=str(self._socket) if self._socket else None,
            api_key=self._key,
            model=None,
            llm=str(model),
            device=ours.heavy_device,
            llm_precision=ours.heavy_precision,
            threads=ours.threads,
            queue_size=ours.queue_size,
        )
        # With -P, nothing is imported from the working folder.
        command = [sys.executable, "-P", "-m", "wakeful.server.child"]
        # The child exits when its standard input closes, so it cannot outlive this process.
        self._process = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, start_new_session=True
        )
        assert self._process.stdin
        with suppress(OSError):  # if the child has died, the watcher reports it
            os.write(self._process.stdin.fileno(), f"{json.dumps(asdict(own))}\n".encode())
        self._watcher = threading.Thread(target=self._watch, name="heavy-watcher", daemon=True)
        self._watcher.start()

    @property
    def is_lost(self) -> bool:
        """Whether it has ended, or has lost its socket to a cleaner of temporary files."""
        return bool(self.failure or (self.devices and self._socket and not self._socket.exists()))

    def kill(self, cause: str) -> None:
        self.failure = self.failure or cause
        self._process.kill()
        self._on_change()

    def wait_for_exit(self) -> None:
        self._watcher.join(_EXIT_SECONDS)

    def _watch(self) -> None:
        with self._folder, self._process as process:
            assert process.stdout
            seconds = limits.LOAD_SECONDS
            deadline = _timer(seconds, self.kill, f"it took over {seconds:g} s")
            outcome = {}
            with suppress(ValueError):  # it died before it had written a whole line
                outcome = json.loads(process.stdout.readline())
            deadline.cancel()
            if "devices" in outcome:
                timeout = limits.HEAVY_SILENCE_SECONDS
                self.model = RemoteChatModel(outcome["address"], None, timeout, self._key)
                self.devices = outcome["devices"]
                self._on_change()
                process.wait()
            self.kill(outcome.get("error", "its process died"))


class HeavyModel:
    def __init__(self, name: str, settings: DaemonSettings) -> None:
        check_name(settings.heavy_device)
        self.name, self._settings = name, settings
        self._changed = threading.Condition()  # nothing slow is done under its lock
        self._child: _Child | None = None
        self._idle_timer: threading.Timer | None = None
        self._users = 0

    @property
    def devices(self) -> list[str]:
        """Empty unless it can answer now."""
        child = self._child
        return child.devices if child and not child.is_lost else []

    def fetch(self, loader: Loader) -> None:
        """Download and check the model, so that no request waits for that or finds a fault."""
        self._folder = loader.fetch_language_model(self.name)

    @contextmanager
    def in_use(self, on_wait: Callable[[Callable[[], None]], None]) -> Iterator[RemoteChatModel]:
        """Wait for the model, and start its process if none is running.

        `on_wait` is given a function that cancels the wait.
        """
        given_up = threading.Event()

        def give_up() -> None:
            given_up.set()
            self._notify()

        on_wait(give_up)
        with self._changed:
            if not self._child or self._child.is_lost:
                if self._child:
                    self._child.kill("its socket was removed")
                self._child = _Child(self._folder, self._settings, self._notify)
            child = self._child
            if self._idle_timer:
                self._idle_timer.cancel()
            self._users += 1
        try:
            with self._changed:  # the child's own deadline bounds this wait
                self._changed.wait_for(lambda: child.devices or child.failure or given_up.is_set())
            if given_up.is_set() or not child.devices:
                raise ServerError(f"{self.name} did not load: {child.failure or 'nobody waits'}")
            yield child.model
        except NoAnswerError as error:
            if given_up.is_set():
                raise
            child.kill("its process stopped answering")
            message = f"{self.name} failed: {child.failure}; the next request starts it again"
            raise NoAnswerError(message) from error
        finally:
            self._leave()

    def release(self) -> None:
        if child := self._child:
            child.kill("it was released")
            child.wait_for_exit()

    def _notify(self) -> None:
        with self._changed:
            self._changed.notify_all()

    def _leave(self) -> None:
        with self._changed:
            self._users -= 1
            if not self._users:
                self._idle_timer = _timer(self._settings.heavy_idle, self._release_if_idle)

    def _release_if_idle(self) -> None:
        with self._changed:
            if self._child and not self._users and self._idle_timer is threading.current_thread():
                self._child.kill("it was released")
