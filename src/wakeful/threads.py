"""Threads that are stopped and joined before the interpreter exits.

Python ends a daemon thread that asks for the GIL during shutdown. If that thread is in C++, even
just to free a model, the process aborts. An ordinary thread that hangs in a driver, or reads a
stalled pipe, would hold the exit up for ever. So a worker is a daemon that is waited for briefly.
"""

import atexit
import threading
import time
from collections.abc import Callable

_EXIT_SECONDS = 2.0  # for all the workers together


def _do_nothing() -> None:
    pass


class Worker(threading.Thread):
    def __init__(
        self, name: str, work: Callable[[], object], stop: Callable[[], None] = _do_nothing
    ) -> None:
        """`stop` is called at exit, on another thread. It makes `work` end, and does not wait."""
        super().__init__(name=name, target=work, daemon=True)
        self.stop = stop

    def run(self) -> None:
        try:
            super().run()
        finally:
            self.stop = _do_nothing  # what it holds is freed while this thread can still be joined


@atexit.register
def _end_workers() -> None:
    workers = [thread for thread in threading.enumerate() if isinstance(thread, Worker)]
    for worker in workers:
        worker.stop()
    deadline = time.monotonic() + _EXIT_SECONDS
    for worker in workers:
        if worker.is_alive():  # one that is only starting cannot be joined
            worker.join(max(0.0, deadline - time.monotonic()))
