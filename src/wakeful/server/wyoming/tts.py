"""Text to speech over Wyoming: a whole text, or one that comes in chunks as it is written."""

from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from msgspec import Struct
from wyoming.audio import AudioChunk, AudioStart, AudioStop
from wyoming.event import Event
from wyoming.tts import SynthesizeStopped

from wakeful.server.daemon import Daemon
from wakeful.server.refusals import invalid
from wakeful.server.validation import validated
from wakeful.voice.clauses import ClauseCutter, sentences
from wakeful.voice.protocol import Synthesizer
from wakeful.voice.reading import check_length, spoken

_SAMPLE_BYTES = 2
_CHUNK_SAMPLES = 2048  # satellites have small buffers


class _TextEvent(Struct):
    text: str


class _NamedVoice(Struct, frozen=True):
    name: str = ""


class _VoiceEvent(Struct):
    voice: _NamedVoice = _NamedVoice()


@dataclass
class _TextStream:
    voice: Synthesizer
    cutter: ClauseCutter = field(default_factory=ClauseCutter)
    characters: int = 0


class Synthesis:
    """Speaks for one connection. Each text gets one `audio-start` and one `audio-stop`."""

    def __init__(self, daemon: Daemon, send: Callable[[Event], Awaitable[None]]) -> None:
        self._daemon, self._send = daemon, send
        self._stream: _TextStream | None = None

    @property
    def is_streaming(self) -> bool:
        return self._stream is not None

    @property
    def flush_after_seconds(self) -> float | None:
        """The pause in a streamed text after which to `flush`, if there is anything to speak."""
        return self._stream.cutter.flush_after_seconds if self._stream else None

    async def flush(self) -> None:
        """Speak the clause that was waiting for more text."""
        if stream := self._stream:
            await self._speak(stream.voice, stream.cutter.flush())

    async def end_stream(self) -> None:
        """Speak all that is left of a streamed text, if one is open, and end its audio."""
        stream, self._stream = self._stream, None
        if stream:
            await self._speak(stream.voice, await self._daemon.workers.run(stream.cutter.finish))
            await self._send(AudioStop().event())

    async def handle(self, kind: str, data: dict[str, Any]) -> None:
        if kind == "synthesize":
            if not self._stream:  # a stream's whole text is sent again, for older servers
                text = validated(data, _TextEvent).text
                check_length(len(text))
                voice = await self._start(data)
                await self._speak(voice, sentences(text))
                await self._send(AudioStop().event())
                self._count_success()
        elif kind == "synthesize-start":
            if self._stream:
                raise invalid(None, "synthesize-start came before the last text's synthesize-stop")
            self._stream = _TextStream(await self._start(data))
        elif not (stream := self._stream):
            raise invalid(None, f"{kind} must follow synthesize-start")
        elif kind == "synthesize-chunk":
            text = validated(data, _TextEvent).text
            stream.characters += len(text)
            check_length(stream.characters)
            await self._speak(stream.voice, await self._daemon.workers.run(stream.cutter.add, text))
        else:
            await self.end_stream()
            self._count_success()
            await self._send(SynthesizeStopped().event())

    async def _start(self, data: dict[str, Any]) -> Synthesizer:
        voice = await self._daemon.voice_named(validated(data, _VoiceEvent).voice.name)
        await self._send(AudioStart(voice.rate, _SAMPLE_BYTES, 1).event())
        return voice

    async def _speak(self, voice: Synthesizer, clauses: Iterable[str]) -> None:
        if not clauses:
            return
        with self._daemon.admitted():
            async for block in self._daemon.workers.pulled(spoken(voice, clauses)):
                samples = np.round(np.clip(block, -1, 1) * 32767).astype("<i2")
                for start in range(0, len(samples), _CHUNK_SAMPLES):
                    audio = samples[start : start + _CHUNK_SAMPLES].tobytes()
                    await self._send(AudioChunk(voice.rate, _SAMPLE_BYTES, 1, audio).event())

    def _count_success(self) -> None:
        self._daemon.metrics.requests.labels("wyoming", 200).inc()
