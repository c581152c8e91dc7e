"""Which recording a transcript was made from, so that its name alone is never trusted."""

import hashlib
import os
import stat
from contextlib import suppress
from functools import cached_property
from pathlib import Path

import xxhash

from wakeful.system import file_system

_ATTRIBUTE = "user.wakeful.source"
_NOTES = ".wakeful-sources"  # a folder, used only where files cannot have extended attributes


class Fingerprint:
    """A recording's content, as it was when the run began. A pipe's matches no other."""

    def __init__(self, path: str | None) -> None:
        self._path = path
        self._unique = os.urandom(16).hex()
        self._stamp = self._current_stamp()

    @property
    def note(self) -> str:
        return f"{self._digest} {self._stamp or '-'}"

    def matches(self, note: str | None) -> bool:
        """A file that has not been touched since the note was made is not read again."""
        digest, _, stamp = (note or "").partition(" ")
        return note is not None and (stamp == self._stamp or digest == self._digest)

    def is_older_than(self, transcript: Path) -> bool:
        with suppress(OSError):
            if self._path and self._stamp:
                return Path(self._path).stat().st_mtime <= transcript.stat().st_mtime
        return False

    def _current_stamp(self) -> str | None:
        with suppress(OSError, ValueError):
            if self._path and stat.S_ISREG((found := Path(self._path).stat()).st_mode):
                changed = file_system.change_time_ns(Path(self._path))
                facts = found.st_ino, found.st_size, found.st_mtime_ns, changed
                return ":".join(map(str, (found.st_dev, *facts)))
        return None

    @cached_property
    def _digest(self) -> str:
        with suppress(OSError):
            if self._path and self._stamp:
                with Path(self._path).open("rb") as file:
                    digest = hashlib.file_digest(file, xxhash.xxh3_128)
                if self._current_stamp() == self._stamp:
                    return digest.hexdigest()
        return self._unique


def read_note(path: Path) -> str | None:
    """None for a file that has no record of its source, such as another program's."""
    if (note := file_system.read_attribute(path, _ATTRIBUTE)) is not None:
        return note.decode(errors="replace")
    with suppress(OSError):
        return _beside(path).read_text("ascii", "replace") if path.exists() else None
    return None


def write_note(path: Path, note: str) -> None:
    if not file_system.write_attribute(path, _ATTRIBUTE, note.encode()):
        _beside(path).parent.mkdir(exist_ok=True)
        _beside(path).write_text(note, "ascii")


def move(path: Path, target: Path) -> None:
    """Rename a file within its folder, with its note."""
    path.replace(target)
    try:
        _beside(path).replace(_beside(target))
    except FileNotFoundError:
        _beside(target).unlink(missing_ok=True)


def remove(path: Path) -> None:
    path.unlink(missing_ok=True)
    _beside(path).unlink(missing_ok=True)


def _beside(path: Path) -> Path:
    return path.parent / _NOTES / path.name
