"""The `cpu` device."""

import logging
from collections.abc import Iterator
from dataclasses import replace
from itertools import accumulate
from math import inf, prod

from wakeful import _native
from wakeful.backends.cpu import packing, rates
from wakeful.backends.cpu.cache import CpuCache, slot_shape
from wakeful.backends.cpu.limits import PeakRates
from wakeful.backends.cpu.lowering import distinct_packs, lower
from wakeful.backends.cpu.program import CpuProgram
from wakeful.backends.cpu.techniques import EXACT, Format, Techniques
from wakeful.backends.cpu.threads import thread_count
from wakeful.backends.cpu.tiers import choose_tier
from wakeful.errors import DeviceError
from wakeful.graph.ops import CacheSpec, Epilogue, Operand, tensors_of
from wakeful.graph.protocols import Weights
from wakeful.graph.structure import Graph, Node
from wakeful.weights.packed import Group, load_or_pack

_PEAK_READ_BYTES = 512 << 20  # more than the processor's caches hold
_MIN_WEIGHTS_FOR_PROGRESS = 300_000_000

logger = logging.getLogger(__name__)


class CpuBackend:
    name = "cpu"
    timeout_seconds = inf

    def __init__(self, precision: str, threads: int | None, on_disk: bool = True) -> None:
        """Without `on_disk`, packed weights stay in memory, and it serves only one checkpoint."""
        self._held: dict[packing.Pack, Group] | None = None if on_disk else {}
        self.precision = precision
        self.threads = thread_count(threads)
        self.tier = choose_tier()
        self.techniques = Techniques.of(precision)
        try:
            self._pool = _native.Pool(self.threads)
        except RuntimeError as error:
            raise DeviceError(f"cannot start {self.threads} threads: {error}") from error

    def declines(self, node: Node) -> str | None:
        return None

    def estimate(self, segment: Graph) -> float:
        rows, techniques = segment.typical_rows, self.techniques_for(segment)
        works = (rates.work_of(node, rows, techniques) for node in segment.nodes)
        per_second = rates.thread_rates(self.tier)
        return sum(rates.seconds(work, per_second, self.threads) for work in works)

    def footprint(self, held: Graph | CacheSpec) -> int:
        """The resident bytes. An embedding is left out: only its rows in use are ever read."""
        if isinstance(held, CacheSpec):
            return prod(slot_shape(held, self.techniques.entry_bytes(held)))
        return int(sum(self.techniques_for(held).bytes_read(node.op) for node in held.nodes))

    def allocate(self, spec: CacheSpec, slots: int) -> CpuCache:
        return CpuCache(spec, slots, self.techniques.entry_bytes(spec))

    def techniques_for(self, segment: Graph) -> Techniques:
        if segment.exact:
            return EXACT
        layers = self.techniques.layers
        if layers is Format.INT4 and not segment.takes_int4:
            layers = Format.INT8
        is_int7 = self.techniques.int7_layers and segment.takes_int7
        return replace(self.techniques, layers=layers, int7_layers=is_int7)

    def compile(self, segment: Graph, weights: Weights) -> CpuProgram:
        techniques = self.techniques_for(segment)
        lowered = lower(segment, techniques)
        packs = distinct_packs(lowered)
        if self._held is not None or not packs:
            held = {} if self._held is None else self._held
            held |= {pack: pack(weights) for pack in packs if pack not in held}
            return CpuProgram(segment, lowered, held, self.tier, self._pool)
        formats = sorted({node.op.format for node in segment.nodes if isinstance(node.op, Operand)})
        groups = load_or_pack(
            label=f"{segment.name}-{techniques.layers.name.lower()}",
            identity=weights.identity,
            variant=(techniques, *formats) if formats else techniques,
            key=f"{packing.VERSION} {weights.fingerprint} {packs}",
            pack=lambda: _packed_in_turn(packs, weights),
            sparse=[number for number, pack in enumerate(packs) if pack.is_sparse],
            announces=not any(isinstance(node.op, Epilogue) for node in segment.nodes),
        )
        packed = dict(zip(packs, groups, strict=True))
        return CpuProgram(segment, lowered, packed, self.tier, self._pool)

    def measure_peaks(self) -> PeakRates:
        return PeakRates(*_native.peaks(self.tier, self._pool, _PEAK_READ_BYTES))


def _packed_in_turn(packs: list[packing.Pack], weights: Weights) -> Iterator[Group]:
    """Make the packs one by one. A model that takes long tells how far it has come."""
    sizes = [sum(prod(tensor.shape) for tensor in tensors_of(pack.arguments)) for pack in packs]
    total, told = sum(sizes), 0
    for pack, done in zip(packs, accumulate(sizes), strict=True):
        yield pack(weights)
        if total >= _MIN_WEIGHTS_FOR_PROGRESS and (tenths := 10 * done // total) > told:
            told = tenths
            logger.info("Prepared %d%% of %s million weights", 10 * tenths, f"{total // 10**6:,}")
