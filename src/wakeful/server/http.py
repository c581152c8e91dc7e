"""uvicorn, with no timer while it is idle, and with limits on connections and slow clients.

uvicorn has no settings for these, so this file extends its private classes, and `pyproject.toml`
bounds its version. No other file touches them.
"""

import asyncio
import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import uvicorn
from starlette.types import ASGIApp
from uvicorn.protocols.http.h11_impl import H11Protocol
from uvicorn.protocols.websockets.websockets_sansio_impl import WebSocketsSansIOProtocol
from websockets.frames import Frame

from wakeful.server import limits
from wakeful.server.refusals import RefusalError

_FULL = RefusalError(429, "queue_full", "too many connections").body()


class _HttpProtocol(H11Protocol):
    _deadline: asyncio.TimerHandle | None = None

    def connection_made(self, transport: Any) -> None:
        super().connection_made(transport)
        with suppress(OSError):  # asyncio does this only for sockets that it made itself
            transport.get_extra_info("socket").setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        if len(self.connections) > limits.CONNECTIONS:
            head = f"HTTP/1.1 429 Too Many Requests\r\ncontent-length: {len(_FULL)}\r\n"
            transport.write(f"{head}connection: close\r\n\r\n{_FULL}".encode())
            transport.close()
        self._restart_deadline()

    def on_response_complete(self) -> None:
        self._restart_deadline()
        super().on_response_complete()

    def pause_writing(self) -> None:
        super().pause_writing()
        self._restart_deadline()

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        if self._deadline:
            self._deadline.cancel()

    def _restart_deadline(self) -> None:
        if self._deadline:
            self._deadline.cancel()
        self._deadline = self.loop.call_later(limits.STALL_SECONDS, self._drop_if_stalled)

    def _drop_if_stalled(self) -> None:
        is_stalled = self.cycle is None or self.cycle.response_complete or self.flow.write_paused
        if is_stalled and self.transport.get_protocol() is self:  # and not a WebSocket by now
            self.transport.abort()


class _WebSocketProtocol(WebSocketsSansIOProtocol):
    _deadline: asyncio.TimerHandle | None = None
    _fragments = 0  # of the message that is arriving

    def connection_made(self, transport: Any) -> None:
        super().connection_made(transport)
        transport.set_write_buffer_limits(0)  # so that any byte left unsent starts the deadline

    def data_received(self, data: bytes) -> None:
        super().data_received(data)
        # uvicorn answers every ping, and keeps every fragment, whatever they come to.
        is_unread = self.transport.get_write_buffer_size() > limits.UNSENT_BYTES
        if is_unread or self._fragments > limits.FRAME_FRAGMENTS:
            self.transport.abort()

    def handle_cont(self, event: Frame) -> None:
        self._fragments = 0 if event.fin else self._fragments + 1
        super().handle_cont(event)

    def keepalive_timeout(self) -> None:
        if self.read_paused:  # the pong may be among the bytes that are not read yet
            self.pong_timer = self.loop.call_later(limits.STALL_SECONDS, self.keepalive_timeout)
        else:
            super().keepalive_timeout()

    def pause_writing(self) -> None:
        super().pause_writing()
        self._deadline = self.loop.call_later(limits.STALL_SECONDS, self.transport.abort)

    def resume_writing(self) -> None:
        super().resume_writing()
        if self._deadline:
            self._deadline.cancel()

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        if self._deadline:
            self._deadline.cancel()


class HttpServer(uvicorn.Server):
    def __init__(self, app: ASGIApp, stopping: asyncio.Event) -> None:
        config = uvicorn.Config(
            app,
            http=_HttpProtocol,
            ws=_WebSocketProtocol,
            ws_max_size=limits.FRAME_BYTES,
            ws_per_message_deflate=False,
            ws_ping_interval=limits.STALL_SECONDS / 3,
            ws_ping_timeout=limits.STALL_SECONDS * 2 / 3,
            lifespan="off",
            interface="asgi3",
            log_config=None,
            log_level="critical",  # its messages quote requests
            access_log=False,
            proxy_headers=False,
            server_header=False,
            date_header=False,  # uvicorn would need a timer to keep it current
            timeout_graceful_shutdown=round(limits.GRACE_SECONDS),
        )
        super().__init__(config)
        self._stopping = stopping

    def cancel_requests(self) -> None:
        for task in list(self.server_state.tasks):
            task.cancel()

    async def main_loop(self) -> None:
        await self._stopping.wait()

    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield
