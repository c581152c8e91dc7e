"""Atomic file writing."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from wakeful.errors import StorageError
from wakeful.system import file_system

_unfinished: set[Path] = set()  # the staging files of the writes that are under way


@contextmanager
def atomic_write(path: Path, staging: Path | None = None) -> Iterator[BinaryIO]:
    """Yield a file that takes `path`'s place, and its permissions, once it is whole and on disk.

    A caller that holds a lock can name a fixed `staging` file, so that what a killed
    process left behind is overwritten by the next one.
    """
    target = Path(os.path.realpath(path))  # so that a link stays one
    staging = staging or target.parent / f".wakeful-{os.urandom(6).hex()}.tmp"
    _unfinished.add(staging)
    try:
        if target.exists() and not target.is_file():
            raise StorageError(f"cannot write {path}: it is not a regular file")
        target.parent.mkdir(parents=True, exist_ok=True)
        with open(staging, "wb", opener=file_system.opener_to_replace(target)) as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        file_system.copy_permissions(target, staging)
        file_system.replace(staging, target)
    except OSError as error:
        raise StorageError(f"cannot write {path}: {error.strerror or error}") from error
    finally:
        with suppress(OSError):
            staging.unlink()
        _unfinished.discard(staging)


def remove_unfinished_files() -> None:
    """For a process that is about to end without unwinding its threads' stacks."""
    for staging in list(_unfinished):
        with suppress(OSError):
            staging.unlink()
