"""Cuts a source into the files that were joined to make it. Most sources have one such part.

A demuxer stops at the end of the first file, or reads the second with the first one's settings.
So each part gets a demuxer of its own, which sees only that part's bytes. What follows a file and
is no tag, no padding and no other file is counted, so that it can be reported.
"""

import os
from collections.abc import Callable, Generator, Iterator

from wakeful.audio.byte_source import ByteSource
from wakeful.audio.chunks import SoundChunk, find_sound
from wakeful.audio.extent import Extent, filler_bytes
from wakeful.audio.framing import begins_file, next_bare_audio
from wakeful.audio.signatures import (
    HEAD_BYTES,
    PLACEHOLDER_SIZE,
    SIGNATURE_BYTES,
    TRAILERS,
    file_start,
    is_mp4,
    needs_seeking,
    next_file,
    own_bytes,
)

_SKIP_BYTES = 1 << 16
_TAIL_BYTES = 1 << 20  # after the last packet, that are searched for a file of another format
_STRAY_BYTES = 64  # by which some writers miscount
# Where the units cannot be followed, this much after the last packet may be the file's own index,
# or the rest of that packet's page.
_OWN_TAIL_BYTES = 1 << 17


def split(source: ByteSource) -> Iterator["FilePart"]:
    """Each part in turn. One must be done with before the next is asked for."""
    source.refuse_if_empty()
    origin = 0
    while head := source.read_at(origin, HEAD_BYTES):
        if needs_seeking(head) and not source.seekable:
            source.spool()
        yield (part := FilePart(source, origin, head))
        origin += part.finish()
        source.release(origin)
        while size := filler_bytes(source, origin):
            origin += size
            source.release(origin)


