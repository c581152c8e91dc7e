"""A model's static scales, and the file that keeps them. A stale or damaged one is made again.

Format 2 names its weights by their digest, so it outlasts a `chmod` or a restore from a backup.
Format 1 is sealed with their sizes and times, and is converted when it is first read.
"""

import json
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import xxhash

from wakeful.errors import StorageError, warn
from wakeful.files import atomic_write
from wakeful.formats.static import INPUT_LIMIT
from wakeful.weights.checkpoint import Checkpoint
from wakeful.weights.packed import cache_folder, tag_of

_VERSION = 2


@dataclass(frozen=True)
class Scale:
    """The static scale of one matmul's input."""

    clip: float  # the magnitude that few of its values exceed
    peak: float  # the largest that was seen
    frequent: tuple[int, ...]  # the channels that pass the clip most often
    shadowed: bool = True  # if not, nothing makes up for clipping, and the levels span the peak

    @property
    def step(self) -> float:
        return (self.clip if self.shadowed else self.peak) / INPUT_LIMIT

    @property
    def importance(self) -> float:
        return self.peak / self.clip

    def suits(self, width: int) -> bool:
        has_channels = all(type(at) is int and 0 <= at < width for at in self.frequent)
        return has_channels and all(1e-30 < size < 1e30 for size in (self.clip, self.peak))


def path_of(checkpoint: Checkpoint) -> Path:
    return cache_folder() / "calibration" / f"{tag_of(checkpoint.identity)}.json"


def seal(*fields: object) -> str:
    """A checksum that ties the scales to their format and to the weights."""
    return xxhash.xxh3_128_hexdigest(json.dumps(fields).encode())


def save(checkpoint: Checkpoint, scales: Mapping[str, Scale]) -> None:
    plain = {name: asdict(scale) for name, scale in scales.items()}
    content = {
        "version": _VERSION,
        "digest": checkpoint.digest,
        "fingerprint": checkpoint.fingerprint,  # while it holds, the weights need not be read
        "seal": seal(_VERSION, checkpoint.digest, plain),
        "scales": plain,
    }
    with atomic_write(path_of(checkpoint)) as file:
        file.write(json.dumps(content).encode())


def load(checkpoint: Checkpoint, widths: Mapping[str, int]) -> dict[str, Scale] | None:
    """The stored scales, if they are intact and suit `widths`, the channels of each input."""
    path = path_of(checkpoint)
    try:
        content = json.loads(path.read_bytes())
        plain = content["scales"]
        is_current = content.get("fingerprint") == checkpoint.fingerprint
        if _is_sealed(content, checkpoint, is_current) and set(plain) == set(widths):
            scales = {n: Scale(**s | {"frequent": tuple(s["frequent"])}) for n, s in plain.items()}
            if all(scale.suits(widths[name]) for name, scale in scales.items()):
                if not is_current:
                    with suppress(StorageError):  # the old file still serves
                        save(checkpoint, scales)
                return scales
    except FileNotFoundError:
        return None
    except (OSError, ValueError, LookupError, TypeError, AttributeError, RecursionError):
        pass
    warn(f"{path} is stale or damaged, so the model is calibrated again on the built-in text")
    return None


def _is_sealed(content: dict[str, Any], checkpoint: Checkpoint, is_current: bool) -> bool:
    """Whether the scales are intact, and were made for these weights."""
    if content["version"] == 1:
        # On Windows, some were sealed with st_ctime, which there is the time of creation.
        stats = ((path.name, path.stat()) for path in checkpoint.files)
        by_ctime = repr([(name, s.st_size, s.st_mtime_ns, s.st_ctime_ns) for name, s in stats])
        fingerprints = checkpoint.fingerprint, by_ctime
        return content["seal"] in [seal(1, each, content["scales"]) for each in fingerprints]
    digest = content["digest"] if is_current else checkpoint.digest
    return bool(content["seal"] == seal(_VERSION, digest, content["scales"]))
