"""A transcript's file, which other runs may want at the same time, on a disk that may fail."""

import io
import os
import zlib
from collections.abc import Iterator
from contextlib import suppress
from itertools import count, takewhile
from pathlib import Path

from wakeful.cli import provenance
from wakeful.cli.provenance import Fingerprint
from wakeful.errors import StorageError, warn
from wakeful.speech.output.writers import SubtitleStyle, make_writer
from wakeful.speech.transcript import Segment, Transcript
from wakeful.system import file_system

_MAX_NAME_BYTES = 255


def with_ending(stem: Path, ending: str) -> Path:
    """If the name would be too long, the stem's end is replaced by a checksum of it."""
    name = os.fsencode(stem.name)
    if len(name) + len(ending) <= _MAX_NAME_BYTES:
        return stem.with_name(stem.name + ending)
    ending = f"~{zlib.crc32(name):08x}{ending}"
    return stem.with_name(name[: _MAX_NAME_BYTES - len(ending)].decode(errors="ignore") + ending)


def displaced_names(path: Path) -> Iterator[Path]:
    """Where a transcript goes when another recording's takes its name: talk.~1~.txt and so on."""
    return (with_ending(path.with_suffix(""), f".~{n}~{path.suffix}") for n in count(1))


def _partial_names(path: Path) -> Iterator[Path]:
    return (with_ending(path, f".{n}.partial" if n > 1 else ".partial") for n in count(1))


class FileOutput:
    """Grows as a .partial file of its own, which outlives any interruption, and is renamed.

    The text is held in memory too, so a file that fails or vanishes is written again later.
    """

    def __init__(self, path: Path, style: SubtitleStyle, source: Fingerprint) -> None:
        self.path, self._source = path, source
        self._writer = make_writer(path.suffix[1:], style)
        self._pieces: list[bytes] = []  # one for each segment, and then the ending
        self._is_ended = False
        self._file: io.FileIO | None = None
        self._written = 0  # pieces
        self.partial: Path | None = None  # while there is one
        self.is_published = False

    @property
    def text(self) -> str:
        return b"".join(self._pieces).decode()

    @property
    def kept_segments(self) -> int:
        """How many are in the partial file."""
        return min(self._written, len(self._pieces) - self._is_ended) if self.partial else 0

    def add(self, segment: Segment) -> None:
        self._pieces.append(self._writer.add(segment).encode())
        with suppress(OSError):  # there may be room by the end, and if not it is reported then
            self._write()

    def finish(self, transcript: Transcript) -> None:
        self._end(transcript)
        try:
            self._write()  # which makes the folder, if that is new or has vanished
            with file_system.locked(self.path.parent):
                self._publish(self._close())
        except OSError as error:
            self._remove_if_empty()
            raise StorageError(f"cannot write {self.path}: {error.strerror}") from error

    def abandon(self, so_far: Transcript) -> None:
        """End early, leaving as much as can be written in the partial file."""
        if self._pieces and not self._is_ended:
            self._end(so_far)
            with suppress(OSError):
                self._close()
        self._remove_if_empty()

    def _end(self, transcript: Transcript) -> None:
        self._pieces.append(self._writer.finish(transcript).encode())
        self._is_ended = True

    def _write(self) -> tuple[Path, io.FileIO]:
        """Bring the partial file up to date. It never ends within a piece."""
        partial, file = self._open()
        while self._written < len(self._pieces):
            start, rest = file.tell(), self._pieces[self._written]
            try:
                while rest:
                    rest = rest[file.write(rest) :]
                self._written += 1
            except BaseException:
                file.truncate(file.seek(start))
                raise
        return partial, file

    def _open(self) -> tuple[Path, io.FileIO]:
        if self.partial and self._file:
            with suppress(OSError):
                if os.path.samestat(self.partial.stat(), os.fstat(self._file.fileno())):
                    return self.partial, self._file
            self._file.close()
        self.partial, self._file, self._written = None, None, 0
        self.path.parent.mkdir(parents=True, exist_ok=True)
        names = _partial_names(self.path)
        while self._file is None:
            with suppress(FileExistsError):  # another run's, whether it is over or not
                self._file = io.FileIO(partial := next(names), "x")
        self.partial = partial
        with suppress(OSError):  # the text matters more, and `_publish` insists
            provenance.write_note(partial, self._source.note)
        return partial, self._file

    def _close(self) -> Path:
        partial, file = self._write()
        self._file = None
        try:
            with file:
                os.fsync(file.fileno())
        except OSError:  # a network's disk may say only now that it is full
            self._written = 0
            raise
        return partial

    def _remove_if_empty(self) -> None:
        if self._file:
            self._file.close()
            self._file = None
        if self.partial and not self.kept_segments:
            with suppress(OSError):
                provenance.remove(self.partial)
            self.partial = None

    def _publish(self, partial: Path) -> None:
        provenance.write_note(partial, self._source.note)
        self._make_way()
        provenance.move(partial, self.path)
        self.partial, self.is_published = None, True
        # A run that is still writing one of these will make it again.
        for other in takewhile(lambda p: p == partial or p.exists(), _partial_names(self.path)):
            if self._source.matches(provenance.read_note(other)):
                with suppress(OSError):
                    provenance.remove(other)

    def _make_way(self) -> None:
        """Move aside a transcript that is not known to be of this recording."""
        path = self.path
        if not path.is_file() or self._source.matches(note := provenance.read_note(path)):
            return
        if note is None and path.read_bytes() == b"".join(self._pieces):
            return
        target = next(name for name in displaced_names(path) if not os.path.lexists(name))
        provenance.move(path, target)
        origin = "has no record of its recording" if note is None else "was of another recording"
        warn(f"the earlier {path} {origin}, and is kept as {target}")
