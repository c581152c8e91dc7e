"""Atomic file writing."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from wakeful.errors import StorageError
from wakeful.system import file_system


@contextmanager
def atomic_write(path: Path, staging: Path | None = None) -> Iterator[BinaryIO]:
    """Yield a file that takes `path`'s place only once it is whole and on disk.

    A caller that holds a lock can name a fixed `staging` file, so that what a killed
    process left behind is overwritten by the next one.
    """
    staging = staging or path.parent / f".wakeful-{os.urandom(6).hex()}.tmp"
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with staging.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        file_system.replace(staging, path)
    except OSError as error:
        raise StorageError(f"cannot write {path}: {error.strerror or error}") from error
    finally:
        with suppress(OSError):
            staging.unlink()
