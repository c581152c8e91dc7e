"""Where a transcript goes as it grows."""

import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from wakeful.errors import StorageError
from wakeful.speech.output.writers import SubtitleStyle, make_writer
from wakeful.speech.transcript import Segment, Transcript

_TERMINAL_COMMANDS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def without_terminal_commands(text: str) -> str:
    return _TERMINAL_COMMANDS.sub("", text) if sys.stdout.isatty() else text


def print_text(text: str) -> None:
    """Print as UTF-8 whatever the locale, except to a terminal, which gets what it can show."""
    try:
        if sys.stdout.isatty():
            encoding = sys.stdout.encoding
            sys.stdout.write(text.encode(encoding, "replace").decode(encoding))
        else:
            sys.stdout.buffer.write(text.encode(errors="replace"))
        sys.stdout.flush()
    except BrokenPipeError:
        raise
    except OSError as error:
        raise StorageError(f"cannot write to standard output: {error.strerror}") from error


class StandardOutput:
    def __init__(self, format: str, style: SubtitleStyle) -> None:
        self._writer = make_writer(format, style)

    def add(self, segment: Segment) -> None:
        print_text(self._writer.add(segment))

    def finish(self, transcript: Transcript) -> None:
        print_text(self._writer.finish(transcript))

    def abandon(self, so_far: Transcript) -> None:
        if so_far.segments:
            with suppress(StorageError):
                self.finish(so_far)


class FileOutput:
    """Grows as NAME.partial, which outlives any interruption, and is renamed once whole."""

    def __init__(self, path: Path, style: SubtitleStyle) -> None:
        self._path = path
        self._partial = path.with_name(f"{path.name}.partial")
        self._writer = make_writer(path.suffix[1:], style)
        self._file: BinaryIO | None = None

    @contextmanager
    def _writing(self) -> Iterator[BinaryIO]:
        try:
            if self._file is None:
                self._path.parent.mkdir(parents=True, exist_ok=True)
                self._file = self._partial.open("wb")
            yield self._file
        except OSError as error:
            raise StorageError(f"cannot write {self._path}: {error.strerror}") from error

    def add(self, segment: Segment) -> None:
        with self._writing() as file:
            file.write(self._writer.add(segment).encode())
            file.flush()

    def _close(self, transcript: Transcript) -> None:
        with self._writing() as file, file:
            file.write(self._writer.finish(transcript).encode())
            file.flush()
            os.fsync(file.fileno())

    def finish(self, transcript: Transcript) -> None:
        self._close(transcript)
        with self._writing():
            self._partial.replace(self._path)

    def abandon(self, so_far: Transcript) -> Path | None:
        """End early, and return the file that keeps what was finished, if there is one."""
        if self._file is None:
            return None
        if not self._file.closed:
            with suppress(StorageError):
                self._close(so_far)
        return self._partial if self._partial.exists() else None
