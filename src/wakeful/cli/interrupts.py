"""Ctrl-C, where raising `KeyboardInterrupt` would do harm. SIGTERM and SIGHUP act the same."""

import os
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from wakeful.files import remove_unfinished_files
from wakeful.system.signals import heeded_terminations

INTERRUPTED = 130


def interrupt_on_termination() -> None:
    for number in heeded_terminations():
        signal.signal(number, signal.default_int_handler)


def die_on_termination() -> None:
    for number in heeded_terminations():
        signal.signal(number, signal.SIG_DFL)


@contextmanager
def handling_interrupts(handle: Callable[[], None]) -> Iterator[None]:
    """Call `handle` in place of raising. A signal that is being ignored stays so."""
    is_main = threading.current_thread() is threading.main_thread()
    numbers = [
        number
        for number in (signal.SIGINT, *heeded_terminations())
        if is_main and signal.getsignal(number) is signal.default_int_handler
    ]
    try:
        for number in numbers:
            signal.signal(number, lambda *_: handle())
        yield
    finally:
        for number in numbers:
            signal.signal(number, signal.default_int_handler)


def tell_now(message: str) -> None:
    """For a signal handler, which may have interrupted a write to `sys.stderr`."""
    with suppress(OSError):
        os.write(2, f"{message}\n".encode())


def exit_interrupted() -> None:
    """At once: a download's threads would keep an ordinary exit waiting. All output is flushed."""
    remove_unfinished_files()
    tell_now("interrupted")
    os._exit(INTERRUPTED)


@contextmanager
def importing() -> Iterator[None]:
    """Extension modules turn an interrupt into an `ImportError`, or print it and go on."""
    with handling_interrupts(exit_interrupted):
        yield
