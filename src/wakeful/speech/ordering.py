"""Lets jobs run at once, but pass each section that holds state in the order in which they began.

No lock is taken in Python, where Ctrl-C or a fork could leave it held.
"""

from collections.abc import Callable, Hashable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from queue import SimpleQueue
from typing import TypeAlias

InOrder: TypeAlias = Callable[[object, str], AbstractContextManager[None]]
"""Guards a named section of an object's. A job enters each section at most once."""

_END = object()


def alone(owner: object, name: str) -> AbstractContextManager[None]:
    """For work that runs beside no other."""
    return nullcontext()


class Ticket:
    """One job's place in the order. It hears only from the job just before."""

    def __init__(self, before: "Ticket | None") -> None:
        self._passed = SimpleQueue[Hashable]()
        self._news = before._passed if before else SimpleQueue[Hashable]()
        self._known: set[Hashable] = set() if before else {_END}

    def at(self, owner: object, name: str) -> AbstractContextManager[None]:
        return self._after((owner, name))

    def at_end(self) -> AbstractContextManager[None]:
        """Every job must pass this, even one that failed. It opens the sections that it skipped."""
        return self._after(_END)

    @contextmanager
    def _after(self, section: Hashable) -> Iterator[None]:
        while section not in self._known and _END not in self._known:
            self._known.add(self._news.get())
        try:
            yield
        finally:
            self._passed.put(section)
