"""Converts raw PCM that arrives in pieces of any size to 16 kHz mono floats, and back."""

from typing import cast

import av
import numpy as np

from wakeful.audio.resampling import float_frame
from wakeful.audio.source import MAX_RATE, MIN_RATE, SAMPLE_RATE
from wakeful.errors import AudioError
from wakeful.graph.structure import Floats

_RATES, _CHANNELS = range(MIN_RATE, MAX_RATE + 1), range(1, 9)
_SAMPLE_BYTES = {"mulaw": 1, "alaw": 1, "u8": 1, "s16le": 2, "s24le": 3, "s32le": 4, "f32le": 4}
BY_WIDTH = {1: "u8", 2: "s16le", 3: "s24le", 4: "s32le"}  # as in a WAV file


class Pcm:
    def __init__(self, encoding: str | None, rate: object, channels: object = 1) -> None:
        if encoding not in _SAMPLE_BYTES:
            raise AudioError("samples must be 1 to 4 bytes wide")
        if type(rate) is not int or rate not in _RATES:
            raise AudioError(f"the sample rate must be from {_RATES[0]} to {_RATES[-1]} Hz")
        if type(channels) is not int or channels not in _CHANNELS:
            raise AudioError(f"there must be from 1 to {_CHANNELS[-1]} channels")
        self._rate, self._channels = rate, channels
        self._frame_bytes = _SAMPLE_BYTES[encoding] * channels
        self.bytes_per_second = self._frame_bytes * rate
        self._decoder = cast(av.AudioCodecContext, av.CodecContext.create(f"pcm_{encoding}", "r"))
        self._decoder.sample_rate, self._decoder.layout = rate, "mono"
        self._resampler = av.AudioResampler(format="flt", rate=SAMPLE_RATE)
        self._rest = b""

    def convert(self, data: bytes) -> Floats:
        data = self._rest + data
        whole = len(data) - len(data) % self._frame_bytes
        data, self._rest = data[:whole], data[whole:]
        if not data:
            return np.zeros(0, np.float32)
        (frame,) = self._decoder.decode(av.Packet(data))  # the channels as if they were one
        if self._channels > 1:
            (floats,) = av.AudioResampler(format="flt").resample(frame)
            mixed = floats.to_ndarray().reshape(1, -1, self._channels).mean(axis=2)
            frame = float_frame(mixed[0], self._rate)
        return self._resampled(frame)

    def flush(self) -> Floats:
        """The last millisecond or so, which the filter holds back."""
        samples = self._resampled(None)
        self._resampler = av.AudioResampler(format="flt", rate=SAMPLE_RATE)
        return samples

    def _resampled(self, frame: av.AudioFrame | None) -> Floats:
        made = (part for part in self._resampler.resample(frame) if part is not None)
        parts = [np.frombuffer(memoryview(p.planes[0]), np.float32, p.samples) for p in made]
        return np.concatenate([np.zeros(0, np.float32), *parts])


class PcmWriter:
    """Mono blocks, all of one rate, as raw samples of another."""

    def __init__(self, encoding: str, rate: int) -> None:
        self._encoder = cast(av.AudioCodecContext, av.CodecContext.create(f"pcm_{encoding}", "w"))
        self._encoder.sample_rate, self._encoder.layout, self._encoder.format = rate, "mono", "s16"

    def convert(self, samples: Floats, rate: int) -> bytes:
        if not len(samples):
            return b""
        return b"".join(map(bytes, self._encoder.encode(float_frame(samples, rate))))

    def flush(self) -> bytes:
        """The last millisecond or so, which the filter holds back. Nothing can follow it."""
        return b"".join(map(bytes, self._encoder.encode(None)))
