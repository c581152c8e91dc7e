"""Tells a media format from raw samples or another kind of file, by asking the demuxers."""

import io
from typing import Any

import av
from av.container import InputContainer

from wakeful.audio.byte_source import ByteSource
from wakeful.audio.container import LENIENT_TAGS
from wakeful.audio.signatures import HEAD_BYTES, file_start, is_mp4, tag_bytes

_MAX_PROBE_BYTES = 16_000  # half a second of raw samples, which is all that they are delayed by
# Frames with a sync word of a dozen bits, which quiet samples can imitate.
_BARE_FORMATS = ("mp3", "aac", "loas", "ac3", "eac3", "dts", "truehd")
# Only these others are asked: the demuxers of some games' formats accept almost any bytes.
_MARKED_FORMATS = (
    *("mpegts", "mpeg", "matroska", "nut", "rm", "mxf"),
    *("wv", "ape", "tta", "voc", "sox", "ircam", "nistsphere"),
)
_MIN_FRAMES = 3


def is_media(source: ByteSource) -> bool:
    head = source.read_at(0, HEAD_BYTES)
    # The header of these may be longer than what is read here, and then no demuxer would open it.
    if file_start(head) or is_mp4(head) or (head.startswith(b"ID3") and tag_bytes(head)):
        return True
    return _opens(head) or _opens(source.read_at(0, _MAX_PROBE_BYTES))


def _opens(data: bytes) -> bool:
    allowed = {
        "format_whitelist": ",".join(_BARE_FORMATS + _MARKED_FORMATS),
        "protocol_whitelist": "none",
    }
    file: Any = io.BytesIO(data)
    try:
        with av.open(file, "r", container_options=allowed, **LENIENT_TAGS) as container:
            if container.format.name in _BARE_FORMATS:
                return _mostly_decodes(container, len(data))
            return bool(container.streams.audio or container.streams.video)
    except av.FFmpegError:
        return False


def _mostly_decodes(container: InputContainer, size: int) -> bool:
    decoded: list[int] = []  # the packets' sizes
    for packet in container.demux():
        try:
            if packet.size and packet.decode():
                decoded.append(packet.size)
        except av.FFmpegError:
            continue
    return len(decoded) >= _MIN_FRAMES and sum(decoded) > size / 2
