"""The loaded models, as the event loop uses them. All their work is done on other threads."""

import asyncio
import re
import time
from collections import Counter
from collections.abc import AsyncGenerator, Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from typing import Any, BinaryIO

import numpy as np

import wakeful.audio.media  # noqa: F401  (so that the first request need not load FFmpeg)
from wakeful.api.local_chat import LocalChatModel
from wakeful.api.local_speech import LocalSpeechModel
from wakeful.audio.source import SAMPLE_RATE, open_audio
from wakeful.graph.structure import Floats
from wakeful.runtime.memory import give_back_freed_memory
from wakeful.runtime.precedence import Precedence
from wakeful.server import limits
from wakeful.server.heavy import HeavyModel
from wakeful.server.metrics import Metrics
from wakeful.server.refusals import RefusalError
from wakeful.server.router import ChatRequest, Choice, ModelRouter
from wakeful.server.settings import DaemonSettings
from wakeful.speech.events import Notice, Progress
from wakeful.speech.request import SpeechRequest
from wakeful.speech.transcript import Segment, Transcript
from wakeful.text.chat_model import Summary

_OPENAI_SPEECH_NAMES = re.compile(r"whisper-1|gpt-.*(transcribe|whisper).*")
_TIDY_SECONDS = 1  # after the last request came or went
_SMALL_FILE_BYTES = 256 << 10  # counts as a command, if it does not say how long it is


def unknown_model(name: str, known: list[str]) -> RefusalError:
    choices = f"choose from: {', '.join(known)}" if known else "none of its kind is loaded"
    return RefusalError(404, "model_not_found", f"no model {name[:200]!r} here; {choices}", "model")


