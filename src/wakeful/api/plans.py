"""Where a model's graphs would run, and how quickly by the cost models, without compiling any."""

import math
from dataclasses import dataclass, field, replace

from wakeful.api.placement import DeviceRoles, assign_roles
from wakeful.api.prefill import plan_prefill, stored_scales
from wakeful.api.text_engines import read_spec
from wakeful.audio.source import SAMPLE_RATE
from wakeful.backends import devices
from wakeful.backends.cpu.threads import thread_count
from wakeful.backends.measured import host_rates
from wakeful.errors import DeviceError, ModelError, OptionError
from wakeful.graph.cost import PROMPT_TOKENS
from wakeful.loading import Placement
from wakeful.models import language, silero
from wakeful.models.language.decoder import CHUNK
from wakeful.recognizers import auto, registry
from wakeful.recognizers.family import Family, ModelRole
from wakeful.runtime.planner import Plan
from wakeful.runtime.timeline import HOST_BUSY, WORKER_BUSY, Timeline, timeline
from wakeful.speech.recognizer import Forecast
from wakeful.system.cores import performance_cores
from wakeful.text.steps import carried
from wakeful.weights.checkpoint import Checkpoint
from wakeful.weights.hub import locate

_DEFAULT_CHIP = "npu2"
_LAPTOP_CORES = 8  # as in a Ryzen AI 7; assumed when the chip is only modelled
_REAL_TIME = "times real time"

Figures = dict[str, float]


@dataclass(frozen=True)
class PerformanceEstimate:
    plans: list[Plan]
    figures: Figures
    pessimistic: Figures | None  # with the pessimistic constants of the XDNA cost model
    cpu_alone: Figures | None  # without the accelerator, on the same threads
    threads: int
    cores: int
    chip: str | None
    why_absent: str | None  # why the chip is only modelled


@dataclass
class _Chips:
    """Opens devices for a plan. If `xdna` cannot be opened, its cost model stands in for it."""

    asked: str | None
    why_absent: str | None = None
    opened: dict[str, str] = field(default_factory=dict)  # each XDNA device's chip

    def open(self, name: str, precision: str | None) -> devices.Npu:
        if name == "xdna" and self.asked:
            self.why_absent = "it was not looked for, since one was named"
            npu = devices.simulate_xdna(name, precision, self.asked)
        else:
            try:
                npu = devices.open_accelerator(name, precision)
            except DeviceError as error:
                if name != "xdna":
                    raise
                self.why_absent = str(error)
                npu = devices.simulate_xdna(name, precision, _DEFAULT_CHIP)
        if chip := devices.xdna_chip(npu):
            self.opened[name] = chip
        return npu

    def open_pessimistic(self, name: str, precision: str | None) -> devices.Npu:
        if name not in self.opened:
            return devices.open_accelerator(name, precision)
        return devices.simulate_xdna(name, precision, self.opened[name], pessimistic=True)


def find_model(name: str) -> tuple[Checkpoint, Family | None]:
    """A model of either kind, with its family if it is a speech model."""
    if name == auto.NAME:
        raise ModelError(f"{name} chooses among several models; name one, such as parakeet")
    checkpoint = Checkpoint(locate(name, registry.short_names()))
    model_type = str(checkpoint.config.get("model_type"))
    if model_type in registry.FAMILIES:
        return checkpoint, registry.FAMILIES[model_type]
    if model_type in language.FAMILIES or registry.speech_language_family(
        checkpoint.config, ModelRole.CHAT
    ):
        return checkpoint, None
    known = ", ".join([*registry.FAMILIES, *language.FAMILIES])
    raise ModelError(f"{checkpoint.folder}: model_type is {model_type!r}; choose from: {known}")


def estimate_performance(
    model: str, placement: Placement, chip: str | None = None
) -> PerformanceEstimate:
    """`chip` names the XDNA chip to model, whether or not this machine has one."""
    if chip is not None and "xdna" not in (placement.device, placement.decode_device):
        raise OptionError("a chip can be named only for the device xdna")
    checkpoint, family = find_model(model)
    chips, threads = _Chips(chip), thread_count(placement.threads)

    def roles_with(opener: devices.Opener) -> DeviceRoles:
        roles = assign_roles(placement, family is None, opener)
        if placement.device == "xdna" and chips.why_absent and roles.may_choose_decoder:
            reason = "xdna decodes only where it has been timed, and is quicker"
            return replace(roles, may_choose_decoder=False, why_host_decodes=reason)
        return roles

    roles = roles_with(chips.open)
    cores = max(threads, _LAPTOP_CORES if chips.why_absent else performance_cores())

    def forecast(roles: DeviceRoles) -> Forecast:
        if family:
            plans, figures = _forecast_speech(checkpoint, family, roles)
        else:
            plans, figures = _forecast_text(checkpoint, roles)
        if HOST_BUSY in figures:
            busy = (threads * figures.pop(HOST_BUSY) + figures.pop(WORKER_BUSY)) / 100
            figures["cores left free"] = max(0, cores - busy)
        return plans, figures

    plans, figures = forecast(roles)
    pessimistic = forecast(roles_with(chips.open_pessimistic))[1] if chips.opened else None
    cpu_alone = None
    if roles.accelerator or roles.cache_filler:
        precision = "int4" if placement.precision == "int4" else None
        on_cpu = Placement("cpu", precision=precision, threads=threads)
        cpu_alone = forecast(assign_roles(on_cpu, family is None))[1]
    chip = next(iter(chips.opened.values()), None)
    return PerformanceEstimate(
        plans, figures, pessimistic, cpu_alone, threads, cores, chip, chips.why_absent
    )


def _forecast_speech(checkpoint: Checkpoint, family: Family, roles: DeviceRoles) -> Forecast:
    """The recogniser's own forecast, plus the time of the VAD and of the Python between steps."""
    plans, figures = family.recognizer_class.forecast(checkpoint, roles)
    vad = roles.for_vad(silero.network()[0])
    if {_REAL_TIME, HOST_BUSY} <= figures.keys():
        second = Timeline(1, figures[HOST_BUSY] / 100, figures[WORKER_BUSY] / 100)
        second *= 1 / figures[_REAL_TIME]
        second += timeline(vad) * (SAMPLE_RATE / silero.CHUNK / vad.graph.typical_rows["chunks"])
        python = host_rates().python_seconds_per_second_of_speech
        figures |= (second + Timeline(python, 0, python)).figures(_REAL_TIME, 1)
    return [vad, *plans], figures


def _forecast_text(checkpoint: Checkpoint, roles: DeviceRoles) -> Forecast:
    model = read_spec(checkpoint.folder)
    text_roles = roles.with_decoder_for(model.one_token)
    decode = text_roles.for_decoding(replace(model.one_token, name="decode"))
    scales = stored_scales(checkpoint, model.graph) if roles.accelerator else None
    on_the_decoder = replace(decode, graph=replace(model.graph, name="prefill"))
    prefill = plan_prefill(text_roles, model.graph, scales) or on_the_decoder
    chunks = math.ceil(min(PROMPT_TOKENS, model.context) / CHUNK)
    prompt = timeline(prefill, chunks, carried(model))
    figures = {"ms per token": 1e3 * decode.seconds()}
    figures |= prompt.figures("prompt tokens a second", chunks * CHUNK)
    if family := registry.speech_language_family(checkpoint.config, ModelRole.TRANSCRIBE):
        return family.model_class.forecast(checkpoint, roles, ([prefill, decode], figures))
    return [prefill, decode], figures
