"""Silero's voice activity network (version 6, MIT licence), for many chunks at once.

The build takes the weights from Silero's own package (`native/silero.cmake`). The network sees each
32 ms chunk as four spectra. Its convolutions run over those four alone, so they are unrolled
into plain matrices, and only the LSTM is sequential.
"""

from collections.abc import Iterator
from importlib.util import find_spec
from itertools import pairwise
from pathlib import Path
from zipfile import BadZipFile, ZipFile

import numpy as np

from wakeful.errors import ModelError
from wakeful.graph.builder import Builder, dense
from wakeful.graph.ops import Dense
from wakeful.graph.structure import Floats, Graph, Step
from wakeful.weights.checkpoint import ArrayWeights

CHUNK = 512
CONTEXT = 64  # samples before a chunk that the network also sees
STATE_WIDTH = 256
_SPECTRA, _FRAME, _BINS = 4, 256, 129
FRAMED_WIDTH = _SPECTRA * _FRAME
_GATES = 512
_BAND_EDGES = (3, 8, 14, 22, 32, 46, 64, 90, 128)  # in bins of 62.5 Hz
BANDS = len(_BAND_EDGES) - 1
_STRIDES = (1, 2, 2, 1)
_CHANNELS = (_BINS, 128, 64, 64, 128)
_FILE = "silero_vad.jit"
_STORAGE = "VADr_v6_10_25_noths_re/data/{}"
_IDLE = {
    "frames": np.zeros((0, _FRAME), np.float32),
    "gates": np.zeros((0, _GATES), np.float32),
    "state": np.zeros((1, STATE_WIDTH), np.float32),
}


def _shapes() -> Iterator[tuple[str, tuple[int, ...]]]:
    yield "stft.forward_basis_buffer", (2 * _BINS, 1, _FRAME)
    for index, (inputs, outputs) in enumerate(pairwise(_CHANNELS)):
        yield f"encoder.{index}.reparam_conv.weight", (outputs, inputs, 3)
        yield f"encoder.{index}.reparam_conv.bias", (outputs,)
    yield from ((f"decoder.rnn.weight_{side}", (512, 128)) for side in ("ih", "hh"))
    yield from ((f"decoder.rnn.bias_{side}", (512,)) for side in ("ih", "hh"))
    yield "decoder.decoder.2.weight", (128,)
    yield "decoder.decoder.2.bias", ()


def _read_tensors() -> dict[str, Floats]:
    """A TorchScript file is a zip of raw tensors. The build pins the file, and so their order."""
    module, tensors = find_spec("wakeful._native"), {}
    assert module and module.origin
    try:
        with ZipFile(Path(module.origin).with_name(_FILE)) as archive:
            for number, (name, shape) in enumerate(_shapes(), 2):
                array = np.frombuffer(archive.read(_STORAGE.format(number)), "<f4").reshape(shape)
                # Our thresholds were validated with the convolutions' weights in half precision.
                is_halved = "rnn" not in name and not name.endswith("bias")
                tensors[name] = (array.astype(np.float16) if is_halved else array).astype("f4")
    except (OSError, BadZipFile) as error:
        raise ModelError(f"cannot read the voice activity model ({error}); reinstall") from error
    return tensors


def _unrolled(weight: Floats, steps: int, stride: int) -> Floats:
    """A three-tap convolution with padding 1, as `[out step, out channel, step, channel]`."""
    matrix = np.zeros(((steps - 1) // stride + 1, len(weight), steps + 2, weight.shape[1]), "f4")
    for step, row in enumerate(matrix):
        row[:, step * stride : step * stride + 3] = weight.swapaxes(1, 2)
    return matrix[:, :, 1:-1]


def network() -> tuple[Graph, ArrayWeights]:
    """Two halves, each with rows of its own, so that a step can run either.

    The first has no state. It takes frames to each chunk's features and, since it has the spectra,
    its mean magnitude in a few bands. The second takes those features, as the LSTM's gates, and a
    state, to each chunk's logit of speech and the next state.
    """
    stored = _read_tensors()
    arrays = {"fourier.weight": stored["stft.forward_basis_buffer"][:, 0]}
    graph = Builder("voice", exact=True, frames=1000, chunks=250, steps=250, state=1)
    frames = graph.floats("frames", "frames", _FRAME)
    x = graph.magnitude(graph.linear(frames, dense("fourier", 2 * _BINS, _FRAME, bias=False)))

    def layer(name: str, weight: Floats, bias: Floats) -> Dense:
        arrays[f"{name}.weight"], arrays[f"{name}.bias"] = weight, bias
        return dense(name, *weight.shape)

    means = np.zeros((BANDS, _BINS, _SPECTRA), np.float32)
    for band, (low, high) in enumerate(pairwise(_BAND_EDGES)):
        means[band, low:high] = 1 / (_SPECTRA * (high - low))
    averaging = layer("bands", means, np.zeros(BANDS, np.float32))
    graph.output("bands", graph.conv1d(x, averaging, "chunks", _SPECTRA))

    steps = _SPECTRA
    for index, stride in enumerate(_STRIDES):
        name = f"encoder.{index}.reparam_conv"
        matrix = _unrolled(stored[f"{name}.weight"], steps, stride)
        steps = len(matrix)
        bias = np.tile(stored[f"{name}.bias"], steps)
        if index == 0:  # this one also gathers a chunk's spectra into one row
            weight = matrix.reshape(len(bias), _SPECTRA, _BINS).swapaxes(1, 2)
            x = graph.conv1d(x, layer(name, weight, bias), "chunks", _SPECTRA, activation="relu")
        else:
            x = graph.linear(x, layer(name, matrix.reshape(len(bias), -1), bias), "relu")
    from_input, from_hidden = (
        layer(side, stored[f"decoder.rnn.weight_{side}"], stored[f"decoder.rnn.bias_{side}"])
        for side in ("ih", "hh")
    )
    state = graph.floats("state", "state", STATE_WIDTH)
    graph.output("features", graph.linear(x, from_input))
    x, state = graph.lstm(
        graph.floats("gates", "steps", _GATES), state, from_hidden, rectified=True
    )
    weight, bias = stored["decoder.decoder.2.weight"], stored["decoder.decoder.2.bias"]
    head = layer("head", weight[None], bias[None])
    graph.output("logit", graph.linear(x, head))
    graph.output("next_state", state)
    return graph.finish(), ArrayWeights("silero", arrays)


def features_step(chunks: Floats, spare: Floats) -> Step:
    """For `[n, CONTEXT + CHUNK]`. Each gives four half-overlapping frames, of which the last ends
    in a reflection. They are written to `spare`, which has `n * FRAMED_WIDTH` floats."""
    count, hop = len(chunks), _FRAME // 2
    frames = spare.reshape(count, _SPECTRA, _FRAME)
    frames[:, ::2] = chunks[:, : 2 * _FRAME].reshape(count, 2, _FRAME)
    frames[:, 1] = chunks[:, hop : hop + _FRAME]
    frames[:, 3, :-CONTEXT] = chunks[:, 3 * hop :]
    frames[:, 3, -CONTEXT:] = chunks[:, -2 : -2 - CONTEXT : -1]
    return {**_IDLE, "frames": frames.reshape(-1, _FRAME)}


def recurrence_step(features: Floats, state: Floats) -> Step:
    return {**_IDLE, "gates": features, "state": state}
