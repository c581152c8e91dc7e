"""Formats whose sound is one run of bytes, with its length in the header: WAV, AIFF, CAF, AU.

A recorder writes that length last, so one that crashed leaves it too small. FFmpeg believes it.
"""

import math
import re
from dataclasses import dataclass, replace
from typing import Literal

from wakeful.audio.byte_source import ByteSource
from wakeful.audio.framing import begins_file
from wakeful.audio.signatures import HEAD_BYTES, TRAILERS, file_start, tag_bytes

_MAX_HEADER_BYTES = 16 << 20  # a pipe's header is held in memory
_MAX_CHUNKS = 1000  # before the sound, or after it
_MAX_TRAILER_BYTES = 64 << 20  # samples that happen to spell a name rarely go on to a size so small
_AU_HEADER_BYTES = 24
_ODD_BYTES = 64  # by which some writers miscount


@dataclass(frozen=True)
class _Layout:
    """A chunk is a name, a size and a body."""

    first_chunk: int
    sound_name: bytes
    order: Literal["little", "big"]
    name_bytes: int = 4
    size_bytes: int = 4
    alignment: int = 2
    size_counts_header: bool = False
    sound_prefix: int = 0  # bytes of the sound's chunk that come before the samples
    any_name: bytes = rb"[A-Za-z_(][\w )-]{3}"

    @property
    def header_bytes(self) -> int:
        return self.name_bytes + self.size_bytes

    def body_bytes(self, header: bytes) -> int:
        size = int.from_bytes(header[self.name_bytes : self.header_bytes], self.order)
        return max(size - self.header_bytes * self.size_counts_header, 0)

    def padded(self, size: int) -> int:
        return size + -size % self.alignment


_WAVE = _Layout(12, b"data", "little")
_LAYOUTS = {
    b"RIFF": _WAVE,
    b"RF64": _WAVE,
    b"BW64": _WAVE,
    b"RIFX": replace(_WAVE, order="big"),
    b"riff": _Layout(
        40,
        b"data",
        "little",
        name_bytes=16,
        size_bytes=8,
        alignment=8,
        size_counts_header=True,
        any_name=rb".{6}[\xcf-\xd4]\x11",  # Wave64's names are GUIDs of the 1990s
    ),
    b"FORM": _Layout(12, b"SSND", "big", sound_prefix=8),
    b"caff": _Layout(8, b"data", "big", size_bytes=8, alignment=1, sound_prefix=4),
}
_UNKNOWN_32 = b"\xff" * 4
_UNKNOWN_64 = (1 << 60).to_bytes(8, "little")  # RF64 and Wave64 have no such value, so a vast one


@dataclass(frozen=True)
class SoundChunk:
    """Where a file's samples lie. Positions count from the start of the whole source."""

    start: int
    declared_end: int
    size_position: int
    unknown_size: bytes  # what to put there for FFmpeg to read on to the end
    layout: _Layout

    def goes_on(self, source: ByteSource) -> bool:
        """Whether what follows the declared end is more sound."""
        after = source.read_at(self.declared_end, HEAD_BYTES)
        if _is_padding(after):
            return False
        # Loud samples can spell a name, so an unknown chunk must also fit in the file.
        room = source.size - self.declared_end if source.seekable and source.size else math.inf
        return not any(
            begins_file(data)
            or any(signature.pattern.match(data) for signature in TRAILERS)
            or 0 < (self._trailer_bytes(data) or 0) <= room + HEAD_BYTES
            for data in self._unpadded(after)
        )

    def after_trailers(self, source: ByteSource, position: int) -> int:
        """Where the chunks and tags end that follow the sound, which ends at `position`."""
        for _ in range(_MAX_CHUNKS):
            source.release(position)
            after = source.read_at(position, HEAD_BYTES)
            for data in self._unpadded(after):
                padding = len(after) - len(data)
                if begins_file(data):
                    return position + padding
                if size := self._trailer_bytes(data):
                    position += padding + size
                    break
            else:
                return position + len(after) * _is_padding(after)
        return position

    def _unpadded(self, after: bytes) -> list[bytes]:
        """Not every writer aligns its chunks, so each possible start is tried."""
        return [after[padding:] for padding in range(self.layout.alignment)]

    def _trailer_bytes(self, data: bytes) -> int | None:
        layout = self.layout
        is_named = len(data) >= layout.header_bytes and re.match(layout.any_name, data, re.DOTALL)
        if is_named and layout.body_bytes(data) < _MAX_TRAILER_BYTES:
            return layout.header_bytes + layout.body_bytes(data)
        return tag_bytes(data)


def _is_padding(rest: bytes) -> bool:
    return len(rest) < _ODD_BYTES or (len(rest) < HEAD_BYTES and not any(rest))


def find_sound(source: ByteSource, origin: int, head: bytes) -> SoundChunk | None:
    """The sound of the file that begins at `origin` with `head`, if it is in such a format."""
    if not file_start(head) or head[8:12] == b"AVI ":
        return None
    if head.startswith(b".snd"):
        start = origin + max(int.from_bytes(head[4:8]), _AU_HEADER_BYTES)
        return SoundChunk(start, start + int.from_bytes(head[8:12]), origin + 8, _UNKNOWN_32, _WAVE)
    if (layout := _LAYOUTS.get(head[:4])) is None:
        return None
    position = origin + layout.first_chunk
    for _ in range(_MAX_CHUNKS):
        header = source.read_at(position, layout.header_bytes)
        body = position + layout.header_bytes
        if len(header) < layout.header_bytes:
            break
        if header.startswith(layout.sound_name):
            size, size_position = layout.body_bytes(header), position + layout.name_bytes
            unknown = _UNKNOWN_64 if layout.size_counts_header else b"\xff" * layout.size_bytes
            if head[12:16] == b"ds64":  # RF64 keeps its sizes there
                size, size_position = int.from_bytes(head[28:36], "little"), origin + 28
                unknown = _UNKNOWN_64
            start = body + layout.sound_prefix
            return SoundChunk(start, max(body + size, start), size_position, unknown, layout)
        position = body + layout.padded(layout.body_bytes(header))
        if position - origin > _MAX_HEADER_BYTES and not source.seekable:
            break
    return None
