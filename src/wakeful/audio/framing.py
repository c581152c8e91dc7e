"""How each format divides its bytes into units: frames, pages, packets, boxes or chunks.

A unit's header gives its length, so the units can be followed to a file's end without decoding.
Each function here gives the length of the unit at `data[at]`, or 0 if none of its format is there.
"""

import re
from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

from wakeful.audio.signatures import (
    HEAD_BYTES,
    PLACEHOLDER_SIZE,
    declared_bytes,
    ebml_size,
    file_start,
    is_mp4,
)

UnitBytes = Callable[[bytes, int], int]

_ENDLESS = 1 << 62  # the length of a unit that runs to the end of its source
_LOOKAHEAD_BYTES = 32
_PERIOD_BYTES = 12  # a whole number of samples of any width


class Framing(NamedTuple):
    unit_bytes: UnitBytes
    first_unit: int = 0  # the length of the file's own header
    lookahead: int = _LOOKAHEAD_BYTES  # the bytes from a unit's start that give its length
    has_inner_tags: bool = False  # whether ID3v2 tags may come between its units


# Kilobits a second by bit rate index, for layers III, II and I.
_MPEG_1_RATES = (
    (0, 32, 40, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320, 0),
    (0, 32, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320, 384, 0),
    (0, 32, 64, 96, 128, 160, 192, 224, 256, 288, 320, 352, 384, 416, 448, 0),
)
_MPEG_2_RATES = (
    *[(0, 8, 16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128, 144, 160, 0)] * 2,
    (0, 32, 48, 56, 64, 80, 96, 112, 128, 144, 160, 176, 192, 224, 256, 0),
)


def _mp3_frame(data: bytes, at: int) -> int:
    return _mp3_frame_of(data[at : at + 3])


@lru_cache(256)
def _mp3_frame_of(header: bytes) -> int:
    if len(header) < 3 or header[0] != 0xFF or header[1] < 0xE0:
        return 0
    version, layer, rate_index = header[1] >> 3 & 3, 4 - (header[1] >> 1 & 3), header[2] >> 2 & 3
    if version == 1 or layer == 4 or rate_index == 3:  # reserved
        return 0
    is_mpeg_1 = version == 3
    bit_rate = 1000 * (_MPEG_1_RATES if is_mpeg_1 else _MPEG_2_RATES)[3 - layer][header[2] >> 4]
    sample_rate = (44_100, 48_000, 32_000)[rate_index] // {3: 1, 2: 2, 0: 4}[version]
    samples = 384 if layer == 1 else 1152 if layer == 2 or is_mpeg_1 else 576
    slot_bytes, padding = 4 if layer == 1 else 1, header[2] >> 1 & 1
    slots = samples * bit_rate // (8 * slot_bytes * sample_rate)
    return (slots + padding) * slot_bytes if slots else 0


def _adts_frame(data: bytes, at: int) -> int:
    header = int.from_bytes(data[at : at + 6])
    size = header >> 5 & 0x1FFF
    return size if header >> 32 & 0xFFF6 == 0xFFF0 and size >= 7 else 0


_AC3_RATES = (
    32,
    40,
    48,
    56,
    64,
    80,
    96,
    112,
    128,
    160,
    192,
    224,
    256,
    320,
    384,
    448,
    512,
    576,
    640,
)


