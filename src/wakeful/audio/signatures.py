"""What a media file's first bytes tell, where FFmpeg does not."""

import re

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
_PLACEHOLDER_SIZE = 0x7F00_0000


def is_playlist(head: bytes) -> bool:
    """For the wording of an error only: FFmpeg's allow-lists are what keeps playlists out."""
    return _PLAYLIST.match(head) is not None


def is_mp4(head: bytes) -> bool:
    return head[4:8] in (b"ftyp", b"moov", b"mdat", b"wide", b"free", b"skip")


def needs_seeking(head: bytes) -> bool:
    """MP4, unless in fragments, and CAF may keep their index after the sound."""
    return (is_mp4(head) and b"mvex" not in head) or head.startswith(b"caff")


def declared_bytes(head: bytes) -> int | None:
    """The size that a WAV, AVI, AIFF, Matroska or MP3 file claims to have."""
    if head[:4] in (b"RIFF", b"RIFX", b"FORM"):
        size = int.from_bytes(head[4:8], "little" if head[:4] == b"RIFF" else "big")
        return size + 8 if size < _PLACEHOLDER_SIZE else None
    if head.startswith(_MATROSKA) and 0 < (found := head.find(_MATROSKA_SEGMENT)) < len(head) - 12:
        # The size's leading zero bits give its width, and all ones mean that it is unknown.
        start = found + len(_MATROSKA_SEGMENT)
        width = 9 - head[start].bit_length()
        unknown = (1 << 7 * width) - 1
        size = int.from_bytes(head[start : start + width], "big") & unknown
        return None if size == unknown else start + width + size
    if head.startswith((b"ID3", b"\xff")) and (header := _MP3_COUNTS.search(head)):
        return int.from_bytes(header[1], "big")
    return None
