"""Assigns encoding, prefill and decoding to devices, from the user's `Placement`."""

from dataclasses import dataclass, replace

from wakeful.backends import devices
from wakeful.backends.cpu.threads import thread_count
from wakeful.errors import DeviceError, OptionError, warn
from wakeful.graph import ops
from wakeful.graph.protocols import Assisted, Backend
from wakeful.graph.structure import Graph, Node
from wakeful.loading import Placement
from wakeful.runtime.planner import Plan, plan

# To run signal processing, an NPU must load another program, and it rounds differently. So it
# gets that work only if it is at least this many times quicker than the CPU.
_MIN_SWITCHING_GAIN = 3


@dataclass(frozen=True)
class DeviceRoles:
    """A device that the user named gets every op that it accepts. Under `auto`, it gets only the
    ops that are quicker there. Each `for_` method plans one kind of graph."""

    cpu: Backend  # voice activity, and signal processing for an NPU
    host: Backend  # accepts every op: the CPU, or a GPU that assists an NPU
    accelerator: devices.Npu | None  # encoding and prefill
    decoder: Backend  # decoding, and so the KV caches
    cache_filler: Backend | None  # the matmuls that fill a KV cache which is not on the host
    is_auto: bool
    is_exact: bool  # whether the precision is one for comparisons, which takes no shortcuts
    is_on_gpu: bool
    decodes_on_gpu: bool
    may_choose_decoder: bool  # whether the user left the decode device open
    why_host_decodes: str | None = None
    spare_cores: int = 0  # that the model leaves idle

    def with_decoder_for(self, graph: Graph) -> "DeviceRoles":
        """Give decoding to the accelerator, if the user left that open and it is quicker."""
        if not self.may_choose_decoder:
            return self
        if reason := self._why_not_decode(graph):
            return replace(self, decoder=self.host, why_host_decodes=reason)
        assert self.accelerator and self.accelerator.decoder
        return replace(self, decoder=self.accelerator.decoder, why_host_decodes=None)

    def _why_not_decode(self, graph: Graph) -> str | None:
        npu = self.accelerator
        if not npu or not (decoder := npu.decoder):
            if not graph.caches:
                return "each token decides what is computed next"
            return "decoding is cheapest beside its caches"
        if npu.is_simulator:
            return "a simulator decodes only as the decode device"

        def is_quicker() -> bool:
            on_npu = plan(graph, [decoder, self.host], weigh_costs=False)
            return on_npu.seconds() < self.host.estimate(graph)

        try:
            # The first estimate uses assumed rates. The self-test then replaces them with timings.
            if is_quicker():
                devices.trust_decoder(npu)
                if is_quicker() and devices.decodes_sooner(decoder, self.host):
                    return None
        except DeviceError as error:
            warn(f"{npu.name} does not decode: {error}")
            return f"{npu.name}: {error}"
        return f"{npu.name}: the CPU decodes sooner"

    def for_encoding(self, graph: Graph) -> Plan:
        if not self.accelerator:
            return plan(graph, [self.host])
        if not graph.exact or self.is_on_gpu:
            backends = [self.accelerator, self.host]
            return plan(graph, backends, weigh_costs=self.is_auto, reserves=self._reserve_for_gpu)
        if exact := self.accelerator.exact:
            found = plan(graph, [exact, self.cpu])
            if _MIN_SWITCHING_GAIN * found.seconds() < self.cpu.estimate(graph):
                return found
            return self._kept_on(self.cpu, graph, "too little gain for a switch of designs")
        return self._kept_on(self.cpu, graph, "signal processing needs f32")

    def _reserve_for_gpu(self, node: Node) -> str | None:
        """Keep the ops between matmuls on the GPU; the NPU would otherwise hand them to the CPU."""
        gpu_assists = isinstance(self.accelerator, Assisted) and self.host is not self.cpu
        is_product = isinstance(node.op, ops.ProductOp)
        return "the GPU has the CPU's role" if gpu_assists and not is_product else None

    def for_small_steps(self, graph: Graph) -> Plan:
        if isinstance(self.accelerator, Assisted):
            return self._kept_on(self.host, graph, "its steps are too small to pay for dispatches")
        return self.for_encoding(graph)

    def for_frames(self, graph: Graph) -> Plan:
        backend = self.decoder if self.decodes_on_gpu else self.host
        return self._kept_on(backend, graph, "each frame of sound is too little work for a trip")

    def for_vad(self, graph: Graph) -> Plan:
        """On the thread that has the audio, so that it neither wakes the pool nor waits for it."""
        return self._kept_on(
            devices.open_host(self.cpu.name, None, 1), graph, "it listens while the rest sleeps"
        )

    def for_speakers(self, graph: Graph) -> Plan:
        return self._kept_on(self.cpu, graph, "only the CPU has the speaker networks' ops")

    def for_decoding(self, graph: Graph) -> Plan:
        if self.why_host_decodes:
            return self._kept_on(self.host, graph, self.why_host_decodes)
        return plan(graph, _in_order(self.decoder, self.host), weigh_costs=False)

    def for_cache_filling(self, graph: Graph) -> Plan:
        """The matmuls run with the encoder, but the KV cache must be on the decoding device."""
        if self.decoder is self.host:
            backends = _in_order(self.accelerator, self.host)
            return plan(graph, backends, weigh_costs=self.is_auto, reserves=_reserve_caches)
        if self.cache_filler is not self.decoder:
            # The writes go last, so that the device changes its program once.
            nodes = sorted(graph.nodes, key=lambda node: isinstance(node.op, ops.CacheOp))
            graph = replace(graph, nodes=tuple(nodes))
        return plan(graph, _in_order(self.cache_filler, self.decoder, self.host), weigh_costs=False)

    def for_prefill(self, graph: Graph) -> Plan:
        """Send the int8 matmuls to the accelerator. The caller checks that this is quicker."""

        def reserves(node: Node) -> str | None:
            if isinstance(node.op, ops.CacheOp):
                return _reserve_caches(node) if self.decoder is self.host else None
            is_product = isinstance(node.op, ops.StaticLinear)
            return None if is_product else "prefill sends only int8 products"

        backends = _in_order(self.accelerator, self.decoder, self.host)
        found = plan(graph, backends, weigh_costs=False, reserves=reserves)
        return replace(found, recovers=self.is_auto)

    def _kept_on(self, backend: Backend, graph: Graph, reason: str) -> Plan:
        backends = _in_order(self.accelerator, backend)
        return plan(graph, backends, weigh_costs=False, reserves=lambda _: reason)


