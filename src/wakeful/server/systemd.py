"""Socket activation and readiness, as sd_listen_fds(3) and sd_notify(3) describe them."""

import os
import socket
from contextlib import suppress

from wakeful.errors import ServerError

_FIRST_DESCRIPTOR = 3
_NOTIFY_SECONDS = 5


def passed_sockets() -> list[tuple[str, socket.socket]]:
    """The sockets from systemd, by FileDescriptorName. No child inherits them or the variables."""
    owner, count, names = (os.environ.pop(f"LISTEN_{n}", "") for n in ("PID", "FDS", "FDNAMES"))
    if owner != str(os.getpid()):
        return []
    try:
        found = [socket.socket(fileno=_FIRST_DESCRIPTOR + index) for index in range(int(count))]
    except (OSError, ValueError) as error:
        raise ServerError(f"LISTEN_FDS does not count this process's sockets: {error}") from error
    for listener in found:
        listener.set_inheritable(False)
    return list(zip([*names.split(":"), *[""] * len(found)], found, strict=False))


class Notifier:
    def __init__(self) -> None:
        address = os.environ.pop("NOTIFY_SOCKET", "")
        self._address = f"\0{address[1:]}" if address.startswith("@") else address

    def __call__(self, *assignments: str) -> None:
        if self._address:
            with suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as sender:
                sender.settimeout(_NOTIFY_SECONDS)
                sender.sendto("\n".join(assignments).encode(), self._address)
