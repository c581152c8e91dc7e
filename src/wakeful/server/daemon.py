"""The loaded models, as the event loop uses them. All their work is done on other threads."""

import asyncio
import gc
import time
from collections import Counter
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from dataclasses import replace
from typing import Any, BinaryIO

import wakeful.audio.media  # noqa: F401  (so that the first request need not load FFmpeg)
from wakeful.api.loader import Loader, is_same_model
from wakeful.api.local_speech import LocalSpeechModel
from wakeful.audio.source import SAMPLE_RATE, Audio, open_audio
from wakeful.errors import AudioError
from wakeful.loading import Placement
from wakeful.runtime.executable import devices_of
from wakeful.server import limits
from wakeful.server.heavy import HeavyModel
from wakeful.server.metrics import Metrics
from wakeful.server.names import means_speech_model, means_voice, resolve_chat_model
from wakeful.server.refusals import RefusalError, invalid, no_voice, unknown_model
from wakeful.server.router import ChatEvent, ChatRequest, ModelRouter
from wakeful.server.settings import DaemonSettings
from wakeful.server.workers import Workers
from wakeful.speech.events import RecordingEvent
from wakeful.speech.options import Options
from wakeful.speech.request import SpeechRequest
from wakeful.speech.transcript import Transcript
from wakeful.system.pages import give_back_freed_memory
from wakeful.text.reply import Summary
from wakeful.voice.protocol import Synthesizer

# Freed memory goes back to the system once no request has begun or ended for the first of these
# times, or after the second if requests keep coming.
_TRIM_DELAY_SECONDS, _MAX_TRIM_DELAY_SECONDS = 1, 5
_MAX_COMMAND_PREPARATION_SECONDS = 0.5  # of processor time


