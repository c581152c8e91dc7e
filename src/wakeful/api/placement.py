"""Which device each kind of graph goes to, given what the user asked for."""

from collections.abc import Collection

from wakeful.backends import devices
from wakeful.errors import OptionError
from wakeful.graph import ops
from wakeful.graph.protocols import Backend
from wakeful.graph.structure import Node, Segment
from wakeful.runtime.planner import Plan, plan

# Per kind of model: the precisions that it has on the CPU, and those that it has with an NPU.
SPEECH = ("int8", "f32"), ("f16",)
LANGUAGE = ("int8", "int4", "f32"), ("int8", "int4")


class Placer:
    """A device that is named gets all that it accepts. Under `auto`, only what pays."""

    def __init__(
        self,
        precisions: tuple[Collection[str], Collection[str]],
        device: str,
        precision: str | None,
        threads: int | None,
        decode_device: str | None = None,
    ) -> None:
        for name in (device, decode_device or "auto"):
            devices.check_name(name)
        on_cpu, on_npu = precisions
        named = [name for name in (device, decode_device) if name in devices.ACCELERATORS]
        allowed = ("f32",) if "reference" in (device, decode_device) else on_cpu
        if precision not in (None, *(on_npu if named else allowed)):
            raise OptionError(
                f"precision {precision!r} is not available for this model on "
                f"{named[0] if named else device}; choose from: "
                f"{', '.join(on_npu if named else allowed)}"
            )
        self.is_auto = device == "auto"
        self.host = devices.open_host(device, precision, threads)
        self.accelerator: Backend | None = None
        if device in devices.ACCELERATORS:
            self.accelerator = devices.open_accelerator(device)
        elif self.is_auto and precision in (None, *on_npu):
            self.accelerator = devices.find_accelerator()
        self._encoders = [self.accelerator, self.host] if self.accelerator else [self.host]
        self._decoders, self._chooses_decoder = self._encoders, decode_device in (None, "auto")
        if decode_device in devices.ACCELERATORS and decode_device != device:
            self._decoders = [devices.open_accelerator(decode_device), self.host]
        elif decode_device in ("cpu", "reference"):
            is_host = decode_device == self.host.name
            self._decoders = [
                self.host if is_host else devices.open_host(decode_device, precision, threads)
            ]

    def for_encoding(self, graph: Segment) -> Plan:
        reason = "signal processing needs f32" if graph.exact else None
        return plan(graph, self._encoders, self.is_auto, lambda _: reason)

    def for_cache_filling(self, graph: Segment) -> Plan:
        """The products belong to encoding, but the cache must be where it will be read."""
        if not self._chooses_decoder and self._decoders[0] is not self.host:
            return self.for_decoding(graph)
        return plan(graph, self._encoders, self.is_auto, _reserve_caches)

    def for_decoding(self, graph: Segment) -> Plan:
        # No NPU so far keeps a cache of its own, so each step would send the whole cache there.
        reason = "decoding is cheapest beside its caches" if self._chooses_decoder else None
        return plan(graph, self._decoders, False, lambda _: reason)

    def for_prefill(self, graph: Segment) -> Plan:
        """Whether it pays is decided for the graph as a whole, by the caller."""
        found = plan(graph, self._encoders, False, _reserve_floats)
        return Plan(graph, found.placements, self.host, recovers=self.is_auto)


def _reserve_caches(node: Node) -> str | None:
    return "the cache is where decoding is" if isinstance(node.op, ops.CacheOp) else None


def _reserve_floats(node: Node) -> str | None:
    if isinstance(node.op, ops.CacheOp):
        return "attention depends on the chunk's position"
    return None if isinstance(node.op, ops.StaticLinear) else "prefill sends only int8 products"
