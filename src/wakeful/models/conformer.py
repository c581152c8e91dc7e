"""The FastConformer encoder (Rekesh et al., 2023), at any size, with transformers' tensor names.

It is two graphs. In the subsampler a row is one time-frequency point; in the encoder it is 80 ms
of audio. A step holds any number of windows one after another, with no padding: index inputs name
the rows that each convolution reads, and attention stays within each window.
"""

import math
from dataclasses import dataclass
from decimal import Context
from functools import lru_cache
from itertools import accumulate, product

import numpy as np
from numpy.typing import NDArray

from wakeful.formats import exact
from wakeful.graph.builder import Builder, dense
from wakeful.graph.ops import Dense, RelativeAttention, Tensor
from wakeful.graph.protocols import ArrayLibrary
from wakeful.graph.structure import Arrays, Floats, Graph, Value
from wakeful.models.config import ModelConfig
from wakeful.weights.dense import read_bias
from wakeful.weights.folded import FoldedWeights

SUBSAMPLING = 8  # three convolutions of 3 x 3, each with a stride of 2
SUBSAMPLER_ROWS = 32  # per step, so that its values fit the CPU's caches
_TAPS = 9


@dataclass(frozen=True)
class ConformerConfig:
    width: int
    layers: int
    heads: int
    inner: int
    kernel: int
    mel_bins: int
    channels: int  # of the subsampling
    attention_bias: bool
    convolution_bias: bool
    scales_input: bool

    @classmethod
    def read(cls, config: ModelConfig) -> "ConformerConfig":
        config.allow("hidden_act", "silu", "swish")
        config.allow("subsampler_hidden_act", "relu")
        config.allow("subsampling_factor", SUBSAMPLING)
        config.allow("subsampling_conv_kernel_size", 3)
        config.allow("subsampling_conv_stride", 2)
        found = cls(
            width=config.size("hidden_size", 1024),
            layers=config.size("num_hidden_layers", 24, 256),
            heads=config.size("num_attention_heads", 8, 256),
            inner=config.size("intermediate_size", 4096),
            kernel=config.size("conv_kernel_size", 9, 63),
            mel_bins=config.size("num_mel_bins", 80, 256),
            channels=config.size("subsampling_conv_channels", 256),
            attention_bias=config.flag("attention_bias", True),
            convolution_bias=config.flag("convolution_bias", True),
            scales_input=config.flag("scale_input", True),
        )
        config.allow("num_key_value_heads", found.heads)
        config.allow("head_dim", found.width // found.heads)
        return found.checked(config, width="hidden_size", mel_bins="num_mel_bins")

    def checked(self, config: ModelConfig, width: str, mel_bins: str) -> "ConformerConfig":
        """`width` and `mel_bins` are the names of those settings in `config`, for the messages."""
        if self.width % self.heads or self.width % 2:
            raise config.refuse(width, "but must be even, and divide among the heads")
        if self.kernel % 2 == 0:
            raise config.refuse("conv_kernel_size", "but must be odd")
        if self.mel_bins % SUBSAMPLING:
            raise config.refuse(mel_bins, f"but must be a multiple of {SUBSAMPLING}")
        return self


def subsampler(config: ConformerConfig, weights: FoldedWeights, prefix: str) -> Graph:
    """Patches of log-mel frames, as `subsampler_input` makes them, to the encoder's rows."""
    channels, bins, name = config.channels, config.mel_bins // SUBSAMPLING, f"{prefix}.subsampling"
    rows = SUBSAMPLER_ROWS
    graph = Builder(
        "subsampler", first=16 * bins * rows, second=4 * bins * rows, third=bins * rows, rows=rows
    )
    graph.part = "subsampling"

    def layer(number: int, stored: tuple[int, ...], *shape: int) -> Dense:
        return weights.reshaped(dense(f"{name}.layers.{number}", channels, *stored), *shape)

    patches = graph.floats("patches", "first", _TAPS)
    x = graph.conv1d(patches, layer(0, (1, 3, 3), _TAPS, 1), "first", activation="relu")
    for number, axis in ((2, "second"), (5, "third")):
        x = graph.depthwise_conv(
            x, graph.ints(axis, axis, _TAPS), layer(number, (1, 3, 3), 1, _TAPS)
        )
        x = graph.linear(x, layer(number + 1, (channels, 1, 1), channels), "relu")
    # The checkpoint's matrix reads a frame's bins channel by channel, as a convolution's does.
    projection = weights.reshaped(
        dense(f"{name}.linear", config.width, channels * bins), channels, bins
    )
    if config.scales_input:
        projection = weights.scaled(projection, math.sqrt(config.width))
    graph.output("subsampled", graph.conv1d(x, projection, "rows", stride=bins))
    return graph.finish(takes_int4=False)


def _frames_read(first: int, end: int, frames: int, offset: int) -> NDArray[np.int32]:
    """`[end - first, 3]`: which of a window's `frames` a strided kernel reads, counted from
    `offset`, or -1 for padding."""
    times = 2 * np.arange(first, end)[:, None] + (-1, 0, 1)
    return np.where((times >= 0) & (times < frames), times + offset, -1).astype(np.int32)


def _sources(frames_read: NDArray[np.int32], bins: int, xp: ArrayLibrary = np) -> NDArray[np.int32]:
    """`[frames * bins / 2, 9]`: the rows that a strided 3 x 3 kernel reads, or -1 for padding."""
    times = xp.asarray(frames_read)[:, None, :, None]
    places = xp.asarray(_frames_read(0, bins // 2, bins, 0))[None, :, None, :]
    found: NDArray[np.int32] = xp.where((times >= 0) & (places >= 0), times * bins + places, -1)
    return found.reshape(-1, _TAPS)


@lru_cache(8)
def _layout(frames: int, bins: int, first: int, end: int) -> tuple[range, list[NDArray[np.int32]]]:
    """The first convolution's frames that the rows from `first` to `end` need, and the sources of
    the other two."""
    sources: list[NDArray[np.int32]] = []
    for level in (4, 2):
        count = -(-frames // level)
        held = range(max(0, 2 * first - 1), min(count, 2 * end))
        sources.insert(0, _sources(_frames_read(first, end, count, -held.start), bins // level))
        first, end = held.start, held.stop
    return held, sources


def subsampler_input(mel: Floats, first: int, end: int) -> Arrays:
    """The step that gives a window's rows from `first` to `end`."""
    # Away from the window's ends every part is laid out alike, so it is moved to the start.
    skipped = max(0, first - 1)
    mel = mel[SUBSAMPLING * skipped : SUBSAMPLING * end]
    held, (second, third) = _layout(*mel.shape, first - skipped, end - skipped)
    padded = np.zeros(np.add(mel.shape, 2), np.float32)
    padded[1:-1, 1:-1] = mel
    patches = np.empty((len(held), mel.shape[1] // 2, 3, 3), np.float32)
    for time, place in product(range(3), repeat=2):
        points = padded[2 * held.start + time :: 2, place::2]
        patches[:, :, time, place] = points[: len(held), : patches.shape[1]]
    return {"patches": patches.reshape(-1, _TAPS), "second": second, "third": third}


def whole_subsampler_input(mels: list[Floats], xp: ArrayLibrary) -> Arrays:
    """One step that gives all the rows of several windows. It is too large for a CPU's caches."""
    counts, bins, sources = [len(mel) for mel in mels], mels[0].shape[1], []
    for _ in range(3):
        halves = [-(-count // 2) for count in counts]
        by_window = zip(halves, counts, accumulate(counts, initial=0), strict=False)
        frames_read = np.concatenate([_frames_read(0, *own) for own in by_window])
        sources.append(_sources(frames_read, bins, xp))
        counts, bins = halves, bins // 2
    padding = xp.zeros((1, mels[0].shape[1]), xp.float32)  # which -1 reads
    points = xp.concat([*mels, padding]).reshape(-1)
    return {"patches": points[sources[0]], "second": sources[1], "third": sources[2]}


def encoder_input(config: ConformerConfig, subsampled: Floats, lengths: list[int]) -> Arrays:
    """The subsampled rows of windows of these lengths, as one step."""
    numbers = np.repeat(np.arange(len(lengths), dtype=np.int32), lengths)
    ends = np.cumsum(lengths, dtype=np.int32)[numbers, None]
    firsts = ends - np.array(lengths, np.int32)[numbers, None]
    taps = np.arange(config.kernel, dtype=np.int32) - config.kernel // 2
    near = np.arange(len(numbers), dtype=np.int32)[:, None] + taps
    neighbours = np.where((near >= firsts) & (near < ends), near, -1)
    return {"subsampled": subsampled, "windows": numbers, "neighbours": neighbours}


class Conformer:
    """Adds the blocks to a graph that has the axis "rows". A window has at most `max_rows`."""

    def __init__(
        self, graph: Builder, config: ConformerConfig, weights: FoldedWeights, max_rows: int
    ) -> None:
        self._graph, self._config, self._weights, self._max_rows = graph, config, weights, max_rows

    def encode(self, prefix: str) -> Value:
        graph = self._graph
        x = graph.floats("subsampled", "rows", self._config.width)
        for index in range(self._config.layers):
            layer = f"{prefix}.layers.{index}"
            x = self._feed_forward(x, layer, "feed_forward1")
            x = self._attend(x, layer)
            x = self._convolve(x, layer)
            x = self._feed_forward(x, layer, "feed_forward2")
            x = graph.layer_norm(x, f"{layer}.norm_out")
        return x

    def _feed_forward(self, x: Value, layer: str, name: str) -> Value:
        graph, inner, bias = self._graph, self._config.inner, self._config.attention_bias
        up = dense(f"{layer}.{name}.linear1", inner, x.width, bias=bias)
        down = dense(f"{layer}.{name}.linear2", x.width, inner, bias=bias)
        hidden = graph.linear(graph.layer_norm(x, f"{layer}.norm_{name}"), up, "silu")
        return graph.linear(hidden, self._weights.scaled(down, 0.5), residual=x)

    def _attend(self, x: Value, layer: str) -> Value:
        """A score is (q + u) k + (q + v) p. With u as q's bias, the rest is q p + (v - u) p."""
        graph, weights, heads = self._graph, self._weights, self._config.heads
        name = f"{layer}.self_attn"
        width, distances = x.width, 2 * self._max_rows - 1
        query, key, value, out = (
            dense(f"{name}.{part}_proj", width, width, bias=self._config.attention_bias)
            for part in "qkvo"
        )
        u, v = (Tensor(f"{name}.bias_{letter}", (heads, width // heads)) for letter in "uv")
        projection = Tensor(f"{name}.relative_k_proj.weight", (width, width))

        def table() -> Floats:
            return exact.matmul(_sinusoids(self._max_rows, width), weights.read(projection).T)

        def table_bias() -> Floats:
            by_head = weights.read(projection).reshape(heads, -1, width)
            leads = ((weights.read(v) - weights.read(u))[:, :, None] * by_head).sum(axis=1)
            return exact.matmul(_sinusoids(self._max_rows, width), leads.T)

        query_bias = weights.add(
            f"{name}.q_bias", (width,), lambda: read_bias(weights, query) + weights.read(u).ravel()
        )
        normal = graph.layer_norm(x, f"{layer}.norm_self_att")
        queries, keys, values = graph.multi_linear(
            normal, Dense(query.weight, query_bias), key, value
        )
        op = RelativeAttention(
            table=weights.add(f"{name}.distances", (distances, width), table),
            bias=weights.add(f"{name}.distance_bias", (distances, heads), table_bias),
        )
        mixed = graph.relative_attention(queries, keys, values, graph.ints("windows", "rows"), op)
        return graph.linear(mixed, out, residual=x)

    def _convolve(self, x: Value, layer: str) -> Value:
        graph, weights, name = self._graph, self._weights, f"{layer}.conv"
        width, kernel, bias = x.width, self._config.kernel, self._config.convolution_bias
        both = weights.reshaped(
            dense(f"{name}.pointwise_conv1", 2 * width, width, 1, bias=bias), width
        )
        up, gate = (weights.rows(both, first, width) for first in (0, width))
        gated = graph.gated_linear(
            graph.layer_norm(x, f"{layer}.norm_conv"), gate, up, sigmoid=True
        )
        taps = weights.with_batch_norm(
            dense(f"{name}.depthwise_conv", width, 1, kernel, bias=bias), f"{name}.norm"
        )
        mixed = graph.depthwise_conv(gated, graph.ints("neighbours", "rows", kernel), taps, "silu")
        out = weights.reshaped(dense(f"{name}.pointwise_conv2", width, width, 1, bias=bias), width)
        return graph.linear(mixed, out, residual=x)


@lru_cache(1)
def _sinusoids(max_rows: int, width: int) -> Floats:
    """Interleaved sines and cosines of the query's row less the key's, from the greatest down."""
    decimal = Context(prec=28)  # a float's power differs between processors in its last bit
    rates = [float(decimal.power(10_000, decimal.divide(-i, width))) for i in range(0, width, 2)]
    angles = np.arange(max_rows - 1, -max_rows, -1)[:, None] * np.array(rates)
    return np.stack([np.sin(angles), np.cos(angles)], axis=2).reshape(-1, width).astype(np.float32)
