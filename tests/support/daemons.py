"""What the tests of a running daemon send it, and how they wait for it."""

import asyncio
import time

import av
from wyoming.client import AsyncTcpClient
from wyoming.event import Event

from benchmarks.soak import wav
from support.media import CLIPS

COMMAND = (CLIPS / "command.flac").read_bytes()
ASK = [{"role": "user", "content": "What is the capital of France?"}]
# A daemon's set-up that gives it a stand-in for a voice: a tone of 440 Hz, for a second a word.
TONE = """
import numpy as np
from wakeful.voice import piper
class Tone:
    rate = 22050
    def speak(self, clause, speed=1.0):
        time = np.arange(round(self.rate * len(clause.split()) / speed)) / self.rate
        yield np.float32(0.5 * np.sin(2 * np.pi * 440 * time))
piper.load = lambda *_, **__: Tone()
"""


def eventually(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def encoded(samples, rate=24_000, codec="pcm_s16le", layout="mono"):
    frame = av.AudioFrame.from_ndarray(samples[None].astype("f4"), format="flt", layout="mono")
    frame.sample_rate, encoder = 16_000, av.CodecContext.create(codec, "w")
    encoder.sample_rate, encoder.layout, encoder.format = (
        rate,
        layout,
        encoder.codec.audio_formats[0],
    )
    return b"".join(map(bytes, [*encoder.encode(frame), *encoder.encode(None)]))


def converse(daemon, *events, answers=1):
    async def talk():
        async with AsyncTcpClient("127.0.0.1", daemon.wyoming_port) as client:
            for event in events:
                await client.write_event(event if isinstance(event, Event) else event.event())
            return [await client.read_event() for _ in range(answers)]

    return asyncio.run(talk())


def as_wav(samples):
    return wav((samples * 32768).astype("<i2").tobytes())
