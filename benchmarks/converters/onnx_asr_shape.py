"""The int8 files of `onnx_asr`, for timing alone: every block is a copy of the first.

Exporting and quantising one block takes seconds, where all of them take minutes.
"""

import sys
from copy import deepcopy
from pathlib import Path

import onnx
from transformers import AutoConfig

from benchmarks.converters.onnx_asr import load_checkpoint, write_files


def _rename(names: list[str], new: dict[str, str]) -> None:
    names[:] = [new.get(name, name) for name in names]


def repeat_block(graph: onnx.GraphProto, count: int) -> None:
    """A block runs from the first norm to the last. Each copy has weights of its own to read."""
    nodes = list(graph.node)
    first, *_, last = (at for at, node in enumerate(nodes) if node.op_type == "LayerNormalization")
    before, block, after = nodes[:first], nodes[first : last + 1], nodes[last + 1 :]
    read = {name for node in block for name in node.input}
    weights = [weight for weight in graph.initializer if weight.name in read]
    own = [weight.name for weight in weights] + [name for node in block for name in node.output]
    source, result = block[0].input[0], block[-1].output[0]
    copies, latest = [], result
    for number in range(1, count):
        new = {name: f"{name}#{number}" for name in own} | {source: latest}
        for weight in weights:
            graph.initializer.append(weight)
            graph.initializer[-1].name = new[weight.name]
        for node in deepcopy(block):
            node.name += f"#{number}"
            _rename(node.input, new)
            _rename(node.output, new)
            copies.append(node)
        latest = new[result]
    for node in after:
        _rename(node.input, {result: latest})
    del graph.node[:]
    graph.node.extend([*before, *block, *copies, *after])


def convert(checkpoint: Path, target: Path) -> None:
    config = AutoConfig.from_pretrained(checkpoint)
    blocks, config.encoder_config.num_hidden_layers = config.encoder_config.num_hidden_layers, 1
    write_files(load_checkpoint(checkpoint, config), checkpoint, target)
    encoder = onnx.load(path := target / "encoder-model.int8.onnx")
    repeat_block(encoder.graph, blocks)
    onnx.save(encoder, path)
    for unquantised in target.glob("*-model.onnx*"):
        unquantised.unlink()


if __name__ == "__main__":
    convert(*map(Path, sys.argv[1:]))
