"""The depth transformer: a hidden state of the backbone to a frame, or a code per codebook.

Its steps are unrolled into one graph, in which they share weights, so a frame takes one call.
"""

from functools import partial

import numpy as np

from wakeful.graph.builder import Builder, dense
from wakeful.graph.ops import CacheSpec, Tensor
from wakeful.graph.structure import Arrays, Floats, Graph, Value
from wakeful.models.language.decoder import Heads, Layers, rope_table
from wakeful.models.language.lfm2 import FEED_FORWARD, HEAD_NORMS, THETA
from wakeful.models.lfm2_audio.config import CODES, DEPTH_HEADS, DEPTH_KEY_HEADS, Lfm2AudioConfig
from wakeful.weights.folded import FoldedWeights

_EPSILON = 1e-5
_INNER_MULTIPLE = 256


def _heads(config: Lfm2AudioConfig) -> Heads:
    return Heads(DEPTH_HEADS, DEPTH_KEY_HEADS, config.depth_width // DEPTH_HEADS)


class _Step(Layers):
    def __init__(self, graph: Builder, x: Value, heads: Heads, cache: CacheSpec, book: int) -> None:
        super().__init__(graph, x, heads, _EPSILON)
        self._cache, self._book = cache, book

    def _input_name(self, name: str) -> str:
        return f"{name}.{self._book}"

    def _attention(self, layer: int, q: Value, k: Value, v: Value) -> Value:
        return self._cached_attention(self._cache, layer, q, k, v)


def depth(config: Lfm2AudioConfig, weights: FoldedWeights) -> Graph:
    """From "hidden", each "sampling.N" and `constant_inputs` to each "code.N"."""
    width, books, heads = config.depth_width, config.codebooks, _heads(config)
    inner = -(-(8 * width // 3) // _INNER_MULTIPLE) * _INNER_MULTIPLE
    cache = CacheSpec("depth", config.depth_layers, heads.keys, heads.size, books, least_bits=16)
    layers = [f"depthformer.layers.{index}" for index in range(config.depth_layers)]
    for layer in layers:
        _unfuse_attention(weights, f"{layer}.operator", heads)
    graph = Builder("depth", rows=1)
    every = dense("depth_linear", books * width, config.width)
    parts = (weights.rows(every, book * width, width) for book in range(books))
    slices = graph.multi_linear(graph.floats("hidden", "rows", config.width), *parts)
    last_code: Value | None = None
    for book, own in enumerate(slices):
        step = _Step(graph, graph.add(own, last_code) if last_code else own, heads, cache, book)
        for layer in layers:
            normed = step.normed(f"{layer}.operator_norm")
            step.attend(normed, f"{layer}.operator", "out_proj", norms=HEAD_NORMS)
            names = [f"{layer}.feed_forward.{part}" for part in FEED_FORWARD]
            step.feed_forward(f"{layer}.ffn_norm", names, inner, layer == layers[-1])
        name = f"depth_embeddings.{book}"
        table = Tensor(f"{name}.embedding.weight", (CODES + 1, width))
        untied = Tensor(f"{name}.to_logits.weight", table.shape)
        normed = step.normed(f"{name}.embedding_norm")
        logits = graph.logits(normed, table if config.has_tied_depth_embeddings else untied)
        sampling = graph.floats(f"sampling.{book}", "rows", 3)
        last_code = graph.draw(f"code.{book}", logits, sampling, table)
    return graph.finish(takes_int4=False)


def constant_inputs(config: Lfm2AudioConfig) -> Arrays:
    size = _heads(config).size
    frequencies = (THETA ** -(np.arange(0, size, 2) / size)).astype(np.float32)
    inputs: Arrays = {"slots": np.zeros(1, np.int32)}
    for book in range(config.codebooks):
        position = np.array([book], np.int32)
        inputs[f"positions.{book}"], inputs[f"key_counts.{book}"] = position, position + 1
        inputs[f"rope_table.{book}"] = rope_table(position, frequencies)
    return inputs


def _unfuse_attention(weights: FoldedWeights, name: str, heads: Heads) -> None:
    """Q, K and V are stored as one matrix. RoPE turns adjacent channels here, so each head's are
    reordered to where `Rope` pairs them, which changes no score."""
    size, width = heads.size, heads.queries * heads.size
    fused = Tensor(f"{name}.qkv_proj.weight", (width + 2 * heads.keys * size, width))
    paired = np.arange(size).reshape(-1, 2).T.ravel()

    def take(tensor: Tensor, rows: np.typing.NDArray[np.integer]) -> Floats:
        return weights.read(tensor).take(rows, axis=0)

    first = 0
    for part, count in zip("qkv", (heads.queries, heads.keys, heads.keys), strict=True):
        order = np.arange(size) if part == "v" else paired
        rows = (first + size * np.arange(count)[:, None] + order).ravel()
        weights.add(f"{name}.{part}_proj.weight", (len(rows), width), partial(take, fused, rows))
        first += len(rows)
    for norm in HEAD_NORMS:
        stored = Tensor(f"{name}.bounded_attention.{norm}.weight", (size,))
        weights.add(f"{name}.{norm}.weight", (size,), partial(take, stored, paired))


def frame_embedding(config: Lfm2AudioConfig) -> Graph:
    """Codes, each offset to its codebook's part of one table, to rows that sum to a frame's."""
    graph, rows = Builder("frame_embedding", rows=config.codebooks), config.codebooks * (CODES + 1)
    table = Tensor("audio_embedding.embedding.weight", (rows, config.width))
    graph.output("rows", graph.embed(graph.ints("codes", "rows"), table))
    return graph.finish()
