"""The on-disk cache of packed weights.

A file is its arrays, each on a 64-byte boundary; a JSON index; the index's length; and an XXH3
digest of all that. It is renamed into place only when whole and its digest is checked at every
load, so a file is either right or rebuilt.
"""

import json
import logging
import mmap
import os
import struct
from collections.abc import Callable, Collection, Iterable
from pathlib import Path
from typing import Any, BinaryIO
from weakref import WeakValueDictionary

import numpy as np
import xxhash
from numpy.typing import NDArray

from wakeful.errors import StorageError, warn
from wakeful.files import atomic_write
from wakeful.system import file_system
from wakeful.system.pages import advise

VERSION = 1
_ALIGNMENT = 64
_LENGTH = struct.Struct("<Q")
_DIGEST_BYTES = 16
_BYTES_AT_ONCE = 8 << 20

Group = list[NDArray[Any]]
"""The arrays of one op."""

_mappings = WeakValueDictionary[tuple[int, ...], mmap.mmap]()
logger = logging.getLogger(__name__)


def cache_folder() -> Path:
    if chosen := os.environ.get("WAKEFUL_CACHE"):
        return Path(chosen).expanduser()
    import platformdirs

    return platformdirs.user_cache_path("wakeful", appauthor=False)


def tag_of(text: str) -> str:
    return xxhash.xxh3_64_hexdigest(text.encode(errors="surrogateescape"))


def load_or_pack(
    label: str,
    identity: str,
    key: str,
    pack: Callable[[], Iterable[Group]],
    sparse: Collection[int] = (),
    variant: object = "",
    announces: bool = True,
) -> list[Group]:
    """The groups that `pack` makes, as bytes mapped from the cache.

    `label`, `variant` and the weights' `identity` name the file. `key` covers all that it holds.
    `sparse` lists the groups of which only a few rows will be read. `announces` logs that packing
    has begun; it is off for all but the first of the hundreds of files of a graph on an NPU.
    """
    path = cache_folder() / "packed" / f"{label}-{tag_of(str(variant))[:12]}-{tag_of(identity)}.bin"
    key = xxhash.xxh3_128_hexdigest(f"{VERSION} {key}".encode(errors="surrogateescape"))
    if (groups := load_groups(path, key, sparse)) is not None:
        return groups
    from filelock import FileLock

    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(path.with_suffix(".lock")):
            if (groups := load_groups(path, key, sparse)) is None:  # or another process made it
                if announces:
                    logger.info("Preparing weights for this machine; this is done once")
                with atomic_write(path, staging=path.with_suffix(".partial")) as file:
                    _write(file, key, pack())
                file_system.drop_cached_pages(path)  # only reading it afresh gives huge pages
                groups = load_groups(path, key, sparse)
        if groups is not None:
            return groups
        cause = f"{path} does not read back as it was written"
    except (OSError, StorageError) as error:
        cause = str(error)
    warn(
        f"packed weights cannot be cached, so they are held in memory and every start is slow: "
        f"{cause}"
    )
    return [[np.ascontiguousarray(array) for array in group] for group in pack()]


def release_pages(groups: Iterable[Group]) -> None:
    """Unmap the pages of groups from the cache, which come back when they are read.

    The system maps the neighbours of each page that is read, so a table of which few rows are
    used would otherwise soon be resident whole.
    """
    for array in (array for group in groups for array in group):
        mapped = getattr(array.base, "obj", None)
        if isinstance(mapped, mmap.mmap):
            start = array.ctypes.data - np.frombuffer(mapped, np.uint8, 1).ctypes.data
            advise(mapped, "MADV_DONTNEED", start, array.nbytes)


def _write(file: BinaryIO, key: str, groups: Iterable[Group]) -> None:
    digest = xxhash.xxh3_128()

    def put(data: bytes | memoryview) -> None:
        file.write(data)
        digest.update(data)

    index: list[list[tuple[int, int]]] = []
    for group in groups:
        index.append([])
        for array in group:
            index[-1].append((file.tell(), array.nbytes))
            put(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)
            put(bytes(-array.nbytes % _ALIGNMENT))
    encoded = json.dumps({"key": key, "groups": index}).encode()
    put(encoded + _LENGTH.pack(len(encoded)))
    file.write(digest.digest())


def _is_intact(mapped: mmap.mmap) -> bool:
    # Each part is unmapped again, so that rows which are never used never count as resident.
    digest, end = xxhash.xxh3_128(), len(mapped) - _DIGEST_BYTES
    for start in range(0, end, _BYTES_AT_ONCE):
        digest.update(memoryview(mapped)[start : min(end, start + _BYTES_AT_ONCE)])
        advise(mapped, "MADV_DONTNEED", start, _BYTES_AT_ONCE)
    return mapped[end:] == digest.digest()


def _mapping_of(file: BinaryIO) -> mmap.mmap:
    """One for all that load a file, so that a model in several roles is resident once."""
    status = os.fstat(file.fileno())
    key = status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns
    if (mapped := _mappings.get(key)) is None:
        mapped = _mappings[key] = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    return mapped


def load_groups(path: Path, key: str, sparse: Collection[int]) -> list[Group] | None:
    """Map a file's groups, or return None if it is missing, damaged or made for another key."""
    try:
        with file_system.open_for_mapping(path) as file:
            mapped = _mapping_of(file)
        end = len(mapped) - _DIGEST_BYTES - _LENGTH.size
        index = json.loads(mapped[end - _LENGTH.unpack_from(mapped, end)[0] : end])
        # Huge pages make the matmuls some 5% quicker, where the file system can give them.
        advise(mapped, "MADV_HUGEPAGE", 0, len(mapped))
        for number in sparse:
            for offset, count in index["groups"][number]:
                advise(mapped, "MADV_NOHUGEPAGE", offset, count)
        spans = [span for group in index["groups"] for span in group]
        if not all(0 <= offset <= offset + count <= end for offset, count in spans):
            return None
        if index["key"] != key or not _is_intact(mapped):
            return None
        return [
            [np.frombuffer(mapped, np.uint8, count, offset) for offset, count in group]
            for group in index["groups"]
        ]
    except (
        OSError,
        ValueError,
        LookupError,
        TypeError,
        OverflowError,
        RecursionError,
        struct.error,
    ):
        return None
