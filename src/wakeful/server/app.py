"""The HTTP routes, and those of them that only describe the daemon."""

from functools import cache, partial
from pathlib import Path
from typing import Any

from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route, WebSocketRoute
from starlette.types import ASGIApp

import wakeful
from wakeful.server import limits
from wakeful.server.audio_routes import openai_audio, own_transcribe
from wakeful.server.chat_routes import openai_chat, own_chat
from wakeful.server.daemon import Daemon, unknown_model
from wakeful.server.exchange import Endpoint, Exchange, Handler, error_response, json_response
from wakeful.server.guard import Guard
from wakeful.server.realtime import realtime
from wakeful.server.refusals import refusal_for

_PAGE_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript"}
_PAGE_HEADERS = {
    "content-security-policy": (
        "default-src 'self'; media-src blob:; img-src data:; frame-ancestors 'none'"
    ),
    "x-content-type-options": "nosniff",
    "cache-control": "no-cache",
}


async def _health(exchange: Exchange) -> Response:
    status = "ready" if exchange.daemon.loaded.is_set() else "loading"
    return json_response(
        {"status": status, "version": wakeful.__version__, "models": exchange.daemon.models()}
    )


async def _metrics(exchange: Exchange) -> Response:
    return Response(
        generate_latest(exchange.daemon.metrics.registry), media_type=CONTENT_TYPE_LATEST
    )


async def _models(exchange: Exchange) -> Response:
    daemon = exchange.daemon
    aliases = {"whisper-1": daemon.settings.model, "auto": daemon.router.names}
    listed: list[dict[str, Any]] = [
        *daemon.models(),
        *({"id": n} for n, of in aliases.items() if of),
    ]
    common = {"object": "model", "created": daemon.started, "owned_by": "wakeful"}
    models = {model["id"]: model | common for model in listed}
    if (name := exchange.request.path_params.get("name")) is None:
        return json_response({"object": "list", "data": list(models.values())})
    if name not in models:
        raise unknown_model(name, list(models))
    return json_response(models[name])


@cache
def _page_files() -> dict[str, tuple[bytes, str]]:
    paths = (p for p in Path(__file__).with_name("page").iterdir() if p.suffix in _PAGE_TYPES)
    return {path.name: (path.read_bytes(), _PAGE_TYPES[path.suffix]) for path in paths}


async def _page(exchange: Exchange) -> Response:
    if not (found := _page_files().get(exchange.request.path_params.get("name", "index.html"))):
        raise HTTPException(404)
    return Response(found[0], headers=_PAGE_HEADERS, media_type=found[1])


async def _unrouted(_: Request, error: Exception) -> Response:
    return error_response(refusal_for(error))


def make_app(daemon: Daemon) -> ASGIApp:
    def route(path: str, handler: Handler, most_bytes: int = 0) -> Route:
        endpoint = Endpoint(daemon, path, handler, most_bytes)
        return Route(path, endpoint, methods=["POST" if most_bytes else "GET"])

    routes = [
        route("/health", _health),
        route("/metrics", _metrics),
        route("/v1/models", _models),
        route("/v1/models/{name:path}", _models),
        route(
            "/v1/audio/transcriptions",
            partial(openai_audio, task="transcribe"),
            limits.UPLOAD_BYTES,
        ),
        route(
            "/v1/audio/translations", partial(openai_audio, task="translate"), limits.UPLOAD_BYTES
        ),
        route("/v1/chat/completions", openai_chat, limits.JSON_BYTES),
        WebSocketRoute("/v1/realtime", partial(realtime, daemon)),
        route("/wakeful/transcribe", own_transcribe, limits.UPLOAD_BYTES),
        route("/wakeful/chat", own_chat, limits.JSON_BYTES),
        route("/", _page),
        route("/page/{name}", _page),
    ]
    app = Starlette(routes=routes, exception_handlers={HTTPException: _unrouted})
    return Guard(app, daemon.settings.api_key)