def assign_roles(
    placement: Placement,
    for_text: bool = False,
    open_named: devices.Opener | None = None,
) -> DeviceRoles:
    """`open_named` stands in for `devices.open_accelerator`, for a device that is only modelled."""
    open_named = open_named or devices.open_accelerator
    device, decode_device = placement.device, placement.decode_device
    precision, threads = placement.precision, placement.threads
    names = [name for name in (device, decode_device) if name is not None]
    for name in names:
        devices.check_name(name)
    is_on_gpu = devices.takes_whole_models(device)
    if is_on_gpu and decode_device in (None, "auto"):
        decode_device = device
    decodes_on_gpu = devices.takes_whole_models(decode_device)
    # Beside an NPU a GPU has the CPU's role, and like the CPU keeps its own precision.
    gpu_assists = decodes_on_gpu and not is_on_gpu and bool(devices.accelerator_named(device))
    _check_precision(precision, [device] if gpu_assists else names, for_text)

    accelerator = cache_filler = _open_accelerator(device, precision, for_text, open_named)
    # Beside an NPU, a float precision is the NPU's, and the CPU keeps its own default.
    cpu_precision = None if accelerator and not for_text else precision
    cpu = host = decoder = devices.open_host(device, cpu_precision, threads)
    if isinstance(accelerator, Assisted):
        accelerator.host = cpu
    if decode_device and gpu_assists:
        host = decoder = devices.open_accelerator(decode_device)
    elif decode_device in ("cpu", "reference") and decode_device != cpu.name:
        decoder = devices.open_host(decode_device, precision, threads)
    elif decode_device and devices.accelerator_named(decode_device):
        if not cache_filler or cache_filler.name != decode_device:
            cache_filler = open_named(decode_device, precision)
            if isinstance(cache_filler, Assisted):
                cache_filler.host = cpu
        devices.trust_decoder(cache_filler)
        decoder = cache_filler.decoder or cache_filler
    # On the CPU, the float precisions serve as references, so no approximation is used with them.
    is_float = precision in ("f32", "bf16", "bfp16") and device in ("auto", "cpu")
    return DeviceRoles(
        cpu=cpu,
        host=host,
        accelerator=accelerator,
        decoder=decoder,
        cache_filler=cache_filler,
        is_auto=device == "auto",
        is_exact=is_float or device == "reference",
        is_on_gpu=is_on_gpu,
        decodes_on_gpu=decodes_on_gpu,
        may_choose_decoder=decode_device in (None, "auto"),
        # One core drives the GPU.
        spare_cores=thread_count(threads) - 1 if is_on_gpu and decodes_on_gpu else 0,
    )


def _in_order(*backends: Backend | None) -> list[Backend]:
    return list(dict.fromkeys(backend for backend in backends if backend))


def _reserve_caches(node: Node) -> str | None:
    return "the cache is where decoding is" if isinstance(node.op, ops.CacheOp) else None


def _precisions(accelerator: devices.Accelerator | None, for_text: bool) -> tuple[str, ...]:
    if accelerator:
        return accelerator.for_text if for_text else accelerator.floats
    return tuple(name for name in devices.CPU_PRECISIONS if for_text or name != "int4")


def _check_precision(precision: str | None, names: list[str], for_text: bool) -> None:
    """Each accelerator among the named devices must offer it. If there is none, the CPU must."""
    for name in [name for name in names if name not in ("auto", "cpu")] or names:
        accelerator = devices.accelerator_named(name)
        allowed = ("f32",) if name == "reference" else _precisions(accelerator, for_text)
        if precision not in (None, *allowed):
            raise OptionError(
                f"precision {precision!r} is not available for this model on {name}; "
                f"choose from: {', '.join(allowed)}"
            )


def _open_accelerator(
    device: str, precision: str | None, for_text: bool, open_named: devices.Opener
) -> devices.Npu | None:
    if device == "auto":
        return devices.find_accelerator(
            lambda found: precision in (None, *_precisions(found, for_text)), precision, for_text
        )
    return open_named(device, precision) if devices.accelerator_named(device) else None