class Daemon:
    def __init__(self, settings: DaemonSettings, stop: Callable[[], None]) -> None:
        self._loader = Loader(settings.model_dir, concurrent=True)
        if settings.llm and not settings.voice and self._loader.can_speak(settings.llm):
            settings = replace(settings, voice=settings.llm)
        self.settings, self._stop = settings, stop
        self.is_end_to_end = is_same_model(settings.voice, settings.llm)
        self.metrics = Metrics()
        self.started = int(time.time())
        self.loaded = asyncio.Event()
        self.transcriber: LocalSpeechModel | None = None
        self.voice: Synthesizer | None = None
        self._loop = asyncio.get_running_loop()
        heavy = HeavyModel(settings.heavy_llm, settings) if settings.heavy_llm else None
        self.router = ModelRouter(self._loader.precedence, settings.llm, heavy)
        self.metrics.heavy.set_function(lambda: bool(heavy and heavy.devices))
        self.workers = Workers(settings.queue_size, self._loader.precedence)
        self.held_bytes = 0  # of large requests, in memory
        self._in_flight = Counter[str]()
        self._exit_timer: asyncio.TimerHandle | None = None
        self._trim_timer: asyncio.TimerHandle | None = None
        self._trim_wanted_at = 0.0

    def load(self) -> None:
        given = self.settings
        models = self._loader.conversation(
            Placement(given.device, given.decode_device, given.precision, given.threads),
            speech=given.model,
            llm=given.llm,
            voice=given.voice,
            llm_precision=given.llm_precision,
            context_length=given.context_length,
            speaker_model=given.speaker_model,
        )
        if models.speech:
            models.speech.standing_terms = given.vocabulary
            # `auto` loads its language detector for this, and a bad --speaker-model is refused.
            models.speech.request(Options(speakers=bool(given.speaker_model)))
            models.speech.engine_threads()
        self.transcriber, self.router.small, self.voice = models.speech, models.chat, models.voice
        if self.router.heavy:
            self.router.heavy.fetch(self._loader)
        gc.collect()
        gc.freeze()  # so that later collections, which hold the GIL, are brief

    def models(self) -> list[dict[str, Any]]:
        given = self.settings
        held = (
            (given.model, "speech", self.transcriber),
            (given.llm, "resident", self.router.small),
            (given.heavy_llm, "heavy", self.router.heavy),
        )
        listed: list[dict[str, Any]] = [
            {"id": name, "role": role, "devices": model.devices if model else []}
            for name, role, model in held
            if name
        ]
        if given.voice:
            programs = getattr(self.voice, "programs", ())  # Piper has none, and runs on the CPU
            devices = (devices_of(programs) or ["cpu"]) if self.voice else []
            listed.append({"id": given.voice, "role": "voice", "devices": devices})
        return listed

    @contextmanager
    def admitted(self, kind: str = "request") -> Iterator[None]:
        limit = {"request": self.settings.queue_size, "live": limits.LIVE_SESSIONS}.get(kind)
        if self._in_flight[kind] >= (limit or limits.CONNECTIONS):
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
            self._schedule_trim()

    def _schedule_trim(self) -> None:
        if self._trim_timer:
            self._trim_timer.cancel()
            if self._loop.time() - self._trim_wanted_at > _MAX_TRIM_DELAY_SECONDS:
                self._trim_memory()
        if not self._trim_timer:
            self._trim_wanted_at = self._loop.time()
        self._trim_timer = self._loop.call_later(_TRIM_DELAY_SECONDS, self._trim_memory)

    def _trim_memory(self) -> None:
        self._trim_timer = None
        gc.collect()  # a closed WebSocket's buffers are held in a reference cycle
        self.workers.run(give_back_freed_memory)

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

    async def wait_until_loaded(self) -> None:
        try:
            async with asyncio.timeout(limits.LOAD_SECONDS):
                await self.loaded.wait()
        except TimeoutError:
            message = f"the models are still loading after {limits.LOAD_SECONDS:g} s"
            raise RefusalError(503, "unavailable", message) from None

    async def speech_model(self, name: str) -> LocalSpeechModel:
        known = [self.settings.model] if self.settings.model else []
        if not (known and means_speech_model(name, known[0])):
            raise unknown_model(name, known)
        await self.wait_until_loaded()
        assert self.transcriber
        return self.transcriber

    async def voice_named(self, name: str) -> Synthesizer:
        if not (loaded := self.settings.voice):
            raise no_voice()
        if not means_voice(name, loaded):
            raise invalid("voice", f"no voice {name!r:.80} here; {loaded} is loaded")
        await self.wait_until_loaded()
        assert self.voice
        return self.voice

    @asynccontextmanager
    async def transcribe(
        self, model: str, source: BinaryIO, options: Options
    ) -> AsyncIterator[AsyncIterator[RecordingEvent]]:
        """Start a transcription, if its options and the audio's header pass. Leaving cancels it."""
        transcriber = await self.speech_model(model)
        is_large = len(options.vocabulary) > limits.COMMAND_TERMS or options.known_speakers
        run = self.workers.run_large if is_large else self.workers.run
        request, is_command = await run(_prepare, transcriber, source, options)
        urgent, bulk = transcriber.engine_threads()
        thread = urgent if is_command else bulk
        queue = asyncio.Queue[Any]()
        deliver = self.workers.from_threads(queue.put_nowait)
        task = thread.transcribe(source, request, deliver, limits.AUDIO_SECONDS)
        try:
            yield self._events(queue)
        finally:
            task.cancel()

    @asynccontextmanager
    async def chat(self, request: ChatRequest) -> AsyncIterator[AsyncIterator[ChatEvent]]:
        """Start a reply. Leaving cancels it."""
        if not (meant := resolve_chat_model(request.model, self.router.names)):
            raise unknown_model(request.model, self.router.names)
        request.model = meant
        await self.wait_until_loaded()
        queue = asyncio.Queue[Any]()
        deliver = self.workers.from_threads(queue.put_nowait)
        answering = self.workers.run_reply(self.router.answer, request, deliver)
        try:
            yield self._events(queue)
        finally:
            answering.cancel()  # if it is still waiting for a thread
            request.cancel()

    async def _events(self, queue: asyncio.Queue[Any]) -> AsyncIterator[Any]:
        """A worker's events. The last is a transcript or a summary, which the metrics count."""
        while not isinstance(event := await queue.get(), Transcript | Summary):
            if isinstance(event, Exception):
                raise event
            yield event
        if isinstance(event, Transcript):
            self.metrics.audio.inc(event.duration)
        else:
            self.count_tokens(event)
        yield event

    def count_tokens(self, summary: Summary) -> None:
        for kind in ("prompt", "cached", "generated"):
            self.metrics.tokens.labels(summary.model, kind).inc(getattr(summary, f"{kind}_tokens"))


def _prepare(
    transcriber: LocalSpeechModel, source: BinaryIO, options: Options
) -> tuple[SpeechRequest, bool]:
    """Check a request, and say whether it is a *command*: short enough for the urgent thread."""
    deadline = time.thread_time() + _MAX_COMMAND_PREPARATION_SECONDS
    request = transcriber.request(options)
    given = request.options
    with open_audio(
        source, track=given.track, split_channels=given.split_channels, warn=lambda _: None
    ) as audio:
        terms_sent = len(given.vocabulary) - len(transcriber.standing_terms)
        is_plain = terms_sent <= limits.COMMAND_TERMS and not given.speakers
        is_command = is_plain and _is_short(audio, deadline)
    source.seek(0)
    return request, is_command


def _is_short(audio: Audio, deadline: float) -> bool:
    """Decode the audio to find out, since a header may omit or understate its length."""
    if (audio.expected_seconds or 0) > limits.COMMAND_SECONDS:
        return False
    samples = 0
    with suppress(AudioError):  # the transcription reports it, after the text before it
        for block in audio.blocks():
            samples += block.size
            if samples > limits.COMMAND_SECONDS * SAMPLE_RATE or time.thread_time() > deadline:
                return False
    return True
