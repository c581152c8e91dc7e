"""Damages valid programs and steps at random. The core must refuse each, or run it safely."""

import copy

import numpy as np
import pytest

from support import op_table
from wakeful import _native
from wakeful.backends.cpu.backend import CpuBackend

NUMBERS = [-(2**31), -2, -1, 0, 1, 2, 3, 5, 17, 63, 64, 65, 1000, 2**22 + 1, 2**31 - 1]
NAMES = [
    "embed-5-17",
    "take_rows-7-100-33",
    "magnitude-4-17-False",
    "conv1d-9-5-3-2-1",
    "lstm-20-17-True",
    "attention-17-2-64-1",
    "cache-65-64",
    "top_tokens-7-1000-900",
    "chain-5",
    "int7_product-9-96-17",
    "rms_norm-49-48-16",
    "rope-3-2-34",
    "gated_linear-7-96-33",
    "short_conv-5-17-3-4",
    "grouped_cache-7-20-40",
    "logits-1-10",
    "shadow-1-3-True",
    "operand-9-65-bf16-2-8",
    "operand-5-63-bfp16-3-8",
    "operand-63-128-int8-1-4",
    "epilogue-3-17-none",
    "epilogue-1-16-gate",
    "epilogue-1-1-static",
    "peaks-3-2-17",
    "sigmoid_gated_linear-7-96-33",
    "depthwise_conv-7-20-17-9-relu",
    "depthwise_of_patches-20-7-9-64-9",
    "relative_attention-2-7-20-17-1-5",
    "transducer-17-40-2-3-True-9-1-14",
]
RECORDED = [(name, p) for name in NAMES for p in ("f32", "int4" if "linear" in name else "int8")]
RECORDED.append(("gated_linear-7-96-33", "bfp16"))


def record(name, precision):
    """The arguments with which a case builds its program and runs its first step."""
    calls = []

    class Recorder:
        def __init__(self, *arguments):
            calls.append(arguments)

        def run(self, pool, scratch, *arguments):
            calls.append(arguments)

    backend = CpuBackend(precision, 1)
    made, segment, weights = op_table.make(name)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(_native, "NativeProgram", Recorder)
        op_table.run(backend, segment, weights, made.steps[:1])
    (_, values, nodes), (axis_rows, read, written, _) = calls
    return (
        [list(value) for value in values],
        [list(node) for node in nodes],
        axis_rows,
        read,
        written,
    )


def damage(rng, values, nodes, axis_rows, read, written):
    node = nodes[rng.integers(len(nodes))]
    lists = [values[rng.integers(len(values))], *node[1:], axis_rows, read, read, read, written]
    target = lists[rng.integers(len(lists))]
    if not target:
        return
    at = rng.integers(len(target))
    item = target[at]
    if not isinstance(item, np.ndarray):
        target[at] = int(rng.choice([*NUMBERS, min(item + 1, 2**31 - 1), max(item - 1, -1)]))
    elif rng.random() < 0.2 or not item.size:
        target[at] = item.reshape(-1)[: item.size // 2].copy()
    else:
        poison = NUMBERS if item.dtype == np.int32 else [np.nan, np.inf, -np.inf, 3e38, -1, 0]
        flat = target[at] = item.reshape(-1).copy()
        with np.errstate(all="ignore"):
            flat[rng.integers(flat.size, size=rng.choice([1, 1, 50]))] = np.array(
                rng.choice(poison)
            ).astype(flat.dtype)


def refusals(make_program, tier, trials):
    """How many damaged calls were refused, and how many ran."""
    rng, refused, ran = np.random.default_rng(0), 0, 0
    pool = _native.Pool(2)
    for name, precision in RECORDED:
        whole = record(name, precision)
        for _ in range(trials):
            values, nodes, *step = copy.deepcopy(whole)
            for _ in range(rng.integers(1, 3)):
                damage(rng, values, nodes, *step)
            try:
                program = make_program(tier, list(map(tuple, values)), list(map(tuple, nodes)))
                program.run(pool, _native.NativeScratch(), *step)
                ran += 1
            except ValueError:
                refused += 1
    return refused, ran
