"""A random Parakeet whose transducer follows a script, at the rate of speech.

A place in the script has two tokens. The predictor passes on the code of the next place and its
duration, in the joint's first channels. The encoded sound, in the others, chooses between the two.

The rates are parakeet-tdt-0.6b-v3's on LibriSpeech: 5.4 rounds and 4.8 tokens a second, 1.85 tokens
a word, and 14 words a sentence. A blank would leave the predictor where it is, so a token with no
text takes the blank's rounds.
"""

import json
import math
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from tokenizers import Tokenizer, decoders, models, pre_tokenizers

from benchmarks.shapes.configs import SHAPES
from benchmarks.shapes.noise import DEVIATION, Arrays, add_diagonal, random_arrays
from benchmarks.shapes.words import piece_forms, spelling
from wakeful.graph.ops import Tensor
from wakeful.models import conformer, parakeet
from wakeful.models.parakeet import ParakeetConfig
from wakeful.weights.folded import FoldedWeights

_DURATIONS = (2, 3, 2, 1, 2, 3, 4, 2, 2, 3, 2, 1, 3, 2, 3)
_ROUNDS_PER_PAUSE = 9
_WORD_TOKENS, _SENTENCE_WORDS = (1, 2, 1, 3, 2, 1, 3), 14

_DURATION_CHANNELS = 8  # for each duration
_GATE_BIASES = (4, -4, 0, 4)  # the input and output gates are open, and the cell forgets
_CELL_GAIN, _PROJECTOR_GAIN = 3, 5
_CODE_SIZE = _PROJECTOR_GAIN * math.tanh(1)  # of each of a code's values, in the joint
_SCRIPT_LOGIT, _SOUND_DEVIATION = 70, 5


class _ReadRecorder:
    identity = fingerprint = "shapes"

    def __init__(self) -> None:
        self.tensors: set[Tensor] = set()

    def read(self, tensor: Tensor) -> NDArray[np.float32]:
        self.tensors.add(tensor)
        return np.zeros(tensor.shape, np.float32)


def _stored_tensors(config: ParakeetConfig) -> list[Tensor]:
    """Those that packing reads. One layer stands for all, since folding takes time."""
    recorder, small = _ReadRecorder(), replace(config, encoder=replace(config.encoder, layers=1))
    weights = FoldedWeights(recorder, parakeet.FOLDING_VERSION)
    subsampler = conformer.subsampler(small.encoder, weights, "encoder")
    for graph in (
        subsampler,
        parakeet.encoder(small, weights, 1),
        parakeet.decoder(small, weights, 1),
    ):
        for tensor in graph.tensors:
            weights.read(tensor)
    return [
        Tensor(tensor.name.replace("encoder.layers.0.", f"encoder.layers.{layer}."), tensor.shape)
        for tensor in recorder.tensors
        for layer in range(config.encoder.layers)
    ]


def _write_tokenizer(folder: Path, places: int) -> None:
    pieces, forms = ["<unk>", "<pad>"], piece_forms(_WORD_TOKENS, _SENTENCE_WORDS)
    for place in range(1, places):
        before, after = next(forms) if place % _ROUNDS_PER_PAUSE else ("<", ">")
        pieces += [before + spelling(2 * place + twin) + after for twin in (0, 1)]
    pieces.append("<blank>")
    vocabulary = {piece.replace(" ", "▁"): token for token, piece in enumerate(pieces)}
    tokenizer = Tokenizer(models.BPE(vocabulary, [], unk_token="<unk>"))
    tokenizer.pre_tokenizer, tokenizer.decoder = pre_tokenizers.Metaspace(), decoders.Metaspace()
    tokenizer.add_special_tokens([piece for piece in pieces if piece.startswith("<")])
    tokenizer.save(str(folder / "tokenizer.json"))


def _keep_sound(arrays: Arrays) -> None:
    """Small kernels of the usual deviation would leave nothing but their biases."""
    for name, values in arrays.items():
        if name.endswith("weight") and ("subsampling" in name or "encoder_projector" in name):
            arrays[name] = values * (math.sqrt(2 / values[0].size) / DEVIATION)


def _follow_script(arrays: Arrays, config: ParakeetConfig) -> None:
    width, places, rng = config.predictor_width, config.blank // 2, np.random.default_rng(1)
    scripted, timing = 3 * width // 4, _DURATION_CHANNELS * len(config.durations)
    coded = scripted - timing
    codes = rng.permuted(np.resize([1.0, -1.0], (places, coded)), axis=1)
    is_duration = np.eye(len(config.durations)).repeat(_DURATION_CHANNELS, axis=1)
    meanings = np.hstack([codes, 2 * is_duration[np.resize(_DURATIONS, places)] - 1])
    following = np.arange(config.vocabulary) // 2 % places % (places - 1) + 1

    embedding = arrays["decoder.embedding.weight"].astype(np.float32)
    embedding[:, :scripted] += meanings[following]
    for layer in range(config.predictor_layers):
        add_diagonal(arrays, f"decoder.lstm.weight_ih_l{layer}", 2 * width, scripted, _CELL_GAIN)
        name = f"decoder.lstm.bias_ih_l{layer}"
        arrays[name] = arrays[name] + np.repeat(_GATE_BIASES, width).astype(np.float16)
    add_diagonal(arrays, "decoder.decoder_projector.weight", 0, scripted, _PROJECTOR_GAIN)

    head = arrays["joint.head.weight"].astype(np.float32)
    head[: config.blank, :coded] = (
        codes.repeat(2, axis=0) * _SCRIPT_LOGIT / (_CODE_SIZE * coded / 2)
    )
    leanings = rng.normal(
        0, _SOUND_DEVIATION / math.sqrt(width - scripted), (places, width - scripted)
    )
    head[0 : config.blank : 2, scripted:], head[1 : config.blank : 2, scripted:] = (
        leanings,
        -leanings,
    )
    head[config.vocabulary :, coded:scripted] += is_duration / 2
    arrays["decoder.embedding.weight"] = embedding.astype(np.float16)
    arrays["joint.head.weight"] = head.astype(np.float16)


def make_parakeet(name: str, folder: Path) -> Arrays:
    """Writes the tokenizer and the settings, and returns the weights."""
    config = ParakeetConfig.from_json(SHAPES[name], name)
    _write_tokenizer(folder, config.blank // 2)
    settings = {
        "decoder_start_token_id": config.blank,
        "pad_token_id": SHAPES[name]["pad_token_id"],
        "eos_token_id": 0,
        "suppress_tokens": [config.vocabulary + at for at in range(len(config.durations))],
    }
    (folder / "generation_config.json").write_text(json.dumps(settings))
    arrays = random_arrays(_stored_tensors(config), np.float16)
    _keep_sound(arrays)
    _follow_script(arrays, config)
    return arrays
