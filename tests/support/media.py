"""Test recordings, made with PyAV. Samples are float32, [n] or [channels, n]."""

import json
import os
import re
import threading
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path

import av
import numpy as np

RATE = 16_000
CLIPS = Path(__file__).parents[1] / "clips"
TEXTS = json.loads((CLIPS / "clips.json").read_text())

_LAYOUTS = {1: "mono", 2: "stereo", 6: "5.1", 8: "7.1"}
_CODECS = {
    ".aac": "aac",
    ".aiff": "pcm_s16be",
    ".au": "pcm_s16be",
    ".avi": "pcm_s16le",
    ".caf": "pcm_s16le",
    ".flac": "flac",
    ".m4a": "aac",
    ".mkv": "flac",
    ".mov": "pcm_s16le",
    ".mp3": "libmp3lame",
    ".mp4": "aac",
    ".ogg": "libopus",
    ".ts": "mp2",
    ".w64": "pcm_s16le",
    ".wav": "pcm_s16le",
    ".webm": "libopus",
}


def clip_path(stem):
    folder = CLIPS.parent.parent / "samples" if stem == "sample" else CLIPS
    return folder / f"{stem}.flac"


def load_clip(stem):
    """A clip's samples, read without the code under test."""
    with av.open(str(clip_path(stem))) as container:
        pcm = np.concatenate([frame.to_ndarray()[0] for frame in container.decode(audio=0)])
    return pcm.astype(np.float32) / 32768


def silence(seconds, rate=RATE):
    return np.zeros(round(seconds * rate), np.float32)


def tone(seconds, hertz=440, rate=RATE):
    time = np.arange(round(seconds * rate)) / rate
    return (0.25 * np.sin(2 * np.pi * hertz * time)).astype(np.float32)


@dataclass
class Track:
    """`pieces` is a list of (start in seconds, samples); what lies between has no packets."""

    pieces: list
    codec: str | None = None  # by default, the usual one for the file's extension
    rate: int = RATE
    language: str | None = None
    default: bool = False


def write_audio(path, samples, *, rate=RATE, codec=None, delay=0.0, **container):
    """One track, which starts `delay` seconds into the file. Returns the path."""
    return write_tracks(path, [Track([(delay, samples)], codec, rate)], **container)


def write_tracks(path, tracks, *, video=None, cover_art=False, title=None, options=None):
    """`video` is the (start, end) of a black picture; `options` go to the muxer."""
    path = Path(path)
    with path.open("w+b") as file, av.open(file, "w", container_options=options) as container:
        if title:
            container.metadata["title"] = title
        # Every stream must exist before the first packet is written.
        sources = [_audio_packets(container, track, path.suffix) for track in tracks]
        if video:
            sources.append(_video_packets(container, *video))
        if cover_art:
            sources.append(_cover_packets(container))
        container.start_encoding()
        packets = [packet for source in sources for packet in source]
        container.mux(
            sorted(packets, key=lambda p: np.inf if p.pts is None else p.pts * p.time_base)
        )
    if path.suffix == ".mp3":
        _state_encoder_delay(path)
    return path


def _state_encoder_delay(path):
    """LAME delays the sound by 576 samples. FFmpeg 8's header says so, and FFmpeg 9's says 47."""
    data = bytearray(path.read_bytes())
    at = re.search(b"Info|Xing", data).start() + 141  # 12 bits of delay, then 12 of padding
    data[at : at + 2] = (576 << 4 | data[at + 1] & 15).to_bytes(2)
    path.write_bytes(data)


def pad_frames_to_one_size(path):
    """Of a bare AAC stream, whatever sizes the encoder chose. Returns the size."""
    with av.open(str(path)) as container:
        frames = [bytes(packet) for packet in container.demux() if packet.size]
    size = max(map(len, frames))
    with path.open("wb") as file:
        for frame in frames:
            header = int.from_bytes(frame[:7]) & ~(0x1FFF << 13) | size << 13  # its length field
            file.write(header.to_bytes(7) + frame[7:].ljust(size - 7, b"\0"))
    return size


def overwrite_middle(path, count=600, seed=0):
    """Write random bytes over the middle of a file."""
    data = bytearray(path.read_bytes())
    start = (len(data) - count) // 2
    data[start : start + count] = np.random.default_rng(seed).bytes(count)
    path.write_bytes(data)
    return path


def truncate(path, share=0.5):
    os.truncate(path, int(path.stat().st_size * share))
    return path


@contextmanager
def pipe_of(chunks):
    """The reading end of a real pipe, fed with bytes or with an iterable of them."""
    reading, writing = os.pipe()

    def feed():
        with suppress(BrokenPipeError), os.fdopen(writing, "wb") as file:
            file.writelines([chunks] if isinstance(chunks, bytes) else chunks)

    feeder = threading.Thread(target=feed)
    feeder.start()
    try:
        with os.fdopen(reading, "rb") as file:
            yield file
    finally:
        feeder.join()


def _audio_packets(container, track, suffix):
    layout = _LAYOUTS[len(np.atleast_2d(track.pieces[0][1]))]
    stream = container.add_stream(track.codec or _CODECS[suffix], rate=track.rate, layout=layout)
    if track.language:
        stream.metadata["language"] = track.language
    if track.default:
        stream.disposition = av.stream.Disposition.default

    def packets():
        size = stream.codec_context.frame_size or 1024
        for number, (start, samples) in enumerate(track.pieces, 1):
            samples = np.atleast_2d(samples).astype(np.float32)
            if number < len(track.pieces):  # whole packets, so that none straddles the gap
                samples = np.pad(samples, [(0, 0), (0, -samples.shape[1] % size)])
            for offset in range(0, samples.shape[1], size):
                interleaved = samples[:, offset : offset + size].T.reshape(1, -1).copy()
                frame = av.AudioFrame.from_ndarray(interleaved, format="flt", layout=layout)
                frame.sample_rate, frame.time_base = track.rate, Fraction(1, track.rate)
                frame.pts = round(start * track.rate) + offset
                yield from stream.encode(frame)
        yield from stream.encode(None)

    return packets()


def _video_packets(container, start, end, rate=5):
    stream = container.add_stream("mpeg4", rate=rate, width=32, height=32)
    return _black_frames(stream, range(round(start * rate), round(end * rate)))


def _cover_packets(container):
    stream = container.add_stream("png", width=32, height=32, pix_fmt="rgb24")
    stream.disposition = av.stream.Disposition.attached_pic
    return _black_frames(stream, [0])


def _black_frames(stream, numbers):
    for number in numbers:
        frame = av.VideoFrame.from_ndarray(np.zeros((32, 32, 3), np.uint8), format="rgb24")
        frame.pts = number
        yield from stream.encode(frame)
    yield from stream.encode(None)
