"""ONNX Runtime's sessions, set up to share the cores with our own pool."""

import json
from typing import Any

import numpy as np
import onnxruntime

from wakeful.weights.packed import Group


def session_options(threads: int, optimization_level: Any) -> Any:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.graph_optimization_level = optimization_level
    options.log_severity_level = 4  # failures are raised
    options.enable_mem_pattern = False  # it plans for one shape, and each clause has another
    # Our own pool needs the same cores the moment that a block is done.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    return options


def new_session(model: bytes, options: Any) -> Any:
    onnxruntime.disable_telemetry_events()
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


def open_session(group: Group, options: Any) -> Any:
    """`group` is a graph, a JSON index of its weights, and the weights, which are copied."""
    model, index, *weights = group
    entries = json.loads(index.tobytes())
    values = [
        onnxruntime.OrtValue.ortvalue_from_numpy(np.frombuffer(data, dtype).reshape(shape))
        for data, (_, dtype, shape) in zip(weights, entries, strict=True)
    ]
    options.add_external_initializers([name for name, *_ in entries], values)
    return new_session(model.tobytes(), options)
