"""A folder in the Hugging Face hub's layout. Only safetensors are read; no code is run."""

import hashlib
import json
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import xxhash
from numpy.typing import NDArray

from wakeful.errors import ModelError
from wakeful.graph.ops import Tensor
from wakeful.graph.structure import Floats
from wakeful.system.file_system import change_time_ns

SINGLE_FILE = "model.safetensors"
SHARD_INDEX = "model.safetensors.index.json"
_FLOAT_TYPES = ("F64", "F32", "F16", "BF16")
_MAX_HEADER_BYTES = 100_000_000  # safetensors' own limit


def read_json(path: Path) -> dict[str, Any]:
    try:
        content = json.loads(path.read_bytes())
    except OSError as error:
        raise ModelError(f"cannot read {path}: {error.strerror}") from error
    except (ValueError, RecursionError) as error:
        raise ModelError(f"{path} is not valid JSON: {error}") from error
    if not isinstance(content, dict):
        raise ModelError(f"{path} does not hold a JSON object")
    return content


def weight_files(folder: Path) -> list[Path]:
    """The files that should hold the weights, whether or not they exist."""
    if (folder / SINGLE_FILE).is_file() or not (folder / SHARD_INDEX).is_file():
        return [folder / SINGLE_FILE]
    shards = read_json(folder / SHARD_INDEX).get("weight_map")
    names = list(shards.values()) if isinstance(shards, dict) else []
    if not names or not all(isinstance(name, str) and Path(name).name == name for name in names):
        raise ModelError(f"{folder / SHARD_INDEX} does not map tensors to files beside it")
    return [folder / name for name in sorted(set(names))]


def fingerprint_of(files: Iterable[Path]) -> str:
    """The change time catches a file that was replaced by one with the same size and date."""
    stats = ((path, path.stat()) for path in files)
    return repr([(path.name, s.st_size, s.st_mtime_ns, change_time_ns(path)) for path, s in stats])


def check_shape(tensor: Tensor, shape: Sequence[int], source: str) -> None:
    if tuple(shape) != tensor.shape:
        raise ModelError(
            f"{source}: {tensor.name} has the shape {list(shape)}, "
            f"but the configuration calls for {list(tensor.shape)}"
        )


def _shortfall(path: Path) -> str | None:
    """How a safetensors file falls short of the size that its header gives, if it does."""
    try:
        with path.open("rb") as file:
            size, header_bytes = path.stat().st_size, int.from_bytes(file.read(8), "little")
            if header_bytes > _MAX_HEADER_BYTES:
                return None
            if 8 + header_bytes > size:
                return f"it has {size:,} bytes, and its header alone takes {8 + header_bytes:,}"
            entries = json.loads(file.read(header_bytes)).values()
        whole = 8 + header_bytes + max(entry.get("data_offsets", [0, 0])[1] for entry in entries)
    except (OSError, ValueError, TypeError, AttributeError, LookupError, RecursionError):
        return None
    return f"it has {size:,} of its {whole:,} bytes" if size < whole else None


def checked(tensor: Tensor, array: NDArray[Any], source: str) -> Floats:
    check_shape(tensor, array.shape, source)
    floats = np.ascontiguousarray(array, np.float32)
    if not np.isfinite(floats).all():
        raise ModelError(f"{source}: {tensor.name} holds NaN or infinite values")
    return floats


class _StoredTensor(NamedTuple):
    file: Path
    name: str
    type: str
    shape: list[int]


class Checkpoint:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.config = read_json(folder / "config.json")
        self.files = weight_files(folder)
        for path in self.files:
            if not path.is_file():
                raise ModelError(f"{path} is missing; only weights in safetensors files are read")
        self.identity = str(folder.resolve())
        try:
            self.fingerprint = fingerprint_of(self.files)
        except OSError as error:
            raise ModelError(f"cannot read the weights in {folder}: {error.strerror}") from error

    @cached_property
    def digest(self) -> str:
        """Of all the weights' bytes. Unlike `fingerprint`, it takes a pass over them."""
        digest = xxhash.xxh3_128()
        for path in self.files:
            with path.open("rb") as file:
                hashlib.file_digest(file, lambda: digest)
        return digest.hexdigest()

    def optional_json(self, name: str) -> dict[str, Any]:
        return read_json(self.folder / name) if (self.folder / name).exists() else {}

    @cached_property
    def _entries(self) -> dict[str, _StoredTensor]:
        entries = {}
        for path in self.files:
            with self._open(path) as file:
                for name in file.keys():  # noqa: SIM118 (it is no mapping)
                    part = file.get_slice(name)
                    entries[name] = _StoredTensor(path, name, part.get_dtype(), part.get_shape())
        return entries

    @staticmethod
    def _open(path: Path) -> Any:
        from safetensors import SafetensorError, safe_open

        try:
            return safe_open(path, "numpy")
        except (SafetensorError, OSError) as error:
            shortfall = _shortfall(path)
            cause = f"cut short: {shortfall}" if shortfall else error
            raise ModelError(f"{path} is damaged or unreadable: {cause}") from error

    def _find(self, tensor: Tensor) -> _StoredTensor:
        # A model saved without its output layer has no "model." prefix.
        entries = self._entries
        entry = entries.get(tensor.name) or entries.get(tensor.name.removeprefix("model."))
        if entry is None:
            raise ModelError(f"{self.folder}: the checkpoint has no tensor {tensor.name}")
        if entry.type not in _FLOAT_TYPES:
            raise ModelError(
                f"{self.folder}: {entry.name} is {entry.type}; quantised checkpoints are not read"
            )
        check_shape(tensor, entry.shape, str(self.folder))
        return entry

    def require(self, tensors: Iterable[Tensor]) -> None:
        """Refuse, from the headers alone, a checkpoint that does not hold them all."""
        for tensor in tensors:
            self._find(tensor)

    @property
    def names(self) -> Collection[str]:
        return self._entries.keys()

    def read(self, tensor: Tensor) -> Floats:
        import ml_dtypes  # noqa: F401  (teaches NumPy bfloat16, and is slow to import)

        entry = self._find(tensor)
        with self._open(entry.file) as file:
            return checked(tensor, file.get_tensor(entry.name), str(self.folder))


class ArrayWeights:
    """Weights that a model computes for itself."""

    def __init__(self, identity: str, arrays: Mapping[str, NDArray[Any]]) -> None:
        self.identity = identity
        self._arrays = arrays

    @cached_property
    def fingerprint(self) -> str:
        digest = xxhash.xxh3_128()
        for name, array in self._arrays.items():
            digest.update(name.encode())
            digest.update(array.tobytes())
        return digest.hexdigest()

    def read(self, tensor: Tensor) -> Floats:
        return checked(tensor, self._arrays[tensor.name], self.identity)
