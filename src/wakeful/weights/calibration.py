"""A model's static scales, and the file that keeps them. A stale or damaged one is made again."""

import json
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path

import xxhash

from wakeful.errors import StorageError, warn
from wakeful.files import atomic_write
from wakeful.formats.static import INPUT_LIMIT
from wakeful.graph.protocols import Weights
from wakeful.weights.packed import cache_folder, tag_of

_VERSION = 1


@dataclass(frozen=True)
class Scale:
    """The static scale of one matmul's input."""

    clip: float  # the size that few of its values pass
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


def path_of(weights: Weights) -> Path:
    return cache_folder() / "calibration" / f"{tag_of(weights.identity)}.json"


def _seal(fingerprint: str, scales: object) -> str:
    return xxhash.xxh3_128_hexdigest(json.dumps([_VERSION, fingerprint, scales]).encode())


def save(weights: Weights, scales: Mapping[str, Scale]) -> None:
    plain = {name: asdict(scale) for name, scale in scales.items()}
    content = {"version": _VERSION, "seal": _seal(weights.fingerprint, plain), "scales": plain}
    with atomic_write(path_of(weights)) as file:
        file.write(json.dumps(content).encode())


def load(
    weights: Weights, widths: Mapping[str, int], earlier_fingerprint: str | None = None
) -> dict[str, Scale] | None:
    """The stored scales, if they are intact and suit `widths`, the channels of each input.

    A file that was sealed with `earlier_fingerprint` is sealed anew.
    """
    path = path_of(weights)
    try:
        content = json.loads(path.read_bytes())
        plain = content["scales"]
        fingerprints = weights.fingerprint, earlier_fingerprint or weights.fingerprint
        seals = [_seal(fingerprint, plain) for fingerprint in fingerprints]
        if content["seal"] in seals and set(plain) == set(widths):
            scales = {n: Scale(**s | {"frequent": tuple(s["frequent"])}) for n, s in plain.items()}
            if all(scale.suits(widths[name]) for name, scale in scales.items()):
                if content["seal"] != seals[0]:
                    with suppress(StorageError):  # it is good as it is
                        save(weights, scales)
                return scales
    except FileNotFoundError:
        return None
    except (OSError, ValueError, LookupError, TypeError, AttributeError, RecursionError):
        pass
    warn(f"{path} is stale or damaged, so the model is calibrated again on the built-in text")
    return None
