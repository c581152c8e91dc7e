"""An utterance's audio, gathered as a WAV file so that a long one waits on disk."""

import struct
from typing import Any, BinaryIO, cast

from wakeful.audio.pcm import BY_WIDTH, Pcm
from wakeful.audio.source import SAMPLE_RATE
from wakeful.server import limits
from wakeful.server.refusals import RefusalError
from wakeful.server.spool import Spool

_WAV_HEADER = struct.Struct("<4sI4s4sIHHIIHH4sI")
_IEEE_FLOAT = 3
_SAMPLE_BYTES = 4
_MIN_CHUNK_SECONDS = 0.001  # so that empty chunks cannot go on for ever


class Utterance:
    def __init__(self, spool: Spool) -> None:
        self._spool = spool
        self.clear()

    def clear(self) -> None:
        self._spool.truncate(0)
        self._spool.seek(_WAV_HEADER.size)
        self._format: tuple[Any, ...] = ()
        self._pcm: Pcm | None = None
        self._seconds = 0.0

    def begin_chunk(self, data: dict[str, Any], size: int) -> None:
        """Check a chunk by its format and its size, before any of it is read."""
        format: tuple[Any, ...] = tuple(map(data.get, ("width", "rate", "channels")))
        if format != self._format or not self._pcm:
            width, rate, channels = format
            self._flush()
            self._pcm = Pcm(BY_WIDTH.get(width) if type(width) is int else None, rate, channels)
            self._format = format
        self._seconds += max(size / self._pcm.bytes_per_second, _MIN_CHUNK_SECONDS)
        if round(self._seconds, 3) > limits.WYOMING_SECONDS:
            raise RefusalError(413, "too_large", f"an utterance is over {limits.WYOMING_SECONDS} s")

    def add(self, piece: bytes) -> None:
        assert self._pcm
        self._spool.write(self._pcm.convert(piece).tobytes())

    def as_file(self) -> BinaryIO:
        self._flush()
        size = self._spool.tell() - _WAV_HEADER.size
        riff = b"RIFF", _WAV_HEADER.size - 8 + size, b"WAVE"
        layout = 1, SAMPLE_RATE, SAMPLE_RATE * _SAMPLE_BYTES, _SAMPLE_BYTES, 8 * _SAMPLE_BYTES
        self._spool.seek(0)
        self._spool.write(_WAV_HEADER.pack(*riff, b"fmt ", 16, _IEEE_FLOAT, *layout, b"data", size))
        self._spool.seek(0)
        return cast(BinaryIO, self._spool)

    def _flush(self) -> None:
        if self._pcm:
            self._spool.write(self._pcm.flush().tobytes())
