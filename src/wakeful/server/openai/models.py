"""The list of models."""

from starlette.responses import Response

from wakeful.client.wire import OPENAI_SPEECH_ALIAS
from wakeful.server.exchange import Exchange, json_response
from wakeful.server.names import chat_model_meant, means_speech_model
from wakeful.server.refusals import unknown_model


async def list_models(exchange: Exchange) -> Response:
    daemon = exchange.daemon
    aliases = {OPENAI_SPEECH_ALIAS: daemon.settings.model, "auto": daemon.router.names}
    # Clients preselect the first, for chat.
    held = sorted(daemon.models(), key=lambda model: model["role"] == "speech")
    listed = held + [{"id": alias} for alias, target in aliases.items() if target]
    common = {"object": "model", "created": daemon.started, "owned_by": "wakeful"}
    models = {model["id"]: model | common for model in listed}
    if (name := exchange.request.path_params.get("name")) is None:
        return json_response({"object": "list", "data": list(models.values())})
    if name in models:
        return json_response(models[name])
    speech = daemon.settings.model
    if speech and means_speech_model(name, speech):
        return json_response(models[speech])
    if chat := chat_model_meant(name, daemon.router.names):
        return json_response(models[chat])
    raise unknown_model(name, list(models))
