"""Prefill on an NPU: calibrates a language model's static int8 scales, and compiles with them.

A matmul's *shadow* is the CPU's correction for activations that overflow its scale.
"""

import logging
import math
from pathlib import Path

import numpy as np

from wakeful import defaults
from wakeful.api.placement import DeviceRoles
from wakeful.backends.cpu.backend import CpuBackend
from wakeful.errors import DeviceError, OptionError, StorageError, warn
from wakeful.graph.structure import Graph
from wakeful.models.language.decoder import CHUNK, LanguageModelSpec
from wakeful.runtime import shadow
from wakeful.runtime.executable import Executable
from wakeful.runtime.memory import free_memory
from wakeful.runtime.planner import Plan, plan
from wakeful.system.sizes import describe_size
from wakeful.text import calibrate as calibrating
from wakeful.text.engine import Prefill
from wakeful.weights import calibration
from wakeful.weights.calibration import Scale
from wakeful.weights.checkpoint import Checkpoint

_SAMPLE = Path(calibrating.__file__).with_name("sample.txt")
_MIN_PASSAGES, _MAX_PASSAGES = 2, 32
_BYTES_PER_WEIGHT = 8  # while calibrating: int8, the NPU's part in f32, and the shadow's in 16 bits

logger = logging.getLogger(__name__)


def _passages(
    checkpoint: Checkpoint, model: LanguageModelSpec, text: str | None
) -> calibrating.Passages:
    length = min(CHUNK, model.context)
    if text is None and not (checkpoint.folder / "tokenizer.json").exists():
        message = f"{checkpoint.folder} has no tokenizer.json, so it is calibrated on random tokens"
        warn(message)
        return np.random.default_rng(0).integers(model.vocabulary, size=(6, length))
    from wakeful.weights.codec import load_codec

    text = _SAMPLE.read_text("utf-8") if text is None else text
    tokens = load_codec(checkpoint).encode(text[: 16 * length * _MAX_PASSAGES]).ids
    count = min(len(tokens) // length, _MAX_PASSAGES)
    if count < _MIN_PASSAGES:
        least = _MIN_PASSAGES * length
        raise OptionError(f"the text has {len(tokens)} tokens, and calibration needs {least}")
    passages = np.reshape(tokens[: count * length], (count, length))
    # The first token of a sequence has the largest activations, and in use it is often BOS.
    if (first := checkpoint.config.get("bos_token_id")) in range(model.vocabulary):
        passages[::2, 0] = first
    return passages


def host_compiler(checkpoint: Checkpoint, threads: int | None) -> calibrating.Compiler:
    """A compiler for graphs that are run a few times and thrown away."""
    backend = CpuBackend("int8", threads, on_disk=False)
    return lambda graph: Executable(plan(graph, [backend]), checkpoint)


def calibrate(
    checkpoint: Checkpoint,
    model: LanguageModelSpec,
    threads: int | None,
    text: str | None = None,
    budget: float = defaults.PRUNING_BUDGET,
) -> calibrating.Calibration:
    needed = _BYTES_PER_WEIGHT * sum(math.prod(tensor.shape) for tensor in model.graph.tensors)
    if needed > (free := free_memory()):
        sizes = f"{describe_size(needed)} of memory, and {describe_size(free)} is free"
        raise DeviceError(f"calibrating this model for an NPU takes {sizes}; use --device cpu")
    passages = _passages(checkpoint, model, text)
    return calibrating.calibrate(model, host_compiler(checkpoint, threads), passages, budget)


def stored_scales(checkpoint: Checkpoint, graph: Graph) -> dict[str, Scale] | None:
    inputs = {name: node.inputs[0] for name, node in shadow.products(graph).items()}
    widths = {name: x.width for name, x in inputs.items() if x}
    return calibration.load(checkpoint, widths)


def plan_prefill(roles: DeviceRoles, graph: Graph, scales: dict[str, Scale] | None) -> Plan | None:
    """The plan for prefill, or None if the host does it. With no scales, all get shadows."""
    if not roles.accelerator:
        return None
    if roles.is_on_gpu:  # a GPU needs no static scales
        return None if roles.decodes_on_gpu else roles.for_cache_filling(graph)
    scales = scales or dict.fromkeys(shadow.products(graph), Scale(1, 1, ()))
    found = roles.for_prefill(shadow.rewrite(graph, scales))
    return None if roles.is_auto and found.seconds() >= roles.host.estimate(graph) else found


def load_prefill(
    roles: DeviceRoles, checkpoint: Checkpoint, model: LanguageModelSpec, threads: int | None
) -> Prefill | None:
    if not (found := plan_prefill(roles, model.graph, None)):
        return None
    if roles.is_on_gpu:
        return Prefill(Executable(found, checkpoint), 0)
    if (scales := stored_scales(checkpoint, model.graph)) is None:
        logger.info("Calibrating the model for the NPU; this is done once")
        try:
            scales = calibrate(checkpoint, model, threads).scales
            calibration.save(checkpoint, scales)
        except (DeviceError, StorageError) as error:
            if scales is None and not roles.is_auto:
                raise
            outcome = "prompts stay on the CPU" if scales is None else "every start will calibrate"
            warn(f"{error}; {outcome}")
    if scales is None or not (found := plan_prefill(roles, model.graph, scales)):
        return None
    # The NPU takes as long for one token as for a whole chunk, so short prompts stay on the host.
    share = found.seconds() / roles.host.estimate(model.graph) if roles.is_auto else 0
    return Prefill(Executable(found, checkpoint), math.ceil(share * CHUNK))
