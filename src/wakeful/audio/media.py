"""Decodes one audio track, skipping damage, with the timing that a media player would give it."""

from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack, closing
from itertools import chain

import av
import numpy as np
from av.container import InputContainer
from av.stream import Discard
from numpy.typing import NDArray

from wakeful.audio.bulk import packets_of
from wakeful.audio.clock import JITTER, LONGEST_GAP, Clock, format_time
from wakeful.audio.container import choose_track, has_picture, open_container
from wakeful.audio.parts import FilePart
from wakeful.audio.resampling import resample
from wakeful.audio.signatures import HEAD_BYTES, declared_bytes
from wakeful.errors import AudioError

# Bare streams store no times. FFmpeg counts their frames, so a lost one would shift all the rest.
_UNTIMED_FORMATS = ("mp3", "aac", "ac3", "eac3")
_TAGS = (b"ID3", b"TAG", b"APETAGEX", b"LYRICSBEGIN")
# Broadcast clocks start anywhere and jump at each splice.
_BROADCAST_FORMATS = ("mpegts", "mpeg")
_LONGEST_BROADCAST_GAP = 10.0
_LONGEST_PRIMING = 0.5
_LONGEST_PACKET_BYTES = 1 << 16  # a cut leaves part of one unread
_EXACT = 0.002
_SAMPLE_RATES = range(100, 3_100_000)
_MAX_READ_ERRORS = 100  # in a row
_MAX_WARNINGS = 5

# Each frame, with its time if silence comes before it.
_TimedFrames = Generator[tuple[float | None, av.AudioFrame], None, None]


class Media:
    """A track with its first frame decoded, which proves that it holds sound."""

    def __init__(
        self,
        parts: Iterator[FilePart],
        track: int | None,
        warn: Callable[[str], None],
        resources: ExitStack,
    ) -> None:
        self._track, self._warn = track, warn
        self._faults = _Faults(warn)
        self.report_damage = self._faults.report_damage
        self._clock = Clock(0.0, None, LONGEST_GAP, self._faults.report)
        self._first_part = next(parts)
        self.name, self.may_stall = self._first_part.name, not self._first_part.seekable
        self.seconds: float | None = None
        frames = resources.enter_context(closing(self._joined_frames(parts)))
        first = next(frames, None)
        self._frames = chain([first] if first else [], frames)
        self.channels = first[1].layout.nb_channels if first else 1

    def blocks(self, rate: int) -> Iterator[NDArray[np.float32]]:
        """[channels, n], with as many channels as the track has at that point."""
        try:
            yield from resample(self._frames, rate)
        except av.FFmpegError as error:
            cause = f"its audio cannot be resampled ({error.strerror})"
            raise self._first_part.error(cause) from error
        if (unlisted := self._faults.count - _MAX_WARNINGS) > 0:
            self._warn(f"the audio has {unlisted} more faults, not listed")

    def _joined_frames(self, later_parts: Iterator[FilePart]) -> _TimedFrames:
        yield from self._frames_of(self._first_part)
        failures = 0
        for part in later_parts:
            try:
                yield from self._frames_of(part)
            except AudioError as error:
                part.raise_failure()  # the source's own failure is no fault of one part
                failures += 1
                if failures == _MAX_READ_ERRORS:
                    raise
                cause = str(error).removeprefix(str(part.error("")))
                at = format_time(self._clock.now)
                self._faults.report(f"skipped what is joined to the file at {at}: {cause}")

    def _frames_of(self, part: FilePart) -> _TimedFrames:
        with closing(part), open_container(part) as container:
            part.raise_failure()
            decoder = _PartDecoder(part, container, self._track, self._clock, self._faults)
            if part is self._first_part:
                self.seconds = decoder.seconds
            yield from decoder.frames()
            for warning in decoder.length_warnings():
                self._faults.report(warning, is_vital=part is self._first_part)


