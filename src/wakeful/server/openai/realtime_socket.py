"""A Realtime session's WebSocket, with a queue each way that is bounded in bytes.

It is read even while the session is behind, or the client's pings would wait behind its audio.
"""

import asyncio
import json
import time
from contextlib import suppress
from typing import Any

from starlette.websockets import WebSocket, WebSocketDisconnect

from wakeful.server import limits
from wakeful.server.daemon import Daemon
from wakeful.server.names import resolve_dialogue_model
from wakeful.server.openai.realtime import RealtimeSession
from wakeful.server.openai.realtime_response import AUDIO_DELTA
from wakeful.server.refusals import RefusalError, refusal_for
from wakeful.server.spool import MessageQueue, spooled
from wakeful.server.validation import parse_boolean, parse_choice

_POLICY_VIOLATION, _INTERNAL_ERROR = 1008, 1011
_INTENTS = "transcription", "conversation", "realtime"  # the last two leave the type to `model`
_MESSAGE_COST_BYTES = 1000  # what receiving any message costs, beside its length
_BURST_SECONDS = 0.25  # how far reading may run ahead of the rate limit


async def realtime(daemon: Daemon, socket: WebSocket) -> None:
    try:
        with daemon.admitted("live"), spooled(daemon.workers) as spool:
            connection = _RealtimeSocket(daemon, socket, MessageQueue(spool, daemon.workers))
            await socket.accept("realtime" if "realtime" in socket.scope["subprotocols"] else None)
            with suppress(WebSocketDisconnect, asyncio.CancelledError):
                await connection.run()
    except RefusalError as refusal:
        await socket.send_denial_response(refusal.response())
    else:
        with suppress(WebSocketDisconnect, RuntimeError, asyncio.CancelledError):
            if connection.closing:
                await socket.close(*connection.closing)


class _RealtimeSocket:
    def __init__(self, daemon: Daemon, socket: WebSocket, inbox: MessageQueue) -> None:
        self._socket, self._inbox = socket, inbox
        self._outbox = asyncio.Queue[tuple[str, bool]]()  # each event, and whether it is audio
        self._unsent_bytes = self._unsent_audio_bytes = 0
        self._overflowed = asyncio.Event()
        self.closing: tuple[int, str] | None = None  # the code and the reason, if we close it
        is_beta = "realtime=v1" in socket.headers.get("openai-beta", "")
        query = socket.query_params
        model = query.get("model", "")
        intent = parse_choice("intent", query.get("intent", ""), _INTENTS)
        transcribes = is_beta or intent == "transcription"
        answers = not transcribes and resolve_dialogue_model(model, daemon.router.names)
        self._session = RealtimeSession(
            daemon,
            self._post,
            is_beta=is_beta,
            shows_tentative=parse_boolean("tentative", query.get("tentative", "")),
            only_final=parse_boolean("only_final", query.get("only_final", "")),
            shows_pauses=parse_boolean("pauses", query.get("pauses", "")),
            model=model if answers else None,
        )

    async def run(self) -> None:
        self._session.begin()
        work = self._receive_all(), self._handle_all(), self._send_all(), self._overflowed.wait()
        tasks = [asyncio.create_task(part) for part in work]
        try:
            done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            for error in filter(None, (task.exception() for task in done)):
                self.closing = _INTERNAL_ERROR, str(refusal_for(error))[:100]
        finally:
            for task in tasks:
                task.cancel()
            self._session.close()

    def _post(self, event: dict[str, Any]) -> None:
        # Audio is not counted: backpressure bounds it, though only at the end of a clause.
        if self._unsent_bytes - self._unsent_audio_bytes > limits.UNSENT_BYTES:
            self.closing = _POLICY_VIOLATION, "events are not being read"
            self._overflowed.set()
        else:
            text, is_audio = json.dumps(event), event["type"] == AUDIO_DELTA
            self._count_unsent(len(text), is_audio)
            self._outbox.put_nowait((text, is_audio))

    def _count_unsent(self, change: int, is_audio: bool) -> None:
        self._unsent_bytes += change
        self._unsent_audio_bytes += change if is_audio else 0
        self._session.set_backpressure(self._unsent_bytes > limits.UNSENT_ANSWER_BYTES)

    async def _send_all(self) -> None:
        with suppress(WebSocketDisconnect, RuntimeError):
            while True:
                text, is_audio = await self._outbox.get()
                await self._socket.send_text(text)
                self._count_unsent(-len(text), is_audio)

    async def _receive_all(self) -> None:
        """Queue each message, no faster than the limit, so that a flood costs others little."""
        due = 0.0
        while True:
            if (size := await self._receive_one()) is None:
                return
            due = max(due, time.monotonic() - _BURST_SECONDS)
            due += (size + _MESSAGE_COST_BYTES) / limits.BACKLOG_BYTES_PER_SECOND
            await asyncio.sleep(due - time.monotonic())

    async def _receive_one(self) -> int | None:
        """Queue a message, and return its size; None if the client has left."""
        message: Any = await self._socket.receive()
        if message["type"] != "websocket.receive":
            return None
        data = (message.pop("text", None) or "").encode()  # a binary one is queued as empty
        await self._inbox.put(data)
        return len(data) + len(message.get("bytes") or b"")

    async def _handle_all(self) -> None:
        while True:
            await self._session.handle(await self._inbox.get())
            await asyncio.sleep(0)  # or a backlog of events would starve other clients
