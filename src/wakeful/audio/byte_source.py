"""A path, a file object or bytes in memory, as the only bytes that FFmpeg gets to see."""

import io
import os
import re
import shutil
import tempfile
from contextlib import ExitStack
from pathlib import Path
from typing import BinaryIO, TypeAlias

from wakeful.errors import AudioError

_PIPE_READ_BYTES = 1 << 15

# A media file: its path, an open file, or its contents.
Encoded: TypeAlias = str | os.PathLike[str] | BinaryIO | bytes | bytearray | memoryview


class ByteSource:
    """Reads a file by position, counted from where it stood. A pipe is read only forwards."""

    def __init__(self, source: Encoded, resources: ExitStack) -> None:
        self.name = _display_name(source)
        self.size: int | None = None  # a pipe's is known only at its end
        self._resources = resources
        self._held = bytearray()  # of a pipe: what has been read and not yet released
        self._held_from = self._released = 0
        try:
            self._file = self._open(source, resources)
            self.seekable = bool(getattr(self._file, "seekable", bool)())
            self._start = self._file.tell() if self.seekable else 0
            if self.seekable:
                self._measure()
        except (OSError, ValueError) as error:
            raise self.error(_reason(error, source)) from error

    def refuse_if_empty(self) -> None:
        if not self.read_at(0, 1):
            at_end = "it is positioned at its end; rewind it with seek(0)"
            raise self.error(at_end if self._start else "it is empty")

    def error(self, cause: str) -> AudioError:
        return AudioError(f"cannot read {self.name}: {cause}")

    def read_at(self, position: int, size: int, at_least: int | None = None) -> bytes:
        """`size` bytes, or fewer at the end. A pipe is waited for only until it has `at_least`."""
        try:
            if self.seekable:
                return self._read_file(position, size)
            self._fill(position + (size if at_least is None else at_least))
        except AudioError:
            raise
        except Exception as error:  # a caller's file object may raise anything
            raise self.error(_reason(error)) from error
        offset = position - self._held_from
        return bytes(self._held[offset : offset + size])

    def holds(self, position: int) -> bool:
        return position >= self._held_from

    def release(self, position: int) -> None:
        """Promise that nothing before `position` of a pipe will be read again."""
        self._released = max(self._released, position)

    def spool(self) -> None:
        """Make the rest of a pipe seekable, by copying it to a temporary file."""
        try:
            copy = self._resources.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
            copy.write(self._held)
            shutil.copyfileobj(self._file, copy)
            copy.flush()
        except (OSError, ValueError) as error:
            raise self.error(
                f"its format needs seeking, and copying it to a temporary file failed: "
                f"{_reason(error)}"
            ) from error
        self._file, self.seekable, self._start = copy, True, -self._held_from
        self._measure()

    def _open(self, source: Encoded, resources: ExitStack) -> BinaryIO:
        if isinstance(source, str | os.PathLike):
            path = Path(os.fsdecode(source))
            if path.is_dir():
                raise self.error("it is a folder")
            return resources.enter_context(path.open("rb"))
        if isinstance(source, bytes | bytearray | memoryview):
            return io.BytesIO(bytes(source))
        if not hasattr(source, "read"):
            raise AudioError(
                "audio must be a path, a binary file, bytes or a NumPy array, "
                f"not {type(source).__name__}"
            )
        if isinstance(source, io.TextIOBase) or isinstance(source.read(0), str):
            raise self.error("it is open in text mode; open it with 'rb'")
        return source

    def _read_some(self, size: int) -> bytes:
        data: bytes | None = self._file.read(size)
        if data is None:
            raise OSError("it is in non-blocking mode")
        return bytes(data)

    def _read_file(self, position: int, size: int) -> bytes:
        if position > (self.size or 0):  # a damaged index may point further than `seek` can go
            return b""
        self._file.seek(self._start + position)
        data = b""
        while len(data) < size and (more := self._read_some(size - len(data))):
            data += more
        self.size = max(self.size or 0, position + len(data))  # it may still be growing
        return data

    def _fill(self, until: int) -> None:
        while self.size is None and self._held_from + len(self._held) < until:
            dropped = min(self._released - self._held_from, len(self._held))
            del self._held[:dropped]
            self._held_from += dropped
            self._held += (more := self._read_some(_PIPE_READ_BYTES))
            if not more:
                self.size = self._held_from + len(self._held)

    def _measure(self) -> None:
        self._file.seek(0, os.SEEK_END)
        self.size = self._file.tell() - self._start


def _display_name(source: object) -> str:
    name = source if isinstance(source, str | os.PathLike) else getattr(source, "name", None)
    if not isinstance(name, str | os.PathLike):
        return "<bytes>" if isinstance(source, bytes | bytearray | memoryview) else "<stream>"
    text = os.fsdecode(name)
    return text if text and text.isprintable() else repr(text)


def _reason(error: Exception, source: object = None) -> str:
    if isinstance(error, io.UnsupportedOperation):
        return "it is not open for reading"
    if isinstance(error, FileNotFoundError):
        is_url = re.match(r"[a-z][a-z0-9+]+:/", str(source))
        return "no such file" + ("; URLs are not fetched, so download it first" if is_url else "")
    text = getattr(error, "strerror", None) or str(error) or type(error).__name__
    return " ".join(text.split())
