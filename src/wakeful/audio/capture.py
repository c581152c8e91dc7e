"""Reads audio from a pipe, such as standard input, as it arrives."""

import io
import os
import wave
from collections.abc import Iterator
from contextlib import ExitStack
from itertools import chain
from typing import BinaryIO

from wakeful.audio.byte_source import ByteSource
from wakeful.audio.parts import FilePart, split
from wakeful.audio.pcm import BY_WIDTH, Pcm
from wakeful.audio.probing import is_media
from wakeful.audio.source import SAMPLE_RATE, open_parts
from wakeful.errors import OptionError, warn
from wakeful.graph.structure import Floats

_READ_BYTES = 1 << 16


def from_pipe(pipe: BinaryIO, rate: int | None) -> Iterator[Floats]:
    """Raw 16-bit mono samples or a WAV stream, at once; another format, some seconds at a time."""
    pcm = Pcm("s16le", rate or SAMPLE_RATE)
    with ExitStack() as resources:
        source = ByteSource(pipe, resources)
        if not is_media(source):
            position = 0
            while data := source.read_at(position, _READ_BYTES, at_least=1):
                position += len(data)
                source.release(position)
                yield pcm.convert(data)
            yield pcm.flush()
            return
        if rate:
            raise OptionError("--rate is for raw samples, and this input states its own")
        parts = split(source)
        for part in parts:
            if wav := _plain_wav(part.head):
                yield from _samples_of(part, *wav)
            else:
                with open_parts(chain([part], parts), resources, None, False, warn) as audio:
                    yield from (block[0] for block in audio.blocks())


def _plain_wav(head: bytes) -> tuple[Pcm, int] | None:
    """Its samples' format and its header's length. FFmpeg would first study seconds of it."""
    try:
        # `wave` looks for the sound only within the size that the file gives, which may be 0.
        with wave.open(file := io.BytesIO(head[:4] + b"\xff" * 4 + head[8:])) as wav:
            pcm = Pcm(BY_WIDTH.get(wav.getsampwidth()), wav.getframerate(), wav.getnchannels())
    except (wave.Error, EOFError, RuntimeError):
        return None
    return pcm, file.tell()


def _samples_of(part: FilePart, pcm: Pcm, header_bytes: int) -> Iterator[Floats]:
    part.seek(header_bytes, os.SEEK_SET)
    while data := part.read(_READ_BYTES):
        yield pcm.convert(data)
    part.raise_failure()
    yield pcm.flush()
