"""A multipart form that holds a recording: its fields in memory, and its file on disk."""

from collections import Counter
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import BinaryIO, cast

from python_multipart.exceptions import FormParserError
from python_multipart.multipart import parse_options_header
from starlette.datastructures import UploadFile
from starlette.formparsers import MultiPartException, MultiPartParser

from wakeful.client import wire
from wakeful.server import limits
from wakeful.server.exchange import Exchange
from wakeful.server.refusals import RefusalError, invalid
from wakeful.server.spool import Spool, spooled
from wakeful.server.validation import parse_boolean
from wakeful.server.workers import Workers


@dataclass
class Form:
    file: BinaryIO
    fields: dict[str, list[str]]

    @property
    def size(self) -> int:
        """The characters of all its fields."""
        return sum(len(text) for texts in self.fields.values() for text in texts)

    def text(self, name: str) -> str:
        return "".join(self.texts(name)[-1:])

    def boolean(self, name: str, default: bool = False) -> bool:
        return parse_boolean(name, self.text(name), default)

    def texts(self, name: str) -> list[str]:
        return self.fields.get(name, []) + self.fields.get(f"{name}[]", [])

    def take(self, name: str) -> list[str]:
        """As `texts`, but the form holds them no longer."""
        return self.fields.pop(name, []) + self.fields.pop(f"{name}[]", [])


def _malformed(cause: str) -> RefusalError:
    return RefusalError(400, "invalid_request", f"the form is malformed: {cause}")


class _SpooledUpload(UploadFile):
    """Writes on the daemon's threads. Starlette would start a pool of its own, which is slow."""

    def __init__(self, file: BinaryIO, workers: Workers) -> None:
        super().__init__(file)
        self._workers = workers

    async def write(self, data: bytes) -> None:
        await self._workers.run_sized(len(data), self.file.write, data)


class _FormParser(MultiPartParser):
    """Adds a limit for each field, a count of the bytes in memory, and our spool for the file."""

    def __init__(self, exchange: Exchange, spool: Spool, field_limits: Mapping[str, int]) -> None:
        request = exchange.request
        super().__init__(request.headers, request.stream(), max_fields=limits.FORM_FIELDS)
        self.max_part_size = limits.UPLOAD_BYTES  # `on_part_data` has the real limits
        self._exchange, self._spool, self._field_limits = exchange, spool, field_limits
        self._form = Form(cast(BinaryIO, spool), {})
        self._held_bytes = 0
        self._large_bytes = Counter[str]()  # of the fields that have limits of their own
        self._has_file = self._is_whole = False

    async def read(self) -> Form:
        try:
            await self.parse()
        except (MultiPartException, FormParserError) as error:
            raise _malformed(str(error.__cause__ or error)) from None
        except UnicodeDecodeError:
            raise _malformed("a field is not UTF-8") from None
        if not self._is_whole:
            raise _malformed("it ends before its last boundary")
        if not self._has_file:
            raise invalid("file", "the audio must be uploaded as the multipart part `file`")
        self._spool.seek(0)
        return self._form

    def on_headers_finished(self) -> None:
        super().on_headers_finished()
        part = self._current_part
        self._hold(len(part.field_name))
        if upload := part.file:
            if self._has_file or part.field_name != "file":
                raise invalid("file", "the form may have one file, as the part `file`")
            upload.file.close()
            part.file = _SpooledUpload(self._form.file, self._exchange.daemon.workers)
            self._has_file = True
            self._spool.name = wire.upload_name(upload.filename or "")

    def on_part_data(self, data: bytes, start: int, end: int) -> None:
        if not (part := self._current_part).file:
            size, limit = len(part.data) + end - start, limits.FIELD_BYTES
            if (name := part.field_name.removesuffix("[]")) in self._field_limits:
                self._large_bytes[name] += end - start
                size, limit = self._large_bytes[name], self._field_limits[name]
            if size > limit:
                raise _malformed(f"the field {part.field_name!r:.100} is over {limit >> 10:,} KiB")
            self._hold(end - start)
        super().on_part_data(data, start, end)

    def on_part_end(self) -> None:
        if not (part := self._current_part).file:  # Starlette would read bad UTF-8 as Latin-1
            self._form.fields.setdefault(part.field_name, []).append(part.data.decode())

    def on_end(self) -> None:
        self._is_whole = True

    def _hold(self, size: int) -> None:
        self._held_bytes += size
        self._exchange.hold(self._held_bytes)


@asynccontextmanager
async def read_form(exchange: Exchange, **field_limits: int) -> AsyncIterator[Form]:
    """Read the form. A limit here is on all of a field's values together. Any other value may have
    `limits.FIELD_BYTES`."""
    kind, parameters = parse_options_header(exchange.request.headers.get("content-type"))
    if kind != b"multipart/form-data" or not parameters.get(b"boundary"):
        raise invalid(None, "the body must be multipart/form-data, with a boundary")
    with spooled(exchange.daemon.workers) as spool:
        yield await _FormParser(exchange, spool, field_limits).read()
