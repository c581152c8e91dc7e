"""Which device each kind of graph goes to, given what the user asked for."""

from wakeful.backends import devices
from wakeful.errors import DeviceError, OptionError
from wakeful.graph import ops
from wakeful.graph.protocols import Backend
from wakeful.graph.structure import Node, Segment
from wakeful.runtime.planner import Plan, plan
from wakeful.runtime.unfuse import unfuse


def _precisions(accelerator: devices.Accelerator | None, for_text: bool) -> tuple[str, ...]:
    if accelerator:
        return ("int8", "int4") if for_text else accelerator.floats
    return tuple(name for name in devices.CPU_PRECISIONS if for_text or name != "int4")


class Placer:
    """A device that is named gets all that it accepts. Under `auto`, only what pays."""

    def __init__(
        self,
        device: str,
        precision: str | None,
        threads: int | None,
        decode_device: str | None = None,
        for_text: bool = False,
    ) -> None:
        names = [name for name in (device, decode_device) if name is not None]
        for name in names:
            devices.check_name(name)
        for name in [n for n in names if n not in ("auto", "cpu")] or names:
            offered = _precisions(devices.ACCELERATORS.get(name), for_text)
            if precision not in (None, *(allowed := ("f32",) if name == "reference" else offered)):
                raise OptionError(
                    f"precision {precision!r} is not available for this model on {name}; "
                    f"choose from: {', '.join(allowed)}"
                )
        self.is_auto = device == "auto"
        self.accelerator: Backend | None = None
        if device in devices.ACCELERATORS:
            self.accelerator = devices.open_accelerator(device, precision)
        elif self.is_auto:
            self.accelerator = devices.find_accelerator(
                lambda found: precision in (None, *_precisions(found, for_text)), precision
            )
        # Beside an NPU, a float precision is the NPU's, and the CPU keeps its own default.
        host_precision = None if self.accelerator and not for_text else precision
        self.host = devices.open_host(device, host_precision, threads)
        self._encoders = [self.accelerator, self.host] if self.accelerator else [self.host]
        self._chooses_decoder = decode_device in (None, "auto")
        self._decoders = self._encoders
        if decode_device == self.host.name:
            self._decoders = [self.host]
        elif decode_device in ("cpu", "reference"):
            self._decoders = [devices.open_host(decode_device, precision, threads)]
        elif decode_device in devices.ACCELERATORS:
            decoder = devices.open_accelerator(decode_device, precision)
            if not decoder.keeps_caches:
                raise DeviceError(f"{decode_device} cannot decode; leave the decode device out")
            self._decoders = self._encoders if decode_device == device else [decoder, self.host]

    def for_encoding(self, graph: Segment) -> Plan:
        if graph.exact or not self.accelerator:
            return plan(
                graph, self._encoders, self.is_auto, lambda _: "signal processing needs f32"
            )
        return plan(unfuse(graph, self.accelerator), self._encoders, self.is_auto)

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
