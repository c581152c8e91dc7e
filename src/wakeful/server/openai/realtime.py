"""OpenAI's Realtime transcription, over a WebSocket."""

import asyncio
import base64
import json
import uuid
from contextlib import suppress
from typing import Any, cast

from starlette.websockets import WebSocket, WebSocketDisconnect

from wakeful.audio.pcm import Pcm
from wakeful.server import limits
from wakeful.server.daemon import Daemon
from wakeful.server.openai.errors import error_fields, error_response
from wakeful.server.openai.models import resolve_alias
from wakeful.server.openai.realtime_settings import RealtimeSettings
from wakeful.server.refusals import RefusalError, invalid, member, parse_object, refusal_for
from wakeful.speech.live.events import Finished, LiveEvent, Started, Stopped, Words
from wakeful.speech.live.session import IDLE_SECONDS, LiveSession

_TRANSCRIPTION = "conversation.item.input_audio_transcription"
_MIN_COMMIT_SECONDS = 0.1
_MAX_ON_LOOP_SECONDS = 1  # more audio than this at once is dealt with on a thread
_MAX_FEED_SECONDS = 10


async def realtime(daemon: Daemon, socket: WebSocket) -> None:
    try:
        with daemon.admitted("live"):
            await socket.accept("realtime" if "realtime" in socket.scope["subprotocols"] else None)
            with suppress(WebSocketDisconnect, asyncio.CancelledError):
                await RealtimeSession(daemon, socket).run()
    except RefusalError as refusal:
        await socket.send_denial_response(error_response(refusal))


