"""A folder in the Hugging Face hub's layout. Only safetensors are read; no code is run."""

import json
from collections.abc import Iterable, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wakeful.errors import ModelError
from wakeful.graph.ops import Tensor
from wakeful.graph.structure import Floats

SINGLE_FILE = "model.safetensors"
SHARD_INDEX = "model.safetensors.index.json"
_FLOAT_TYPES = ("F64", "F32", "F16", "BF16")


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
    # The change time catches a file that was replaced by one with the same size and date.
    stats = ((path.name, path.stat()) for path in files)
    return repr([(name, s.st_size, s.st_mtime_ns, s.st_ctime_ns) for name, s in stats])


def checked(tensor: Tensor, array: NDArray[Any], source: str) -> Floats:
    if array.shape != tensor.shape:
        raise ModelError(
            f"{source}: {tensor.name} has the shape {list(array.shape)}, "
            f"but the configuration calls for {list(tensor.shape)}"
        )
    floats = np.ascontiguousarray(array, np.float32)
    if not np.isfinite(floats).all():
        raise ModelError(f"{source}: {tensor.name} holds NaN or infinite values")
    return floats


class Checkpoint:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.config = read_json(folder / "config.json")
        self._files = weight_files(folder)
        for path in self._files:
            if not path.is_file():
                raise ModelError(f"{path} is missing; only weights in safetensors files are read")
        self.identity = str(folder.resolve())
        self.fingerprint = fingerprint_of(self._files)

    def optional_json(self, name: str) -> dict[str, Any]:
        return read_json(self.folder / name) if (self.folder / name).exists() else {}

    @cached_property
    def _homes(self) -> dict[str, Path]:
        homes: dict[str, Path] = {}
        for path in self._files:
            with self._open(path) as file:
                homes.update(dict.fromkeys(file.keys(), path))
        return homes

    @staticmethod
    def _open(path: Path) -> Any:
        import ml_dtypes  # noqa: F401  (teaches NumPy bfloat16)
        from safetensors import SafetensorError, safe_open

        try:
            return safe_open(path, "numpy")
        except (SafetensorError, OSError) as error:
            raise ModelError(f"{path} is damaged or unreadable: {error}") from error

    def read(self, tensor: Tensor) -> Floats:
        # A model saved without its output layer has no "model." prefix.
        for name in (tensor.name, tensor.name.removeprefix("model.")):
            if name in self._homes:
                with self._open(self._homes[name]) as file:
                    stored = file.get_slice(name).get_dtype()
                    if stored not in _FLOAT_TYPES:
                        raise ModelError(
                            f"{self.folder}: {name} is {stored}; quantised checkpoints are not read"
                        )
                    return checked(tensor, file.get_tensor(name), str(self.folder))
        raise ModelError(f"{self.folder}: the checkpoint has no tensor {tensor.name}")


class ArrayWeights:
    """Weights that a model computes for itself."""

    def __init__(self, identity: str, arrays: Mapping[str, NDArray[Any]]) -> None:
        self.identity = identity
        self._arrays = arrays

    @cached_property
    def fingerprint(self) -> str:
        import xxhash

        digest = xxhash.xxh3_128()
        for name, array in self._arrays.items():
            digest.update(name.encode())
            digest.update(array.tobytes())
        return digest.hexdigest()

    def read(self, tensor: Tensor) -> Floats:
        return checked(tensor, self._arrays[tensor.name], self.identity)
