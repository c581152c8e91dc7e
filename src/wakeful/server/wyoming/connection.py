"""A connection of Wyoming, which is Home Assistant's protocol: its events, and speech to text."""

import asyncio
from collections.abc import Coroutine
from contextlib import ExitStack, suppress
from typing import Any, BinaryIO, TypeVar

from wyoming.asr import Transcript as TranscriptEvent
from wyoming.error import Error
from wyoming.event import Event, async_write_event
from wyoming.ping import Pong

from wakeful.errors import WakefulError
from wakeful.recognizers.options import parse_options
from wakeful.server import limits
from wakeful.server.daemon import Daemon
from wakeful.server.refusals import RefusalError, invalid, refusal_for
from wakeful.server.spool import spooled
from wakeful.server.wyoming.framing import EventHead, read_head, read_line, read_payload
from wakeful.server.wyoming.handle import ConversationAgent
from wakeful.server.wyoming.info import described
from wakeful.server.wyoming.tts import Synthesis
from wakeful.server.wyoming.utterance import Utterance
from wakeful.speech.transcript import Transcript

T = TypeVar("T")

_SYNTHESIS_EVENTS = "synthesize", "synthesize-start", "synthesize-chunk", "synthesize-stop"


def _timed_out(awaited: str, seconds: float) -> RefusalError:
    return RefusalError(408, "timeout", f"{awaited} did not come within {seconds:g} s")


