"""Parakeet TDT: a FastConformer encoder and a token-and-duration transducer (Xu et al., 2023)."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from wakeful.graph import ops
from wakeful.graph.builder import Builder, dense
from wakeful.graph.ops import Tensor
from wakeful.graph.structure import Graph
from wakeful.models.config import ModelConfig
from wakeful.models.conformer import Conformer, ConformerConfig
from wakeful.weights.folded import FoldedWeights

FOLDING_VERSION = 2


@dataclass(frozen=True)
class ParakeetConfig:
    encoder: ConformerConfig
    vocabulary: int  # the blank included
    blank: int
    predictor_width: int
    predictor_layers: int
    durations: tuple[int, ...]
    max_symbols: int  # on one row

    @classmethod
    def from_json(cls, values: Mapping[str, Any], source: str) -> "ParakeetConfig":
        config = ModelConfig(values, source)
        config.allow("hidden_act", "relu")
        config.allow("quantization_config")
        vocabulary = config.size("vocab_size", 8193)
        blank = config.get("blank_token_id", 8192)
        if type(blank) is not int or not 0 <= blank < vocabulary:
            raise config.refuse("blank_token_id", "but must be one of the tokens")
        durations = config.get("durations", [0, 1, 2, 3, 4])
        is_list = isinstance(durations, list) and 0 < len(durations) <= 64
        if not is_list or not all(type(rows) is int and 0 <= rows <= 64 for rows in durations):
            raise config.refuse("durations", "but must list whole numbers up to 64")
        return cls(
            encoder=ConformerConfig.read(config.section("encoder_config")),
            vocabulary=vocabulary,
            blank=blank,
            predictor_width=config.size("decoder_hidden_size", 640, 1 << 14),
            predictor_layers=config.size("num_decoder_layers", 2, 8),
            durations=tuple(durations),
            max_symbols=config.size("max_symbols_per_step", 10, 64),
        )


def encoder(config: ParakeetConfig, weights: FoldedWeights, max_rows: int) -> Graph:
    graph = Builder("encoder", rows=max_rows)
    graph.output("encoded", Conformer(graph, config.encoder, weights, max_rows).encode("encoder"))
    return graph.finish(takes_int7=True)


def decoder(config: ParakeetConfig, weights: FoldedWeights, max_rows: int) -> Graph:
    """The encoded rows of any number of windows, to the tokens that are emitted on each row."""
    width = config.predictor_width
    layers = map(str, range(config.predictor_layers))
    graph = Builder("decoder", rows=max_rows, bias=1, guides=0)
    encoded = graph.floats("encoded", "rows", config.encoder.width)
    graph.transducer(
        graph.linear(encoded, dense("encoder_projector", width, encoded.width)),
        ops.Transducer(
            embedding=Tensor("decoder.embedding.weight", (config.vocabulary, width)),
            lstm=tuple(weights.lstm_gates("decoder.lstm", layer, width, width) for layer in layers),
            projector=dense("decoder.decoder_projector", width, width),
            joint=dense("joint.head", config.vocabulary + len(config.durations), width),
            blank=config.blank,
            durations=config.durations,
            max_symbols=config.max_symbols,
        ),
    )
    return graph.finish()
