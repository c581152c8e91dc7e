"""A checkpoint that `torch.save` wrote: a zip of raw storages, and a pickle that describes them.

The pickle is never given to `pickle`. Its opcodes are followed here, and wherever one would import
or call something, a record of that is made instead. So a file can run no code.
"""

import pickletools
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from operator import mul
from pathlib import Path
from typing import Any, Self
from zipfile import ZipFile

import numpy as np

from wakeful.errors import ModelError
from wakeful.graph.ops import Tensor
from wakeful.graph.structure import Floats
from wakeful.weights.checkpoint import check_shape, checked, fingerprint_of

_MAX_PICKLE_BYTES = 4 << 20
_MAX_STORAGE_BYTES = 256 << 20
_TYPES = {"torch DoubleStorage": "<f8", "torch FloatStorage": "<f4", "torch HalfStorage": "<f2"}
_TENSOR = "torch._utils _rebuild_tensor_v2"
_LITERALS = {"BININT", "BININT1", "BININT2", "LONG1", "BINFLOAT", "BINUNICODE", "GLOBAL", "NONE"}
_TUPLE_SIZES = {"EMPTY_TUPLE": 0, "TUPLE1": 1, "TUPLE2": 2, "TUPLE3": 3}


@dataclass(eq=False)
class _NotCalled:
    function: object
    arguments: Any


def _described(pickle: bytes) -> Any:
    """What a pickle of protocol 2 describes, but for lists' items, objects' states, and entries
    whose keys are not text. A global is its name."""
    stack: list[Any] = []
    marks: list[int] = []
    memo: dict[object, Any] = {}

    def take(count: int) -> tuple[Any, ...]:
        return tuple([stack.pop() for _ in range(count)][::-1])

    for opcode, argument, _ in pickletools.genops(pickle):
        match name := opcode.name:
            case "BINPUT" | "LONG_BINPUT":
                memo[argument] = stack[-1]
            case "BINGET" | "LONG_BINGET":
                stack.append(memo[argument])
            case _ if name in _LITERALS:
                stack.append(argument)
            case _ if name in _TUPLE_SIZES:
                stack.append(take(_TUPLE_SIZES[name]))
            case "MARK":
                marks.append(len(stack))
            case "TUPLE":
                stack.append(take(len(stack) - marks.pop()))
            case "NEWTRUE" | "NEWFALSE":
                stack.append(name == "NEWTRUE")
            case "EMPTY_DICT" | "EMPTY_LIST":
                stack.append({})
            case "REDUCE" | "NEWOBJ":
                call = _NotCalled(*take(2))
                stack.append({} if call.function == "collections OrderedDict" else call)
            case "SETITEM" | "SETITEMS":
                items = take(2 if name == "SETITEM" else len(stack) - marks.pop())
                pairs = zip(items[::2], items[1::2], strict=True)
                if isinstance(stack[-1], dict):
                    stack[-1].update(pair for pair in pairs if isinstance(pair[0], str))
            case "APPEND" | "APPENDS" | "BUILD":
                take(len(stack) - marks.pop() if name == "APPENDS" else 1)
            case "PROTO" | "BINPERSID" | "STOP":
                pass
            case _:
                raise ValueError(f"its pickle has the opcode {name}, which weights do not need")
    return stack.pop()


class PickledCheckpoint:
    """Reading opens its file, and the end of a `with` block closes it."""

    def __init__(self, path: Path) -> None:
        self._path, self.identity = path, str(path.absolute())
        with self._clear_errors():
            self.fingerprint = fingerprint_of([path])

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if archive := vars(self).pop("_archive", None):
            archive.close()

    @cached_property
    def _archive(self) -> ZipFile:
        return ZipFile(self._path)

    @contextmanager
    def _clear_errors(self) -> Iterator[None]:
        try:
            yield
        except ModelError:
            raise
        except Exception as error:  # damage can show as almost any error, in zipfile too
            cause = getattr(error, "strerror", None) or f"{error!s:.200}"
            raise ModelError(
                f"{self._path} is damaged, unreadable, or not from PyTorch 1.6 or later: {cause}"
            ) from error

    def _member(self, name: str, max_bytes: int) -> bytes:
        """Reading it checks its CRC."""
        root = self._archive.filelist[0].filename.partition("/")[0]
        member = self._archive.getinfo(f"{root}/{name}")
        if member.file_size > max_bytes:
            raise ValueError(f"its {name} has more than {max_bytes:,} bytes")
        with self._archive.open(member) as file:
            return file.read(member.file_size + 1)

    @cached_property
    def _entries(self) -> dict[str, Any]:
        saved = _described(self._member("data.pkl", _MAX_PICKLE_BYTES))
        if not isinstance(saved, dict):
            raise ValueError("it holds no dictionary of tensors")
        return dict(saved.get("state_dict", saved))  # where Lightning keeps them

    def read(self, tensor: Tensor) -> Floats:
        with self._clear_errors():
            entry = self._entries.get(tensor.name)
            if not isinstance(entry, _NotCalled) or entry.function != _TENSOR:
                raise ModelError(f"{self._path}: the checkpoint has no tensor {tensor.name}")
            (_, kind, key, *_), offset, shape, strides, *_ = entry.arguments
            # A pickle can nest a tuple in itself so often that hashing or printing it never ends.
            fields = (kind, key), (offset, *shape, *strides)
            if [set(map(type, each)) for each in fields] != [{str}, {int}]:
                raise ValueError(f"{tensor.name} is not described as a tensor is")
            if kind not in _TYPES:
                raise ModelError(f"{self._path}: {tensor.name} does not hold floats that are read")
            check_shape(tensor, shape, str(self._path))
            storage = np.frombuffer(self._member(f"data/{key}", _MAX_STORAGE_BYTES), _TYPES[kind])
            last = offset + sum(map(mul, shape, strides)) - sum(strides)
            if min((offset, *strides)) < 0 or last >= len(storage):
                raise ValueError(f"{tensor.name} lies outside its storage")
            steps = [step * storage.itemsize for step in strides]
            view = np.ndarray(shape, storage.dtype, storage, offset * storage.itemsize, steps)
            return checked(tensor, view, str(self._path))
