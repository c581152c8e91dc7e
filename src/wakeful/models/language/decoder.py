"""What the language models share: a step's inputs, attention, and the output layer."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from wakeful.errors import OptionError
from wakeful.graph.builder import Builder, dense
from wakeful.graph.ops import CacheSpec, Tensor
from wakeful.graph.protocols import ArrayLibrary
from wakeful.graph.structure import Floats, Graph, Value
from wakeful.models.config import ModelConfig

CHUNK = 256  # the most rows in a step
MAX_CANDIDATES = 64
DEFAULT_CONTEXT = 8192


@dataclass(frozen=True)
class LanguageModelSpec:
    """The graph is one step over any rows: chunks of prompts, new tokens and draft tokens.

    Its index inputs save work. Only the rows in "wanted" go through the last feed-forward block.
    Of those, the rows in "picked" get their top tokens, and those in "scored" all their logits.
    A model that `takes_embeddings` reads a row of "embeddings" where a token is -1, and outputs
    the final hidden states of the rows in "shown".
    """

    graph: Graph
    vocabulary: int
    context: int
    frequencies: Floats
    history: tuple[int, int, int]  # a sequence's convolution state: layers, rows and channels
    takes_embeddings: bool = False
    end_tokens: frozenset[int] = frozenset()  # those that config.json names

    @property
    def width(self) -> int:
        return self.history[2]

    @property
    def one_token(self) -> Graph:
        """The same graph, with the one row a step that the planner should assume for decoding."""
        return replace(self.graph, typical_rows={**self.graph.typical_rows, "rows": 1})


class Heads(NamedTuple):
    queries: int
    keys: int
    size: int

    @classmethod
    def read(cls, settings: ModelConfig, default_size: int | None = None) -> "Heads":
        queries = settings.size("num_attention_heads", limit=1024)
        keys = settings.size("num_key_value_heads", queries)
        default_size = default_size or settings.size("hidden_size") // queries
        size = settings.size("head_dim", default_size, limit=1024)
        if queries % keys:
            raise settings.refuse("num_key_value_heads", "which does not divide the heads")
        if size % 2:
            raise settings.refuse("head_dim", f"and heads of {size} cannot be turned in pairs")
        return cls(queries, keys, size)


class Layers(ABC):
    """Holds the residual stream `x` while a model adds its layers."""

    def __init__(self, graph: Builder, x: Value, heads: Heads, epsilon: float) -> None:
        self.graph, self.x, self.width, self.heads = graph, x, x.width, heads
        self._epsilon, self._attention_layers = epsilon, 0

    @abstractmethod
    def _attention(self, layer: int, q: Value, k: Value, v: Value) -> Value:
        """The attention output. `layer` counts only the layers that have attention."""

    def _input_name(self, name: str) -> str:
        return name

    def _cached_attention(
        self, cache: CacheSpec, layer: int, q: Value, k: Value, v: Value
    ) -> Value:
        graph, slots = self.graph, self.graph.ints("slots", "rows")
        positions, key_counts = (
            graph.ints(self._input_name(name), "rows") for name in ("positions", "key_counts")
        )
        graph.cache_write(cache, layer, k, v, slots, positions)
        return graph.cached_attention(cache, layer, q, slots, key_counts)

    def normed(self, name: str) -> Value:
        return self.graph.rms_norm(self.x, name, self._epsilon)

    def attend(
        self, normed: Value, name: str, out: str, biased: str = "", norms: Sequence[str] = ()
    ) -> None:
        """`biased` holds the initials of the projections that have a bias. `norms` names those of
        each head's queries and keys."""
        graph, size = self.graph, self.heads.size
        counts = {"q": self.heads.queries, "k": self.heads.keys, "v": self.heads.keys}
        projections = (
            dense(f"{name}.{part}_proj", count * size, self.width, bias=part in biased)
            for part, count in counts.items()
        )
        q, k, v = graph.multi_linear(normed, *projections)
        if norms:
            q = graph.rms_norm(q, f"{name}.{norms[0]}", self._epsilon, size)
            k = graph.rms_norm(k, f"{name}.{norms[1]}", self._epsilon, size)
        rope_table = graph.floats(self._input_name("rope_table"), "rows", size)
        q, k = graph.rope(q, rope_table), graph.rope(k, rope_table)
        mixed = self._attention(self._attention_layers, q, k, v)
        self._attention_layers += 1
        weights = dense(f"{name}.{out}", self.width, mixed.width, bias="o" in biased)
        self.x = graph.linear(mixed, weights, residual=self.x)

    def before_last_feed_forward(self) -> None:  # noqa: B027 (most have nothing to do)
        """A model may drop the rows that nothing after this needs."""

    def feed_forward(
        self, norm: str, names: Sequence[str], inner: int, is_last: bool, bias: bool = False
    ) -> None:
        """`names` are those of the gate, the up projection and the down projection."""
        graph = self.graph
        if is_last:
            self.before_last_feed_forward()
        gate, up = (dense(name, inner, self.width, bias=bias) for name in names[:2])
        hidden = graph.gated_linear(self.normed(norm), gate, up)
        down = dense(names[2], self.width, inner, bias=bias)
        self.x = graph.linear(hidden, down, residual=self.x)


