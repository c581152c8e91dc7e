"""Signatures, tags and declared sizes in a media file's first bytes, which FFmpeg hides."""

import re
from typing import NamedTuple

HEAD_BYTES = 4096

_PLAYLIST = re.compile(
    rb"(\xef\xbb\xbf)?\s*(#EXTM3U|ffconcat |\[playlist\]|v=0\s|# VobSub|<(MPD|asx|smil)\b"
    rb"|<\?xml.*<(MPD|playlist|smil|CompositionPlaylist)\b)",
    re.IGNORECASE | re.DOTALL,
)
_MATROSKA, _MATROSKA_SEGMENT = b"\x1a\x45\xdf\xa3", b"\x18\x53\x80\x67"
# A silent first frame whose flags say that a count of frames follows, and then one of bytes.
_MP3_COUNTS = re.compile(rb"\0{7}(?:Xing|Info)\0{3}[\x03\x07\x0b\x0f].{4}(.{4})", re.DOTALL)
# A program that writes to a pipe cannot know the size, and puts a number near 2**31 or 2**32.
PLACEHOLDER_SIZE = 0x7F00_0000


class Signature(NamedTuple):
    """Magic bytes, too specific to occur in audio. A literal comes first, for a fast search."""

    pattern: re.Pattern[bytes]
    offset: int = 0  # of the pattern, from the start of the file or chunk

    def find(self, data: bytes, start: int = 0) -> int | None:
        found = self.pattern.search(data, start + self.offset)
        return found.start() - self.offset if found else None


def _signature(pattern: bytes, offset: int = 0) -> Signature:
    return Signature(re.compile(pattern, re.DOTALL), offset)


SIGNATURE_BYTES = 32  # none is longer
_OGG_START = _signature(rb"OggS\0\x02\0{8}")
_BYTES_WITH_BIT_3 = re.escape(bytes(byte for byte in range(256) if byte & 8))
_FILE_STARTS = (
    _signature(rb"RIFF.{4}(WAVE|AVI )"),
    _signature(rb"RIFX.{4}WAVE"),
    _signature(rb"RF64.{4}WAVE"),
    _signature(rb"BW64.{4}WAVE"),
    _signature(rb"riff\x2e\x91\xcf\x11\xa5\xd6"),  # Wave64
    _signature(rb"FORM.{4}AIF[FC]"),
    _signature(rb"caff\0\x01\0\0desc"),
    _signature(rb"\.snd\0\0.{6}\0\0\0[\x01-\x1b]"),
    _OGG_START,
    _signature(rb"fLaC[\0\x80]\0\0\x22"),
    _signature(_MATROSKA + rb".{1,8}\x42\x86\x81"),
    _signature(rb"ftyp(?<=\0\0\0.ftyp)[ -~]{4}", offset=4),
    _signature(rb"FLV\x01.\0\0\0\x09"),
    _signature(rb"\x30\x26\xb2\x75\x8e\x66\xcf\x11\xa6\xd9"),  # ASF
    _signature(rb"#!AMR(-WB)?\n"),
    # WavPack's block that has the first samples of the first channel.
    _signature(rb"wvpk.{4}[\x02-\x10]\x04\0.{5}\0{4}(?!\0{4}).{5}[%b]" % _BYTES_WITH_BIT_3),
    _signature(rb"MAC .[\x0e\x0f].{2}\x34\0\0\0"),  # Monkey's Audio
    _signature(rb"TTA1[\x01\x02]\0.\0[\x08\x10\x18]\0"),
    _signature(rb"nut/multimedia container\0"),
    _signature(rb"\.RMF\0\0\0\x12\0"),
)
_ID3 = _signature(rb"ID3[\x02-\x04]\0[\0\x40\x80][\0-\x07][\0-\x7f]{3}[A-Z]{3}")
# The chunks that editors and taggers put after the sound of a WAV or AIFF file.
TRAILERS = (
    _signature(rb"LIST.{4}(INFO|adtl)"),
    _signature(rb"id3 .{4}ID3"),
    _signature(rb"ID3 .{4}ID3"),
    _ID3,
)


def file_start(head: bytes) -> Signature | None:
    """The signature that begins this file, and would begin another of its format joined to it."""
    return next((each for each in _FILE_STARTS if each.pattern.match(head, each.offset)), None)


