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
import warnings
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import xxhash
from numpy.typing import NDArray

from wakeful.errors import StorageError, WakefulWarning
from wakeful.files import atomic_write

_VERSION = 1
_ALIGNMENT = 64
_LENGTH = struct.Struct("<Q")
_DIGEST_BYTES = 16

Group = list[NDArray[Any]]
"""The arrays of one op."""

logger = logging.getLogger(__name__)


def cache_folder() -> Path:
    if chosen := os.environ.get("WAKEFUL_CACHE"):
        return Path(chosen).expanduser()
    import platformdirs

    return platformdirs.user_cache_path("wakeful", appauthor=False)


def load_or_pack(
    label: str, identity: str, key: str, pack: Callable[[], Iterable[Group]]
) -> list[Group]:
    """The groups that `pack` makes, as bytes mapped from the cache.

    `label` and `identity` name the file. `key` covers everything that its content depends on.
    """
    name = f"{label}-{xxhash.xxh3_64_hexdigest(identity.encode(errors='surrogateescape'))}"
    path = cache_folder() / "packed" / f"{name}.bin"
    key = xxhash.xxh3_128_hexdigest(f"{_VERSION} {key}".encode(errors="surrogateescape"))
    if (groups := _load(path, key)) is not None:
        return groups
    from filelock import FileLock

    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(path.with_suffix(".lock")):
            if (groups := _load(path, key)) is None:  # unless the lock's last holder made it
                logger.info("Packing %s weights for this machine; this is done once", label)
                with atomic_write(path, staging=path.with_suffix(".partial")) as file:
                    _write(file, key, pack())
                groups = _load(path, key)
        if groups is not None:
            return groups
        cause = f"{path} does not read back as it was written"
    except (OSError, StorageError) as error:
        cause = str(error)
    warnings.warn(
        f"packed weights cannot be cached, so they are held in memory and every start is slow: "
        f"{cause}",
        WakefulWarning,
        stacklevel=2,
    )
    return [[np.ascontiguousarray(array) for array in group] for group in pack()]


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


def _is_intact(file: BinaryIO, size: int) -> bool:
    # Read rather than mapped, so that rows which are never used never count as resident.
    digest, chunk = xxhash.xxh3_128(), memoryview(bytearray(1 << 18))
    left = size - _DIGEST_BYTES
    while left > 0 and (count := file.readinto(chunk[:left])):  # type: ignore[attr-defined]
        digest.update(chunk[:count])
        left -= count
    return file.read() == digest.digest()


def _load(path: Path, key: str) -> list[Group] | None:
    try:
        with path.open("rb", buffering=0) as file:
            size = os.fstat(file.fileno()).st_size
            if not _is_intact(file, size):
                return None
            mapped = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        end = size - _DIGEST_BYTES - _LENGTH.size
        index = json.loads(mapped[end - _LENGTH.unpack_from(mapped, end)[0] : end])
        if index["key"] != key:
            return None
        return [
            [np.frombuffer(mapped, np.uint8, count, offset) for offset, count in group]
            for group in index["groups"]
        ]
    except (OSError, ValueError, KeyError, TypeError, struct.error):
        return None