class Decoder(Layers):
    """From tokens to the scores of the next ones, over a cache."""

    def __init__(
        self,
        settings: ModelConfig,
        context: int | None,
        attention_layers: int,
        epsilon: float,
        theta: float,
        prefix: str = "model",
        head_size: int | None = None,
        takes_embeddings: bool = False,
    ) -> None:
        settings.refuse_variants()
        width, self._vocabulary = settings.size("hidden_size"), settings.size("vocab_size")
        heads = Heads.read(settings, head_size)
        positions = settings.size("max_position_embeddings", limit=1 << 30)
        self.context = context or min(positions, DEFAULT_CONTEXT)
        if self.context > positions:
            raise OptionError(f"context_length is {context:,}, but the model's is {positions:,}")
        # Keys can have channels hundreds of times the size of the rest, which int8 cannot hold.
        is_qwen = str(settings.get("model_type")).startswith("qwen")
        self._cache = CacheSpec(
            name="self",
            layers=attention_layers,
            heads=heads.keys,
            head_size=heads.size,
            capacity=self.context,
            least_bits=16,
            has_outlying_keys=is_qwen,
        )
        self._frequencies = settings.rope_frequencies(heads.size, theta)
        self._takes_embeddings = takes_embeddings
        self._end_tokens = token_ids(settings.get("eos_token_id"))
        self._embedding = Tensor(f"{prefix}.embed_tokens.weight", (self._vocabulary, width))
        graph = Builder(
            "language",
            rows=CHUNK,
            wanted=1,
            picked=1,
            scored=0,
            shown=0,
            biases=0,
            history=2,
            kept=16,
        )
        graph.part = "layers"
        given = graph.floats("embeddings", "rows", width) if takes_embeddings else None
        x = graph.embed(graph.ints("tokens", "rows"), self._embedding, given)
        super().__init__(graph, x, heads, epsilon)

    def _attention(self, layer: int, q: Value, k: Value, v: Value) -> Value:
        return self._cached_attention(self._cache, layer, q, k, v)

    def before_last_feed_forward(self) -> None:
        self.x = self.graph.take_rows(self.x, self.graph.ints("wanted", "wanted"))

    def finish(self, norm: str, tied: bool, history: tuple[int, int] = (0, 0)) -> LanguageModelSpec:
        graph = self.graph
        graph.part = "vocabulary"
        table = self._embedding if tied else Tensor("lm_head.weight", self._embedding.shape)
        normed = self.normed(norm)
        if self._takes_embeddings:
            graph.output("hidden", graph.take_rows(normed, graph.ints("shown", "shown")))
        scored = graph.take_rows(normed, graph.ints("scored", "scored"))
        graph.output("logits", graph.logits(scored, table))
        picked = graph.take_rows(normed, graph.ints("picked", "picked"))
        graph.top_tokens(picked, table, MAX_CANDIDATES, self._vocabulary, needs_mass=False)
        return LanguageModelSpec(
            graph=graph.finish(),
            vocabulary=self._vocabulary,
            context=self.context,
            frequencies=self._frequencies,
            history=(*history, self.width),
            takes_embeddings=self._takes_embeddings,
            end_tokens=self._end_tokens,
        )


def token_ids(setting: object) -> frozenset[int]:
    """The ids in a setting such as `eos_token_id`, which may hold one, several or none."""
    listed = setting if isinstance(setting, list) else [setting]
    return frozenset(token for token in listed if isinstance(token, int))


def rope_table(
    positions: NDArray[np.integer], frequencies: Floats, xp: ArrayLibrary = np
) -> Floats:
    """Each position's cosines, then its sines."""
    angles = xp.asarray(positions, xp.float32)[:, None] * frequencies
    table: Floats = xp.concat([xp.cos(angles), xp.sin(angles)], axis=1)
    return table
