"""Speech to text over Wyoming, which is how Home Assistant asks for it."""

import asyncio
from contextlib import suppress
from typing import Any, cast

import numpy as np
from wyoming.asr import Transcript as TranscriptEvent
from wyoming.error import Error
from wyoming.event import Event, async_read_event, async_write_event
from wyoming.info import AsrModel, AsrProgram, Attribution, Info
from wyoming.ping import Pong

import wakeful
from wakeful.audio.pcm import BY_WIDTH, Pcm
from wakeful.audio.source import SAMPLE_RATE
from wakeful.graph.structure import Floats
from wakeful.recognizers import registry
from wakeful.server import limits
from wakeful.server.daemon import Daemon
from wakeful.server.refusals import RefusalError, invalid, refusal_for
from wakeful.speech.transcript import Transcript


class _Bounded:
    """A reader that refuses a huge event. The library would read any length that is declared."""

    def __init__(self, reader: asyncio.StreamReader) -> None:
        self.readline, self._reader = reader.readline, reader

    async def readexactly(self, count: int) -> bytes:
        if type(count) is not int or count > limits.WYOMING_EVENT_BYTES:
            limit = limits.WYOMING_EVENT_BYTES >> 20
            raise RefusalError(413, "too_large", f"an event is over {limit} MiB")
        return await self._reader.readexactly(count)


def _info(daemon: Daemon) -> Event:
    """Describe the service. That is wanted within a second, and so cannot wait for the model."""
    name = daemon.settings.model or ""
    if loaded := daemon.transcriber:
        family, languages = loaded.family, loaded.recognizer.traits.languages
    else:
        family = registry.likely_family(name)
        languages = family.likely_languages(name)
    credit = Attribution(family.author, family.url)
    about: dict[str, Any] = {"attribution": credit, "installed": True, "version": None}
    model = AsrModel(name, description=f"{family.name} {name}", languages=list(languages), **about)
    about["version"] = wakeful.__version__
    program = AsrProgram("wakeful", description="Wakeful", models=[model], **about)
    return Info(asr=[program]).event()


class _Client:
    def __init__(
        self, daemon: Daemon, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
    ) -> None:
        self._daemon, self._reader, self._writer = daemon, reader, writer
        self._reset()

    def _reset(self) -> None:
        self._asked: dict[str, Any] = {}
        self._format: tuple[Any, ...] = ()
        self._pcm: Pcm | None = None
        self._parts: list[Floats] = []
        self._samples = 0

    async def send(self, event: Event) -> None:
        async with asyncio.timeout(limits.STALL_SECONDS):
            await async_write_event(event, self._writer)

    async def run(self) -> None:
        while event := await self._next():
            if event.type == "describe":
                await self.send(_info(self._daemon))
            elif event.type == "ping":
                await self.send(Pong(event.data.get("text")).event())
            elif event.type == "transcribe":
                self._asked = event.data
            elif event.type == "audio-start":
                self._parts, self._samples = [], 0
                self._format = ()
            elif event.type == "audio-chunk":
                self._add(event)
            elif event.type == "audio-stop":
                await self._answer()

    async def _next(self) -> Event | None:
        try:
            async with asyncio.timeout(limits.STALL_SECONDS):
                event = await async_read_event(cast(asyncio.StreamReader, _Bounded(self._reader)))
        except (TypeError, KeyError, AttributeError, RecursionError):
            raise invalid(None, "the event is malformed") from None
        if event and not isinstance(event.data, dict):
            event.data = {}
        return event

    def _add(self, event: Event) -> None:
        format: tuple[Any, ...] = tuple(map(event.data.get, ("width", "rate", "channels")))
        if format != self._format or not self._pcm:
            width, rate, channels = format
            self._pcm = Pcm(BY_WIDTH.get(width) if type(width) is int else None, rate, channels)
            self._format = format
        self._parts.append(self._pcm.convert(event.payload or b""))
        self._samples += max(len(self._parts[-1]), 16)  # an empty chunk takes room too
        if self._samples > limits.WYOMING_SECONDS * SAMPLE_RATE:
            raise RefusalError(413, "too_large", f"an utterance is over {limits.WYOMING_SECONDS} s")

    async def _answer(self) -> None:
        asked = self._asked
        tail = self._pcm.flush() if self._pcm else np.zeros(0, np.float32)
        samples = np.concatenate([*self._parts, tail])
        self._reset()
        work = asyncio.create_task(self._transcribe(samples, asked.get("language") or None))
        try:
            # Reading on could swallow a later event, so its leaving is looked for instead.
            while not (await asyncio.wait([work], timeout=0.25))[0]:
                if self._reader.at_eof() or self._writer.is_closing():
                    raise ConnectionResetError
        finally:
            work.cancel()
        result = work.result()
        await self.send(TranscriptEvent(result.text, asked.get("context"), result.language).event())

    async def _transcribe(self, samples: Floats, language: object) -> Transcript:
        with self._daemon.admitted():
            model = self._daemon.settings.model or ""
            async with self._daemon.transcribe(model, samples, {"language": language}) as events:
                (result,) = [event async for event in events if isinstance(event, Transcript)]
        self._daemon.metrics.requests.labels("wyoming", 200).inc()
        return result


async def serve_client(
    daemon: Daemon, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
) -> None:
    """Serve one connection. An error closes it, or Home Assistant would wait for ever."""
    client = _Client(daemon, reader, writer)
    try:
        with daemon.admitted("wyoming"):
            await client.run()
    except (ConnectionError, TimeoutError, asyncio.IncompleteReadError, asyncio.CancelledError):
        writer.transport.abort()
    except Exception as error:
        refusal = refusal_for(error)
        daemon.metrics.requests.labels("wyoming", refusal.status).inc()
        with suppress(OSError):
            await client.send(Error(str(refusal), refusal.code).event())
    finally:
        writer.close()
