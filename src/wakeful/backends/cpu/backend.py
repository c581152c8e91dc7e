"""The `cpu` device."""

import os
from dataclasses import fields

from wakeful import _native
from wakeful.backends.cpu import packing
from wakeful.backends.cpu.cache import CpuCache
from wakeful.backends.cpu.limits import Peaks
from wakeful.backends.cpu.lowering import Techniques, lower
from wakeful.backends.cpu.program import CpuProgram
from wakeful.backends.cpu.threads import thread_count
from wakeful.backends.cpu.tiers import choose_tier
from wakeful.errors import DeviceError, OptionError
from wakeful.graph.cost import operations
from wakeful.graph.ops import CacheSpec
from wakeful.graph.protocols import Weights
from wakeful.graph.structure import Node, Segment
from wakeful.weights.packed import load_or_pack

_TECHNIQUES = [field.name for field in fields(Techniques)]
EXACT = Techniques(**dict.fromkeys(_TECHNIQUES, False))
# Rough rates of one thread, for the planner alone.
_OPERATIONS_PER_SECOND = {"int8": 1.5e11, "f32": 7e10}


def _int8_techniques() -> Techniques:
    """All of them, less those that WAKEFUL_DISABLE lists in order to measure what they give."""
    disabled = os.environ.get("WAKEFUL_DISABLE", "").replace(",", " ").split()
    if unknown := set(disabled) - set(_TECHNIQUES):
        raise OptionError(
            f"WAKEFUL_DISABLE names {min(unknown)!r}; choose from: {', '.join(_TECHNIQUES)}"
        )
    return Techniques(**dict.fromkeys(disabled, False))


class CpuBackend:
    name = "cpu"

    def __init__(self, precision: str, threads: int | None) -> None:
        self.precision = precision
        self.threads = thread_count(threads)
        self.tier = choose_tier()
        self.techniques = _int8_techniques() if precision == "int8" else EXACT
        try:
            self._pool = _native.Pool(self.threads)
        except RuntimeError as error:
            raise DeviceError(f"cannot start {self.threads} threads: {error}") from error

    def declines(self, node: Node) -> str | None:
        return None

    def estimate(self, segment: Segment) -> float:
        work = sum(operations(node, segment.typical_rows) for node in segment.nodes)
        return work / (_OPERATIONS_PER_SECOND[self.precision] * self.threads)

    def allocate(self, spec: CacheSpec, slots: int) -> CpuCache:
        return CpuCache(spec, slots, self.techniques.quantizes(spec))

    def techniques_for(self, segment: Segment) -> Techniques:
        return EXACT if segment.exact else self.techniques

    def compile(self, segment: Segment, weights: Weights) -> CpuProgram:
        techniques = self.techniques_for(segment)
        lowered = [lower(node, techniques) for node in segment.nodes]
        packed = load_or_pack(
            label=f"{segment.name}-{'int8' if techniques.int8_weights else 'f32'}",
            identity=f"{weights.identity} {techniques}",
            key=f"{packing.VERSION} {weights.fingerprint} {[node.op for node in segment.nodes]}",
            pack=lambda: (op.pack(weights) for node in lowered for op in node),
        )
        return CpuProgram(segment, lowered, packed, self.tier, self._pool)

    def measure_peaks(self, memory_bytes: int = 512 << 20) -> Peaks:
        return Peaks(*_native.peaks(self.tier, self._pool, memory_bytes))