class _Faults:
    """Counts a recording's faults, and warns of the first few and of each that `is_vital`."""

    def __init__(self, warn: Callable[[str], None]) -> None:
        self.count = 0
        self._warn = warn
        self._last_damage = -np.inf

    def report(self, message: str, is_vital: bool = False) -> None:
        self.count += not is_vital
        if is_vital or self.count <= _MAX_WARNINGS:
            self._warn(message)

    def report_damage(self, seconds: float, what: str = "damaged audio") -> None:
        if abs(seconds - self._last_damage) > 1:
            self.report(f"skipped {what} at {format_time(seconds)}")
        self._last_damage = seconds


class _PartDecoder:
    def __init__(
        self,
        source: FilePart,
        container: InputContainer,
        track: int | None,
        clock: Clock,
        faults: _Faults,
    ) -> None:
        self._source, self._container, self._clock, self._faults = source, container, clock, faults
        self._format = container.format.name.split(",")[0]
        self._stream = choose_track(container, track, source)
        for stream in container.streams:
            if stream.index != self._stream.index:
                stream.discard = Discard.all
        source.has_other_streams = len(container.streams.audio) > 1 or has_picture(container)
        duration = (container.duration or 0) / av.time_base
        self.seconds = duration if duration > 0 else None
        self._began = clock.now
        self._sound_bytes = 0
        self._join_clock()
        self._error: av.FFmpegError | None = None  # the last one, until a good frame follows

    def frames(self) -> _TimedFrames:
        yield from self._timed_frames()
        if self._clock.now == self._began:
            self._refuse_unless_empty()
        elif self._error and not (self._is_cut_short() or self._source.unread_bytes):
            self._faults.report_damage(self._clock.now)

    def length_warnings(self) -> Iterator[str]:
        """Warnings that the file is shorter or longer than it declares. Call it after `frames`."""
        end, is_cut_short = format_time(self._clock.now), self._is_cut_short()
        unread = self._source.unread_bytes
        if is_cut_short:
            yield f"the file is cut short; its audio ends at {end}"
        elif self._is_understated():
            cause = "the file's header understates its length, or other data is joined to it"
            yield f"{cause}; what follows was read as more of its audio, to {end}"
        if unread > (_LONGEST_PACKET_BYTES if is_cut_short else 0):
            yield f"skipped {unread:,} bytes at {end}, which are damaged or in no known format"

    def _join_clock(self) -> None:
        start = origin = (self._container.start_time or 0) / av.time_base
        # These timelines begin at 0. With no picture to mark that, FFmpeg reports the
        # sound's own delay as the start of the file.
        if self._format in ("matroska", "mov") and not self._began:
            is_delay = _LONGEST_PRIMING < start <= LONGEST_GAP and not has_picture(self._container)
            origin = 0.0 if is_delay else max(start, 0.0)
        if self._format in _BROADCAST_FORMATS:
            self._clock.join(origin, None, _LONGEST_BROADCAST_GAP)
        else:
            self._clock.join(origin, start + self.seconds if self.seconds else None, LONGEST_GAP)

    def _packets(self) -> Iterator["av.Packet[av.AudioStream] | None"]:
        """Every packet that can be read, then None to drain the decoder."""
        errors = 0
        while errors < _MAX_READ_ERRORS:
            try:
                for packet in packets_of(self._container, self._stream, self._source):
                    if packet.size:
                        errors = 0
                        yield packet
                break
            except IndexError:  # PyAV's, at the end of a file in which a new stream appeared
                break
            except av.FFmpegError as error:
                self._error = error
                errors += 1
        self._source.raise_failure()
        yield None

    def _timed_frames(self) -> _TimedFrames:
        clock, decode = self._clock, self._stream.codec_context.decode
        tick = float(self._stream.time_base or 0)
        byte_clock = _ByteClock() if self._format in _UNTIMED_FORMATS else None
        # FLAC numbers its samples, so any gap is a frame that was dropped as damaged.
        is_exact = self._format == "flac"
        for packet in self._packets():
            try:
                frames = decode(packet)
            except av.FFmpegError as error:
                if byte_clock and packet and bytes(packet).startswith(_TAGS):
                    byte_clock.pass_over(packet)
                elif packet and (not byte_clock or any(bytes(packet))):
                    self._error = error  # zeros are padding, unless more frames show a gap
                continue
            if frames and packet:
                self._sound_bytes += packet.size
                if (position := packet.pos) is not None:
                    self._source.last_packet = position, packet.size
            for frame in frames:
                if (rate := frame.sample_rate) not in _SAMPLE_RATES:
                    raise self._source.error(f"its sample rate, {rate} Hz, is not believable")
                seconds = frame.samples / rate
                if byte_clock:
                    silence = byte_clock.seconds_lost_before(packet, seconds)
                elif (pts := frame.pts) is not None:
                    tolerance = _EXACT if is_exact or self._error else JITTER
                    silence = clock.silence_before(pts * tick, tolerance)
                else:
                    silence = 0.0
                has_begun = clock.now > self._began
                if self._error or (silence and has_begun and (is_exact or byte_clock)):
                    self._faults.report_damage(clock.now)
                    self._error = None
                start = clock.now + silence
                clock.now = start + seconds
                yield (start if silence else None), frame

    def _refuse_unless_empty(self) -> None:
        """A whole WAV or AIFF file may hold no samples; any other silence has a cause."""
        if self._error:
            raise self._source.error(f"its audio cannot be decoded ({self._error.strerror})")
        if self._format == "mov":
            raise self._source.error(
                "its audio is missing: cut off, or kept in another file, which is never opened"
            )
        if self._is_cut_short():
            raise self._source.error("it ends before any sound begins")
        if self._format not in ("wav", "aiff"):
            raise self._source.error("it holds no audio that can be decoded")

    def _is_cut_short(self) -> bool:
        size, declared = self._source.finish(), declared_bytes(self._source.head)
        if declared is not None:
            # Some writers miscount their own header, and an MP3's may count its ID3v1 tag.
            return size < declared - 64 - (128 if self._format == "mp3" else 0)
        return self._source.ends_inside_ogg_page or self._excess_seconds() < -_LONGEST_PRIMING

    def _is_understated(self) -> bool:
        if self._format == "flac":
            return self._excess_seconds() > _LONGEST_PRIMING
        if self._format in ("mp3", "matroska", "avi"):
            return self._sound_bytes > (declared_bytes(self._source.head) or np.inf) + HEAD_BYTES
        return self._source.understates_length

    def _excess_seconds(self) -> float:
        """How much more has been decoded than the header declares, or 0 if it declares nothing."""
        # Other durations are guesses from the bit rate, or are measured from the file as it is.
        # An MP3 has a start time only if it has the header that counts its frames, which
        # cover art can push beyond the head.
        stream = self._stream
        is_declared = self._format in ("flac", "mov") or (
            self._format == "mp3" and bool(stream.start_time)
        )
        if not (is_declared and stream.duration and stream.time_base):
            return 0.0
        return self._clock.now - self._began - float(stream.duration * stream.time_base)


class _ByteClock:
    """Turns the bytes that gave no sound into time, at the stream's mean bit rate so far."""

    def __init__(self) -> None:
        self._good_bytes = 0
        self._good_seconds = 0.0
        self._next_byte = 0

    def pass_over(self, packet: "av.Packet[av.AudioStream]") -> None:
        self._next_byte = (packet.pos or 0) + packet.size

    def seconds_lost_before(
        self, packet: "av.Packet[av.AudioStream] | None", frame_seconds: float
    ) -> float:
        lost = 0.0
        if packet is not None and (position := packet.pos) is not None:
            if position > self._next_byte and self._good_bytes:
                lost = (position - self._next_byte) * self._good_seconds / self._good_bytes
            self._next_byte = position + packet.size
            self._good_bytes += packet.size
        self._good_seconds += frame_seconds
        return lost if lost > frame_seconds * 0.75 else 0.0