class Daemon:
    def __init__(self, settings: DaemonSettings, stop: Callable[[], None]) -> None:
        self.settings, self.metrics, self.started = settings, Metrics(), int(time.time())
        self.loaded = asyncio.Event()
        self.transcriber: LocalSpeechModel | None = None
        self._loop, self._stop, self._precedence = asyncio.get_running_loop(), stop, Precedence()
        heavy = HeavyModel(settings.heavy_llm, settings) if settings.heavy_llm else None
        self.router = ModelRouter(self._precedence, settings.llm, heavy)
        self.metrics.heavy.set_function(lambda: bool(heavy and heavy.devices))
        self._threads = ThreadPoolExecutor(settings.queue_size + limits.LIVE_SESSIONS)
        self._in_flight = Counter[str]()
        self._exit_timer: asyncio.TimerHandle | None = None
        self._tidying: asyncio.TimerHandle | None = None

    def load(self) -> None:
        given = self.settings
        shared: dict[str, Any] = {
            "precedence": self._precedence,
            "device": given.device,
            "decode_device": given.decode_device,
            "threads": given.threads,
            "download_dir": given.model_dir,
        }
        if given.model:
            transcriber = LocalSpeechModel(given.model, precision=given.precision, **shared)
            transcriber.services()
            self.transcriber = transcriber
        if given.llm:
            own: dict[str, Any] = {
                "precision": given.llm_precision,
                "context_length": given.context_length,
            }
            self.router.small = LocalChatModel(given.llm, **own, **shared)
        if self.router.heavy:
            self.router.heavy.fetch()

    def models(self) -> list[dict[str, Any]]:
        given = self.settings
        held = (
            (given.model, "speech", self.transcriber),
            (given.llm, "resident", self.router.small),
            (given.heavy_llm, "heavy", self.router.heavy),
        )
        return [
            {"id": name, "role": role, "devices": model.devices if model else []}
            for name, role, model in held
            if name
        ]

    @contextmanager
    def admitted(self, kind: str = "request") -> Iterator[None]:
        most = {"request": self.settings.queue_size, "live": limits.LIVE_SESSIONS}.get(kind)
        if self._in_flight[kind] >= (most or limits.CONNECTIONS):
            raise RefusalError(429, "queue_full", "the daemon is full; try again shortly")
        self._count(kind, 1)
        try:
            yield
        finally:
            self._count(kind, -1)

    def _count(self, kind: str, change: int) -> None:
        self._in_flight[kind] += change
        self.metrics.in_flight.labels(kind).set(self._in_flight[kind])
        self.restart_exit_timer()
        if kind != "other":
            if self._tidying:
                self._tidying.cancel()
            self._tidying = self._loop.call_later(_TIDY_SECONDS, give_back_freed_memory)

    async def drain(self, seconds: float) -> None:
        """Wait for the requests under way, for at most so long."""
        deadline = time.monotonic() + seconds
        while self._in_flight["request"] and time.monotonic() < deadline:
            await asyncio.sleep(0.02)

    def restart_exit_timer(self) -> None:
        if self._exit_timer:
            self._exit_timer.cancel()
        if self.settings.exit_after and not self._in_flight.total():
            self._exit_timer = self._loop.call_later(self.settings.exit_after, self._stop)

    def in_thread(self, work: Callable[..., Any], *arguments: Any) -> "asyncio.Future[Any]":
        return self._loop.run_in_executor(self._threads, work, *arguments)

    def from_threads(self, take: Callable[[Any], None]) -> Callable[[Any], None]:
        def give(item: Any) -> None:
            with suppress(RuntimeError):  # the loop has ended
                self._loop.call_soon_threadsafe(take, item)

        return give

    def is_speech_model(self, name: str) -> bool:
        own = self.settings.model
        return bool(own and (name == own or _OPENAI_SPEECH_NAMES.fullmatch(name)))

    async def speech_model(self, name: str = "whisper-1") -> LocalSpeechModel:
        if not self.is_speech_model(name):
            raise unknown_model(name, [*filter(None, [self.settings.model])])
        await self.loaded.wait()
        assert self.transcriber
        return self.transcriber

    async def transcribe(
        self, model: str, source: BinaryIO | Floats, options: dict[str, Any]
    ) -> AsyncGenerator[Segment | Progress | Notice | Transcript, None]:
        """The first event comes at once, when the options and the audio's header have passed."""
        transcriber, queue = await self.speech_model(model), asyncio.Queue[Any]()
        request, is_short = await self.in_thread(_prepare, transcriber, source, options)
        service, deliver = (
            transcriber.services().urgent if is_short else transcriber.services().bulk,
            self.from_threads(queue.put_nowait),
        )
        ticket = service.transcribe(source, request, deliver, limits.AUDIO_SECONDS)
        try:
            yield Progress(0, None)
            while not isinstance(event := await queue.get(), Transcript):
                if isinstance(event, Exception):
                    raise event
                yield event
            self.metrics.audio.inc(event.duration)
            yield event
        finally:
            service.cancel(ticket)

    async def answer(self, request: ChatRequest) -> AsyncGenerator[Choice | str | Summary, None]:
        if request.model not in (names := self.router.names) and (
            request.model != "auto" or not names
        ):
            raise unknown_model(request.model, names)
        await self.loaded.wait()
        queue = asyncio.Queue[Any]()
        self.in_thread(self.router.answer, request, self.from_threads(queue.put_nowait))
        try:
            while not isinstance(item := await queue.get(), Summary):
                if isinstance(item, Exception):
                    raise item
                yield item
            for kind in ("prompt", "cached", "generated"):
                self.metrics.tokens.labels(item.model, kind).inc(getattr(item, f"{kind}_tokens"))
            yield item
        finally:
            request.cancel()


def _prepare(
    transcriber: LocalSpeechModel, source: BinaryIO | Floats, options: dict[str, Any]
) -> tuple[SpeechRequest, bool]:
    """The request, and whether it is a command."""
    request = transcriber.request(options)
    if isinstance(source, np.ndarray):
        return request, len(source) <= limits.COMMAND_SECONDS * SAMPLE_RATE
    with open_audio(source, track=request.options.track, warn=lambda _: None) as audio:
        seconds = audio.expected_seconds
    is_small = source.seek(0, 2) <= _SMALL_FILE_BYTES
    source.seek(0)
    return request, seconds <= limits.COMMAND_SECONDS if seconds else is_small
