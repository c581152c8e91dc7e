"""Finds where a file ends, by following its units and the tags and padding between them."""

from wakeful.audio.byte_source import ByteSource
from wakeful.audio.flac_framing import flac_framing
from wakeful.audio.framing import OGG, Framing, begins_file, framing_of
from wakeful.audio.signatures import (
    HEAD_BYTES,
    may_be_tag_with_footer,
    tag_bytes,
    tag_bytes_by_footer,
)

_READ_BYTES = 1 << 15
_TAG_SEARCH_BYTES = 1 << 20  # for a tag whose length is given only at its end
_MIN_PADDING_BYTES = 16


class Extent:
    """How far the file at `origin` is known to reach, counted from the source's start.

    It stops at the end of the source, at the start of another file, or at bytes that it does not
    know. Those may be damage, past which only the demuxer finds its way.
    """

    def __init__(self, source: ByteSource, origin: int) -> None:
        self._source = source
        self._framing: Framing | None = None  # until any leading tags have been passed
        self.position = self._file_start = origin
        self.is_at_end = self.is_lost = False

    @property
    def is_stopped(self) -> bool:
        return self.is_at_end or self.is_lost

    @property
    def has_framing(self) -> bool:
        return self._framing is not None

    def cuts_ogg_page(self, end: int) -> bool:
        """A missing end-of-stream flag would be no proof of a cut: some recorders never set it."""
        return self._framing is OGG and self.position > end

    def advance(self, until: int) -> None:
        """Pass the units that begin before `until`. A pipe is waited for only a little further."""
        while self.position < until and not self.is_stopped:
            if not (self._framing and self._pass_units(self._framing, until)):
                self._pass_other()

    def _pass_units(self, framing: Framing, until: int) -> bool:
        unit_bytes = framing.unit_bytes
        size = min(until - self.position, _READ_BYTES)
        data = self._source.read_at(self.position, size + framing.lookahead)
        at, size = 0, min(size, len(data))
        while at < size and (length := unit_bytes(data, at)):
            at += length
        self.position += at
        return at > 0

    def _pass_other(self) -> None:
        head = self._source.read_at(self.position, HEAD_BYTES)
        if not head or (self._framing and self._ends_file(self._framing, head)):
            self.is_at_end = True
        elif not self._framing and (framing := _framing_of(head)):
            self._framing, self._file_start = framing, self.position
            self.position += framing.first_unit
        elif size := filler_bytes(self._source, self.position):
            self.position += size
        else:
            self.is_lost = True

    def _ends_file(self, framing: Framing, head: bytes) -> bool:
        """A tag is kept from the demuxer, which might take it for damage."""
        if self.position == self._file_start or (framing.has_inner_tags and head[:3] == b"ID3"):
            return False
        return begins_file(head) or bool(_tag_bytes(self._source, self.position, head))


def filler_bytes(source: ByteSource, position: int) -> int:
    """The length of the tag, or of some of the padding, that is at `position`; else 0."""
    head = source.read_at(position, HEAD_BYTES)
    if size := _tag_bytes(source, position, head):
        return size
    padding = len(head) - len(head.lstrip(head[:1]))
    if padding >= _MIN_PADDING_BYTES or (head.startswith(b"\0") and not begins_file(head)):
        # A file that follows may begin with the same byte, as MP3 and MP4 do.
        if padding == HEAD_BYTES:
            return padding - _MIN_PADDING_BYTES
        starts = range(max(padding - 3, 1), padding)
        found = (at for at in starts if begins_file(source.read_at(position + at, HEAD_BYTES)))
        return next(found, padding)
    return 0


def _tag_bytes(source: ByteSource, position: int, head: bytes) -> int:
    if not may_be_tag_with_footer(head):
        return tag_bytes(head) or 0
    size = tag_bytes_by_footer(head)
    return size or tag_bytes_by_footer(source.read_at(position, _TAG_SEARCH_BYTES))


def _framing_of(head: bytes) -> Framing | None:
    return flac_framing(head) if head.startswith(b"fLaC") else framing_of(head)