def _ac3_frame(data: bytes, at: int) -> int:
    header = data[at : at + 6]
    if len(header) < 6 or not header.startswith(b"\x0b\x77"):
        return 0
    if header[5] >> 3 > 10:  # E-AC-3
        return 2 * (1 + (int.from_bytes(header[2:4]) & 0x7FF))
    rate_index, size_code = divmod(header[4], 64)
    if rate_index == 3 or size_code >= 2 * len(_AC3_RATES):
        return 0
    words = _AC3_RATES[size_code // 2] * 96_000 // (48_000, 44_100, 32_000)[rate_index]
    return 2 * (words + (size_code % 2 if rate_index == 1 else 0))


_TRANSPORT_PACKET_BYTES = 188


def _transport_packets(data: bytes, at: int) -> int:
    """Several at a time, since a video has thousands a second."""
    sync_bytes = data[at : at + 256 * _TRANSPORT_PACKET_BYTES : _TRANSPORT_PACKET_BYTES]
    return _TRANSPORT_PACKET_BYTES * (len(sync_bytes) - len(sync_bytes.lstrip(b"G")))


def _program_packet(data: bytes, at: int) -> int:
    header = data[at : at + 14].ljust(14, b"\0")
    if not header.startswith(b"\0\0\1") or header[3] < 0xB9:
        return 0
    if header[3] == 0xB9:  # the end code
        return 4
    if header[3] == 0xBA:  # a pack's header, in MPEG-2 or MPEG-1
        return 14 + (header[13] & 7) if header[4] & 0x40 else 12
    return 6 + int.from_bytes(header[4:6])


def _wavpack_block(data: bytes, at: int) -> int:
    return (
        8 + int.from_bytes(data[at + 4 : at + 8], "little") if data.startswith(b"wvpk", at) else 0
    )


def _ogg_page(data: bytes, at: int) -> int:
    if not data.startswith(b"OggS\0", at):
        return 0
    segments = int.from_bytes(data[at + 26 : at + 27])
    return 27 + segments + sum(data[at + 27 : at + 27 + segments])


OGG = Framing(_ogg_page, lookahead=27 + 255)
_FLV_TAG = re.compile(rb"[\x08\x09\x12](...).{4}\0\0\0", re.DOTALL)
_RIFF_EXTENSION = re.compile(rb"RIFF(....)AVIX", re.DOTALL)
# The GUIDs of ASF's data object, and of its four kinds of index, begin so.
_ASF_OBJECTS = tuple(
    map(bytes.fromhex, ("3626b275", "90080033", "d329e2d6", "f803b1fe", "d03fb73c"))
)
# By frame type, for narrow and wide band.
_AMR_FRAME_BYTES = {
    b"#!AMR\n": (13, 14, 16, 18, 20, 21, 27, 32, 6, 0, 0, 0, 0, 0, 0, 1),
    b"#!AMR-WB\n": (18, 24, 33, 37, 41, 47, 51, 59, 61, 6, 0, 0, 0, 0, 1, 1),
}


def _flv_tag(data: bytes, at: int) -> int:
    header = _FLV_TAG.match(data, at)
    return 11 + int.from_bytes(header[1]) + 4 if header else 0


def _avi_extension(data: bytes, at: int) -> int:
    header = _RIFF_EXTENSION.match(data, at)
    return 8 + int.from_bytes(header[1], "little") if header else 0


def _asf_object(data: bytes, at: int) -> int:
    is_object = data.startswith(_ASF_OBJECTS, at)
    return int.from_bytes(data[at + 16 : at + 24], "little") if is_object else 0


def _amr_frames(sizes: tuple[int, ...]) -> UnitBytes:
    return lambda data, at: 0 if data[at] & 0x87 != 4 else sizes[data[at] >> 3]


_MATROSKA_ID = re.compile(
    rb"\x18\x53\x80\x67|\x1f\x43\xb6\x75"  # a segment and a cluster
    rb"|\x11\x4d\x9b\x74|\x15\x49\xa9\x66|\x16\x54\xae\x6b|\x1c\x53\xbb\x6b"  # a segment's children
    rb"|\x19\x41\xa4\x69|\x10\x43\xa7\x70|\x12\x54\xc3\x67"
    rb"|[\xe7\xa7\xab\xa3\xa0\xec\xbf]|\x58\x54"  # a cluster's
)


def _matroska_element(data: bytes, at: int) -> int:
    if (name := _MATROSKA_ID.match(data, at)) and (size := _ebml_body(data, name.end())):
        return len(name[0]) + size
    return 0


def _ebml_body(data: bytes, at: int) -> int:
    """The length of a size and its body. A body of unknown size is entered: its children follow."""
    if not any(data[at : at + 1]):
        return 0
    width, size = ebml_size(data, at)
    return width + (size or 0)


# Text and other formats' headers can spell a name too, so one that is not standard must be small.
_MP4_BOX = re.compile(rb".{4}(mdat|moov|moof|free|skip|uuid|meta)|[\0-\3]...[ -~]{4}", re.DOTALL)


class _Mp4Boxes:
    def __init__(self) -> None:
        self._has_index = False

    def __call__(self, data: bytes, at: int) -> int:
        name = data[at + 4 : at + 8]
        if not _MP4_BOX.match(data, at) or (self._has_index and name == b"ftyp"):
            return 0
        self._has_index |= name == b"moov"
        size = int.from_bytes(data[at : at + 4]) or _ENDLESS
        size = int.from_bytes(data[at + 8 : at + 16]) if size == 1 else size
        return size if size >= 8 else 0


# Streams with no header of their own, which can be recognised only by a run of their units.
# The fewer bits a header fixes, the more units it takes.
_BARE_AUDIO: dict[UnitBytes, int] = {_mp3_frame: 3, _adts_frame: 3, _ac3_frame: 2}
_BARE_STREAMS = _BARE_AUDIO | {_transport_packets: 1, _program_packet: 3, _wavpack_block: 1}
_AUDIO_SYNC = re.compile(rb"\xff[\xe2-\xff]|\x0b\x77")


def framing_of(head: bytes) -> Framing | None:
    """The framing of the file that begins with `head`, which is `HEAD_BYTES` unless it ends."""
    if is_mp4(head):
        return Framing(_Mp4Boxes())
    if head.startswith(b"OggS"):
        return OGG
    if head.startswith(b"\x1a\x45\xdf\xa3"):
        return Framing(_matroska_element, 4 + _ebml_body(head, 4))
    if head.startswith(b"FLV\1"):
        return Framing(_flv_tag, 13)
    if head.startswith(b"RIFF") and head[8:12] == b"AVI ":
        size = int.from_bytes(head[4:8], "little")
        return Framing(_avi_extension, 8 + size) if size < PLACEHOLDER_SIZE else None
    if head.startswith(b"\x30\x26\xb2\x75"):
        return Framing(_asf_object, int.from_bytes(head[16:24], "little"))
    for magic, sizes in _AMR_FRAME_BYTES.items():
        if head.startswith(magic):
            return Framing(_amr_frames(sizes), len(magic))
    for unit_bytes in _BARE_STREAMS:
        if _is_run(unit_bytes, head):
            # Radio streams carry tags between their frames. An MP3 that states its size is none.
            may_be_radio = unit_bytes in (_mp3_frame, _adts_frame) and not declared_bytes(head)
            return Framing(unit_bytes, has_inner_tags=may_be_radio)
    return None


def begins_file(head: bytes) -> bool:
    """Whether these bytes are the start of a media file, with a header or without."""
    return bool(file_start(head)) or any(_is_run(unit, head) for unit in _BARE_STREAMS)


def next_bare_audio(data: bytes) -> int | None:
    """Where in `data` an MP3, ADTS or AC-3 stream begins."""
    for sync in _AUDIO_SYNC.finditer(data, 0, max(len(data) - HEAD_BYTES, 0)):
        head = data[sync.start() : sync.start() + HEAD_BYTES]
        if any(_is_run(unit, head) for unit in _BARE_AUDIO):
            return sync.start()
    return None


def _is_run(unit_bytes: UnitBytes, head: bytes) -> bool:
    """Whether units follow one another all through `head`.

    Samples that keep one value can spell the same header again and again, so those do not count.
    """
    at = count = 0
    last = len(head) - _LOOKAHEAD_BYTES
    while at < last and (size := unit_bytes(head, at)):
        at, count = at + size, count + 1
    is_enough = at >= max(last, 2 * _TRANSPORT_PACKET_BYTES) and count >= _BARE_STREAMS[unit_bytes]
    return is_enough and head[:-_PERIOD_BYTES] != head[_PERIOD_BYTES:]
