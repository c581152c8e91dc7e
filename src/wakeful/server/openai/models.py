"""The list of models, and OpenAI's names for the speech model."""

import re

from starlette.responses import Response

from wakeful.client.wire import OPENAI_SPEECH_ALIAS
from wakeful.server.daemon import Daemon
from wakeful.server.exchange import Exchange, json_response
from wakeful.server.refusals import unknown_model

_SPEECH_ALIASES = re.compile(f"{OPENAI_SPEECH_ALIAS}|gpt-.*(transcribe|whisper).*")
_MAX_ALIAS_CHARACTERS = 200  # the pattern's time is quadratic


def resolve_alias(daemon: Daemon, name: str) -> str:
    """The daemon's own name for the speech model that a client has asked for."""
    own = daemon.settings.model
    is_alias = len(name) <= _MAX_ALIAS_CHARACTERS and _SPEECH_ALIASES.fullmatch(name)
    return own if own and is_alias else name


async def list_models(exchange: Exchange) -> Response:
    daemon = exchange.daemon
    aliases = {OPENAI_SPEECH_ALIAS: daemon.settings.model, "auto": daemon.router.names}
    listed = daemon.models() + [{"id": alias} for alias, target in aliases.items() if target]
    common = {"object": "model", "created": daemon.started, "owned_by": "wakeful"}
    models = {model["id"]: model | common for model in listed}
    if (name := exchange.request.path_params.get("name")) is None:
        return json_response({"object": "list", "data": list(models.values())})
    if name not in models:
        raise unknown_model(name, list(models))
    return json_response(models[name])
