"""LFM2 (Liquid AI, 2025), in which most layers have a short convolution in place of attention."""

from typing import NamedTuple

from wakeful.graph.builder import dense
from wakeful.models.config import ModelConfig
from wakeful.models.language.decoder import Decoder, LanguageModelSpec, Layers

THETA = 1e6
HEAD_NORMS = "q_layernorm", "k_layernorm"
FEED_FORWARD = "w1", "w3", "w2"  # the gate, the up projection and the down projection


def _inner_width(settings: ModelConfig) -> int:
    inner = settings.size("block_ff_dim", settings.get("intermediate_size"))
    if not settings.flag("block_auto_adjust_ff_dim", True):
        return inner
    inner = int(settings.real("block_ffn_dim_multiplier", 1) * (2 * inner // 3))
    if not inner:
        raise settings.refuse("block_ff_dim", "which its multiplier takes to a width of 0")
    multiple = settings.size("block_multiple_of", 256)
    return -(-inner // multiple) * multiple


def _layer_types(settings: ModelConfig, *others: str) -> list[str]:
    layers = range(settings.size("num_hidden_layers", limit=256))
    attending = settings.get("full_attn_idxs", list(layers))
    if not isinstance(attending, list) or not all(index in layers for index in attending):
        raise settings.refuse("full_attn_idxs", f"but must list layers below {len(layers)}")
    listed = ["full_attention" if index in attending else "conv" for index in layers]
    return settings.layer_types(listed, "full_attention", "conv", *others)


def _convolve(decoder: Layers, layer: str, number: int, taps: int, bias: bool) -> None:
    graph, width = decoder.graph, decoder.width
    normed = decoder.normed(f"{layer}.operator_norm")
    mixed, kept = graph.short_conv(
        graph.linear(normed, dense(f"{layer}.conv.in_proj", 3 * width, width, bias=bias)),
        dense(f"{layer}.conv.conv", width, 1, taps, bias=bias),
        graph.floats(f"history.{number}", "history", width),
        graph.ints("earlier", "rows", taps - 1),
        graph.ints("kept", "kept"),
    )
    graph.output(f"kept.{number}", kept)
    out = dense(f"{layer}.conv.out_proj", width, width, bias=bias)
    decoder.x = graph.linear(mixed, out, residual=decoder.x)


class Blocks(NamedTuple):
    """LFM2's stack of layers, without the embedding before it or the output layer after it."""

    types: list[str]
    inner: int
    taps: int
    conv_bias: bool
    epsilon: float

    @classmethod
    def read(cls, settings: ModelConfig, *other_attention: str) -> "Blocks":
        for name in ("attention_bias", "mlp_bias"):
            settings.allow(name, False)
        for name in ("block_dim", "conv_dim", "conv_dim_out"):
            settings.allow(name, settings.size("hidden_size"))
        found = cls(
            types=_layer_types(settings, *other_attention),
            inner=_inner_width(settings),
            taps=settings.size("conv_L_cache", 3, limit=64),
            conv_bias=settings.flag("conv_bias", False),
            epsilon=settings.real("norm_eps", 1e-5),
        )
        if found.taps == 1:
            raise settings.refuse("conv_L_cache")
        return found

    @property
    def convolutions(self) -> int:
        return self.types.count("conv")

    @property
    def attention_layers(self) -> int:
        return len(self.types) - self.convolutions

    def add_to(self, layers: Layers, prefix: str) -> None:
        for index, kind in enumerate(self.types):
            layer = f"{prefix}.layers.{index}"
            if kind == "conv":
                number = self.types[:index].count("conv")
                _convolve(layers, layer, number, self.taps, self.conv_bias)
            else:
                normed = layers.normed(f"{layer}.operator_norm")
                layers.attend(normed, f"{layer}.self_attn", "out_proj", norms=HEAD_NORMS)
            names = [f"{layer}.feed_forward.{part}" for part in FEED_FORWARD]
            is_last = index == len(self.types) - 1
            layers.feed_forward(f"{layer}.ffn_norm", names, self.inner, is_last)


def describe(
    settings: ModelConfig,
    context: int | None,
    prefix: str = "model",
    takes_embeddings: bool = False,
) -> LanguageModelSpec:
    settings.allow("sliding_window")
    blocks = Blocks.read(settings)
    decoder = Decoder(
        settings,
        context,
        blocks.attention_layers,
        blocks.epsilon,
        THETA,
        prefix,
        takes_embeddings=takes_embeddings,
    )
    blocks.add_to(decoder, prefix)
    tied = settings.flag("tie_embedding", settings.flag("tie_word_embeddings", True))
    # Whatever its name says, `embedding_norm` is the final norm.
    return decoder.finish(f"{prefix}.embedding_norm", tied, (blocks.convolutions, blocks.taps - 1))
