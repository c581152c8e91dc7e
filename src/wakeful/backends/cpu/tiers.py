"""Chooses the instruction set, and trusts it only once it agrees with the portable one."""

import os
from functools import cache

import numpy as np

from wakeful import _native
from wakeful.backends.cpu.lowering import distinct_packs, lower
from wakeful.backends.cpu.program import CpuProgram
from wakeful.backends.cpu.techniques import Techniques
from wakeful.errors import DeviceError, warn
from wakeful.graph.builder import Builder, dense
from wakeful.graph.protocols import Scratch
from wakeful.graph.structure import Floats
from wakeful.weights.checkpoint import ArrayWeights

_TOLERANCE = 0.01  # tiers may round a few activations to different levels


def choose_tier() -> str:
    supported = _native.tiers()
    if asked := os.environ.get("WAKEFUL_ISA"):
        if asked not in supported:
            raise DeviceError(
                f"WAKEFUL_ISA is {asked!r}, but this processor runs only: {', '.join(supported)}"
            )
        if not agrees_with_portable(asked):
            raise DeviceError(f"the {asked} kernels failed their self-test; unset WAKEFUL_ISA")
        return asked
    for tier in reversed(supported[1:]):
        if agrees_with_portable(tier):
            return tier
        warn(f"the {tier} kernels failed their self-test, so slower ones are used")
    return supported[0]


def agrees_with_portable(tier: str) -> bool:
    expected = sample_result("portable")
    error = np.linalg.norm(sample_result(tier) - expected)
    return bool(error <= _TOLERANCE * np.linalg.norm(expected))


@cache
def sample_result(tier: str) -> Floats:
    """A small layer that passes through the f32, int8 and int7 matmuls and integer attention."""
    rows, width = 35, 64  # more rows than any tier takes at once
    graph = Builder("self-test")
    x = graph.conv1d(graph.floats("x", "in", width), dense("a", width, width, 1, bias=False), "out")
    x = graph.linear(x, dense("b", width, width, bias=False), "gelu")
    graph.output("y", graph.attention(x, x, x, heads=1))
    segment = graph.finish()
    noise = np.sin(np.arange(width * width, dtype=np.float64) ** 2).reshape(width, width)
    weights = ArrayWeights("self-test", {"a.weight": noise[..., None] / 5, "b.weight": noise / 5})
    results = []
    for is_int7 in (False, True):
        lowered = lower(segment, Techniques(int7_layers=is_int7))
        packed = {pack: pack(weights) for pack in distinct_packs(lowered)}
        program = CpuProgram(segment, lowered, packed, tier, _native.Pool(1))
        results.append(program.run({"x": noise.T[:rows]}, {}, Scratch())["y"])
    return np.concatenate(results)
