"""Any source of sound, as blocks of 16 kHz float32 samples."""

import os
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any, BinaryIO, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from wakeful.audio.byte_source import ByteSource
from wakeful.audio.channels import Downmix, Split
from wakeful.audio.parts import Part, split
from wakeful.errors import AudioError

SAMPLE_RATE = 16_000
MIN_RATE, MAX_RATE = 8000, 192_000  # of raw samples
_ARRAY_BLOCK_SECONDS = 8
# Full scale is 1. Nothing this large is sound, and its square would swamp a spectrum.
_LARGEST_SAMPLE = 1e6


@dataclass(frozen=True, eq=False)
class SamplesAtRate:
    samples: NDArray[Any]
    rate: int


AudioSource: TypeAlias = (
    str | os.PathLike[str] | BinaryIO | NDArray[np.floating[Any]] | SamplesAtRate
)


class Audio:
    """An opened recording, to be read once."""

    def __init__(
        self,
        name: str,
        expected_seconds: float | None,
        channels: int,
        blocks: Generator[NDArray[np.float32], None, None],
        resources: ExitStack | None = None,
    ) -> None:
        self.name = name
        self.expected_seconds = expected_seconds  # an estimate, good only for showing progress
        self.channels = channels
        self._blocks = blocks
        self._resources = resources or ExitStack()

    def blocks(self) -> Iterator[NDArray[np.float32]]:
        """[channels, n] with n at most about 8 s, unbroken from time 0 on a player's clock."""
        return self._blocks

    def close(self) -> None:
        """Release the decoder. A file object that the caller opened stays open."""
        with self._resources:
            self._blocks.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def open_audio(
    source: AudioSource,
    *,
    track: int | None = None,
    split_channels: bool = False,
    warn: Callable[[str], None],
) -> Audio:
    """Open a path, a binary file or 16 kHz samples. `track` counts audio tracks from 0."""
    if isinstance(source, np.ndarray):
        source = SamplesAtRate(source, SAMPLE_RATE)
    if isinstance(source, SamplesAtRate):
        audio = _open_array(source.samples, source.rate, track)
    else:
        with ExitStack() as resources:
            parts = split(ByteSource(source, resources))
            audio = open_parts(parts, resources, track, split_channels, warn)
    if split_channels and audio.channels == 1:
        warn("the audio has only one channel, so split_channels cannot tell its speakers apart")
    return audio


def open_parts(
    parts: Iterator[Part],
    resources: ExitStack,
    track: int | None,
    split_channels: bool,
    warn: Callable[[str], None],
) -> Audio:
    """Open files that follow one another as one recording, which takes over `resources`."""
    from wakeful.audio.media import Media  # FFmpeg is slow to load, and arrays do without it

    media = Media(parts, track, warn, resources)
    arrange = Split(media.channels, warn) if split_channels else Downmix(warn)
    decoded = _silence_bad_samples(media.blocks(SAMPLE_RATE), media.report_damage)
    blocks = (arrange(block) for block in decoded)
    return Audio(media.name, media.seconds, arrange.channels, blocks, resources.pop_all())


def _open_array(samples: NDArray[Any], rate: int, track: int | None) -> Audio:
    check_samples(samples)
    if track not in (None, 0):
        raise AudioError(f"an array of samples has no audio track {track}, only track 0")
    blocks = (block[None] for block in resampled([samples], rate))
    return Audio("<samples>", len(samples) / rate, 1, blocks)


def resampled(arrays: Iterable[NDArray[Any]], rate: int) -> Iterator[NDArray[np.float32]]:
    """Mono floats, as copies at 16 kHz that are at most a few seconds long."""
    size = _ARRAY_BLOCK_SECONDS * rate
    blocks = (
        np.array(samples[start : start + size], np.float32)
        for samples in arrays
        for start in range(0, len(samples), size)
    )
    if rate == SAMPLE_RATE:
        yield from blocks
        return
    from wakeful.audio.pcm import Pcm  # FFmpeg is slow to load

    pcm = Pcm("f32le", rate)
    yield from filter(len, (pcm.convert(block.tobytes()) for block in blocks))
    yield from filter(len, [pcm.flush()])


def check_samples(samples: NDArray[Any]) -> None:
    if samples.dtype.kind in "iu":
        raise AudioError(
            f"the samples are {samples.dtype}, not floats from -1 to 1; "
            "convert 16-bit PCM with samples.astype('float32') / 32768"
        )
    if samples.dtype.kind != "f":
        raise AudioError(f"the samples are {samples.dtype}, not floats from -1 to 1")
    if samples.ndim != 1:
        raise AudioError(f"the samples have shape {samples.shape}; pass one channel, of shape (n,)")
    peak = _peak(samples)
    if not np.isfinite(peak):
        raise AudioError("the samples contain NaN or infinity")
    if peak > _LARGEST_SAMPLE:
        raise AudioError(f"the samples reach {peak:.3g}; scale them to lie from -1 to 1")


def _peak(samples: NDArray[Any]) -> float:
    """The largest magnitude, or NaN if any sample is; found without a copy."""
    return float(np.maximum(samples.max(initial=0), -samples.min(initial=0)))


def _silence_bad_samples(
    blocks: Iterator[NDArray[np.float32]], report_damage: Callable[[float, str], None]
) -> Iterator[NDArray[np.float32]]:
    position = 0
    for block in blocks:
        if not _peak(block) <= _LARGEST_SAMPLE:
            good = np.abs(block) <= _LARGEST_SAMPLE
            first_bad = position + int(good.all(axis=0).argmin())
            report_damage(first_bad / SAMPLE_RATE, "NaN or infinite samples")
            block = np.where(good, block, np.float32(0))
        position += block.shape[1]
        yield block
