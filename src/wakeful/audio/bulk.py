"""Reads a WAV file's plain samples in large packets.

FFmpeg's own last a tenth of a second, and each gives up the GIL several times. It can be asked
for larger ones, but then spends longer on probing them than reading an hour takes.
"""

from collections.abc import Iterator
from contextlib import suppress
from typing import cast

import av
from av.audio.stream import AudioStream
from av.container import InputContainer

from wakeful.audio.parts import FilePart
from wakeful.errors import AudioError

_PLAIN_CODECS = ("pcm_s16le", "pcm_s24le", "pcm_s32le", "pcm_f32le")
_PACKET_BYTES = 1 << 20


def packets_of(
    container: InputContainer, stream: AudioStream, part: FilePart
) -> Iterator["av.Packet[AudioStream]"]:
    """The demuxer still reads the start and the end, where a file may be odd."""
    is_plain = container.format.name == "wav" and stream.codec_context.name in _PLAIN_CODECS
    span = part.measured_sound if is_plain and len(container.streams) == 1 else range(0)
    for packet in container.demux(stream):
        yield packet
        if packet.pos == span.start and 0 < 2 * packet.size < min(len(span), _PACKET_BYTES):
            break
    else:
        return
    # The demuxer's packet holds whole samples, so any multiple of it does. It cannot seek to the
    # very end of a file, so something is left for it.
    position, unit = span.start + packet.size, packet.size
    with suppress(AudioError):  # the demuxer gets as near to the failure as it can
        while (size := min(span.stop - 1 - position, _PACKET_BYTES) // unit * unit) > 0:
            if len(data := part.peek(position, size)) < size:
                break
            position += size
            yield cast("av.Packet[AudioStream]", av.Packet(data))
    container.seek(position, unsupported_byte_offset=True)
    yield from container.demux(stream)
