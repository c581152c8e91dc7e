"""Frames to spectra: an LFM2 whose attention sees a short window, with six rows for a frame."""

from dataclasses import dataclass

import numpy as np

from wakeful.graph.builder import Builder, dense
from wakeful.graph.ops import Dense, LocalAttention, Tensor
from wakeful.graph.structure import Floats, Graph, Value
from wakeful.models.config import ModelConfig
from wakeful.models.language.decoder import Heads, Layers
from wakeful.models.language.lfm2 import THETA, Blocks
from wakeful.models.lfm2_audio.config import CODES
from wakeful.weights.folded import FoldedWeights

FOLDER = "audio_detokenizer"
CODEBOOKS, ROWS_PER_FRAME = 8, 6
FFT_SIZE, HOP, SAMPLE_RATE = 1280, 320, 24_000
FRAME_SECONDS = ROWS_PER_FRAME * HOP / SAMPLE_RATE
WINDOW = Tensor("istft.window", (FFT_SIZE,))


@dataclass(frozen=True)
class Detokenizer:
    """The graph's inputs are "codes", each offset to its codebook's part of one table, and
    "sources", which lists the codes that each row averages. A row of its output "spectra" holds
    log-magnitudes, then phases. The caller feeds the outputs "entries.N" (keys and values) and
    "kept.N" (convolution state) to the next step, as "past.N" and "history.N"."""

    graph: Graph
    blocks: Blocks
    frequencies: Floats
    window: int


class _LocalLayers(Layers):
    window: int

    def _attention(self, layer: int, q: Value, k: Value, v: Value) -> Value:
        past = self.graph.floats(f"past.{layer}", "past", 2 * k.width)
        op = LocalAttention(self.heads.size, self.window)
        mixed, entries = self.graph.local_attention(q, k, v, past, op)
        self.graph.output(f"entries.{layer}", entries)
        return mixed


def describe(settings: ModelConfig, weights: FoldedWeights) -> Detokenizer:
    settings.refuse_variants()
    settings.allow("output_size", FFT_SIZE + 2)
    blocks, heads = Blocks.read(settings, "sliding_attention"), Heads.read(settings)
    width, window = settings.size("hidden_size"), settings.size("sliding_window", 30, limit=4096)
    history = blocks.taps - 1
    rows = {"rows": ROWS_PER_FRAME, "past": window - 1, "history": history, "kept": history}
    # It stays in f32, since how quantised phases sound on the real checkpoint is untested.
    graph = Builder("detokenizer", exact=True, codes=CODEBOOKS, **rows)
    table = Tensor("emb.emb.weight", (CODEBOOKS * CODES, width))
    codes = graph.embed(graph.ints("codes", "codes"), table)
    shape = width, 1, CODEBOOKS
    mean = Dense(weights.add("mean", shape, lambda: np.full(shape, 1 / CODEBOOKS)))
    x = graph.depthwise_conv(codes, graph.ints("sources", "rows", CODEBOOKS), mean)
    layers = _LocalLayers(graph, x, heads, blocks.epsilon)
    layers.window = window
    blocks.add_to(layers, "lfm")
    normed = layers.normed("lfm.embedding_norm")
    graph.output("spectra", graph.linear(normed, dense("lin", FFT_SIZE + 2, width)))
    return Detokenizer(graph.finish(), blocks, settings.rope_frequencies(heads.size, THETA), window)
