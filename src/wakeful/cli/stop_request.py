"""Ctrl-C during `listen`: the first ends the input, and a second ends the process."""

from collections.abc import Callable

from wakeful.cli.interrupts import exit_interrupted, tell_now


class StopRequest:
    """It raises nothing, so no event is lost half way to the screen."""

    def __init__(self) -> None:
        self.is_made = False
        self.is_listening = False  # until then there is nothing to lose
        self._callbacks: list[Callable[[], None]] = []

    def on_request(self, callback: Callable[[], None]) -> None:
        """`callback` may run in a signal handler, so it takes no lock; and it may run twice."""
        self._callbacks.append(callback)
        if self.is_made:
            callback()

    def handle_interrupt(self) -> None:
        if self.is_made or not self.is_listening:
            exit_interrupted()
        self.is_made = True
        tell_now("finishing what has been heard; Ctrl-C again stops at once")
        for callback in self._callbacks:
            callback()
