"""The record that each transcript carries, so that its name alone is never trusted.

A record says which recording the file was made from, for which job, and what was written. Format 2
is JSON. Format 1 is the recording's digest and stamp with a space between, and says no more.
"""

import hashlib
import json
import os
import stat
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path

import xxhash

from wakeful.system import file_system

_VERSION = 2
_ATTRIBUTE = "user.wakeful.source"
_SIDECARS = ".wakeful-sources"  # a folder, used only where files cannot have extended attributes


@dataclass(frozen=True)
class Record:
    source_digest: str
    source_stamp: str  # the recording's inode, size and times
    job: str | None = None  # a digest of the settings; None in format 1
    text_digest: str | None = None  # of the bytes that were written; None in format 1
    is_whole: bool = True
    inode: int | None = None  # of the transcript, in a sidecar

    def describes(self, path: Path) -> bool:
        """Whether the file holds, byte for byte, what was written."""
        return self.text_digest is not None and self.text_digest == _digest_of(path)


class Fingerprint:
    """A recording's content, as it was when the run began. With no path it matches no other, as
    befits a pipe, unless it is given a `digest`."""

    def __init__(self, path: str | None, digest: str | None = None) -> None:
        self._path = path
        self._fallback = digest or os.urandom(16).hex()
        self.stamp = self._current_stamp()

    def matches(self, record: Record) -> bool:
        """A file that has not been touched since the record was made is not read again."""
        return record.source_stamp == self.stamp or record.source_digest == self.digest

    def _current_stamp(self) -> str | None:
        with suppress(OSError, ValueError):
            if self._path and stat.S_ISREG((found := Path(self._path).stat()).st_mode):
                changed = file_system.change_time_ns(Path(self._path))
                facts = found.st_ino, found.st_size, found.st_mtime_ns, changed
                return ":".join(map(str, (found.st_dev, *facts)))
        return None

    @cached_property
    def digest(self) -> str:
        digest = _digest_of(Path(self._path)) if self._path and self.stamp else None
        return digest if digest and self._current_stamp() == self.stamp else self._fallback


class Job:
    """One transcript that is wanted: of a recording, in a format, with the settings that count."""

    def __init__(self, source: Fingerprint, format: str, settings: Mapping[str, object]) -> None:
        self.source, self.format = source, format
        described = json.dumps([format, settings], sort_keys=True)
        self._digest = xxhash.xxh3_64_hexdigest(described.encode())

    def record(self, written: bytes, is_whole: bool) -> Record:
        source, text_digest = self.source, xxhash.xxh3_128_hexdigest(written)
        return Record(source.digest, source.stamp or "-", self._digest, text_digest, is_whole)

    def may_replace(self, path: Path) -> bool:
        """Whether the file is ours, unchanged, and made for this job."""
        record = read_record(path)
        if record is None or record.job != self._digest or path.is_symlink():
            return False
        return self.source.matches(record) and record.describes(path)

    def is_done_by(self, path: Path) -> bool:
        """Whether the file was written whole for this job. It may have been corrected since, but
        not emptied. Format 1 names no job, and counts for any."""
        record = read_record(path)
        if record is None or not record.is_whole or record.job not in (self._digest, None):
            return False
        with suppress(OSError):
            is_emptied = record.job and not path.stat().st_size and not record.describes(path)
            return not is_emptied and self.source.matches(record)
        return False

    def is_of_another_recording(self, path: Path) -> bool:
        return (record := read_record(path)) is not None and not self.source.matches(record)


def read_record(path: Path) -> Record | None:
    """None for a file that has no record, such as another program's."""
    with suppress(OSError, ValueError, TypeError, AttributeError):
        if not stat.S_ISREG((status := path.stat()).st_mode):
            return None
        if (attribute := file_system.read_attribute(path, _ATTRIBUTE)) is not None:
            return _parsed(attribute.decode())
        record = _parsed(_sidecar(path).read_text("ascii"))
        # A sidecar stays behind when the user gives the name to another file.
        if record.inode in (None, status.st_ino) or record.describes(path):
            return record
    return None


def write_record(path: Path, record: Record) -> None:
    if not file_system.write_attribute(path, _ATTRIBUTE, _encoded(record)):
        _sidecar(path).parent.mkdir(exist_ok=True)
        _sidecar(path).write_bytes(_encoded(replace(record, inode=path.stat().st_ino)))


def move(path: Path, target: Path) -> None:
    """Rename a file within its folder, with its record."""
    _sidecar(target).unlink(missing_ok=True)
    path.replace(target)
    with suppress(FileNotFoundError):
        _sidecar(path).replace(_sidecar(target))


def remove(path: Path) -> None:
    _sidecar(path).unlink(missing_ok=True)  # first, since another run may take a free name at once
    path.unlink(missing_ok=True)


def _parsed(text: str) -> Record:
    if not text.startswith("{"):
        digest, stamp = text.split(" ")
        return Record(digest, stamp)
    fields = json.loads(text)
    if fields.pop("version", None) != _VERSION:
        raise ValueError("the record is of a later release")
    return Record(**fields)


def _encoded(record: Record) -> bytes:
    return json.dumps({"version": _VERSION, **asdict(record)}, separators=(",", ":")).encode()


def _digest_of(path: Path) -> str | None:
    with suppress(OSError), path.open("rb") as file:
        return hashlib.file_digest(file, xxhash.xxh3_128).hexdigest()
    return None


def _sidecar(path: Path) -> Path:
    return path.parent / _SIDECARS / path.name
