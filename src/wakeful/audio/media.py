"""Decoding one audio track, through damage, on a player's clock."""

from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack, closing
from itertools import chain

import av
import numpy as np
from av.stream import Discard
from numpy.typing import NDArray

from wakeful.audio.byte_source import ByteSource
from wakeful.audio.clock import JITTER, LONGEST_GAP, Clock, format_time
from wakeful.audio.container import choose_track, has_picture, open_container
from wakeful.audio.resampling import resample
from wakeful.audio.signatures import declared_bytes

# Bare streams store no times. FFmpeg counts their frames, so a lost one would shift all the rest.
_UNTIMED_FORMATS = ("mp3", "aac", "ac3", "eac3")
_TAGS = (b"ID3", b"TAG", b"APETAGEX", b"LYRICSBEGIN")
# Broadcast clocks start anywhere and jump at each splice.
_BROADCAST_FORMATS = ("mpegts", "mpeg")
_LONGEST_BROADCAST_GAP = 10.0
_LONGEST_PRIMING = 0.5
_EXACT = 0.002
_SAMPLE_RATES = range(100, 3_100_000)
_MAX_READ_ERRORS = 100  # in a row
_MAX_WARNINGS = 5


class Media:
    """A track with its first frame decoded, which proves that it holds sound."""

    def __init__(
        self,
        source: ByteSource,
        track: int | None,
        warn: Callable[[str], None],
        resources: ExitStack,
    ) -> None:
        self._source = source
        self._warn = warn
        self._faults = 0
        self._last_damage = -np.inf
        self._container = resources.enter_context(open_container(source))
        source.raise_failure()
        self._format = self._container.format.name.split(",")[0]
        self._stream = choose_track(self._container, track, source)
        for stream in self._container.streams:
            if stream.index != self._stream.index:
                stream.discard = Discard.all
        duration = (self._container.duration or 0) / av.time_base
        self.seconds = duration if duration > 0 else None
        self._clock = self._start_clock()
        self._error: av.FFmpegError | None = None  # the last one, until a good frame follows

        frames = resources.enter_context(closing(self._timed_frames()))
        first = next(frames, None)
        if first is None:
            self._refuse_unless_empty()
        self._frames = chain([first] if first else [], frames)
        self.channels = first[1].layout.nb_channels if first else 1

    def blocks(self, rate: int) -> Iterator[NDArray[np.float32]]:
        """[channels, n], with as many channels as the track has at that point."""
        try:
            yield from resample(self._frames, rate)
        except av.FFmpegError as error:
            raise self._source.error(f"its audio cannot be resampled ({error.strerror})") from error
        if self._is_cut_short():
            self._warn(f"the file is cut short; its audio ends at {format_time(self._clock.now)}")
        elif self._error:
            self.report_damage(self._clock.now)
        if self._faults > _MAX_WARNINGS:
            self._warn(f"the audio has {self._faults - _MAX_WARNINGS} more faults, not listed")

    def report_damage(self, seconds: float, what: str = "damaged audio") -> None:
        if abs(seconds - self._last_damage) > 1:
            self._report_fault(f"skipped {what} at {format_time(seconds)}")
        self._last_damage = seconds

    def _report_fault(self, message: str) -> None:
        self._faults += 1
        if self._faults <= _MAX_WARNINGS:
            self._warn(message)

    def _start_clock(self) -> Clock:
        start = origin = (self._container.start_time or 0) / av.time_base
        # These timelines begin at 0. With no picture to mark that, FFmpeg reports the
        # sound's own delay as the start of the file.
        if self._format in ("matroska", "mov"):
            is_delay = _LONGEST_PRIMING < start <= LONGEST_GAP and not has_picture(self._container)
            origin = 0.0 if is_delay else max(start, 0.0)
        end = start + self.seconds if self.seconds else None
        if self._format in _BROADCAST_FORMATS:
            return Clock(origin, None, _LONGEST_BROADCAST_GAP, self._report_fault)
        return Clock(origin, end, LONGEST_GAP, self._report_fault)

    def _packets(self) -> Iterator["av.Packet[av.AudioStream] | None"]:
        """Every packet that can be read, then None to drain the decoder."""
        errors = 0
        while errors < _MAX_READ_ERRORS:
            try:
                for packet in self._container.demux(self._stream):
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

    def _timed_frames(self) -> Generator[tuple[float | None, av.AudioFrame], None, None]:
        """Each frame, with its time if silence comes before it."""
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
                elif packet:
                    self._error = error
                continue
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
                if self._error or (silence and clock.now and (is_exact or byte_clock)):
                    self.report_damage(clock.now)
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
        size, declared = self._source.size, declared_bytes(self._source.head)
        if size is not None and declared is not None:
            return size < declared - 64  # some writers miscount their own header
        # Other durations are guesses from the bit rate, or are measured from the file as it is.
        # An MP3 has a start time only if it has the header that counts its frames, which
        # cover art can push beyond the head.
        stream = self._stream
        is_declared = self._format in ("flac", "mov") or (
            self._format == "mp3" and bool(stream.start_time)
        )
        if not (is_declared and stream.duration and stream.time_base):
            return False
        return self._clock.now < float(stream.duration * stream.time_base) - _LONGEST_PRIMING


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
