"""Terminals, pipes, sockets, and waiting in a way that Ctrl-C can end."""

import errno
import queue
import select
import socket
import sys
from contextlib import suppress
from typing import TypeVar

T = TypeVar("T")

HAS_UNIX_SOCKETS = hasattr(socket, "AF_UNIX")
END_OF_INPUT_KEY = "Ctrl-Z and Enter" if sys.platform == "win32" else "Ctrl-D"
# On Windows a signal is handled only once a wait has ended.
_WAIT_SECONDS = 0.25 if sys.platform == "win32" else None


def next_of(items: "queue.SimpleQueue[T]") -> T:
    while True:
        with suppress(queue.Empty):
            return items.get(timeout=_WAIT_SECONDS)


def is_readable_within(descriptor: int, seconds: float) -> bool:
    # Windows can select only sockets. There the writer gets the Ctrl-C too, and its end is ours.
    return sys.platform == "win32" or bool(select.select([descriptor], [], [], seconds)[0])


def is_closed_pipe(error: OSError) -> bool:
    is_windows_form = sys.platform == "win32" and error.errno == errno.EINVAL
    return is_windows_form or isinstance(error, BrokenPipeError)


def enable_escape_codes() -> bool:
    """Whether standard output is a terminal that now obeys them."""
    if not sys.stdout.isatty():
        return False
    if sys.platform == "win32":
        from wakeful.system import windows

        return windows.enable_escape_codes(sys.stdout.fileno())
    return True
