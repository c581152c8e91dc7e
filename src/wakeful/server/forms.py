"""A multipart form that holds a recording: its fields in memory, and its file on disk."""

from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from typing import BinaryIO, cast

from python_multipart.exceptions import FormParserError
from python_multipart.multipart import MultipartParser, parse_options_header

from wakeful.client import wire
from wakeful.server import limits
from wakeful.server.exchange import Exchange
from wakeful.server.refusals import RefusalError, invalid
from wakeful.server.spool import Spool, spooled
from wakeful.server.validation import parse_boolean

_MAX_HEADER_BYTES = 8 << 10  # of one part


def _malformed(message: str) -> RefusalError:
    return RefusalError(400, "invalid_request", message)


class Form:
    """Starlette's own has one limit for every field, and parses on the event loop."""

    def __init__(self, spool: Spool, field_limits: Mapping[str, int]) -> None:
        self._spool, self._field_limits = spool, field_limits
        self.fields: dict[str, list[str]] = {}
        self.held_bytes = 0  # all but the file
        self.has_file = self.is_whole = False
        self._parts = 0
        self._begin_part()

    @property
    def file(self) -> BinaryIO:
        return cast(BinaryIO, self._spool)

    def text(self, name: str) -> str:
        return "".join(self.texts(name)[-1:])

    def boolean(self, name: str, default: bool = False) -> bool:
        return parse_boolean(name, self.text(name), default)

    def texts(self, name: str) -> list[str]:
        return self.fields.get(name, []) + self.fields.get(f"{name}[]", [])

    def parser(self, boundary: bytes) -> MultipartParser:
        return MultipartParser(
            boundary,
            {
                "on_part_begin": self._begin_part,
                "on_header_field": self._add_header_name,
                "on_header_value": self._add_header_value,
                "on_header_end": self._end_header,
                "on_headers_finished": self._begin_data,
                "on_part_data": self._add_data,
                "on_part_end": self._end_part,
                "on_end": self._end,
            },
        )

    def _begin_part(self) -> None:
        self._header_name = self._header_value = self._disposition = b""
        self._header_bytes = 0
        self._name, self._is_file, self._data = "", False, bytearray()

    def _count_header(self, size: int) -> None:
        self.held_bytes += size
        self._header_bytes += size
        if self._header_bytes > _MAX_HEADER_BYTES:
            raise _malformed(f"a part's headers are over {_MAX_HEADER_BYTES >> 10} KiB")

    def _add_header_name(self, data: bytes, start: int, end: int) -> None:
        self._count_header(end - start)
        self._header_name += data[start:end]

    def _add_header_value(self, data: bytes, start: int, end: int) -> None:
        self._count_header(end - start)
        self._header_value += data[start:end]

    def _end_header(self) -> None:
        if self._header_name.lower() == b"content-disposition":
            self._disposition = self._header_value
        self._header_name = self._header_value = b""

    def _begin_data(self) -> None:
        _, parameters = parse_options_header(self._disposition)
        if b"name" not in parameters:
            raise _malformed("a part of the form has no name")
        self._name = parameters[b"name"].decode(errors="replace")
        self._is_file = b"filename" in parameters
        if not self._is_file:
            self._parts += 1
            if self._parts > limits.FORM_FIELDS:
                raise _malformed(f"the form has over {limits.FORM_FIELDS:,} fields")
        elif self.has_file or self._name != "file":
            raise invalid("file", "the form may have one file, as the part `file`")
        else:
            self.has_file = True
            self._spool.name = wire.upload_name(parameters[b"filename"].decode(errors="replace"))

    def _add_data(self, data: bytes, start: int, end: int) -> None:
        if self._is_file:
            self._spool.write(data[start:end])
            return
        limit = self._field_limits.get(self._name, limits.FIELD_BYTES)
        if len(self._data) + end - start > limit:
            raise _malformed(f"the field {self._name[:100]!r} is over {limit >> 10:,} KiB")
        self._data += data[start:end]
        self.held_bytes += end - start

    def _end_part(self) -> None:
        if not self._is_file:
            self.fields.setdefault(self._name, []).append(self._data.decode())
            self._data = bytearray()

    def _end(self) -> None:
        self.is_whole = True


@asynccontextmanager
async def read_form(exchange: Exchange, **field_limits: int) -> AsyncIterator[Form]:
    """Read the form. A field that is not named here may have `limits.FIELD_BYTES`."""
    kind, parameters = parse_options_header(exchange.request.headers.get("content-type"))
    if kind != b"multipart/form-data" or not parameters.get(b"boundary"):
        raise invalid(None, "the body must be multipart/form-data, with a boundary")
    with spooled(exchange.daemon.workers) as spool:
        form = Form(spool, field_limits)
        try:
            parser = form.parser(parameters[b"boundary"])
            async for chunk in exchange.request.stream():
                await exchange.daemon.workers.run_sized(len(chunk), parser.write, chunk)
                exchange.hold(form.held_bytes)
        except FormParserError:
            raise _malformed("the multipart body is malformed") from None
        except UnicodeDecodeError:
            raise _malformed("a field of the form is not UTF-8") from None
        if not form.is_whole:
            raise _malformed("the multipart body ends before its last boundary")
        if not form.has_file:
            raise invalid("file", "the audio must be uploaded as the multipart part `file`")
        spool.seek(0)
        yield form
