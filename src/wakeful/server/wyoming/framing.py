"""Wyoming's events: a line of JSON that gives two lengths, then more JSON, then a payload.

The library's own reader takes any length that is declared, and takes bad JSON for the end.
"""

import asyncio
from collections.abc import AsyncIterator
from dataclasses import dataclass
from typing import Any

from wakeful.server import limits
from wakeful.server.parsing import parse_object
from wakeful.server.refusals import RefusalError, invalid, member
from wakeful.server.workers import Workers

_PIECE_BYTES = 16 << 10


@dataclass(frozen=True)
class EventHead:
    """An event whose payload has not been read yet."""

    type: str
    data: dict[str, Any]
    payload_length: int


def _length(header: dict[str, Any], name: str, limit: int) -> int:
    length = header.get(name) or 0
    if type(length) is not int or length < 0:
        raise invalid(name, f"{name} must be a number of bytes")
    if length > limit:
        raise RefusalError(413, "too_large", f"{name} is over {limit >> 10:,} KiB")
    return length


async def read_line(reader: asyncio.StreamReader) -> bytes:
    """The next event's line, which is empty if the client has no more. Cancelling loses nothing."""
    try:
        return await reader.readline()
    except ValueError:
        limit = limits.WYOMING_DATA_BYTES >> 10
        raise RefusalError(413, "too_large", f"an event's line is over {limit} KiB") from None


async def read_head(line: bytes, reader: asyncio.StreamReader, workers: Workers) -> EventHead:
    """The event that begins with that line."""
    try:
        header = await workers.run_sized(len(line), parse_object, line)
        kind, data = member(header, "type", str, is_required=True), member(header, "data", dict)
        payload_length = _length(header, "payload_length", limits.WYOMING_EVENT_BYTES)
        if length := _length(header, "data_length", limits.WYOMING_DATA_BYTES):
            data |= await workers.run_sized(length, parse_object, await reader.readexactly(length))
    except RefusalError as error:
        raise RefusalError(error.status, error.code, f"the event is malformed: {error}") from None
    return EventHead(kind, data, payload_length)


async def read_payload(reader: asyncio.StreamReader, head: EventHead) -> AsyncIterator[bytes]:
    """The payload, in pieces between which other clients get their turn."""
    for start in range(0, head.payload_length, _PIECE_BYTES):
        yield await reader.readexactly(min(_PIECE_BYTES, head.payload_length - start))
        await asyncio.sleep(0)