class FilePart:
    """One of the joined files, as a file object for FFmpeg whose callbacks never raise.

    PyAV prints and drops some exceptions raised there, Ctrl-C among them. So a failed read
    looks like the end of the file, and `raise_failure` raises the cause once FFmpeg has returned.
    """

    def __init__(self, source: ByteSource, origin: int, head: bytes) -> None:
        self.name, self.seekable, self.error = source.name, source.seekable, source.error
        self.head, self.is_first = head, origin == 0
        self._source = source
        self._failure: BaseException | None = None
        # Positions count from the start of the whole source.
        self._origin = self._position = origin
        self._end: int | None = None  # until it is found
        self._size: int | None = None
        # The part ends at the first of these signatures from `_search_from` on.
        self._signatures = [signature] if (signature := file_start(head)) else []
        self._search_from = origin + own_bytes(head)
        self._sound: SoundChunk | None = None  # set if FFmpeg is not told the sound's length
        self._is_end_checked = False
        self.measured_sound = range(0)  # its place in the part, if a file's header gives it rightly
        # The position, in the part, and the size of the last packet to give sound.
        self.last_packet: tuple[int, int] | None = None
        self.has_other_streams = False  # whose packets may follow `last_packet`
        self.unread_bytes = 0  # at its end; known after `finish`
        self._is_measured = False  # whether its chunks or boxes have given its end
        self._extent: Extent | None = None
        if sound := find_sound(source, origin, head):
            self._follow(sound)
        else:
            self._extent = Extent(source, origin)
            if self.seekable and is_mp4(head):
                self._advance(self._extent, (source.size or 0) + 1)
                self._measured(self._end)
        # A plain function can be interrupted on entry, before its `try`; a generator resumes
        # inside it.
        reader = self._reader()
        next(reader)
        self.read, self.close = reader.send, reader.close

    @property
    def understates_length(self) -> bool:
        """Whether sound was read past the end that the header gives. Known after `finish`."""
        if not (sound := self._sound) or self._end is None:
            return False
        # A program that writes to a pipe cannot know the length, and some put 0.
        length = sound.declared_end - sound.start
        is_stated = length < PLACEHOLDER_SIZE and (length > 0 or self.seekable)
        return is_stated and self._end > sound.declared_end + SIGNATURE_BYTES

    @property
    def ends_inside_ogg_page(self) -> bool:
        return bool(self._extent and self._extent.cuts_ogg_page(self._origin + self.finish()))

    def raise_failure(self) -> None:
        if self._failure is not None:
            raise self._failure

    def seek(self, offset: int, whence: int) -> int:
        """The new position, or -1 where a damaged index points outside the file."""
        end = self._end or self._source.size or 0
        bases = {os.SEEK_SET: self._origin, os.SEEK_CUR: self._position, os.SEEK_END: end}
        position = bases[whence] + offset
        if not self._origin <= position < 1 << 63:
            return -1
        self._position = position
        return self.tell()

    def tell(self) -> int:
        return self._position - self._origin

    def peek(self, position: int, size: int) -> bytes:
        """Read without moving the demuxer's place."""
        return self._source.read_at(self._origin + position, size)

    def finish(self) -> int:
        """Pass over what the demuxer left, and return the part's size."""
        if self._size is None:
            self.raise_failure()
            self.close()
            while not self._is_measured and self._read(_SKIP_BYTES):
                pass
            if self._extent:
                self._advance(self._extent, self._end_so_far)
                if self._extent.is_lost and self.last_packet:
                    self._account_for_tail(self._extent, *self.last_packet)
            end = self._end_so_far
            if self._sound:
                end = self._sound.after_trailers(self._source, end)
            self._size = min(end, self._source.size or end) - self._origin
        return self._size

    @property
    def _end_so_far(self) -> int:
        return self._end or self._source.size or self._position

    def _follow(self, sound: SoundChunk) -> None:
        source, length = self._source, sound.declared_end - sound.start
        is_within = self.seekable and sound.declared_end <= (source.size or 0)
        is_stated = length > 0 and (length < PLACEHOLDER_SIZE or is_within)
        if is_stated and self.seekable and not sound.goes_on(source):
            self._measured(sound.after_trailers(source, sound.declared_end))
            end = min(sound.declared_end, source.size or 0)
            self.measured_sound = range(sound.start - self._origin, end - self._origin)
            return
        # A pipe shows whether its header is right only when it gets there.
        self._sound = sound
        self._signatures += TRAILERS
        self._search_from = sound.declared_end if is_stated else sound.start

    def _measured(self, end: int | None) -> None:
        self._end, self._signatures, self._is_measured = end, [], True

    def _advance(self, extent: Extent, until: int) -> None:
        extent.advance(min(until, self._end or until))
        if extent.is_at_end:
            self._end_at(min(extent.position, self._source.size or extent.position))

    def _account_for_tail(self, extent: Extent, packet_position: int, packet_size: int) -> None:
        """Look for a file in what follows the last packet, and count the bytes that none claims."""
        source, packet = self._source, self._origin + packet_position
        # Unless the demuxer got further, the file's own bytes end where its units do.
        is_end_known = extent.has_framing and packet < extent.position
        own_end = extent.position if is_end_known else packet + packet_size
        if is_end_known or not self._is_measured:
            self._search_tail(packet, next_file)
            if not self.has_other_streams:  # whose frames would pass for a joined file
                self._search_tail(packet + packet_size, next_bare_audio)
        while own_end < self._end_so_far and source.holds(own_end):
            if begins_file(source.read_at(own_end, HEAD_BYTES)) and not self.has_other_streams:
                self._end_at(own_end)
            if not (size := filler_bytes(source, own_end)):
                break
            own_end += size
        unread = self._end_so_far - own_end
        if is_end_known:
            self.unread_bytes = unread if unread > _STRAY_BYTES else 0
        elif unread > _OWN_TAIL_BYTES and not self.has_other_streams:
            self.unread_bytes = unread

    def _search_tail(self, start: int, find_file: Callable[[bytes], int | None]) -> None:
        start = max(start, self._search_from)
        size = min(_TAIL_BYTES, self._end_so_far - start)
        tail = self._source.read_at(start, size) if size > 0 and self._source.holds(start) else b""
        if (found := find_file(tail)) is not None:
            self._end_at(start + found)

    def _read(self, size: int) -> bytes:
        source, position, sound = self._source, self._position, self._sound
        source.release(position if sound else position - _TAIL_BYTES)
        if sound and not self._is_end_checked:
            if position < sound.declared_end:
                size = min(size, sound.declared_end - position)
            else:
                self._is_end_checked = True
                if not sound.goes_on(source):
                    self._end_at(sound.declared_end)
        if self._end is not None and position >= self._end:
            return b""
        # Reading a little further finds a signature that lies across two reads.
        ahead = SIGNATURE_BYTES if self._signatures and position + size > self._search_from else 0
        data = source.read_at(position, size + ahead, at_least=1 + ahead)
        for signature in self._signatures if ahead else ():
            if (found := signature.find(data, max(self._search_from - position, 0))) is not None:
                self._end_at(position + found)
        if not data:
            self._end_at(min(position, source.size or position))
        length = min(size, len(data) - ahead if len(data) > ahead else len(data))
        if self._extent and position <= self._extent.position:  # not for a look at the file's end
            self._advance(self._extent, position + length)
        data = data[: length if self._end is None else min(length, max(self._end - position, 0))]
        self._position += len(data)
        if sound and position < sound.start:
            return _overwritten(data, sound.size_position - position, sound.unknown_size)
        return data

    def _end_at(self, position: int) -> None:
        self._end = min(position, self._end or position)

    def _reader(self) -> Generator[bytes, int, None]:
        """Is sent a size and yields at most that many bytes."""
        try:
            size = yield b""
            while True:
                size = yield self._read(size)
        except GeneratorExit:
            raise
        except BaseException as error:
            self._failure = error
        while True:
            yield b""


def _overwritten(data: bytes, at: int, patch: bytes) -> bytes:
    """`data` with `patch` at `at`, which may lie partly or wholly outside it."""
    first, last = max(at, 0), min(at + len(patch), len(data))
    return data[:first] + patch[first - at : last - at] + data[last:] if first < last else data
