"""Builds an ONNX graph a node at a time."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import NodeProto, TensorProto, ValueInfoProto, helper, numpy_helper

Operand = str | float | NDArray[Any]  # a value's name, or a constant


class OnnxWriter:
    def __init__(self, opset: int) -> None:
        self._opset = opset
        self._nodes: list[NodeProto] = []
        self._constants: list[TensorProto] = []
        self._inputs: dict[str, ValueInfoProto] = {}
        self._outputs: list[ValueInfoProto] = []

    def input(self, name: str, *shape: int, type: int = TensorProto.FLOAT) -> str:
        self._inputs[name] = helper.make_tensor_value_info(name, type, shape)
        return name

    def output(self, value: str, name: str, *shape: int, type: int = TensorProto.FLOAT) -> None:
        """Gives the value the name, in every node so far. No later node may read it."""
        for node in self._nodes:
            for names in (node.input, node.output):
                names[:] = [name if old == value else old for old in names]
        self._outputs.append(helper.make_tensor_value_info(name, type, shape))

    def op(self, kind: str, *operands: Operand, **attributes: Any) -> str:
        name = f"{kind}_{len(self._nodes)}"
        inputs = [self._named(operand) for operand in operands]
        self._nodes.append(helper.make_node(kind, inputs, [f"{name}_out"], name, **attributes))
        return f"{name}_out"

    def reshape(self, x: str, *shape: int) -> str:
        return self.op("Reshape", x, np.array(shape, np.int64))

    def transpose(self, x: str, *order: int) -> str:
        return self.op("Transpose", x, perm=order)

    def slice(self, x: str, axis: int, start: int, end: int) -> str:
        return self.op("Slice", x, *(np.array([at], np.int64) for at in (start, end, axis)))

    def _named(self, operand: Operand) -> str:
        if isinstance(operand, str):
            return operand
        array = np.array(operand, np.float32) if isinstance(operand, float | int) else operand
        self._constants.append(numpy_helper.from_array(array, f"constant_{len(self._constants)}"))
        return self._constants[-1].name

    def finish(self) -> bytes:
        inputs = list(self._inputs.values())
        graph = helper.make_graph(self._nodes, "segment", inputs, self._outputs, self._constants)
        opsets = [helper.make_opsetid("", self._opset)]
        ir_version = helper.find_min_ir_version_for(opsets)
        model = helper.make_model(graph, opset_imports=opsets, ir_version=ir_version)
        return bytes(model.SerializeToString())
