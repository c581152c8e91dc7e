"""The ops. Each holds its attributes and weights; `backends/reference.py` defines its meaning.

Activations are `[rows, channels]`. The docstrings list inputs, then outputs.
"""

from dataclasses import dataclass
from typing import Literal

Activation = Literal["none", "gelu", "relu"]


@dataclass(frozen=True)
class Tensor:
    """A weight, by its name in the checkpoint and the shape that the model expects."""

    name: str
    shape: tuple[int, ...]


@dataclass(frozen=True)
class Dense:
    """A matrix `[outputs, inputs]`, or a convolution's `[outputs, inputs, taps]`, and its bias."""

    weight: Tensor
    bias: Tensor | None = None

    @property
    def outputs(self) -> int:
        return self.weight.shape[0]


@dataclass(frozen=True)
class CacheSpec:
    """Keys and values that outlive a step. A slot holds one sequence's, for every layer."""

    name: str
    layers: int
    heads: int
    head_size: int
    capacity: int


@dataclass(frozen=True)
class Embed:
    """tokens -> rows of the table."""

    table: Tensor


@dataclass(frozen=True)
class AddPositions:
    """x, positions -> x plus rows of the table."""

    table: Tensor


@dataclass(frozen=True)
class TakeRows:
    """x, indices -> those rows of x."""


@dataclass(frozen=True)
class LayerNorm:
    """x -> normalised x."""

    weight: Tensor
    bias: Tensor
    epsilon: float


@dataclass(frozen=True)
class Magnitude:
    """Real parts then imaginary parts -> magnitudes."""

    squared: bool


@dataclass(frozen=True)
class Linear:
    """x, then a residual or None per part -> activation(x W' + b) + residual, per part."""

    parts: tuple[Dense, ...]
    activation: Activation = "none"


@dataclass(frozen=True)
class Conv1d:
    """x -> its convolution along the rows, padded with zeros."""

    dense: Dense
    stride: int
    padding: int
    activation: Activation = "none"

    def output_rows(self, rows: int) -> int:
        return max(0, (rows + 2 * self.padding - self.dense.weight.shape[2]) // self.stride + 1)


@dataclass(frozen=True)
class Lstm:
    """Input gates, state -> hidden rows, next state. A state is one row: hidden, then cell."""

    recurrent: Dense
    rectified: bool


@dataclass(frozen=True)
class Attention:
    """Queries, keys, values, a bias per key or None -> each row's attention over all rows."""

    heads: int


@dataclass(frozen=True)
class CacheOp:
    cache: CacheSpec
    layer: int


@dataclass(frozen=True)
class CacheWrite(CacheOp):
    """Keys, values, slots, positions, a bias per key or None -> nothing."""


@dataclass(frozen=True)
class CachedAttention(CacheOp):
    """Queries, slots, key counts -> each row's attention over its slot's first keys."""


@dataclass(frozen=True)
class AttentionWeights(CacheOp):
    """Queries, slots, key counts -> the softmax weights of some heads, as `[head][capacity]`."""

    heads: tuple[int, ...]


@dataclass(frozen=True)
class TopTokens:
    """x, requests, sampling, bias tokens, bias values -> ids, log-probabilities, summary.

    Only tokens in a row's two ranges take part, after its biases are added; a bias of minus
    infinity bans one. `graph/selection.py` has the layout of each array. The first `screenable`
    tokens are many and alike, so a back end may estimate those that cannot matter.
    """

    table: Tensor
    candidates: int
    screenable: int


Op = (
    Embed
    | AddPositions
    | TakeRows
    | LayerNorm
    | Magnitude
    | Linear
    | Conv1d
    | Lstm
    | Attention
    | CacheWrite
    | CachedAttention
    | AttentionWeights
    | TopTokens
)
