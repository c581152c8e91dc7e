"""The ops. Each holds its attributes and weights; `backends/reference.py` defines its meaning.

Activations are `[rows, channels]`. The docstrings list inputs, then outputs.
"""

from collections.abc import Iterator
from dataclasses import dataclass, is_dataclass
from math import prod
from typing import Literal

Activation = Literal["none", "gelu", "relu", "silu"]
Ending = Literal["none", "relu", "gate", "largest", "largest magnitude"]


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
    least_bits: int = 8  # per entry; more where a few channels of the keys dwarf the others
    has_outlying_keys: bool = False  # whether int8 fails even after a Hadamard rotation

    @property
    def width(self) -> int:
        return self.heads * self.head_size

    @property
    def values_per_slot(self) -> int:
        return 2 * self.layers * self.capacity * self.width


@dataclass(frozen=True)
class Embed:
    """tokens, given or None -> rows of the table. A token of -1 takes its own row of `given`."""

    table: Tensor


@dataclass(frozen=True)
class AddPositions:
    """x, positions -> x plus rows of the table."""

    table: Tensor


@dataclass(frozen=True)
class TakeRows:
    """x, indices -> those rows of x."""


@dataclass(frozen=True)
class MergeRows:
    """x, log sizes -> the same, with some pairs of neighbours made one row: their mean by size.

    A pair costs (1 - their cosine) * a * b / (a + b), for sizes a and b. The cheapest go first,
    and no row is in two.
    """

    share: float  # of the rows, that is merged away: at most a third

    def output_rows(self, rows: int) -> int:
        return rows - int(self.share * rows)


@dataclass(frozen=True)
class Peaks:
    """x -> the argmax within each of a row's `groups` equal runs of channels."""

    groups: int


@dataclass(frozen=True)
class LayerNorm:
    """x -> normalised x."""

    weight: Tensor
    bias: Tensor
    epsilon: float


@dataclass(frozen=True)
class RmsNorm:
    """x -> x with each run of channels as wide as the weight normalised by itself."""

    weight: Tensor
    epsilon: float


@dataclass(frozen=True)
class Rectify:
    """Any number of values -> leaky_relu(x * scale + shift), where x is them side by side."""

    scale: Tensor
    shift: Tensor
    slope: float  # below zero, from 0 to 1


@dataclass(frozen=True)
class InstanceNorm:
    """x -> `then` of x with each channel normalised over all the rows."""

    then: Rectify
    epsilon: float


@dataclass(frozen=True)
class Moments:
    """x, spans -> the means of each span's rows, and perhaps then their sample deviations.

    A span is a first row and an end row, and is not empty. One row's deviation is 0.
    """

    with_deviations: bool


@dataclass(frozen=True)
class Rope:
    """x, rope_table -> x with channels i and half + i of each head rotated as a pair.

    A row of `rope_table` is as wide as a head: its cosines, then its sines.
    """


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
class GatedLinear:
    """x -> silu(x G') * (x U'), or the same with a sigmoid."""

    gate: Dense
    up: Dense
    sigmoid: bool = False


@dataclass(frozen=True)
class ShortConv:
    """B C x side by side, history, earlier, kept -> C * conv(B * x), and the kept sources.

    The convolution is causal and per channel, with weights `[channels, 1, taps]`. Its sources are
    the rows of `history` and then those of B * x. `earlier` names the sources that come before
    each row, oldest first, and `kept` those that a later step will need as its history.
    """

    dense: Dense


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
class DepthwiseConv:
    """x, sources -> a convolution per channel, with weights `[channels, 1, taps]`.

    A row of `sources` names the row of x that each tap reads, or -1 for padding. So one op serves
    any number of dimensions, any stride, and windows that are packed one after another.
    """

    dense: Dense
    activation: Activation = "none"


@dataclass(frozen=True)
class LineConv:
    """x, sources or None, other or None -> a convolution along a line, for each row.

    `sources` names rows as for `DepthwiseConv`; without it, a row reads itself. Each named row is
    cut into equal `runs`. The line has the first run of each, then the second of each, and so on,
    between `padding` zeros. Filters `[outputs, depth]` slide along it, `stride` values at a time.
    So with a run for each frequency, this is a convolution in two dimensions.

    The positions' results lie side by side, and `other` is added before any ReLU. A gate multiplies
    them by sigmoid(other) instead. The last two endings pool the positions, and take no `other`.
    """

    dense: Dense
    ending: Ending = "none"
    positions: int = 1
    stride: int = 1
    runs: int = 1
    padding: int = 0

    @property
    def pools(self) -> bool:
        return self.ending.startswith("largest")


@dataclass(frozen=True)
class BiLstm:
    """x, windows -> the hidden rows of an LSTM over each window, then of one that runs backward.

    A window is a run of rows with one number. Gates take a row and the hidden row side by side.
    """

    forward: Dense
    backward: Dense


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
class RelativeAttention:
    """Queries, keys, values, windows -> each row's attention over the rows of its own window.

    A window is a run of rows with one number. A head's score is (q k + q table[d] + bias[d]) over
    the root of its size. d is the key's row less the query's, counted from the tables' middle.
    """

    table: Tensor  # [distances, width]
    bias: Tensor  # [distances, heads]

    @property
    def heads(self) -> int:
        return self.bias.shape[1]

    @property
    def max_rows(self) -> int:
        return (self.table.shape[0] + 1) // 2