def next_file(data: bytes) -> int | None:
    """Where in `data` a file with a header begins. It is too slow to run over all of a source."""
    found = (signature.find(data) for signature in _FILE_STARTS)
    return min((at for at in found if at is not None), default=None)


def own_bytes(head: bytes) -> int:
    """How many bytes are surely this file's own, even if they hold another's signature."""
    if file_start(head) is _OGG_START:  # each of its streams has such a page, before any other
        later_page = re.search(rb"OggS\0[^\x02]", head)
        return later_page.start() if later_page else len(head)
    if head.startswith(_MATROSKA):  # it may have files attached
        return max(declared_bytes(head) or 0, SIGNATURE_BYTES)
    return SIGNATURE_BYTES


def tag_bytes(data: bytes) -> int | None:
    """The length of the ID3 or APE tag with which `data` begins."""
    if re.match(rb"ID3[\x02-\x04]\0.[\0-\x7f]{4}", data, re.DOTALL):
        has_footer = bool(data[5] & 0x10)
        size = sum(byte << 7 * place for place, byte in enumerate(reversed(data[6:10])))
        return 10 + size + 10 * has_footer
    if data.startswith(b"APETAGEX"):
        return 32 + int.from_bytes(data[12:16], "little")
    if data.startswith(b"TAG+") and data.startswith(b"TAG", 227):  # ID3v1's extension
        return 227
    return 128 if data.startswith(b"TAG") else None


def may_be_tag_with_footer(head: bytes) -> bool:
    """Whether it begins as Lyrics3 does, or as an item of an APE tag that has no header."""
    return re.match(rb"LYRICSBEGIN|...\0[\0-\7]\0\0\0[ -~]{2,255}\0", head, re.DOTALL) is not None


def tag_bytes_by_footer(data: bytes) -> int:
    """The length of such a tag, with which `data` begins, or 0."""
    if data.startswith(b"LYRICSBEGIN"):
        footer = re.search(rb"LYRICS(END|200)", data)
        return footer.end() if footer else 0
    at = data.find(b"APETAGEX")
    size = int.from_bytes(data[at + 12 : at + 16], "little")
    return size if at > 0 and size == at + 32 else 0


def is_playlist(head: bytes) -> bool:
    """For the wording of an error only: FFmpeg's allow-lists are what keeps playlists out."""
    return _PLAYLIST.match(head) is not None


def is_mp4(head: bytes) -> bool:
    return head[4:8] in (b"ftyp", b"moov", b"mdat", b"wide", b"free", b"skip")


def is_mono_wav(head: bytes) -> bool:
    return head[:4] == b"RIFF" and head[8:16] == b"WAVEfmt " and head[22:24] == b"\1\0"


def needs_seeking(head: bytes) -> bool:
    """MP4, unless in fragments, and CAF may keep their index after the sound."""
    return (is_mp4(head) and b"mvex" not in head) or head.startswith(b"caff")


def ebml_size(data: bytes, at: int) -> tuple[int, int | None]:
    """The width of the Matroska size field at `at`, and its value, or None for "unknown"."""
    width = 9 - data[at].bit_length()  # by its leading zero bits
    unknown = (1 << 7 * width) - 1
    size = int.from_bytes(data[at : at + width]) & unknown
    return width, None if size == unknown else size


def declared_bytes(head: bytes) -> int | None:
    """The size that a WAV, AVI, AIFF, Matroska or MP3 file claims to have."""
    if head[:4] in (b"RIFF", b"RIFX", b"FORM"):
        size = int.from_bytes(head[4:8], "little" if head[:4] == b"RIFF" else "big")
        return size + 8 if size < PLACEHOLDER_SIZE else None
    if head.startswith(_MATROSKA) and 0 < (found := head.find(_MATROSKA_SEGMENT)) < len(head) - 12:
        start = found + len(_MATROSKA_SEGMENT)
        width, length = ebml_size(head, start)
        return None if length is None else start + width + length
    if head.startswith((b"ID3", b"\xff")) and (header := _MP3_COUNTS.search(head)):
        return int.from_bytes(header[1], "big")
    return None