class RealtimeSession:
    def __init__(self, daemon: Daemon, socket: WebSocket) -> None:
        self._daemon, self._socket = daemon, socket
        self._id = uuid.uuid4().hex[:16]
        is_beta = "realtime=v1" in socket.headers.get("openai-beta", "")
        self._settings = RealtimeSettings(is_beta=is_beta)
        self._shows_tentative = socket.query_params.get("tentative") == "true"
        self._pcm = Pcm(self._settings.encoding, self._settings.rate)
        self._live: LiveSession | None = None
        self._unfed = b""
        self._outbox = asyncio.Queue[dict[str, Any]]()
        self._seconds = self._committed_until = 0.0  # of all the audio
        self._previous: str | None = None
        self._lengths: dict[int, float] = {}  # of the turns that are committed and not complete
        self._held: dict[int, str] = {}  # text that waits for its turn to be committed

    async def run(self) -> None:
        sender = asyncio.create_task(self._send_all())
        try:
            self._describe("created")
            while (message := await self._socket.receive())["type"] == "websocket.receive":
                if self._outbox.qsize() > limits.UNSENT_EVENTS:
                    return await self._socket.close(1008, "events are not being read")
                await self.handle(message.get("text"))
        finally:
            sender.cancel()
            if self._live:
                self._live.close()
            self._daemon.metrics.audio.inc(self._seconds)

    async def _send_all(self) -> None:
        with suppress(WebSocketDisconnect, RuntimeError):
            while True:
                await self._socket.send_text(json.dumps(await self._outbox.get()))

    def _post(self, kind: str, **fields: Any) -> None:
        self._outbox.put_nowait({"type": kind, "event_id": f"event_{uuid.uuid4().hex}", **fields})

    def _post_error(self, error: Exception, event_id: str | None) -> None:
        self._post("error", error=error_fields(refusal_for(error)) | {"event_id": event_id})

    def _describe(self, verb: str) -> None:
        session = {"id": f"sess_{self._id}", "object": "realtime.transcription_session"}
        noun = "transcription_session" if self._settings.is_beta else "session"
        self._post(f"{noun}.{verb}", session=session | self._settings.described())

    async def handle(self, text: str | None) -> None:
        """Act on a client's event. A fault gets an error event, and the session goes on."""
        event: dict[str, Any] = {}
        try:
            if text is None:
                raise invalid(None, "events are JSON text, with their audio in base64")
            event = parse_object(text)
            match event.get("type"):
                case "input_audio_buffer.append":
                    await self._append(member(event, "audio", str, is_required=True))
                case "input_audio_buffer.commit":
                    await self._commit()
                case "input_audio_buffer.clear":
                    await self._clear()
                case "session.update" | "transcription_session.update" as kind:
                    given = member(event, "session", dict, is_required=True)
                    await self._apply(self._settings.updated(given, kind != "session.update"))
                    self._describe("updated")
                case _:
                    raise invalid("type", "the event's type is unknown in a transcription session")
        except Exception as error:
            own = event.get("event_id") if isinstance(event.get("event_id"), str) else None
            self._post_error(error, event_id=own)

    async def _apply(self, settings: RealtimeSettings) -> LiveSession:
        """Put all of the settings into force, or none if one is refused."""
        transcriber = await self._daemon.speech_model(resolve_alias(self._daemon, settings.model))
        if self._live:
            await self._feed(self._live)
        is_same = (settings.format, settings.rate) == (self._settings.format, self._settings.rate)
        pcm = self._pcm if is_same else Pcm(settings.encoding, settings.rate)
        options = settings.options(hasattr(transcriber.family.options, "initial_prompt"))
        if live := self._live:
            live.request = await self._daemon.in_thread(transcriber.request, options)
            live.rules = settings.rules
        else:
            given = options, settings.rules, self._daemon.from_threads(self._post_live_event)
            live = cast(LiveSession, await self._daemon.in_thread(transcriber.listen, *given))
        live.gives_early_words = self._shows_tentative or bool(settings.transcription.get("delay"))
        self._live, self._settings, self._pcm = live, settings, pcm
        return live

    async def _session(self) -> LiveSession:
        return self._live or await self._apply(self._settings)

    async def _append(self, audio: str) -> None:
        try:
            data = base64.b64decode(audio, validate=True)
        except ValueError:
            raise invalid("audio", "the audio is not base64") from None
        live = await self._session()
        self._unfed += data
        if live.is_in_turn or len(self._unfed) >= IDLE_SECONDS * self._pcm.bytes_per_second:
            await self._feed(live)

    async def _feed(self, live: LiveSession) -> None:
        data, self._unfed = self._unfed, b""
        rate = self._pcm.bytes_per_second
        for start in range(0, len(data), _MAX_FEED_SECONDS * rate):
            part = data[start : start + _MAX_FEED_SECONDS * rate]
            self._seconds += len(part) / rate
            if len(part) <= _MAX_ON_LOOP_SECONDS * rate:
                live.feed(self._pcm.convert(part))
            else:
                await self._daemon.in_thread(live.feed, self._pcm.convert(part))
            if live.is_behind:
                await self._daemon.in_thread(live.catch_up)

    async def _clear(self) -> None:
        live = await self._session()
        await self._feed(live)
        live.clear()
        await asyncio.sleep(0)
        self._committed_until = self._seconds
        self._held.clear()
        self._post("input_audio_buffer.cleared")

    async def _commit(self) -> None:
        live = await self._session()
        await self._feed(live)
        await asyncio.sleep(0)  # for the news of a turn that has only just ended
        if self._seconds - self._committed_until < _MIN_COMMIT_SECONDS - 1e-9:
            message = "the buffer holds less than 100 ms of audio"
            raise RefusalError(400, "input_audio_buffer_commit_empty", message)
        live.feed(self._pcm.flush())
        live.end_turn(even_if_silent=True)
        await asyncio.sleep(0)
        self._committed_until = self._seconds
        if live.is_behind:
            await self._daemon.in_thread(live.catch_up)

    def _post_live_event(self, event: LiveEvent) -> None:
        if isinstance(event, Exception):
            return self._post_error(event, event_id=None)
        item = {"item_id": f"item_{self._id}_{event.turn}"}
        part = item | {"content_index": 0}
        match event:
            case Started() if self._settings.detection:
                self._committed_until = max(self._committed_until, event.seconds)
                start_ms = round(1000 * event.seconds)
                self._post("input_audio_buffer.speech_started", audio_start_ms=start_ms, **item)
            case Stopped():
                if self._settings.detection:
                    end_ms = round(1000 * event.seconds)
                    self._post("input_audio_buffer.speech_stopped", audio_end_ms=end_ms, **item)
                self._lengths[event.turn] = max(0, event.seconds - self._committed_until)
                self._committed_until = event.seconds
                self._announce(item["item_id"])
                self._release(event.turn, part)
            case Words():
                self._held[event.turn] = self._held.get(event.turn, "") + event.committed
                if event.turn in self._lengths or (self._live and self._live.gives_early_words):
                    self._release(event.turn, part)
                if self._shows_tentative:
                    words = {"committed": event.committed, "tentative": event.tentative}
                    self._post("wakeful.tentative", **words, **item)
            case Finished():
                usage = {"type": "duration", "seconds": round(self._lengths.pop(event.turn), 3)}
                languages = [{"code": event.language}] if event.language else []
                result = {"transcript": event.text, "usage": usage, "languages": languages}
                self._post(f"{_TRANSCRIPTION}.completed", **result, **part)
        return None

    def _release(self, turn: int, part: dict[str, Any]) -> None:
        """Send a turn's held text. Every delta leaves by here, so that they keep their order."""
        if text := self._held.pop(turn, ""):
            self._post(f"{_TRANSCRIPTION}.delta", delta=text, **part)

    def _announce(self, name: str) -> None:
        previous, self._previous = self._previous, name
        self._post("input_audio_buffer.committed", item_id=name, previous_item_id=previous)
        item = {"id": name, "object": "realtime.item", "type": "message", "role": "user"}
        content = {"status": "completed", "content": [{"type": "input_audio", "transcript": None}]}
        for verb in ("created",) if self._settings.is_beta else ("added", "done"):
            self._post(f"conversation.item.{verb}", item=item | content, previous_item_id=previous)