@dataclass(frozen=True)
class LocalAttention:
    """Queries, keys, values, past -> each row's attention over the `window` rows that end with
    it, and the rows' entries. An entry is keys and then values, and `past` holds earlier rows'.

    Where the queries have more heads than the keys, neighbours share one.
    """

    head_size: int
    window: int


@dataclass(frozen=True)
class Transducer:
    """x, windows, bias, guides, bonuses -> the tokens, durations and log-probabilities that greedy
    token-and-duration decoding emits on each row, `max_symbols` wide. A token of -1 is none.

    The one row of `bias` is added to the tokens' scores. A guide is a first row, an end row and a
    token, which gets its bonus on those rows once each guide before it has been taken or passed.
    Log-probabilities are the model's own, with neither.
    """

    embedding: Tensor
    lstm: tuple[Dense, ...]  # each layer's gates, from its input and its hidden row side by side
    projector: Dense
    joint: Dense  # the tokens' scores, then the durations'
    blank: int
    durations: tuple[int, ...]
    max_symbols: int


@dataclass(frozen=True)
class CacheOp:
    cache: CacheSpec
    layer: int


@dataclass(frozen=True)
class CacheWrite(CacheOp):
    """Keys, values, slots, positions, a bias per key or None -> nothing."""


@dataclass(frozen=True)
class CachedAttention(CacheOp):
    """Queries, slots, key counts -> each row's attention over its slot's first keys.

    Where the queries have more heads than the cache, neighbours share one.
    """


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
    Without `needs_mass`, only the differences between a row's log-probabilities are to be used.
    """

    table: Tensor
    candidates: int
    screenable: int
    needs_mass: bool = True


@dataclass(frozen=True)
class Logits:
    """x -> the score of every token, which `TopTokens` would select from."""

    table: Tensor


@dataclass(frozen=True)
class Draw:
    """Logits, sampling -> a code, and its row of the table.

    A row of `sampling` is a temperature, which is 0 for the best code; how many of the best take
    part, or 0 for all; and a number in [0, 1) that decides the draw.
    """

    table: Tensor


@dataclass(frozen=True)
class Quantize:
    """x -> x / step, rounded and clipped to int8's levels. In a model, this op and the next two
    come from `runtime/shadow.py`."""

    step: float


@dataclass(frozen=True)
class StaticLinear:
    """Levels -> step * levels W' + b, per part, rounded as `formats/static.py` says."""

    parts: tuple[Dense, ...]
    step: float


@dataclass(frozen=True)
class OutlierLinear:
    """x -> (what `Quantize` clips off x) W', per part. `frequent` channels overflow most often."""

    parts: tuple[Tensor, ...]
    step: float
    frequent: tuple[int, ...]


@dataclass(frozen=True)
class Join:
    """a, b -> a + b, or silu(a) * b."""

    gated: bool = False


ProductOp = Linear | GatedLinear | Conv1d | StaticLinear
"""The ops that are one matmul and its epilogue: a bias, an activation, a gate or a residual."""

SpeakerOp = Rectify | InstanceNorm | Moments | LineConv | BiLstm
"""The ops that only the speaker networks use."""


@dataclass(frozen=True)
class Operand:
    """x -> the left operand of the matmul in the op `of`, as `formats/operands.py` lays it out.

    A convolution's taps lie side by side, and BFP16 takes channels in their `channel_order`. Only a
    back end that leaves the rest of a product to the CPU makes this op and the next.
    """

    of: ProductOp
    format: str
    terms: int
    sub_rows: int


@dataclass(frozen=True)
class Epilogue:
    """The raw matmul results of the op `of`, then its residuals -> that op's outputs.

    The sums of its parts lie side by side, before any padding. A `StaticLinear`'s are the bits of
    int32.
    """

    of: ProductOp


Op = (
    Embed
    | AddPositions
    | TakeRows
    | MergeRows
    | Peaks
    | LayerNorm
    | RmsNorm
    | Rectify
    | InstanceNorm
    | Moments
    | Rope
    | Magnitude
    | Linear
    | GatedLinear
    | ShortConv
    | Conv1d
    | DepthwiseConv
    | LineConv
    | BiLstm
    | Lstm
    | Attention
    | RelativeAttention
    | LocalAttention
    | Transducer
    | CacheWrite
    | CachedAttention
    | AttentionWeights
    | TopTokens
    | Logits
    | Draw
    | Quantize
    | StaticLinear
    | OutlierLinear
    | Join
    | Operand
    | Epilogue
)


def matrices_of(op: Op) -> tuple[Dense, ...]:
    """The matrices that an op multiplies its input by, in the order of their outputs."""
    match op:
        case Linear() | StaticLinear():
            return op.parts
        case GatedLinear():
            return op.gate, op.up
        case Conv1d(dense=dense) | LineConv(dense=dense) | Lstm(recurrent=dense):
            return (dense,)
        case BiLstm():
            return op.forward, op.backward
        case Transducer():
            return *op.lstm, op.projector, op.joint
        case TopTokens() | Logits():
            return (Dense(op.table),)
    return ()


def product_shape(op: Op) -> tuple[int, int]:
    """The depth and the outputs of an op's matrices side by side."""
    parts = matrices_of(op)
    return prod(parts[0].weight.shape[1:]), sum(part.outputs for part in parts)


def tensors_of(thing: object) -> Iterator[Tensor]:
    """The weights of an op, or of a tuple of ops."""
    if isinstance(thing, Tensor):
        yield thing
    elif isinstance(thing, tuple) or is_dataclass(thing):
        for part in thing if isinstance(thing, tuple) else vars(thing).values():
            yield from tensors_of(part)
