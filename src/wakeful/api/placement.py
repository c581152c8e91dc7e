"""Which device each kind of graph goes to, given what the user asked for."""

from dataclasses import replace

from wakeful.backends import devices
from wakeful.errors import DeviceError, OptionError, warn
from wakeful.graph import ops
from wakeful.graph.protocols import Backend
from wakeful.graph.structure import Graph, Node
from wakeful.runtime.planner import Plan, plan
from wakeful.runtime.unfuse import unfuse


def _precisions(accelerator: devices.Accelerator | None, for_text: bool) -> tuple[str, ...]:
    if accelerator:
        return accelerator.for_text if for_text else accelerator.floats
    return tuple(name for name in devices.CPU_PRECISIONS if for_text or name != "int4")


def _check_precision(precision: str | None, names: list[str], for_text: bool) -> None:
    """Against the accelerators among the devices, or with none against the CPU."""
    for name in [name for name in names if name not in ("auto", "cpu")] or names:
        accelerator = devices.accelerator_named(name)
        allowed = ("f32",) if name == "reference" else _precisions(accelerator, for_text)
        if precision not in (None, *allowed):
            raise OptionError(
                f"precision {precision!r} is not available for this model on {name}; "
                f"choose from: {', '.join(allowed)}"
            )


def _open_accelerator(device: str, precision: str | None, for_text: bool) -> devices.Npu | None:
    if device == "auto":
        return devices.find_accelerator(
            lambda found: precision in (None, *_precisions(found, for_text)), precision
        )
    return (
        devices.open_accelerator(device, precision) if devices.accelerator_named(device) else None
    )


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
        self.is_auto, self.is_on_gpu = device == "auto", devices.takes_whole_models(device)
        if self.is_on_gpu and decode_device in (None, "auto"):
            decode_device = device
        self._chooses_decoder = decode_device in (None, "auto")
        self.decodes_on_gpu = devices.takes_whole_models(decode_device)
        # Beside an NPU a GPU has the CPU's role, and like the CPU keeps its own precision.
        is_on_npu = bool(devices.accelerator_named(device)) and not self.is_on_gpu
        gpu_assists = is_on_npu and self.decodes_on_gpu
        _check_precision(precision, [device] if gpu_assists else names, for_text)

        self.accelerator = _open_accelerator(device, precision, for_text)
        # Beside an NPU, a float precision is the NPU's, and the CPU keeps its own default.
        host_precision = None if self.accelerator and not for_text else precision
        self.host = self._cpu = devices.open_host(device, host_precision, threads)
        # The devices that are tried before the host, for encoding and for filling a cache.
        self._encoders: list[Backend] = [self.accelerator] if self.accelerator else []
        self._fillers = self._encoders
        self._cache_home: Backend = self.host
        if decode_device and gpu_assists:
            self.host = self._cache_home = devices.open_accelerator(decode_device)
        elif decode_device in ("cpu", "reference") and decode_device != self.host.name:
            self._cache_home = devices.open_host(decode_device, precision, threads)
        elif decode_device and devices.accelerator_named(decode_device):
            npu = self.accelerator
            if not npu or npu.name != decode_device:
                npu = devices.open_accelerator(decode_device, precision)
            devices.trust_decoder(npu)
            self._cache_home, self._fillers = npu.decoder or npu, [npu]

    def for_encoding(self, graph: Graph) -> Plan:
        if not self.accelerator:
            return plan(graph, [self.host])
        if not graph.exact:
            return plan(unfuse(graph, self.accelerator), [*self._encoders, self.host], self.is_auto)
        if exact := self.accelerator.exact:
            return plan(graph, [exact, self._cpu])
        return self._on_the_cpu(graph, "signal processing needs f32")

    def for_voice(self, graph: Graph) -> Plan:
        return self._on_the_cpu(graph, "it listens while the rest sleeps")

    def _on_the_cpu(self, graph: Graph, reason: str) -> Plan:
        return plan(graph, [*self._encoders, self._cpu], False, lambda _: reason)

    def for_decoding(self, graph: Graph) -> Plan:
        """This decides where the caches are, and so comes before the plans that fill them."""
        if self._chooses_decoder and (reason := self._choose_decoder(graph)):
            return plan(graph, [*self._encoders, self.host], False, lambda _: reason)
        return plan(graph, list(dict.fromkeys([self._cache_home, self.host])), False)

    def for_cache_filling(self, graph: Graph) -> Plan:
        """The products belong to encoding, but the cache must be where it will be read."""
        if self._cache_home is self.host:
            return plan(graph, [*self._encoders, self.host], self.is_auto, _reserve_caches)
        # The writes go last, so that the device changes its program once.
        nodes = sorted(graph.nodes, key=lambda node: isinstance(node.op, ops.CacheOp))
        graph = replace(graph, nodes=tuple(nodes))
        return plan(graph, [*self._fillers, self._cache_home, self.host], False)

    def for_prefill(self, graph: Graph) -> Plan:
        """Whether it pays is decided for the graph as a whole, by the caller."""
        on_host = self._cache_home is self.host
        backends = [*self._encoders, *([] if on_host else [self._cache_home]), self.host]

        def reserves(node: Node) -> str | None:
            if isinstance(node.op, ops.CacheOp):
                return _reserve_caches(node) if on_host else None
            is_product = isinstance(node.op, ops.StaticLinear)
            return None if is_product else "prefill sends only int8 products"

        found = plan(graph, backends, False, reserves)
        return Plan(graph, found.placements, self.host, recovers=self.is_auto)

    def _choose_decoder(self, graph: Graph) -> str | None:
        """Moves the caches to the accelerator if it decodes sooner, or says why it does not."""
        self._cache_home, npu = self.host, self.accelerator
        if not npu or not (decoder := npu.decoder):
            return "decoding is cheapest beside its caches"
        if npu.is_simulator:
            return "a simulator decodes only as the decode device"

        def pays() -> bool:
            return plan(graph, [decoder, self.host], False).seconds() < self.host.estimate(graph)

        try:
            if pays():  # by the model; the check gives real timings
                devices.trust_decoder(npu)
        except DeviceError as error:
            warn(f"{npu.name} does not decode: {error}")
            return f"{npu.name}: {error}"
        if not pays():
            return f"{npu.name}: the CPU decodes sooner"
        self._cache_home = decoder
        return None


def _reserve_caches(node: Node) -> str | None:
    return "the cache is where decoding is" if isinstance(node.op, ops.CacheOp) else None