class _WyomingConnection:
    def __init__(
        self,
        daemon: Daemon,
        agent: ConversationAgent,
        reader: asyncio.StreamReader,
        writer: asyncio.StreamWriter,
    ) -> None:
        self._daemon, self._reader, self._writer = daemon, reader, writer
        self._agent, self._synthesis = agent, Synthesis(daemon, self.send)
        self._asked: dict[str, Any] = {}
        self._is_listening = self._has_audio = False  # of an utterance that has not ended
        self._disconnected = asyncio.create_task(self._wait_for_disconnect())
        writer.transport.set_write_buffer_limits(0)  # so that sending waits for its last byte

    async def _wait_for_disconnect(self) -> None:
        """A client that has only closed its sending side may still be waiting for the answer."""
        with suppress(OSError):
            await self._writer.wait_closed()

    async def send(self, event: Event) -> None:
        async with asyncio.timeout(limits.STALL_SECONDS):
            await async_write_event(event, self._writer)

    async def run(self) -> None:
        """If the client breaks off or is refused, what it has sent is answered before the error."""
        with spooled(self._daemon.workers) as spool:
            utterance = Utterance(spool)
            try:
                while event := await self._next(utterance):
                    await self._handle(event, utterance)
                    await asyncio.sleep(0)  # or a backlog of events would starve other clients
            except (RefusalError, WakefulError):
                await self._unless_disconnected(self._synthesis.end_stream())
                if self._has_audio:
                    await self._answer(utterance)
                raise

    async def _handle(self, event: EventHead, utterance: Utterance) -> None:
        if event.type == "describe":
            await self.send(described(self._daemon))
        elif event.type == "ping":
            await self.send(Pong(event.data.get("text")).event())
        elif event.type == "transcribe":
            self._asked = event.data
        elif event.type == "audio-start":
            utterance.clear()
            self._is_listening, self._has_audio = True, False
        elif event.type == "audio-stop":
            await self._answer(utterance)
        elif event.type == "transcript":
            await self.send(await self._unless_disconnected(self._agent.answer(event.data)))
        elif event.type in _SYNTHESIS_EVENTS:
            await self._unless_disconnected(self._synthesis.handle(event.type, event.data))

    async def discard_the_rest(self) -> None:
        """Closing on unread bytes would reset the connection, and lose what was sent last."""
        self._writer.write_eof()
        async with asyncio.timeout(limits.STALL_SECONDS):
            while await self._reader.read(limits.WYOMING_DATA_BYTES):
                await asyncio.sleep(0)

    @property
    def _awaited_event(self) -> str | None:
        """The event that would end the client's open stream, if it has one."""
        if self._synthesis.is_streaming:
            return "synthesize-stop"
        return "audio-stop" if self._is_listening else None

    async def _next(self, utterance: Utterance) -> EventHead | None:
        """Read an event. Its payload goes to the utterance if it is audio, or is discarded."""
        if not (line := await self._next_line()):
            if self._awaited_event:
                raise invalid(None, f"the events ended before {self._awaited_event}")
            return None
        try:
            async with asyncio.timeout(limits.STALL_SECONDS):
                event = await read_head(line, self._reader, self._daemon.workers)
                if is_audio := event.type == "audio-chunk":
                    utterance.begin_chunk(event.data, event.payload_length)
                async for piece in read_payload(self._reader, event):
                    if is_audio:
                        utterance.add(piece)
                        self._is_listening = self._has_audio = True
        except asyncio.IncompleteReadError:
            raise invalid(None, "the event is cut short") from None
        except TimeoutError:
            raise _timed_out("the rest of the event", limits.STALL_SECONDS) from None
        return event

    async def _next_line(self) -> bytes:
        """The next event's line. It is empty at the end, or if a client with no stream is idle."""
        if pause := self._synthesis.flush_after_seconds:
            with suppress(TimeoutError):
                async with asyncio.timeout(pause):
                    return await read_line(self._reader)
            await self._unless_disconnected(self._synthesis.flush())
        # The writer of a text may be waiting for a tool, or for a model to load.
        seconds = limits.WYOMING_SECONDS if self._synthesis.is_streaming else limits.STALL_SECONDS
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                return await read_line(self._reader)
        if self._awaited_event:
            raise _timed_out(f"the next chunk or {self._awaited_event}", seconds)
        return b""

    async def _unless_disconnected(self, job: Coroutine[Any, Any, T]) -> T:
        work = asyncio.create_task(job)
        try:
            await asyncio.wait([work, self._disconnected], return_when=asyncio.FIRST_COMPLETED)
            if not work.done():
                raise ConnectionResetError
        finally:
            work.cancel()
        return work.result()

    async def _answer(self, utterance: Utterance) -> None:
        asked, self._asked = self._asked, {}
        self._is_listening = self._has_audio = False
        work = self._transcribe(utterance.as_file(), asked.get("language") or None)
        result = await self._unless_disconnected(work)
        await self.send(TranscriptEvent(result.text, asked.get("context"), result.language).event())
        utterance.clear()

    async def _transcribe(self, audio: BinaryIO, language: object) -> Transcript:
        with self._daemon.admitted():
            model = self._daemon.settings.model or ""
            options = parse_options({"language": language})
            async with self._daemon.transcribe(model, audio, options) as events:
                (result,) = [event async for event in events if isinstance(event, Transcript)]
        self._daemon.metrics.requests.labels("wyoming", 200).inc()
        return result


async def serve_client(
    daemon: Daemon,
    agent: ConversationAgent,
    reader: asyncio.StreamReader,
    writer: asyncio.StreamWriter,
) -> None:
    """Serve one connection. An error closes it, or Home Assistant would wait for ever."""
    connection = _WyomingConnection(daemon, agent, reader, writer)
    with suppress(OSError, asyncio.CancelledError), ExitStack() as resources:
        # Nothing is left unsent by then, unless the client has stopped reading.
        resources.callback(writer.transport.abort)
        is_admitted = False
        try:
            resources.enter_context(daemon.admitted("wyoming"))
            is_admitted = True
            await connection.run()
        except (ConnectionError, TimeoutError):
            raise
        except Exception as error:
            refusal = refusal_for(error)
            daemon.metrics.requests.labels("wyoming", refusal.status).inc()
            await connection.send(Error(str(refusal), refusal.code).event())
            if is_admitted:
                await connection.discard_the_rest()
