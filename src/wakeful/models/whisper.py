"""Whisper (Radford et al., 2022), with the tensor names of the hub's checkpoints."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any

from wakeful.defaults import MAX_SEQUENCES
from wakeful.errors import ModelError
from wakeful.graph.builder import Builder, dense
from wakeful.graph.ops import CacheSpec, Dense, Tensor
from wakeful.graph.structure import Graph, Value

MAX_CANDIDATES = MAX_SEQUENCES + 1  # so that a full beam is left if one of them ends
# Settings that the graphs below take for granted.
_FIXED = {"model_type": "whisper", "activation_function": "gelu", "scale_embedding": False}


@dataclass(frozen=True)
class WhisperConfig:
    d_model: int
    num_mel_bins: int
    vocab_size: int
    encoder_layers: int
    encoder_attention_heads: int
    encoder_ffn_dim: int
    max_source_positions: int
    decoder_layers: int
    decoder_attention_heads: int
    decoder_ffn_dim: int
    max_target_positions: int
    tie_word_embeddings: bool = True

    @classmethod
    def from_json(cls, config: Mapping[str, Any], source: str) -> "WhisperConfig":
        for name, supported in _FIXED.items():
            if config.get(name, supported) != supported:
                raise ModelError(f"{source}: {name} is {config[name]!r}, not {supported!r}")
        sizes: dict[str, Any] = {f.name: config.get(f.name) for f in fields(cls) if f.type is int}
        for name, size in sizes.items():
            limit = 256 if name.endswith(("layers", "heads")) else 1 << 20
            if type(size) is not int or not 0 < size <= limit:
                raise ModelError(f"{source}: {name} must be from 1 to {limit}, not {size!r}")
            if name.endswith("heads") and sizes["d_model"] % size:
                raise ModelError(f"{source}: {name} does not divide d_model")
        return cls(**sizes, tie_word_embeddings=bool(config.get("tie_word_embeddings", True)))

    def _cache(self, name: str, capacity: int) -> CacheSpec:
        heads = self.decoder_attention_heads
        return CacheSpec(name, self.decoder_layers, heads, self.d_model // heads, capacity)

    @property
    def self_cache(self) -> CacheSpec:
        return self._cache("self", self.max_target_positions)

    @property
    def cross_cache(self) -> CacheSpec:
        return self._cache("cross", self.max_source_positions)


def _projections(name: str, width: int, which: str) -> list[Dense]:
    return [dense(f"{name}.{part}_proj", width, width, bias=part != "k") for part in which.split()]


def _feed_forward(graph: Builder, x: Value, layer: str, inner: int) -> Value:
    normed = graph.layer_norm(x, f"{layer}.final_layer_norm")
    hidden = graph.linear(normed, dense(f"{layer}.fc1", inner, x.width), "gelu")
    return graph.linear(hidden, dense(f"{layer}.fc2", x.width, inner), residual=x)


def encoder(config: WhisperConfig, merges: Mapping[int, float] | None = None) -> Graph:
    """Log-mel frames to encoded rows.

    Each row names the stem's row that it starts from and its own position, and `key_bias` lets it
    stand for several positions. A whole window is the case where row i is position i.
    `merges` has the share of the rows to merge away after so many layers. There is then a
    `merged_bias`, for the rows that are left.
    """
    width, positions = config.d_model, config.max_source_positions
    graph = Builder(
        "encoder", mel=2 * positions, conv1=2 * positions, conv2=positions, rows=positions
    )
    key_bias = graph.floats("key_bias", "rows")
    graph.part = "stem"
    x = graph.floats("mel", "mel", config.num_mel_bins)
    for name, stride in (("conv1", 1), ("conv2", 2)):
        weights = dense(f"model.encoder.{name}", width, x.width, 3)
        x = graph.conv1d(x, weights, name, stride, padding=1, activation="gelu")
    x = graph.take_rows(x, graph.ints("sources", "rows"))
    table = Tensor("model.encoder.embed_positions.weight", (positions, width))
    x = graph.add_positions(x, graph.ints("positions", "rows"), table)
    graph.part, merges = "encoder", merges or {}
    for index in range(config.encoder_layers):
        if index in merges:
            x, key_bias = graph.merge_rows(x, key_bias, merges[index], f"rows.{index}")
        layer = f"model.encoder.layers.{index}"
        *qkv, out = _projections(f"{layer}.self_attn", width, "q k v out")
        q, k, v = graph.multi_linear(graph.layer_norm(x, f"{layer}.self_attn_layer_norm"), *qkv)
        mixed = graph.attention(q, k, v, config.encoder_attention_heads, key_bias)
        x = graph.linear(mixed, out, residual=x)
        x = _feed_forward(graph, x, layer, config.encoder_ffn_dim)
    if merges:
        x, key_bias = graph.merge_rows(x, key_bias, merges[config.encoder_layers], "merged")
        graph.output("merged_bias", key_bias)
    graph.output("encoded", graph.layer_norm(x, "model.encoder.layer_norm"))
    return graph.finish()


def cross_keys(config: WhisperConfig) -> Graph:
    """Fills a slot of the cross-attention cache, once per window."""
    graph = Builder("cross", rows=config.max_source_positions)
    encoded = graph.floats("encoded", "rows", config.d_model)
    slots, entries = graph.ints("slots", "rows"), graph.ints("entries", "rows")
    key_bias = graph.floats("key_bias", "rows")
    for index in range(config.decoder_layers):
        name = f"model.decoder.layers.{index}.encoder_attn"
        k, v = graph.multi_linear(encoded, *_projections(name, config.d_model, "k v"))
        graph.cache_write(config.cross_cache, index, k, v, slots, entries, key_bias)
    return graph.finish()


def decoder(
    config: WhisperConfig, text_tokens: int, alignment_heads: Sequence[tuple[int, int]]
) -> Graph:
    """One step over any rows: several windows, beams, a prompt or a draft.

    The rows in `picked` get tokens chosen. Those in `aligned` get the place that each alignment
    head attends to most, and those of them in `timed` all its weights. Each layer has both outputs.
    """
    width = config.d_model
    graph = Builder("decoder", rows=8, picked=8, biases=800, aligned=8, timed=0)
    positions, slots, key_counts, windows, window_rows = (
        graph.ints(name, "rows")
        for name in ("positions", "slots", "key_counts", "windows", "window_rows")
    )
    aligned, aligned_windows, aligned_window_rows = (
        graph.ints(name, "aligned")
        for name in ("aligned", "aligned_windows", "aligned_window_rows")
    )
    embedding = Tensor("model.decoder.embed_tokens.weight", (config.vocab_size, width))
    table = Tensor("model.decoder.embed_positions.weight", (config.max_target_positions, width))
    alignments = []
    x = graph.add_positions(graph.embed(graph.ints("tokens", "rows"), embedding), positions, table)
    for index in range(config.decoder_layers):
        layer = f"model.decoder.layers.{index}"
        *qkv, out = _projections(f"{layer}.self_attn", width, "q k v out")
        q, k, v = graph.multi_linear(graph.layer_norm(x, f"{layer}.self_attn_layer_norm"), *qkv)
        graph.cache_write(config.self_cache, index, k, v, slots, positions)
        mixed = graph.cached_attention(config.self_cache, index, q, slots, key_counts)
        x = graph.linear(mixed, out, residual=x)

        query, out = _projections(f"{layer}.encoder_attn", width, "q out")
        q = graph.linear(graph.layer_norm(x, f"{layer}.encoder_attn_layer_norm"), query)
        mixed = graph.cached_attention(config.cross_cache, index, q, windows, window_rows)
        if heads := tuple(head for at, head in alignment_heads if at == index):
            asked = graph.take_rows(q, aligned), aligned_windows, aligned_window_rows
            weights = graph.attention_weights(config.cross_cache, index, heads, *asked)
            alignments.append((index, weights, len(heads)))
        x = graph.linear(mixed, out, residual=x)
        x = _feed_forward(graph, x, layer, config.decoder_ffn_dim)
    for index, weights, count in alignments:
        graph.peaks(f"focus.{index}", weights, count)
        graph.output(f"alignment.{index}", graph.take_rows(weights, graph.ints("timed", "timed")))
    graph.part = "vocabulary"
    x = graph.take_rows(x, graph.ints("picked", "picked"))
    x = graph.layer_norm(x, "model.decoder.layer_norm")
    head = embedding if config.tie_word_embeddings else Tensor("proj_out.weight", embedding.shape)
    graph.top_tokens(x, head, MAX_CANDIDATES, screenable=text_tokens)
    return graph.finish()
