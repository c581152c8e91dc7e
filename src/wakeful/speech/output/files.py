"""A transcript's file, which other runs may want at the same time, on a disk that may fail."""

import functools
import io
import os
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from itertools import count, takewhile
from pathlib import Path

from wakeful.errors import StorageError, warn
from wakeful.speech.output import provenance
from wakeful.speech.output.provenance import Fingerprint, Job
from wakeful.speech.output.writers import SubtitleStyle, make_writer
from wakeful.speech.results import Segment, TranscriptData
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
    """Where a file is kept when a transcript takes its name: talk.~1~.txt and so on."""
    return (with_ending(path.with_suffix(""), f".~{n}~{path.suffix}") for n in count(1))


def _partial_names(path: Path) -> Iterator[Path]:
    return (with_ending(path, f".{n}.partial" if n > 1 else ".partial") for n in count(1))


class FileOutput:
    """Grows as a .partial file of its own, which outlives any interruption, and is renamed.

    The text is held in memory too, so a file that fails or vanishes is written again later.
    No other file is replaced or removed unless `Job.may_replace` it, or it holds nothing else.
    """

    def __init__(self, path: Path, style: SubtitleStyle, job: Job, recording: str = "") -> None:
        self.path, self._job = path, job
        self._new_writer = functools.partial(make_writer, job.format, style, recording or path.stem)
        self._writer = self._new_writer()
        self._pieces: list[bytes] = []  # one for each segment, and then the ending
        self._is_ended = self._holds_lock = False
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
        if not self.partial or (self._is_ended and not any(self._pieces)):
            return 0
        return min(self._written, len(self._pieces) - self._is_ended)

    def add(self, segment: Segment) -> None:
        self._pieces.append(self._writer.add(segment).encode())
        with suppress(OSError):  # there may be room by the end, and if not it is reported then
            self._write()

    add_unlabelled = add

    def label(self, segments: Sequence[Segment]) -> None:
        """Put these in the place of the unlabelled text."""
        writer = self._new_writer()
        pieces = [writer.add(segment).encode() for segment in segments]
        self._writer, self._pieces, self._written = writer, pieces, 0
        with suppress(OSError):
            self._write()

    def finish(self, transcript: TranscriptData) -> None:
        self._end(transcript)
        try:
            self._write()  # which makes the folder, if that is new or has vanished
            with self._folder_locked():
                self._publish(self._close())
        except OSError as error:
            self._remove_if_empty()
            raise StorageError(f"cannot write {self.path}: {error.strerror}") from error

    def abandon(self, so_far: TranscriptData) -> None:
        """End early, leaving as much as can be written in the partial file."""
        if self._pieces and not self._is_ended:
            self._end(so_far)
            with suppress(OSError):
                self._write()  # which makes the folder, if that has vanished
                with self._folder_locked():
                    self._write_record(self._close(), is_whole=False)
        self._remove_if_empty()

    def _end(self, transcript: TranscriptData) -> None:
        self._pieces.append(self._writer.finish(transcript).encode())
        self._is_ended = True

    def _write(self) -> tuple[Path, io.FileIO]:
        """Bring the partial file up to date. It never ends within a piece."""
        partial, file = self._open()
        if not self._written:
            file.truncate(file.seek(0))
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

    def _write_record(self, path: Path, is_whole: bool) -> None:
        written = b"".join(self._pieces[: self._written])
        provenance.write_record(path, self._job.record(written, is_whole))

    def _open(self) -> tuple[Path, io.FileIO]:
        if self.partial and self._file:
            with suppress(OSError):
                if os.path.samestat(self.partial.stat(), os.fstat(self._file.fileno())):
                    return self.partial, self._file
            self._file.close()
        self.partial, self._file, self._written = None, None, 0
        self.path.parent.mkdir(parents=True, exist_ok=True)
        names, opener = _partial_names(self.path), file_system.opener_to_replace(self.path)
        with self._folder_locked():
            while self._file is None:
                with suppress(FileExistsError):  # another run's, whether it is over or not
                    self._file = io.FileIO(partial := next(names), "x", opener=opener)
            self.partial = partial
            with suppress(OSError):  # the text matters more, and `_publish` insists
                self._write_record(partial, is_whole=False)
        return partial, self._file

    @contextmanager
    def _folder_locked(self) -> Iterator[None]:
        """A file and its sidecar change names in two steps, and no other run may come between."""
        held, self._holds_lock = self._holds_lock, True
        try:
            with nullcontext() if held else file_system.locked(self.path.parent):
                yield
        finally:
            self._holds_lock = held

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
        self._write_record(partial, is_whole=True)
        file_system.copy_permissions(self.path, partial)
        self._make_way()
        provenance.move(partial, self.path)
        self.partial, self.is_published = None, True
        # A run that is still writing one of these will make it again. One that was killed has not
        # recorded what it wrote, but that is the start of this text.
        for other in takewhile(lambda p: p == partial or p.exists(), _partial_names(self.path)):
            if self._job.may_replace(other) or self._shared_bytes(other) is not None:
                with suppress(OSError):
                    provenance.remove(other)

    def _make_way(self) -> None:
        """Move aside what has the transcript's name, unless replacing it would lose nothing."""
        path, job = self.path, self._job
        if not os.path.lexists(path) or path.is_dir() or job.may_replace(path):
            return
        if self._shared_bytes(path) in (0, sum(map(len, self._pieces))):
            return
        names = displaced_names(path)
        target = next(name for name in names if not os.path.lexists(name) or job.may_replace(name))
        reason = _why_kept(path, job)
        provenance.move(path, target)
        warn(f"the earlier {path} {reason}, and is kept as {target}")

    def _shared_bytes(self, path: Path) -> int | None:
        """A file's size, if it holds only a start of this text and is no other recording's."""
        text = b"".join(self._pieces)
        with suppress(OSError):
            if path.is_file() and not (
                path.is_symlink() or self._job.is_of_another_recording(path)
            ):
                with path.open("rb") as file:
                    held = file.read(len(text) + 1)
                return len(held) if text.startswith(held) else None
        return None


def save_transcript(data: TranscriptData, path: Path, format: str, style: SubtitleStyle) -> None:
    """A transcript does not know its recording, so all that are saved count as one job's."""
    output = FileOutput(path, style, Job(Fingerprint(None, "saved"), format, {}))
    for segment in data.segments:
        output.add(segment)
    output.finish(data)


def _why_kept(path: Path, job: Job) -> str:
    if job.is_of_another_recording(path):
        return "was of another recording"
    record = provenance.read_record(path)
    if record is None or record.job is None:
        return "has no record of what was written to it"
    if not record.describes(path):
        return "has been edited"
    return "was made for another track, range, task, model or format, or for other speaker labels"
