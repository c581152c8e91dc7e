"""One HTTP request: reading it within limits, answering it, and giving up if its client leaves."""

import asyncio
import json
import time
from typing import Any

from starlette.datastructures import Headers
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import Message, Receive, Scope, Send

from wakeful.server import limits
from wakeful.server.daemon import Daemon
from wakeful.server.parsing import parse_object
from wakeful.server.refusals import RefusalError

_KEEP_ALIVE_SECONDS = 15


def json_response(body: object, headers: dict[str, str] | None = None) -> Response:
    return Response(json.dumps(body, allow_nan=False), 200, headers, "application/json")


class Exchange:
    def __init__(
        self, daemon: Daemon, scope: Scope, receive: Receive, send: Send, max_bytes: int
    ) -> None:
        self.daemon = daemon
        self.request = Request(scope, self._receive_body)
        self.began = time.monotonic()
        self.is_streaming = self.is_sending_bytes = self.has_left = False
        self._receive, self._send, self._max_bytes = receive, send, max_bytes
        self.body_bytes = self._held_bytes = 0
        self._task = asyncio.current_task()
        self._background: list[asyncio.Task[None]] = []

    async def json(self) -> dict[str, Any]:
        body = bytearray()
        async for chunk in self.request.stream():
            self.hold(len(body) + len(chunk))
            body += chunk
        return await self.daemon.workers.run_sized(len(body), parse_object, body)

    def hold(self, size: int) -> None:
        """Say how many of the request's bytes are in memory. A large one may be refused."""
        others = self.daemon.held_bytes - self._held_bytes
        counted = max(0, size - limits.SMALL_REQUEST_BYTES)
        if counted > self._held_bytes and others > limits.HELD_BYTES:
            message = "the daemon is full of large requests; try again shortly"
            raise RefusalError(429, "queue_full", message)
        self.daemon.held_bytes, self._held_bytes = others + counted, counted

    async def start_stream(self, headers: dict[str, str] | None = None) -> None:
        """Begin a response of server-sent events."""
        await self._send_headers("text/event-stream", headers or {})
        self.is_streaming = True
        self._background.append(asyncio.create_task(self._keep_alive()))

    async def emit(self, event: object) -> None:
        await self._send_body(f"data: {json.dumps(event, allow_nan=False)}\n\n".encode())

    async def end_stream(self, data: str) -> None:
        await self._send_body(f"data: {data}\n\n".encode(), is_last=True)

    async def send_bytes(self, data: bytes, media_type: str, is_last: bool = False) -> None:
        """The next part of a body whose length is not known. A failure cuts its connection."""
        if not self.is_sending_bytes:
            await self._send_headers(media_type, {})
            self.is_sending_bytes = True
        if is_last:
            self.release()  # or the end of the response would look like a disconnection
        await self._send_body(data, is_last)

    def release(self) -> None:
        self.hold(0)
        for task in self._background:
            task.cancel()

    async def _send_headers(self, media_type: str, more: dict[str, str]) -> None:
        headers = Headers(more | {"content-type": media_type, "cache-control": "no-store"})
        await self._send({"type": "http.response.start", "status": 200, "headers": headers.raw})

    async def _send_body(self, data: bytes, is_last: bool = False) -> None:
        await self._send({"type": "http.response.body", "body": data, "more_body": not is_last})

    async def _keep_alive(self) -> None:
        while True:
            await asyncio.sleep(_KEEP_ALIVE_SECONDS)
            await self._send_body(b":\n\n")

    async def _receive_body(self) -> Message:
        self._check_size(int(self.request.headers.get("content-length", 0)))
        due = self.began + self.body_bytes / limits.MIN_UPLOAD_BYTES_PER_SECOND
        ahead_seconds = due - time.monotonic()
        try:
            async with asyncio.timeout(limits.STALL_SECONDS + min(0, ahead_seconds)):
                message = await self._receive()
        except TimeoutError:
            raise RefusalError(408, "timeout", "the request's body came too slowly") from None
        self.body_bytes += len(message.get("body", b""))
        self._check_size(self.body_bytes)
        if not message.get("more_body"):
            self._background.append(asyncio.create_task(self._cancel_on_disconnect()))
        return message

    def _check_size(self, size: int) -> None:
        if size > self._max_bytes:
            raise RefusalError(413, "too_large", f"the body is over {self._max_bytes >> 20} MiB")

    async def _cancel_on_disconnect(self) -> None:
        await self._receive()  # after the body, the only message is http.disconnect
        self.has_left = True
        if self._task:
            self._task.cancel()
