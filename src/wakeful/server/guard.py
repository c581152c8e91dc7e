"""Who may use the daemon: holders of its key if it has one, and never a foreign web page."""

import hmac
import ipaddress
import re
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Receive, Scope, Send
from starlette.websockets import WebSocket

from wakeful.server.refusals import RefusalError

_KEY_PROTOCOL = "openai-insecure-api-key."  # a browser can set no header on a WebSocket
_OPEN_PATHS = re.compile(r"/|/health|/page/[\w.]+")


def is_loopback(host: str) -> bool:
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return host.rstrip(".") == "localhost"
    return (getattr(address, "ipv4_mapped", None) or address).is_loopback


class Guard:
    def __init__(self, app: ASGIApp, key: str | None) -> None:
        self._app, self._key = app, key

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        refusal = self._refusal(scope)
        if not refusal:
            await self._app(scope, receive, send)
        elif scope["type"] == "websocket":
            await WebSocket(scope, receive, send).send_denial_response(refusal.response())
        else:
            await refusal.response()(scope, receive, send)

    def _refusal(self, scope: Scope) -> RefusalError | None:
        headers = Headers(scope=scope)
        host, origin = headers.get("host", "").lower(), headers.get("origin")
        if origin is not None and origin.lower() not in (f"http://{host}", f"https://{host}"):
            return RefusalError(403, "foreign_origin", "pages from elsewhere may not use this")
        if scope["server"] and scope["server"][1] is None:  # the Unix socket is its owner's alone
            return None
        if self._key is None:
            try:
                name = urlsplit(f"//{host}").hostname or ""
            except ValueError:
                name = ""
            # Any other name that resolves to this machine may be DNS rebinding by a web page.
            refusal = RefusalError(403, "foreign_host", "without a key, the host must be localhost")
            return None if is_loopback(name) else refusal
        scheme, _, bearer = headers.get("authorization", "").partition(" ")
        keys = [bearer.strip()] if scheme.lower() == "bearer" else []
        keys += [name.removeprefix(_KEY_PROTOCOL) for name in scope.get("subprotocols", ())]
        is_known = any(hmac.compare_digest(key.encode(), self._key.encode()) for key in keys)
        if is_known or _OPEN_PATHS.fullmatch(scope["path"]):
            return None
        return RefusalError(401, "invalid_api_key", "the API key is missing or wrong")
