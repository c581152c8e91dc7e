"""Wyoming's events: a line of JSON that gives two lengths, then more JSON, then a payload.

The library's own reader takes any length that is declared, and takes bad JSON for the end.
"""

import asyncio
from collections.abc import AsyncIterator
from typing import Annotated

from msgspec import Meta, Struct

from wakeful.server import limits
from wakeful.server.parsing import parse_object
from wakeful.server.refusals import RefusalError
from wakeful.server.validation import JsonObject, validated
from wakeful.server.workers import Workers

_PIECE_BYTES = 16 << 10
_Length = Annotated[int, Meta(ge=0, description="a number of bytes")]


class EventHead(Struct):
    """An event whose payload has not been read yet."""

    type: str
    data: JsonObject = {}
    data_length: _Length = 0
    payload_length: _Length = 0


def _check_length(name: str, length: int, limit: int) -> None:
    if length > limit:
        raise RefusalError(413, "too_large", f"{name} is over {limit >> 10:,} KiB")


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
        head = validated(await workers.run_sized(len(line), parse_object, line), EventHead)
        _check_length("payload_length", head.payload_length, limits.WYOMING_EVENT_BYTES)
        _check_length("data_length", head.data_length, limits.WYOMING_DATA_BYTES)
        if data := await reader.readexactly(head.data_length):
            head.data |= await workers.run_sized(len(data), parse_object, data)
    except RefusalError as error:
        raise RefusalError(error.status, error.code, f"the event is malformed: {error}") from None
    return head


async def read_payload(reader: asyncio.StreamReader, head: EventHead) -> AsyncIterator[bytes]:
    """The payload, in pieces between which other clients get their turn."""
    for start in range(0, head.payload_length, _PIECE_BYTES):
        yield await reader.readexactly(min(_PIECE_BYTES, head.payload_length - start))
        await asyncio.sleep(0)
