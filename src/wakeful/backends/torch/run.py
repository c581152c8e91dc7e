"""What the kernels of one pass over a segment share."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

from wakeful.backends.torch.arrays import DeviceArrays
from wakeful.backends.torch.cache import TorchCache
from wakeful.backends.torch.replay import Tensors
from wakeful.backends.torch.shapes import Shape
from wakeful.graph.ops import CacheSpec
from wakeful.graph.protocols import Scratch, State

T = TypeVar("T")


def cache_in(state: State, spec: CacheSpec) -> TorchCache:
    cache = state[spec.name]
    assert isinstance(cache, TorchCache)
    return cache


@dataclass
class Run:
    """A replayed run reads no value on the host: all that it decides follows from `shape`."""

    arrays: DeviceArrays
    shape: Shape
    inputs: Tensors
    state: State
    scratch: Scratch | None = None  # unless it is replayed
    sizes: dict[str, list[int]] | None = None  # by axis, the rows of each of several steps
    _shared: dict[Hashable, Any] = field(default_factory=dict)

    def shared(self, key: Hashable, make: Callable[[], T]) -> T:
        """What one layer has made for all the others."""
        if key not in self._shared:
            self._shared[key] = make()
        found: T = self._shared[key]
        return found

    def steps(self, axis: str, rows: int) -> list[int]:
        """How many of an axis's rows each step has."""
        return self.sizes[axis] if self.sizes else [rows]


Kernel = Callable[..., Sequence[Any]]
"""Given the `Run`, and then a node's inputs."""
