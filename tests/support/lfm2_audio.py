"""Small LFM2.5-Audio checkpoints, and ways to drive one.

Those written here take their tensors' names from our own graphs. Only the ones that `liquid-audio`
writes show that the names are right.
"""

from types import SimpleNamespace

import numpy as np

from benchmarks.lfm2_audio_files import PUBLISHED, changed, write_small_files
from support import op_table
from support.whisper_checkpoints import save_weights
from wakeful.api.loader import Loader
from wakeful.loading import Placement
from wakeful.models import conformer
from wakeful.models.config import ModelConfig
from wakeful.models.lfm2_audio import backbone, depth, detokenizer, encoder
from wakeful.models.lfm2_audio.config import Lfm2AudioConfig
from wakeful.recognizers.lfm2_audio.frames import FrameSampler, FrameSampling
from wakeful.recognizers.lfm2_audio.generation import Interleaved, Sequential, SpokenGeneration
from wakeful.text.sampling import Sampler
from wakeful.weights.folded import FoldedWeights

SMALL = changed(
    PUBLISHED,
    encoder={"n_layers": 2, "d_model": 32, "n_heads": 2, "subsampling_conv_channels": 8},
    lfm={
        "hidden_size": 64,
        "block_ff_dim": 150,
        "block_multiple_of": 16,
        "num_hidden_layers": 3,
        "full_attn_idxs": [1],
        "num_attention_heads": 4,
        "num_key_value_heads": 2,
        "vocab_size": 330,
    },
    depthformer={"layers": 2, "dim": 128},
    audio_detokenizer={
        "block_ff_dim": 200,
        "num_hidden_layers": 3,
        "vocab_size": 16,
        "layer_types": ["conv", "sliding_attention", "sliding_attention"],
    },
)
VARIANTS = {
    "usual": SMALL,
    "untied": changed(
        SMALL,
        interleaved_n_text=2,
        interleaved_n_audio=3,
        tie_audio_embeddings=True,
        encoder={"d_model": 48, "n_heads": 3, "conv_kernel_size": 5},
        lfm={"full_attn_idxs": [0, 2], "conv_bias": True, "vocab_size": 401},
        depthformer={"layers": 1, "dim": 192, "tie": False},
        audio_detokenizer={"sliding_window": 7, "num_key_value_heads": 2, "conv_L_cache": 4},
    ),
    "deeper": changed(
        SMALL,
        interleaved_n_text=3,
        interleaved_n_audio=7,
        encoder={"n_layers": 3, "ff_expansion_factor": 2, "subsampling_conv_channels": -1},
        lfm={"hidden_size": 96, "num_hidden_layers": 5, "full_attn_idxs": [2], "vocab_size": 700},
        depthformer={"layers": 3, "dim": 64},
        audio_detokenizer={"layer_types": ["full_attention", "conv", "conv"], "rope_theta": 1e3},
    ),
}


class _Random:
    """Weights that come to be as they are read."""

    identity = fingerprint = ""

    def __init__(self):
        self.arrays, self._rng = {}, np.random.default_rng(0)

    def read(self, tensor):
        if tensor.name not in self.arrays:
            self.arrays |= op_table.random_arrays(self._rng, SimpleNamespace(tensors=[tensor]))
            if tensor.name.endswith("running_var"):
                self.arrays[tensor.name] = 1 + np.abs(self.arrays[tensor.name])
        return self.arrays[tensor.name]


def _read_all(weights, *graphs):
    for graph in graphs:
        for tensor in graph.tensors:
            weights.read(tensor)


def write_checkpoint(folder, **changes):
    values = changed(SMALL, **changes)
    write_small_files(folder, values)
    settings, main, own = ModelConfig(values, ""), _Random(), _Random()
    config, hearing = Lfm2AudioConfig.read(settings), FoldedWeights(main, 0, encoder.stored_name)
    subsampler = conformer.subsampler(config.encoder, hearing, encoder.PREFIX)
    _read_all(hearing, subsampler, encoder.encoder(config, hearing, 8))
    rest = FoldedWeights(main, 0)
    graphs = depth.depth(config, rest), depth.frame_embedding(config)
    _read_all(rest, backbone.describe(settings).graph, *graphs)
    main.arrays["depth_embeddings.0.embedding.weight"][-1] = 0  # so that no sound ends by chance
    save_weights(folder, main.arrays)
    sound = FoldedWeights(own, 0)
    _read_all(sound, detokenizer.describe(settings.section(detokenizer.FOLDER), sound).graph)
    window = np.hanning(detokenizer.FFT_SIZE + 1)[:-1].astype(np.float32)
    save_weights(folder / detokenizer.FOLDER, own.arrays | {"istft.window": window})
    return str(folder)


def load(folder, device="cpu", precision="f32", **options):
    model = Loader().chat(folder, Placement(device, precision=precision), **options)
    return model.loaded.speech_language_model.network


def generate(model, prompt, steps, mode="interleaved", sampling=None):
    """The finished job, whose tokens go on from the prompt."""
    order = Sequential(prompt) if mode == "sequential" else Interleaved(model.config)
    frames = FrameSampler(model.frames, sampling or FrameSampling(), model.new_scratch())
    job = SpokenGeneration(prompt, len(prompt) + steps, order, Sampler(), frames)
    list(model.batcher.results(job))
    return job


def made(job):
    return job.tokens[job.prompt_length :]


def as_steps(rows):
    """A token and seven -1s, or a frame's codes, for each row."""
    return [row.codes.tolist() if row < 0 else [row, *[-1] * 7] for row in rows]
