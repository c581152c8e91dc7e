"""A checkpoint's tensors, and others that a model computes from them when they are packed."""

from collections.abc import Callable
from typing import Any

from numpy.typing import NDArray

from wakeful.graph.ops import Dense, Tensor
from wakeful.graph.protocols import Weights
from wakeful.graph.structure import Floats
from wakeful.weights.checkpoint import checked


class FoldedWeights:
    def __init__(
        self, source: Weights, version: int, stored_name: Callable[[str], str] = str
    ) -> None:
        """Raise `version` whenever a computed tensor changes and its name does not."""
        self._source, self.identity, self._stored_name = source, source.identity, stored_name
        self.fingerprint = f"{source.fingerprint} folded {version}"
        self._recipes: dict[str, Callable[[], NDArray[Any]]] = {}

    def read(self, tensor: Tensor) -> Floats:
        if recipe := self._recipes.get(tensor.name):
            return checked(tensor, recipe(), self.identity)
        return self._source.read(Tensor(self._stored_name(tensor.name), tensor.shape))

    def add(self, name: str, shape: tuple[int, ...], recipe: Callable[[], NDArray[Any]]) -> Tensor:
        self._recipes[name] = recipe
        return Tensor(name, shape)

    def _changed(
        self, tensor: Tensor, how: str, shape: tuple[int, ...], change: Callable[[Floats], Any]
    ) -> Tensor:
        return self.add(f"{tensor.name} {how}", shape, lambda: change(self.read(tensor)))

    def reshaped(self, dense: Dense, *inputs: int) -> Dense:
        shape = dense.outputs, *inputs
        return Dense(
            self._changed(dense.weight, "reshaped", shape, lambda x: x.reshape(shape)), dense.bias
        )

    def scaled(self, dense: Dense, factor: float) -> Dense:
        def change(tensor: Tensor) -> Tensor:
            return self._changed(tensor, f"times {factor}", tensor.shape, lambda x: x * factor)

        return Dense(change(dense.weight), dense.bias and change(dense.bias))

    def rows(self, dense: Dense, first: int, count: int) -> Dense:
        def change(tensor: Tensor) -> Tensor:
            shape = count, *tensor.shape[1:]
            return self._changed(tensor, f"from {first}", shape, lambda x: x[first : first + count])

        return Dense(change(dense.weight), dense.bias and change(dense.bias))
