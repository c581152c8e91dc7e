"""Cuts a VITS network into its encoder and decoder, in the form in which they are cached."""

import json
import math
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import onnx
import onnxruntime

from wakeful.voice.piper.sessions import new_session, session_options
from wakeful.weights.packed import Group

_NOISE_LENGTH = 65_521  # a prime, so that no two channels begin at the same place in it
_MAX_INLINE_BYTES = 1024  # shape inference reads the small tensors, so they stay in the graph


def prepare(path: Path) -> Iterator[Group]:
    """The decoder's geometry as JSON, then the encoder, then the decoder."""
    model = onnx.load(path)
    latent = _latent_name(model.graph)
    decoder = _part(model, model.graph.output[0].name, latent)
    yield [np.frombuffer(json.dumps([latent, *_geometry(decoder.graph, latent)]).encode(), "u1")]
    yield _with_weights_apart(_optimized(_with_fixed_noise(_part(model, latent))))
    yield _with_weights_apart(decoder)


def _optimized(model: onnx.ModelProto) -> onnx.ModelProto:
    """After those of ONNX Runtime's passes that do not depend on the processor."""
    with TemporaryDirectory() as folder:
        options = session_options(1, onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED)
        options.optimized_model_filepath = str(Path(folder, "optimized.onnx"))
        new_session(model.SerializeToString(), options)
        return onnx.load(options.optimized_model_filepath)


def _with_weights_apart(model: onnx.ModelProto) -> Group:
    """What `open_session` takes. Weights inside a graph would be copied three times at a load."""
    weights = {}
    for tensor in model.graph.initializer:
        if len(tensor.raw_data) > _MAX_INLINE_BYTES:
            weights[tensor.name] = onnx.numpy_helper.to_array(tensor)
            onnx.external_data_helper.set_external_data(tensor, "apart", 0, len(tensor.raw_data))
            tensor.ClearField("raw_data")
    index = json.dumps([(name, array.dtype.str, array.shape) for name, array in weights.items()])
    texts = model.SerializeToString(), index.encode()
    return [*(np.frombuffer(text, np.uint8) for text in texts), *weights.values()]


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
