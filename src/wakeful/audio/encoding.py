"""Mono samples, as they are made, into a file or a stream of a common format."""

import io
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any, BinaryIO, NamedTuple, cast

import av

from wakeful.audio.resampling import float_frame
from wakeful.errors import OptionError
from wakeful.files import atomic_write
from wakeful.graph.structure import Floats

ENCODED_RATE = 24_000  # OpenAI's, which its clients assume of raw samples


class SoundFormat(NamedTuple):
    container: str
    codec: str
    media_type: str
    can_stream: bool = True  # otherwise, some readers need a length in its header


FORMATS = {
    "wav": SoundFormat("wav", "pcm_s16le", "audio/wav"),
    "flac": SoundFormat("flac", "flac", "audio/flac", can_stream=False),
    "mp3": SoundFormat("mp3", "libmp3lame", "audio/mpeg"),
    "opus": SoundFormat("ogg", "libopus", "audio/ogg"),
    "ogg": SoundFormat("ogg", "libopus", "audio/ogg"),
    "aac": SoundFormat("adts", "aac", "audio/aac"),
    "m4a": SoundFormat("ipod", "aac", "audio/mp4", can_stream=False),
    "pcm": SoundFormat("s16le", "pcm_s16le", "audio/pcm"),
}
_BITS_PER_SECOND = 64_000  # of the lossy ones
_STREAM_OPTIONS = {"flush_packets": "1", "page_duration": "100000"}  # Ogg's page, in microseconds


SoundWriter = Callable[[Iterable[Floats], int], None]  # takes blocks of samples, and their rate


@contextmanager
def sound_file(path: Path) -> Iterator[SoundWriter]:
    """Write the format of the path's suffix. The file takes its name only once it is whole."""
    if not (kind := FORMATS.get(path.suffix.lower().removeprefix("."))):
        suffixes = ", ".join(f".{name}" for name in FORMATS)
        raise OptionError(f"{path} has no known format's suffix; use one of {suffixes}")
    with atomic_write(path) as file:
        yield partial(write_sound, kind=kind, file=file)


def write_sound(blocks: Iterable[Floats], rate: int, kind: SoundFormat, file: BinaryIO) -> None:
    pending = _PendingWrites()
    for _ in _writing(blocks, rate, kind, pending, {}):
        pending.apply_to(file)
    pending.apply_to(file)


def stream_sound(blocks: Iterable[Floats], rate: int, kind: SoundFormat) -> Iterator[bytes]:
    """The bytes that each block adds, which may be none. A WAV's header states no length."""
    if kind.can_stream:
        written: list[bytes] = []
        pipe = SimpleNamespace(write=written.append)  # with no `seek`, so the muxer streams
        for _ in _writing(blocks, rate, kind, pipe, _STREAM_OPTIONS):
            yield b"".join(written)
            written.clear()
        yield b"".join(written)
    else:
        whole = io.BytesIO()
        for _ in _writing(blocks, rate, kind, whole, {}):
            yield b""
        yield whole.getvalue()


class _PendingWrites:
    """A file that can seek, whose writes are made later. An error from a real file would arise
    inside FFmpeg, which goes on writing, and PyAV would print each further one."""

    def __init__(self) -> None:
        self._writes: list[tuple[int, bytes]] = []
        self._position = self._size = 0

    def write(self, data: bytes) -> int:
        self._writes.append((self._position, bytes(data)))
        self._position += len(data)
        self._size = max(self._size, self._position)
        return len(data)

    def seek(self, offset: int, whence: int = 0) -> int:
        self._position = (0, self._position, self._size)[whence] + offset
        return self._position

    def tell(self) -> int:
        return self._position

    def apply_to(self, file: BinaryIO) -> None:
        writes, self._writes = self._writes, []
        for position, data in writes:
            file.seek(position)
            file.write(data)


def _writing(
    blocks: Iterable[Floats], rate: int, kind: SoundFormat, file: Any, options: dict[str, str]
) -> Iterator[None]:
    """Encode the blocks into `file`, and yield after each so that its bytes can be taken."""
    options = options | {"fflags": "+bitexact"}  # no tags, so a WAV's header is the usual 44 bytes
    with av.open(file, "w", format=kind.container, container_options=options) as container:
        added = container.add_stream(kind.codec, rate=ENCODED_RATE, layout="mono")
        stream = cast(av.AudioStream, added)
        stream.bit_rate = _BITS_PER_SECOND
        container.start_encoding()
        for block in blocks:
            container.mux(stream.encode(float_frame(block, rate)))
            yield
        container.mux(stream.encode(None))
