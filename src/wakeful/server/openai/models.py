"""The list of models."""

from starlette.responses import Response

from wakeful.client.wire import OPENAI_SPEECH_ALIAS, OPENAI_VOICE_ALIAS
from wakeful.server.exchange import Exchange, json_response
from wakeful.server.names import means_speech_model, means_voice_model, resolve_chat_model
from wakeful.server.refusals import no_voice, unknown_model


async def list_models(exchange: Exchange) -> Response:
    daemon = exchange.daemon
    speech, voice = daemon.settings.model, daemon.settings.voice
    aliases = {OPENAI_SPEECH_ALIAS: speech, OPENAI_VOICE_ALIAS: voice, "auto": daemon.router.names}
    # Clients preselect the first, for chat.
    held = sorted(daemon.models(), key=lambda model: model["role"] in ("speech", "voice"))
    listed = held + [{"id": alias} for alias, target in aliases.items() if target]
    common = {"object": "model", "created": daemon.started, "owned_by": "wakeful"}
    models = {model["id"]: model | common for model in listed}
    if (name := exchange.request.path_params.get("name")) is None:
        return json_response({"object": "list", "data": list(models.values())})
    if name in models:
        return json_response(models[name])
    if means_voice_model(name, voice or OPENAI_VOICE_ALIAS):
        if not voice:
            raise no_voice()
        return json_response(models[voice])
    if speech and means_speech_model(name, speech):
        return json_response(models[speech])
    if chat := resolve_chat_model(name, daemon.router.names):
        return json_response(models[chat])
    raise unknown_model(name, list(models))
