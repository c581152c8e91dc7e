"""Reads and writes audio, by default 16 kHz mono. The peers' environments import this too."""

from collections.abc import Iterator
from pathlib import Path

import av
import numpy as np
from numpy.typing import NDArray

SAMPLE_RATE = 16_000


def read_pcm16(path: Path | str, rate: int = SAMPLE_RATE) -> NDArray[np.int16]:
    resampler = av.AudioResampler(format="s16", layout="mono", rate=rate)
    with av.open(str(path)) as container:
        frames = [out for frame in container.decode(audio=0) for out in resampler.resample(frame)]
    frames += resampler.resample(None)
    return np.concatenate([frame.to_ndarray()[0] for frame in frames])


def read_samples(path: Path | str) -> NDArray[np.float32]:
    """Samples in [-1, 1)."""
    return read_pcm16(path) / np.float32(32768)


def read_windows(path: Path | str, seconds: float) -> Iterator[NDArray[np.float32]]:
    """Pieces of at most `seconds`, each cut at the quietest 0.3 s of its second half."""
    samples, longest, pause = read_samples(path), int(seconds * SAMPLE_RATE), SAMPLE_RATE * 3 // 10
    while len(samples) > longest:
        energy = np.cumsum(samples[longest // 2 : longest] ** 2, dtype=np.float64)
        cut = longest // 2 + np.argmin(energy[pause:] - energy[:-pause]) + pause // 2
        yield samples[:cut]
        samples = samples[cut:]
    yield samples


def write_flac(path: Path, pcm: NDArray[np.int16]) -> None:
    _write(path, pcm, "flac", "flac", SAMPLE_RATE, "mono")


def write_stereo_opus(path: Path, pcm: NDArray[np.int16]) -> None:
    """At 48 kHz, as a browser or a call records it."""
    _write(path, pcm, "ogg", "libopus", 48_000, "stereo")


def _write(
    path: Path, pcm: NDArray[np.int16], format: str, codec: str, rate: int, layout: str
) -> None:
    frame = av.AudioFrame.from_ndarray(pcm[np.newaxis], format="s16", layout="mono")
    frame.sample_rate = SAMPLE_RATE
    with av.open(str(path), "w", format=format) as container:
        stream = container.add_stream(codec, rate=rate, layout=layout, format="s16")
        container.mux(stream.encode(frame))
        container.mux(stream.encode(None))
