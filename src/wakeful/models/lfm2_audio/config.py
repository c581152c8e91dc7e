"""LFM2-Audio's config.json, and the ids that the model gives a meaning."""

from dataclasses import dataclass

from wakeful.models import mel
from wakeful.models.config import ModelConfig
from wakeful.models.conformer import SUBSAMPLING, ConformerConfig

FOLDING_VERSION = 2
END_OF_TURN, AUDIO_START, TEXT_END = 7, 128, 130
TOKEN_NAMES = {END_OF_TURN: "<|im_end|>", AUDIO_START: "<|audio_start|>", TEXT_END: "<|text_end|>"}
CODES = 2048  # in a codebook. The extra code with this number ends the audio.
DEPTH_HEADS, DEPTH_KEY_HEADS = 32, 8  # whatever the width

_FEATURES = {
    "sample_rate": 16_000,
    "window_size": mel.FRAME / 16_000,
    "window_stride": mel.HOP / 16_000,
    "window": "hann",
    "n_fft": 512,
    "normalize": "per_feature",
    "log": True,
    "frame_splicing": 1,
    "pad_to": 0,
    "pad_value": 0,
}
_ENCODER = {
    "subsampling": "dw_striding",
    "subsampling_factor": SUBSAMPLING,
    "causal_downsampling": False,
    "reduction": None,
    "self_attention_model": "rel_pos",
    "untie_biases": True,
    "conv_norm_type": "batch_norm",
    "conv_context_size": None,
}


@dataclass(frozen=True)
class Lfm2AudioConfig:
    encoder: ConformerConfig
    width: int  # of the backbone
    codebooks: int
    depth_width: int
    depth_layers: int
    has_tied_depth_embeddings: bool
    # An answer alternates between runs of this many text tokens and this many audio frames.
    text_run: int
    frame_run: int

    @classmethod
    def read(cls, config: ModelConfig) -> "Lfm2AudioConfig":
        config.allow("quantization_config")
        encoder, depth = _encoder(config.section("encoder")), config.section("depthformer")
        features = config.section("preprocessor")
        for name, value in (_FEATURES | {"features": encoder.mel_bins}).items():
            features.allow(name, value)
        if depth.size("dim") % (2 * DEPTH_HEADS):
            raise depth.refuse("dim", f"but must make {DEPTH_HEADS} heads of an even size")
        if (backbone := config.section("lfm")).size("vocab_size") <= max(TOKEN_NAMES):
            raise backbone.refuse("vocab_size", f"which leaves out token {max(TOKEN_NAMES)}")
        return cls(
            encoder=encoder,
            width=backbone.size("hidden_size"),
            codebooks=config.size("codebooks", limit=32),
            depth_width=depth.size("dim", limit=1 << 14),
            depth_layers=depth.size("layers", limit=64),
            has_tied_depth_embeddings=depth.flag("tie", True),
            text_run=config.size("interleaved_n_text"),
            frame_run=config.size("interleaved_n_audio"),
        )


def _encoder(nemo: ModelConfig) -> ConformerConfig:
    """From NeMo's names for the settings."""
    width = nemo.size("d_model")
    for name, value in _ENCODER.items():
        nemo.allow(name, value)
    nemo.allow("feat_out", -1, width)
    nemo.allow("att_context_size", [-1, -1], [[-1, -1]])
    is_as_wide = nemo.get("subsampling_conv_channels") == -1
    found = ConformerConfig(
        width=width,
        layers=nemo.size("n_layers", limit=256),
        heads=nemo.size("n_heads", limit=256),
        inner=width * nemo.size("ff_expansion_factor", limit=64),
        kernel=nemo.size("conv_kernel_size", limit=63),
        mel_bins=nemo.size("feat_in", limit=256),
        channels=width if is_as_wide else nemo.size("subsampling_conv_channels"),
        attention_bias=True,
        convolution_bias=True,
        scales_input=nemo.flag("xscaling", True),
    )
    return found.checked(nemo, width="d_model", mel_bins="feat_in")
