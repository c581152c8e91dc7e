"""Files: change times, replacing a mapped one, permissions, locks, attributes and wildcards."""

import glob
import os
import stat
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

BINARY_FLAG: int = getattr(os, "O_BINARY", 0)
_ACCESS_LIST = "system.posix_acl_access"
_SET_ASIDE = ".wakeful-{}.old"


def change_time_ns(path: Path) -> int:
    """The file's change time (ctime). Unlike its modification time, a copy does not keep it."""
    if sys.platform == "win32":  # where st_ctime is the time of creation
        from wakeful.system import windows

        return windows.change_time_ns(path)
    return path.stat().st_ctime_ns


def open_for_mapping(path: Path) -> BinaryIO:
    """Open a file for reading so that `replace` and `remove` work while it is mapped."""
    if sys.platform == "win32":
        from wakeful.system import windows

        return open(path, "rb", opener=windows.open_renamable)
    return path.open("rb")


def opener_to_replace(target: Path) -> Callable[[str, int], int]:
    """For `open`. A file that will replace another is private until `copy_permissions`."""
    return lambda path, flags: os.open(path, flags, 0o600 if target.is_file() else 0o666)


def copy_permissions(source: Path, target: Path) -> None:
    """If `source` is a file, give its mode and, where that is allowed, its owner to `target`."""
    if not source.is_file():
        return
    status = source.stat()
    if sys.platform != "win32":
        for owner in ((-1, status.st_gid), (status.st_uid, -1)):
            with suppress(OSError):
                os.chown(target, *owner)
    with suppress(OSError):  # some file systems have no modes
        target.chmod(stat.S_IMODE(status.st_mode))
    if access_list := read_attribute(source, _ACCESS_LIST):
        write_attribute(target, _ACCESS_LIST, access_list)


def replace(source: Path, target: Path) -> None:
    try:
        source.replace(target)
    except PermissionError:
        if sys.platform != "win32" or not target.is_file():
            raise
        aside = _set_aside(target)
        try:
            source.replace(target)
        except OSError:
            aside.replace(target)
            raise
    _sweep(target.parent)


def remove(path: Path) -> None:
    if sys.platform == "win32":  # where a removed file can keep its name until it is closed
        _set_aside(path)
        _sweep(path.parent)
    else:
        path.unlink()


def _set_aside(path: Path) -> Path:
    """Windows lets a mapped file be renamed, but neither removed nor replaced."""
    return path.rename(path.with_name(_SET_ASIDE.format(os.urandom(6).hex())))


def _sweep(folder: Path) -> None:
    """Remove what was set aside, if it is no longer mapped."""
    if sys.platform == "win32":
        for path in folder.glob(_SET_ASIDE.format("*")):
            with suppress(OSError):
                path.unlink()


def drop_cached_pages(path: Path) -> None:
    if sys.platform == "linux":
        with suppress(OSError), path.open("rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Keep other holders of this lock out, if the folder's file system has such locks."""
    with ExitStack() as stack:
        if sys.platform == "win32":  # which locks only files
            from filelock import FileLock

            with suppress(OSError):
                status = folder.stat()
                name = f"wakeful-{status.st_dev}-{status.st_ino}.lock"
                stack.enter_context(FileLock(Path(tempfile.gettempdir(), name)))
        else:
            import fcntl

            with suppress(OSError):
                descriptor = os.open(folder, os.O_RDONLY)
                stack.callback(os.close, descriptor)
                fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield


def read_attribute(path: Path, name: str) -> bytes | None:
    if sys.platform == "linux":
        with suppress(OSError):
            return os.getxattr(path, name)
    return None


def write_attribute(path: Path, name: str, value: bytes) -> bool:
    """False where files have no extended attributes."""
    if sys.platform == "linux":
        with suppress(OSError):
            os.setxattr(path, name, value)
            return True
    return False


def expand_wildcards(argument: str) -> list[str]:
    """Windows' shells leave `*` and `?` to the program. Brackets are common in names there."""
    if sys.platform == "win32" and {"*", "?"} & set(argument):
        return sorted(glob.glob(argument.replace("[", "[[]"))) or [argument]  # noqa: PTH207
    return [argument]
