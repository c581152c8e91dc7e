"""One HTTP request: reading it within limits, answering it, and giving up if its client leaves."""

import asyncio
import json
import time
from collections.abc import Awaitable, Callable
from typing import Any

from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.types import Message, Receive, Scope, Send

from wakeful.server import limits
from wakeful.server.daemon import Daemon
from wakeful.server.refusals import RefusalError, parse_object, refusal_for

_KEEP_ALIVE_SECONDS = 15
_CLIENT_LEFT = 499


def json_response(content: object, status: int = 200, **headers: str) -> Response:
    named = {name.replace("_", "-"): value for name, value in headers.items()}
    return Response(json.dumps(content, allow_nan=False), status, named, "application/json")


def error_response(refusal: RefusalError) -> Response:
    advice = {"retry_after": "1"} if refusal.status == 429 else {"x_should_retry": "false"}
    return json_response({"error": refusal.fields}, refusal.status, **advice)


class Exchange:
    def __init__(
        self, daemon: Daemon, scope: Scope, receive: Receive, send: Send, most: int
    ) -> None:
        self.daemon, self.request = daemon, Request(scope, self._receive_body)
        self._receive, self._send, self._most_bytes = receive, send, most
        self._bytes, self._began = 0, time.monotonic()
        self._task = asyncio.current_task()
        self._helpers: list[asyncio.Task[None]] = []
        self.is_streaming = self.has_left = False

    async def json(self) -> dict[str, Any]:
        return parse_object(await self.request.body())

    async def start_stream(self, **headers: str) -> None:
        headers |= {"content-type": "text/event-stream", "cache-control": "no-store"}
        listed = [
            (name.replace("_", "-").encode(), value.encode()) for name, value in headers.items()
        ]
        await self._send({"type": "http.response.start", "status": 200, "headers": listed})
        self.is_streaming = True
        self._helpers.append(asyncio.create_task(self._keep_alive()))

    async def emit(self, event: object) -> None:
        await self._write(f"data: {json.dumps(event, allow_nan=False)}\n\n")

    async def end_stream(self, refusal: RefusalError | None = None) -> None:
        last = json.dumps({"error": refusal.fields}) if refusal else "[DONE]"
        await self._write(f"data: {last}\n\n", is_last=True)

    def end_helpers(self) -> None:
        for helper in self._helpers:
            helper.cancel()

    async def _write(self, text: str, is_last: bool = False) -> None:
        await self._send(
            {"type": "http.response.body", "body": text.encode(), "more_body": not is_last}
        )

    async def _keep_alive(self) -> None:
        while True:
            await asyncio.sleep(_KEEP_ALIVE_SECONDS)
            await self._write(":\n\n")

    async def _receive_body(self) -> Message:
        declared = int(self.request.headers.get("content-length", 0))
        self._check_size(declared)
        earned = self._began + self._bytes / limits.LEAST_UPLOAD_RATE - time.monotonic()
        try:
            async with asyncio.timeout(limits.STALL_SECONDS + min(0, earned)):
                message = await self._receive()
        except TimeoutError:
            raise RefusalError(408, "timeout", "the request's body came too slowly") from None
        self._bytes += len(message.get("body", b""))
        self._check_size(self._bytes)
        if not message.get("more_body"):
            self._helpers.append(asyncio.create_task(self._watch()))
        return message

    def _check_size(self, size: int) -> None:
        if size > self._most_bytes:
            raise RefusalError(413, "too_large", f"the body is over {self._most_bytes >> 20} MiB")

    async def _watch(self) -> None:
        await self._receive()  # all that can follow the body is the client's leaving
        self.has_left = True
        if self._task:
            self._task.cancel()


Handler = Callable[[Exchange], Awaitable[Response | None]]
"""It returns None if it has streamed its answer."""


class Endpoint:
    """With a limit on the body, it is work, and takes a place in the queue."""

    def __init__(self, daemon: Daemon, path: str, handler: Handler, most_bytes: int = 0) -> None:
        self._daemon, self._path, self._handler, self._most = daemon, path, handler, most_bytes

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        exchange, began = Exchange(self._daemon, scope, receive, send, self._most), time.monotonic()
        response = refusal = None
        try:
            with self._daemon.admitted("request" if self._most else "other"):
                response = await self._handler(exchange)
        except ClientDisconnect:
            exchange.has_left = True
        except asyncio.CancelledError:
            refusal = RefusalError(503, "stopping", "the daemon is stopping")
        except Exception as error:
            refusal = refusal_for(error)
        exchange.end_helpers()
        status = _CLIENT_LEFT if exchange.has_left else refusal.status if refusal else 200
        self._daemon.metrics.requests.labels(self._path, status).inc()
        self._daemon.metrics.seconds.labels(self._path).observe(time.monotonic() - began)
        if exchange.has_left:
            return
        if exchange.is_streaming:
            await exchange.end_stream(refusal)
        elif response := error_response(refusal) if refusal else response:
            await response(scope, receive, send)
