"""Sound as it arrives, from a microphone or from standard input."""

import io
import os
import queue
import stat
import wave
from collections.abc import Iterator
from typing import Any

from wakeful.audio.pcm import BY_WIDTH, Pcm
from wakeful.audio.source import SAMPLE_RATE, open_audio
from wakeful.errors import AudioError, OptionError, warn
from wakeful.graph.structure import Floats

_CONTAINERS = b"RIFF", b"RF64", b"FORM", b"fLaC", b"OggS", b"ID3", b"\x1aE\xdf\xa3", b".snd"
_HEAD_BYTES, _READ_BYTES = 512, 1 << 16
_MICROPHONE_BLOCK_SECONDS = 0.032


def is_piped() -> bool:
    try:
        return not stat.S_ISCHR(os.fstat(0).st_mode)
    except OSError:
        return False


class _Resumed(io.RawIOBase):
    """Standard input, with what has been read from it put back."""

    name = "standard input"

    def __init__(self, head: bytes) -> None:
        self._head = head

    def read(self, size: int = -1, /) -> bytes:
        data, self._head = self._head[:size], self._head[size:]
        return data or os.read(0, size)


def standard_input(rate: int | None) -> Iterator[Floats]:
    """Raw 16-bit mono samples or a WAV stream, at once; another format, some seconds at a time."""
    head = b""
    while len(head) < _HEAD_BYTES and (more := os.read(0, _READ_BYTES)):
        head += more
    pcm = Pcm("s16le", rate or SAMPLE_RATE)
    if head.startswith(_CONTAINERS) or head[4:8] == b"ftyp":
        if rate:
            raise OptionError("--rate is for raw samples, and this input states its own")
        try:
            with wave.open(file := io.BytesIO(head)) as wav:
                pcm = Pcm(BY_WIDTH.get(wav.getsampwidth()), wav.getframerate(), wav.getnchannels())
            head = head[file.tell() :]
        except (wave.Error, EOFError, RuntimeError):
            stream: Any = _Resumed(head)
            with open_audio(stream, warn=warn) as audio:
                yield from (block[0] for block in audio.blocks())
            return
    yield pcm.convert(head)
    while data := os.read(0, _READ_BYTES):
        yield pcm.convert(data)
    yield pcm.flush()


def microphone(name: str | None) -> Iterator[Floats]:
    try:
        import sounddevice
    except (ImportError, OSError) as error:
        fix = "pip install 'wakeful[mic]', and on Linux the package libportaudio2"
        raise AudioError(f"a microphone needs sounddevice ({error}); {fix}") from error
    blocks, device = (
        queue.SimpleQueue[bytes | None](),
        int(name) if name and name.isdigit() else name,
    )

    def take(data: Any, _frames: int, _time: object, status: Any) -> None:
        if status.input_overflow:
            warn("the microphone dropped some sound")
        blocks.put(bytes(data))

    try:
        rate = round(sounddevice.query_devices(device, "input")["default_samplerate"])
        stream = sounddevice.RawInputStream(
            samplerate=rate,
            blocksize=round(rate * _MICROPHONE_BLOCK_SECONDS),
            device=device,
            channels=1,
            dtype="int16",
            callback=take,
            finished_callback=lambda: blocks.put(None),
        )
        with stream:
            yield from map(Pcm("s16le", rate).convert, iter(blocks.get, None))
    except (sounddevice.PortAudioError, ValueError) as error:
        fix = "`python -m sounddevice` lists them"
        raise AudioError(f"cannot open the microphone: {error}; {fix}") from error
    raise AudioError("the microphone has stopped; was it unplugged?")
