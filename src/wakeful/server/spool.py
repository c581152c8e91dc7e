"""What clients send, kept on disk once it is large. No file has a name, so none is left behind."""

import asyncio
import struct
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from tempfile import SpooledTemporaryFile

from wakeful.client import wire
from wakeful.server import limits
from wakeful.server.workers import Workers

_HEADER = struct.Struct("<I")  # a message's length


class Spool(SpooledTemporaryFile[bytes]):
    name = wire.upload_name("")  # for the decoder, which reads its suffix and quotes it in errors

    def __init__(self) -> None:
        super().__init__(limits.SMALL_REQUEST_BYTES)


@contextmanager
def spooled(workers: Workers) -> Iterator[Spool]:
    spool = Spool()
    try:
        yield spool
    finally:
        workers.run(_discard, spool)  # a large file takes a while to free


def _discard(spool: Spool) -> None:
    with suppress(OSError):  # a full disk refuses the last of what nobody will read
        spool.close()


class MessageQueue:
    """Messages in a spool that is used as a ring. One task may put, and one may get."""

    def __init__(self, spool: Spool, workers: Workers) -> None:
        self._spool, self._workers = spool, workers
        self._changed = asyncio.Condition()  # its lock also guards the spool's position
        self._read_at = self._write_at = 0
        self.size = 0

    async def put(self, message: bytes) -> None:
        """Add a message, after waiting for room if the ring is full."""
        size = _HEADER.size + len(message)
        async with self._changed:
            await self._changed.wait_for(
                lambda: not self.size or self.size + size <= limits.BACKLOG_BYTES
            )
            await self._workers.run_sized(size, self._write, message)
            self.size += size
            self._changed.notify_all()

    async def get(self) -> bytes:
        async with self._changed:
            await self._changed.wait_for(lambda: self.size)
            self._spool.seek(self._read_at)
            (length,) = _HEADER.unpack(self._spool.read(_HEADER.size))
            message = await self._workers.run_sized(length, self._spool.read, length)
            self._read_at = self._next_position()
            self.size -= _HEADER.size + length
            if not self.size:
                self._read_at = self._write_at = 0
                await self._workers.run_sized(self._spool.seek(0, 2), self._spool.truncate, 0)
            self._changed.notify_all()
        return message

    def _write(self, message: bytes) -> None:
        self._spool.seek(self._write_at)
        self._spool.write(_HEADER.pack(len(message)))
        self._spool.write(message)
        self._write_at = self._next_position()

    def _next_position(self) -> int:
        """No message is split: the one that crosses the ring's end is the last before its start."""
        position = self._spool.tell()
        return position if position < limits.BACKLOG_BYTES else 0
