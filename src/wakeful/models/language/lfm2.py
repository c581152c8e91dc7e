"""LFM2 (Liquid AI, 2025), in which most layers have a short convolution in place of attention."""

from wakeful.graph.builder import dense
from wakeful.models.config import ModelConfig
from wakeful.models.language.decoder import Decoder, Description


def _inner_width(settings: ModelConfig) -> int:
    inner = settings.size("block_ff_dim", settings.get("intermediate_size"))
    if not settings.flag("block_auto_adjust_ff_dim", True):
        return inner
    inner = int(settings.real("block_ffn_dim_multiplier", 1) * (2 * inner // 3))
    multiple = settings.size("block_multiple_of", 256)
    return -(-inner // multiple) * multiple


def _layer_types(settings: ModelConfig) -> list[str]:
    layers = range(settings.size("num_hidden_layers", limit=256))
    attending = settings.get("full_attn_idxs", list(layers))
    if not isinstance(attending, list) or not all(index in layers for index in attending):
        raise settings.refuse("full_attn_idxs", f"but must list layers below {len(layers)}")
    listed = ["full_attention" if index in attending else "conv" for index in layers]
    return settings.layer_types(listed, "full_attention", "conv")


def _convolve(decoder: Decoder, layer: str, number: int, taps: int, bias: bool) -> None:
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


def describe(settings: ModelConfig, context: int | None, prefix: str = "model") -> Description:
    settings.allow("sliding_window")
    for name in ("attention_bias", "mlp_bias"):
        settings.allow(name, False)
    for name in ("block_dim", "conv_dim", "conv_dim_out"):
        settings.allow(name, settings.size("hidden_size"))
    types, inner = _layer_types(settings), _inner_width(settings)
    taps, bias = settings.size("conv_L_cache", 3, limit=64), settings.flag("conv_bias", False)
    if taps == 1:
        raise settings.refuse("conv_L_cache")
    epsilon = settings.real("norm_eps", 1e-5)
    attention_layers = types.count("full_attention")
    decoder = Decoder(settings, context, attention_layers, epsilon, theta=1e6, prefix=prefix)
    for index, kind in enumerate(types):
        layer = f"{prefix}.layers.{index}"
        if kind == "conv":
            _convolve(decoder, layer, types[:index].count("conv"), taps, bias)
        else:
            normed, norms = decoder.normed(f"{layer}.operator_norm"), ("q_layernorm", "k_layernorm")
            decoder.attend(normed, f"{layer}.self_attn", "out_proj", norms=norms)
        names = [f"{layer}.feed_forward.{part}" for part in ("w1", "w3", "w2")]
        decoder.feed_forward(f"{layer}.ffn_norm", names, inner, index == len(types) - 1)
    tied = settings.flag("tie_embedding", settings.flag("tie_word_embeddings", True))
    # Whatever its name says, `embedding_norm` is the final norm.
    return decoder.finish(f"{prefix}.embedding_norm", tied, (types.count("conv"), taps - 1))
