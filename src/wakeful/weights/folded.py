"""A checkpoint's tensors, and others that a model computes from them when they are packed."""

from collections.abc import Callable
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wakeful.graph.ops import Dense, Tensor
from wakeful.graph.protocols import Weights
from wakeful.graph.structure import Floats
from wakeful.weights.checkpoint import checked
from wakeful.weights.dense import read_bias

_BATCH_NORM_EPSILON = 1e-5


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

    def by_tap(self, dense: Dense) -> Dense:
        """A convolution in any number of dimensions as a matrix, with its inputs innermost."""
        shape = dense.outputs, prod(dense.weight.shape[1:])
        weight = self._changed(
            dense.weight, "by tap", shape, lambda x: np.moveaxis(x, 1, -1).reshape(shape)
        )
        return Dense(weight, dense.bias)

    def lstm_gates(self, lstm: str, layer: str, inputs: int, width: int) -> Dense:
        """A layer of PyTorch's LSTM as one product, of its input and hidden row side by side."""
        name, gates = f"{lstm}.{{}}_{{}}_l{layer}".format, 4 * width
        depths = {"ih": inputs, "hh": width}
        matrices = [Tensor(name("weight", side), (gates, depth)) for side, depth in depths.items()]
        biases = [Tensor(name("bias", side), (gates,)) for side in depths]
        return Dense(
            self.add(
                name("weight", "both"),
                (gates, inputs + width),
                lambda: np.hstack([self.read(matrix) for matrix in matrices]),
            ),
            self.add(name("bias", "both"), (gates,), lambda: np.add(*map(self.read, biases))),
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

    def batch_norm(
        self, name: str, width: int, before: Dense | None = None, is_affine: bool = True
    ) -> tuple[Tensor, Tensor]:
        """A BatchNorm as a scale and a shift. The shift has the bias of any layer `before` it."""

        def read(part: str) -> Floats:
            return self.read(Tensor(f"{name}.{part}", (width,)))

        def scale() -> Floats:
            deviation = np.sqrt(read("running_var") + np.float32(_BATCH_NORM_EPSILON))
            return np.asarray((read("weight") if is_affine else 1) / deviation)

        def shift() -> Floats:
            centred = (read_bias(self, before) if before else 0) - read("running_mean")
            return np.asarray(centred * scale() + (read("bias") if is_affine else 0))

        return (
            self.add(f"{name}.folded_scale", (width,), scale),
            self.add(f"{name}.folded_bias", (width,), shift),
        )

    def with_batch_norm(self, dense: Dense, name: str, is_affine: bool = True) -> Dense:
        scale, shift = self.batch_norm(name, dense.outputs, dense, is_affine)

        def weight() -> Floats:
            return np.asarray((self.read(dense.weight).T * self.read(scale)).T)

        return Dense(self.add(f"{name}.folded_weight", dense.weight.shape, weight), shift)
