"""The threads on which the event loop has its slow work done."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import islice
from typing import Any, TypeVar

from wakeful.runtime.precedence import Precedence, Rank
from wakeful.server import limits

T = TypeVar("T")

_MAX_ON_LOOP_BYTES = 16 << 10
_MAX_SIDE_BY_SIDE_BYTES = 1 << 20


class Workers:
    """Replies have threads of their own, so no number of them can hold up a transcription."""

    def __init__(self, queue_size: int, precedence: Precedence) -> None:
        self._loop, self._precedence = asyncio.get_running_loop(), precedence
        self._general = ThreadPoolExecutor(queue_size + 2 * limits.LIVE_SESSIONS)
        self._replies = ThreadPoolExecutor(queue_size)
        self._large = ThreadPoolExecutor(1)

    def run(self, work: Callable[..., T], *arguments: Any) -> asyncio.Future[T]:
        return self._loop.run_in_executor(self._general, work, *arguments)

    def run_reply(self, work: Callable[..., T], *arguments: Any) -> asyncio.Future[T]:
        return self._loop.run_in_executor(self._replies, work, *arguments)

    def run_last(self, work: Callable[..., T], *arguments: Any) -> asyncio.Future[T]:
        """Run work on a thread, after it has given way to commands and replies."""
        return self.run(self._give_way_then, work, *arguments)

    def run_large(self, work: Callable[..., T], *arguments: Any) -> asyncio.Future[T]:
        """As `run_last`, but one at a time, since each takes several times its size in memory."""
        return self._loop.run_in_executor(self._large, self._give_way_then, work, *arguments)

    async def run_sized(self, size: int, work: Callable[..., T], *arguments: Any) -> T:
        """Run work whose cost grows with `size` bytes: at once if that is small."""
        if size <= _MAX_ON_LOOP_BYTES:
            return work(*arguments)
        if size <= _MAX_SIDE_BY_SIDE_BYTES:
            return await self.run(work, *arguments)
        return await self.run_large(work, *arguments)

    async def pulled(self, items: Iterator[T]) -> AsyncIterator[T]:
        """Make each item on a thread, when it is asked for, so a slow reader slows the work."""
        while made := await self.run(lambda: list(islice(items, 1))):
            yield made[0]

    def from_threads(self, callback: Callable[[Any], None]) -> Callable[[Any], None]:
        """A function that any thread may call, to have `callback` called on the loop."""

        def call_on_loop(item: Any) -> None:
            with suppress(RuntimeError):  # the loop has ended
                self._loop.call_soon_threadsafe(callback, item)

        return call_on_loop

    def _give_way_then(self, work: Callable[..., T], *arguments: Any) -> T:
        self._precedence.give_way(Rank.BULK)
        return work(*arguments)
