"""What the language models share: a step's inputs, attention, and the output layer."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from wakeful.errors import OptionError
from wakeful.graph.builder import Builder, dense
from wakeful.graph.ops import CacheSpec, Tensor
from wakeful.graph.structure import Floats, Graph, Value
from wakeful.models.config import ModelConfig

CHUNK = 256  # the most rows in a step
MAX_CANDIDATES = 64
DEFAULT_CONTEXT = 8192


@dataclass(frozen=True)
class Description:
    """The graph is one step over any rows: chunks of prompts, new tokens and drafts.

    Only the rows in `wanted` go through the last feed-forward block. Of those, the ones in
    `picked` get their best tokens, and the ones in `scored` all their logits.
    """

    graph: Graph
    vocabulary: int
    context: int
    frequencies: Floats
    history: tuple[int, int, int]  # a sequence's convolution state: layers, rows and channels

    @property
    def one_token(self) -> Graph:
        """The graph, to be planned for decoding."""
        return replace(self.graph, typical_rows={**self.graph.typical_rows, "rows": 1})


class Decoder:
    """Holds the residual stream `x` while a model adds its layers."""

    def __init__(
        self,
        settings: ModelConfig,
        context: int | None,
        attention_layers: int,
        epsilon: float,
        theta: float,
        prefix: str = "model",
        head_size: int | None = None,
    ) -> None:
        settings.refuse_variants()
        self.width, self._vocabulary = settings.size("hidden_size"), settings.size("vocab_size")
        self._heads = settings.size("num_attention_heads", limit=1024)
        key_heads = settings.size("num_key_value_heads", self._heads)
        size = settings.size("head_dim", head_size or self.width // self._heads, limit=1024)
        if self._heads % key_heads:
            raise settings.refuse("num_key_value_heads", "which does not divide the heads")
        if size % 2:
            raise settings.refuse("head_dim", f"and heads of {size} cannot be turned in pairs")
        positions = settings.size("max_position_embeddings", limit=1 << 30)
        self.context = context or min(positions, DEFAULT_CONTEXT)
        if self.context > positions:
            raise OptionError(f"context_length is {context:,}, but the model's is {positions:,}")
        # Keys can have channels hundreds of times the size of the rest, which int8 would drown.
        is_qwen = str(settings.get("model_type")).startswith("qwen")
        self._cache = CacheSpec(
            name="self",
            layers=attention_layers,
            heads=key_heads,
            head_size=size,
            capacity=self.context,
            least_bits=16,
            has_outlying_keys=is_qwen,
        )
        self._frequencies = settings.rope_frequencies(size, theta)
        self._epsilon, self._attention_layers = epsilon, 0
        self._embedding = Tensor(f"{prefix}.embed_tokens.weight", (self._vocabulary, self.width))
        self.graph = graph = Builder(
            "language", rows=CHUNK, wanted=1, picked=1, scored=0, biases=0, history=2, kept=16
        )
        graph.part = "layers"
        self.x = graph.embed(graph.ints("tokens", "rows"), self._embedding)

    def normed(self, name: str) -> Value:
        return self.graph.rms_norm(self.x, name, self._epsilon)

    def attend(
        self, normed: Value, name: str, out: str, biased: str = "", norms: Sequence[str] = ()
    ) -> None:
        """`biased` holds the initials of the projections that have a bias. `norms` names those of
        each head's queries and keys."""
        graph, cache, layer = self.graph, self._cache, self._attention_layers
        self._attention_layers += 1
        heads = {"q": self._heads, "k": cache.heads, "v": cache.heads}
        projections = (
            dense(f"{name}.{part}_proj", count * cache.head_size, self.width, bias=part in biased)
            for part, count in heads.items()
        )
        q, k, v = graph.multi_linear(normed, *projections)
        if norms:
            q = graph.rms_norm(q, f"{name}.{norms[0]}", self._epsilon, cache.head_size)
            k = graph.rms_norm(k, f"{name}.{norms[1]}", self._epsilon, cache.head_size)
        rope_table = graph.floats("rope_table", "rows", cache.head_size)
        slots = graph.ints("slots", "rows")
        q, k = graph.rope(q, rope_table), graph.rope(k, rope_table)
        graph.cache_write(cache, layer, k, v, slots, graph.ints("positions", "rows"))
        mixed = graph.cached_attention(cache, layer, q, slots, graph.ints("key_counts", "rows"))
        weights = dense(f"{name}.{out}", self.width, mixed.width, bias="o" in biased)
        self.x = graph.linear(mixed, weights, residual=self.x)

    def feed_forward(
        self, norm: str, names: Sequence[str], inner: int, is_last: bool, bias: bool = False
    ) -> None:
        """`names` are those of the gate, the up projection and the down projection."""
        graph = self.graph
        if is_last:
            self.x = graph.take_rows(self.x, graph.ints("wanted", "wanted"))
        gate, up = (dense(name, inner, self.width, bias=bias) for name in names[:2])
        hidden = graph.gated_linear(self.normed(norm), gate, up)
        down = dense(names[2], self.width, inner, bias=bias)
        self.x = graph.linear(hidden, down, residual=self.x)

    def finish(self, norm: str, tied: bool, history: tuple[int, int] = (0, 0)) -> Description:
        graph = self.graph
        graph.part = "vocabulary"
        table = self._embedding if tied else Tensor("lm_head.weight", self._embedding.shape)
        normed = self.normed(norm)
        scored = graph.take_rows(normed, graph.ints("scored", "scored"))
        graph.output("logits", graph.logits(scored, table))
        picked = graph.take_rows(normed, graph.ints("picked", "picked"))
        graph.top_tokens(picked, table, MAX_CANDIDATES, self._vocabulary, needs_mass=False)
        sizes = self._vocabulary, self.context
        return Description(graph.finish(), *sizes, self._frequencies, (*history, self.width))
