"""Audio to embeddings for the backbone: a FastConformer, and an adapter."""

from wakeful.graph.builder import Builder, dense
from wakeful.graph.structure import Graph
from wakeful.models.conformer import Conformer
from wakeful.models.lfm2_audio.config import Lfm2AudioConfig
from wakeful.weights.folded import FoldedWeights

PREFIX = "conformer"
_NEMO_NAMES = {
    ".subsampling.layers.": ".pre_encode.conv.",
    ".subsampling.linear.": ".pre_encode.out.",
    ".q_proj.": ".linear_q.",
    ".k_proj.": ".linear_k.",
    ".v_proj.": ".linear_v.",
    ".o_proj.": ".linear_out.",
    ".relative_k_proj.": ".linear_pos.",
    ".bias_u": ".pos_bias_u",
    ".bias_v": ".pos_bias_v",
    ".conv.norm.": ".conv.batch_norm.",
}


def stored_name(name: str) -> str:
    """The checkpoint has NeMo's name for each of the conformer's tensors."""
    for ours, nemos in _NEMO_NAMES.items():
        name = name.replace(ours, nemos)
    return name


def encoder(config: Lfm2AudioConfig, weights: FoldedWeights, max_rows: int) -> Graph:
    graph, name = Builder("encoder", rows=max_rows), "audio_adapter.model"
    x = Conformer(graph, config.encoder, weights, max_rows).encode(PREFIX)
    x = graph.layer_norm(x, f"{name}.0")
    x = graph.linear(x, dense(f"{name}.1", config.width, x.width), "gelu")
    graph.output("encoded", graph.linear(x, dense(f"{name}.3", config.width, config.width)))
    return graph.finish(takes_int4=False)
