"""A path or a file object, as the only bytes that FFmpeg gets to see."""

import io
import os
import re
import shutil
import tempfile
from collections.abc import Generator
from contextlib import ExitStack
from pathlib import Path
from typing import BinaryIO

from wakeful.audio.signatures import HEAD_BYTES, needs_seeking
from wakeful.errors import AudioError


class ByteSource:
    """Reads a file from where it stands, and keeps its errors out of FFmpeg's callbacks.

    PyAV prints and drops some exceptions raised there, Ctrl-C among them. So a failed read
    looks like the end of the file, and `raise_failure` raises the cause once FFmpeg has returned.
    """

    def __init__(self, source: str | os.PathLike[str] | BinaryIO, resources: ExitStack) -> None:
        self.name = _display_name(source)
        self.size: int | None = None  # a pipe's is known only at its end
        self._failure: BaseException | None = None
        try:
            self._file = self._open(source, resources)
            self.seekable = bool(getattr(self._file, "seekable", bool)())
            self._start = self._file.tell() if self.seekable else 0
            self.head = self._read_head()
            if self.seekable:
                self._measure()
            elif needs_seeking(self.head):
                self._spool(resources)
        except (OSError, ValueError) as error:
            raise self.error(_reason(error, source)) from error
        # A plain function can be interrupted on entry, before its `try`; a generator resumes
        # inside it.
        reader = self._reader()
        next(reader)
        resources.callback(reader.close)
        self.read = reader.send

    def error(self, cause: str) -> AudioError:
        return AudioError(f"cannot read {self.name}: {cause}")

    def raise_failure(self) -> None:
        if isinstance(self._failure, Exception):
            raise self.error(_reason(self._failure)) from self._failure
        if self._failure is not None:
            raise self._failure

    def seek(self, offset: int, whence: int) -> int:
        """The new position, or -1 where a damaged index points outside the file."""
        try:
            self._file.seek(offset + self._start if whence == os.SEEK_SET else offset, whence)
            return self.tell()
        except (OSError, ValueError, OverflowError):
            return -1
        except BaseException as error:
            self._failure = error
            return -1

    def tell(self) -> int:
        return self._file.tell() - self._start

    def _open(self, source: str | os.PathLike[str] | BinaryIO, resources: ExitStack) -> BinaryIO:
        if isinstance(source, str | os.PathLike):
            path = Path(os.fsdecode(source))
            if path.is_dir():
                raise self.error("it is a folder")
            return resources.enter_context(path.open("rb"))
        if not hasattr(source, "read"):
            fix = "; wrap it in io.BytesIO" if isinstance(source, bytes | bytearray) else ""
            raise AudioError(
                "audio must be a path, a binary file or a NumPy array, "
                f"not {type(source).__name__}{fix}"
            )
        if isinstance(source, io.TextIOBase) or isinstance(source.read(0), str):
            raise self.error("it is open in text mode; open it with 'rb'")
        return source

    def _read_some(self, size: int) -> bytes:
        data: bytes | None = self._file.read(size)
        if data is None:
            raise OSError("it is in non-blocking mode")
        return bytes(data)

    def _read_head(self) -> bytes:
        head = b""
        while len(head) < HEAD_BYTES and (more := self._read_some(HEAD_BYTES - len(head))):
            head += more
        if not head:
            at_end = "it is positioned at its end; rewind it with seek(0)"
            raise self.error(at_end if self._start else "it is empty")
        return head

    def _measure(self) -> None:
        self._file.seek(0, os.SEEK_END)
        self.size = self.tell()
        self._file.seek(self._start)

    def _spool(self, resources: ExitStack) -> None:
        try:
            copy = resources.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
            copy.write(self.head)
            shutil.copyfileobj(self._file, copy)
            copy.flush()
        except OSError as error:
            raise self.error(
                f"its format needs seeking, and copying it to a temporary file failed: "
                f"{_reason(error)}"
            ) from error
        self._file, self.seekable = copy, True
        self._measure()

    def _reader(self) -> Generator[bytes, int, None]:
        """Is sent a size and yields at most that many bytes."""
        unread = b"" if self.seekable else self.head
        total = 0
        try:
            size = yield b""
            while True:
                data, unread = unread[:size] or self._read_some(size), unread[size:]
                total += len(data)
                if not data and not self.seekable:
                    self.size = total
                size = yield data
        except GeneratorExit:
            raise
        except BaseException as error:
            self._failure = error
        while True:
            yield b""


def _display_name(source: object) -> str:
    name = source if isinstance(source, str | os.PathLike) else getattr(source, "name", None)
    if not isinstance(name, str | os.PathLike):
        return "<stream>"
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
