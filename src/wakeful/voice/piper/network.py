"""A VITS network, cut in two so that its audio can be made a block at a time.

The encoder turns a clause's phonemes into latent frames. The decoder, which is most of the work,
turns frames into samples. It has only convolutions, so a block that is given the frames within
their receptive field has the same samples as the whole.
"""

import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime

from wakeful.graph.structure import Floats

# A frame is some 12 ms. Blocks double, so each is made in less time than the one before it plays.
_FIRST_BLOCK_FRAMES, _MAX_BLOCK_FRAMES = 24, 192
_NOISE_LENGTH = 65_521  # a prime, so that no two channels begin at the same place in it


class VitsNetwork:
    def __init__(self, path: Path, threads: int) -> None:
        model = onnx.load(path)
        self._latent = _latent_name(model.graph)
        decoder = _part(model, model.graph.output[0].name, self._latent)
        self._samples_per_frame, self._reach_frames = _geometry(decoder.graph, self._latent)
        self._decoder = _session(decoder, threads)
        self._encoder = _session(_with_fixed_noise(_part(model, self._latent)), threads)

    def encode(self, phoneme_ids: Sequence[int], scales: Sequence[float], speaker: int) -> Floats:
        """[1, channels, frames]. The scales are of the noise, the lengths and their noise."""
        given = {
            "input": np.array([phoneme_ids], np.int64),
            "input_lengths": np.array([len(phoneme_ids)], np.int64),
            "scales": np.array(scales, np.float32),
        }
        return _run(self._encoder, given, speaker)

    def decode(self, latent: Floats, speaker: int) -> Iterator[tuple[Floats, bool]]:
        """Blocks of samples, each with whether it is the last."""
        frames, start, length = latent.shape[2], 0, _FIRST_BLOCK_FRAMES
        while start < frames:
            end = start + length
            if end + self._reach_frames >= frames:  # the rest would be computed anyway
                end = frames
            first = max(0, start - self._reach_frames)
            given = np.ascontiguousarray(latent[:, :, first : end + self._reach_frames])
            samples = _run(self._decoder, {self._latent: given}, speaker)
            by_frame = samples.reshape(-1, self._samples_per_frame)
            yield by_frame[start - first : end - first].ravel(), end == frames
            start, length = end, min(2 * length, _MAX_BLOCK_FRAMES)


def _run(session: Any, given: dict[str, Any], speaker: int) -> Floats:
    given = given | {"sid": np.array([speaker], np.int64)}  # only some networks take it
    taken = {value.name: given[value.name] for value in session.get_inputs()}
    return np.asarray(session.run(None, taken)[0], np.float32)


def _session(model: onnx.ModelProto, threads: int) -> Any:
    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 4  # failures are raised
    options.enable_mem_pattern = False  # it plans for one shape, and each clause has another
    # Our own pool needs the same cores the moment that a block is done.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    return onnxruntime.InferenceSession(
        model.SerializeToString(), options, providers=["CPUExecutionProvider"]
    )


def _latent_name(graph: onnx.GraphProto) -> str:
    """The input of the convolution before the first upsampling. Names differ between exports."""
    makers = {output: node for node in graph.node for output in node.output}
    node = next((node for node in graph.node if node.op_type == "ConvTranspose"), None)
    while node and node.op_type != "Conv":
        node = makers.get(node.input[0]) if node.input else None
    if not node:
        raise ValueError("it has no VITS decoder")
    return str(node.input[0])


def _part(model: onnx.ModelProto, output: str, given: str | None = None) -> onnx.ModelProto:
    """The nodes that make `output` from `given` and the model's inputs.

    The library's extractor would first need the shapes of thousands of nodes to be inferred.
    """
    needed, nodes = {output}, []
    for node in reversed(model.graph.node):
        if any(name in needed and name != given for name in node.output):
            nodes.append(node)
            needed.update(node.input)

    def floats(name: str) -> onnx.ValueInfoProto:
        return onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, None)

    inputs = [value for value in model.graph.input if value.name in needed]
    inputs += [floats(given)] if given else []
    weights = [tensor for tensor in model.graph.initializer if tensor.name in needed]
    graph = onnx.helper.make_graph(nodes[::-1], output, inputs, [floats(output)], weights)
    return onnx.helper.make_model(
        graph, opset_imports=model.opset_import, ir_version=model.ir_version
    )


def _with_fixed_noise(model: onnx.ModelProto) -> onnx.ModelProto:
    """Reads its noise from a table, so that the same text always gives the same sound.

    A seed would not do: ONNX Runtime's generator goes on from where the last run left it.
    """
    constants: dict[str, Any] = {
        "noise/table": np.random.RandomState(0).standard_normal(_NOISE_LENGTH).astype(np.float32),
        "noise/length": np.array(_NOISE_LENGTH, np.int64),
        "noise/zero": np.array(0, np.int64),
        "noise/one": np.array(1, np.int64),
    }
    graph, make, nodes = model.graph, onnx.helper.make_node, []
    graph.initializer.extend(onnx.numpy_helper.from_array(v, name) for name, v in constants.items())
    for node in graph.node:
        if node.op_type != "RandomNormalLike":
            nodes.append(node)
            continue
        (like,), (noise,) = node.input, node.output
        size, shape, counted, places, flat = (f"{noise}/{step}" for step in range(5))
        nodes += [
            make("Size", [like], [size]),
            make("Shape", [like], [shape]),
            make("Range", ["noise/zero", size, "noise/one"], [counted]),
            make("Mod", [counted, "noise/length"], [places]),
            make("Gather", ["noise/table", places], [flat]),
            make("Reshape", [flat, shape], [noise]),
        ]
    del graph.node[:]
    graph.node.extend(nodes)
    return model


def _geometry(decoder: onnx.GraphProto, latent: str) -> tuple[int, int]:
    """The samples that a frame makes, and how many frames to either side bear on them."""
    known = {latent: (1, 0.0)}
    for node in decoder.node:
        if inputs := [known[name] for name in node.input if name in known]:
            rate, reach = max(inputs)
            sizes = {field.name: field.ints[0] for field in node.attribute if field.ints}
            if node.op_type == "ConvTranspose":
                rate *= sizes["strides"]
                reach += (sizes["kernel_shape"] - 1 - sizes["pads"]) / rate
            elif node.op_type == "Conv":
                reach += sizes["pads"] / rate
            known |= dict.fromkeys(node.output, (rate, reach))
    rate, reach = known[decoder.output[0].name]
    return rate, math.ceil(reach)
