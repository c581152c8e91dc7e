"""The listening sockets: those that systemd passes, or else our own."""

import os
import socket
import stat
from contextlib import ExitStack, suppress
from pathlib import Path

from wakeful.errors import OptionError, ServerError
from wakeful.server.guard import is_loopback
from wakeful.server.settings import DaemonSettings
from wakeful.server.systemd import passed_sockets
from wakeful.system.streams import HAS_UNIX_SOCKETS
from wakeful.weights.packed import cache_folder

_BACKLOG = 512
_PROBE_SECONDS = 5

Listeners = dict[str, list[socket.socket]]  # by scheme: http or wyoming


def describe(listener: socket.socket, scheme: str) -> str:
    if not _is_tcp(listener):
        return f"unix:{listener.getsockname()}"
    host, port = listener.getsockname()[:2]
    return f"{scheme}://{f'[{host}]' if ':' in host else host}:{port}"


def _is_tcp(listener: socket.socket) -> bool:
    return listener.family in (socket.AF_INET, socket.AF_INET6)


def _check_exposure(host: str, settings: DaemonSettings, is_wyoming: bool) -> None:
    if is_loopback(host):
        return
    if is_wyoming and is_loopback(settings.wyoming_host):
        raise OptionError(
            f"Wyoming has no authentication; to offer it on {host}, give --wyoming-host"
        )
    if not is_wyoming and not settings.api_key:
        where = host or "every address"
        raise OptionError(f"listening on {where} needs --api-key or WAKEFUL_API_KEY")


def _tcp(host: str, port: int, resources: ExitStack) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family, backlog=_BACKLOG)
    except OSError as error:
        cause = str(error.strerror).partition(" (while")[0]
        raise ServerError(f"cannot listen on {host}:{port}: {cause}") from error
    return resources.enter_context(listener)


def _unix(path: Path, resources: ExitStack) -> socket.socket:
    if not HAS_UNIX_SOCKETS:
        raise OptionError("this system has no Unix sockets; use --port")
    listener = resources.enter_context(socket.socket(socket.AF_UNIX))
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        if path.exists() and stat.S_ISSOCK(path.stat().st_mode):
            with socket.socket(socket.AF_UNIX) as probe:
                probe.settimeout(_PROBE_SECONDS)
                try:
                    probe.connect(str(path))
                except ConnectionRefusedError:  # left by a daemon that was killed
                    path.unlink()
        listener.bind(str(path))
        path.chmod(0o600)  # nobody can connect until it listens
        listener.listen(_BACKLOG)
    except OSError as error:
        raise ServerError(f"cannot listen on {path}: {error.strerror or error}") from error
    resources.callback(_unlink, path)
    return listener


def _unlink(path: Path) -> None:
    with suppress(OSError):
        path.unlink()


def open_listeners(settings: DaemonSettings, resources: ExitStack) -> Listeners:
    http: list[socket.socket] = []
    wyoming: list[socket.socket] = []
    for name, listener in passed_sockets():
        if _is_tcp(listener):
            _check_exposure(listener.getsockname()[0], settings, is_wyoming=name == "wyoming")
        (wyoming if name == "wyoming" else http).append(listener)
    if not http:
        path = settings.socket
        if settings.port is not None:
            _check_exposure(settings.host, settings, is_wyoming=False)
            http.append(_tcp(settings.host, settings.port, resources))
        if path is None and HAS_UNIX_SOCKETS:
            folder = os.environ.get("XDG_RUNTIME_DIR") or cache_folder()
            path = str(Path(folder, f"wakeful-{http[0].getsockname()[1]}.sock"))
        if path:
            http.append(_unix(Path(path).expanduser(), resources))
    if settings.wyoming_port is not None and not wyoming:
        wyoming.append(_tcp(settings.wyoming_host, settings.wyoming_port, resources))
    return {"http": http, "wyoming": wyoming}
