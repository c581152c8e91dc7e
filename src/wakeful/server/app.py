"""The table of HTTP routes, what they all do, and those that only describe the daemon."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Route, WebSocketRoute
from starlette.types import ASGIApp, Receive, Scope, Send

import wakeful
from wakeful.server import limits, own_routes
from wakeful.server.daemon import Daemon
from wakeful.server.exchange import Exchange, json_response
from wakeful.server.guard import Guard
from wakeful.server.openai.chat import complete_chat
from wakeful.server.openai.models import list_models
from wakeful.server.openai.realtime_socket import realtime
from wakeful.server.openai.speech import speak
from wakeful.server.openai.transcriptions import transcribe
from wakeful.server.refusals import RefusalError, refusal_for

_CLIENT_LEFT = 499
_PAGE_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript"}
_PAGE_HEADERS = {
    "content-security-policy": (
        "default-src 'self'; media-src blob:; img-src data:; frame-ancestors 'none'"
    ),
    "x-content-type-options": "nosniff",
    "cache-control": "no-cache",
}


@dataclass
class _Endpoint:
    daemon: Daemon
    path: str
    handler: Callable[[Exchange], Awaitable[Response | None]]  # None: it has streamed its answer
    max_bytes: int = 0  # a route that takes a body is work, and takes a place in the queue

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        exchange = Exchange(self.daemon, scope, receive, send, self.max_bytes)
        response = refusal = None
        try:
            with self.daemon.admitted("request" if self.max_bytes else "other"):
                response = await self.handler(exchange)
        except ClientDisconnect:
            exchange.has_left = True
        except asyncio.CancelledError:
            refusal = RefusalError(503, "stopping", "the daemon is stopping")
        except Exception as error:
            refusal = refusal_for(error)
        exchange.release()
        status = _CLIENT_LEFT if exchange.has_left else refusal.status if refusal else 200
        self.daemon.metrics.requests.labels(self.path, status).inc()
        self.daemon.metrics.seconds.labels(self.path).observe(time.monotonic() - exchange.began)
        if exchange.has_left or exchange.is_sending_bytes:
            return
        if exchange.is_streaming:
            await exchange.end_stream(refusal.body() if refusal else "[DONE]")
        elif refusal:
            await refusal.response()(scope, receive, send)
        elif response:
            await response(scope, receive, send)


async def _health(exchange: Exchange) -> Response:
    status = "ready" if exchange.daemon.loaded.is_set() else "loading"
    models = exchange.daemon.models()
    return json_response({"status": status, "version": wakeful.__version__, "models": models})


async def _metrics(exchange: Exchange) -> Response:
    text = generate_latest(exchange.daemon.metrics.registry)
    return Response(text, media_type=CONTENT_TYPE_LATEST)


@cache
def _page_files() -> dict[str, tuple[bytes, str]]:
    paths = (p for p in Path(__file__).with_name("page").iterdir() if p.suffix in _PAGE_TYPES)
    return {path.name: (path.read_bytes(), _PAGE_TYPES[path.suffix]) for path in paths}


async def _page(exchange: Exchange) -> Response:
    name = exchange.request.path_params.get("name", "index.html")
    if name not in _page_files():
        raise HTTPException(404)
    content, media_type = _page_files()[name]
    return Response(content, headers=_PAGE_HEADERS, media_type=media_type)


async def _unrouted(_: Request, error: Exception) -> Response:
    return refusal_for(error).response()


def make_app(daemon: Daemon) -> ASGIApp:
    translate = partial(transcribe, task="translate")
    endpoints = [
        _Endpoint(daemon, "/health", _health),
        _Endpoint(daemon, "/metrics", _metrics),
        _Endpoint(daemon, "/v1/models", list_models),
        _Endpoint(daemon, "/v1/models/{name:path}", list_models),
        _Endpoint(daemon, "/v1/audio/transcriptions", transcribe, limits.UPLOAD_BYTES),
        _Endpoint(daemon, "/v1/audio/translations", translate, limits.UPLOAD_BYTES),
        _Endpoint(daemon, "/v1/audio/speech", speak, limits.JSON_BYTES),
        _Endpoint(daemon, "/v1/chat/completions", complete_chat, limits.JSON_BYTES),
        _Endpoint(daemon, "/wakeful/transcribe", own_routes.transcribe, limits.UPLOAD_BYTES),
        _Endpoint(daemon, "/wakeful/abilities", own_routes.abilities),
        _Endpoint(daemon, "/wakeful/render", own_routes.render, limits.TRANSCRIPT_BYTES),
        _Endpoint(daemon, "/wakeful/chat", own_routes.chat, limits.JSON_BYTES),
        _Endpoint(daemon, "/", _page),
        _Endpoint(daemon, "/page/{name}", _page),
    ]
    routes = [
        *(Route(e.path, e, methods=["POST" if e.max_bytes else "GET"]) for e in endpoints),
        WebSocketRoute("/v1/realtime", partial(realtime, daemon)),
    ]
    app = Starlette(routes=routes, exception_handlers={HTTPException: _unrouted})
    return Guard(app, daemon.settings.api_key)
