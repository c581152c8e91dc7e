"""Where a model's graphs would run, and how quickly by the cost models, without compiling any."""

from dataclasses import replace

from wakeful.api.placement import DeviceRoles, assign_roles
from wakeful.api.prefill import plan_prefill, stored_scales
from wakeful.errors import ModelError
from wakeful.models import language, silero
from wakeful.models.config import ModelConfig
from wakeful.models.language.decoder import CHUNK
from wakeful.recognizers import registry
from wakeful.recognizers.family import Family
from wakeful.speech.recognizer import Forecast
from wakeful.weights.checkpoint import Checkpoint
from wakeful.weights.hub import locate


def find_model(name: str) -> tuple[Checkpoint, Family | None]:
    """A model of either kind, with its family if it is a speech model."""
    checkpoint = Checkpoint(locate(name, registry.short_names()))
    model_type = str(checkpoint.config.get("model_type"))
    if model_type in registry.FAMILIES:
        return checkpoint, registry.FAMILIES[model_type]
    if model_type in language.FAMILIES or checkpoint.config.get("lfm"):
        return checkpoint, None
    known = ", ".join([*registry.FAMILIES, *language.FAMILIES])
    raise ModelError(f"{checkpoint.folder}: model_type is {model_type!r}; choose from: {known}")


def forecast(
    model: str, device: str, precision: str | None, threads: int | None, decode_device: str | None
) -> Forecast:
    checkpoint, family = find_model(model)
    roles = assign_roles(device, precision, threads, decode_device, for_text=family is None)
    if family is None:
        return _forecast_text(checkpoint, roles)
    plans, figures = family.recognizer_class.forecast(checkpoint, roles)
    return [roles.for_vad(silero.network()[0]), *plans], figures


def _forecast_text(checkpoint: Checkpoint, roles: DeviceRoles) -> Forecast:
    model = language.describe(ModelConfig(checkpoint.config, str(checkpoint.folder)))
    roles = roles.with_decoder_for(model.one_token)
    decode = roles.for_decoding(replace(model.one_token, name="decode"))
    scales = stored_scales(checkpoint, model.graph) if roles.accelerator else None
    on_the_decoder = replace(decode, graph=replace(model.graph, name="prefill"))
    prefill = plan_prefill(roles, model.graph, scales) or on_the_decoder
    return [prefill, decode], {
        "ms per token": 1e3 * decode.seconds(),
        "prompt tokens a second": CHUNK / prefill.seconds(),
    }
