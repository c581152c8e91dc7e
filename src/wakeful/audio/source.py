"""Any source of audio, as blocks of 16 kHz float32 samples."""

from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import Any, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from wakeful.audio import arrays
from wakeful.audio.byte_source import ByteSource, Encoded
from wakeful.audio.channels import Downmix, Split
from wakeful.audio.parts import FilePart, split
from wakeful.errors import AudioError
from wakeful.graph.structure import Floats

SAMPLE_RATE = 16_000
MIN_RATE, MAX_RATE = 8000, 192_000  # of raw samples
# Full scale is 1. Nothing this large is audio, and its square would swamp a spectrum.
_LARGEST_SAMPLE = 1e6


@dataclass(frozen=True, eq=False)
class SamplesAtRate:
    samples: NDArray[Any]
    rate: int


AudioSource: TypeAlias = Encoded | NDArray[np.floating[Any]] | NDArray[np.int16] | SamplesAtRate


@dataclass(eq=False)
class Audio:
    """An opened recording, to be read once."""

    name: str
    expected_seconds: float | None  # an estimate, good only for showing progress
    channels: int
    _blocks: Generator[Floats, None, None]
    _resources: ExitStack = field(default_factory=ExitStack)
    may_stall: bool = False  # as a pipe may, so that no block should wait for the next

    def blocks(self) -> Iterator[Floats]:
        """[channels, n] of a few seconds each, without gaps from time 0, as a player times them."""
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
    """Open a media file (a path, a binary file or its bytes), or an array of samples.

    An array is float or int16, and at 16 kHz unless it comes as `SamplesAtRate`. It is mono, or
    has its channels on either axis. `track` counts audio tracks from 0.
    """
    if isinstance(source, np.ndarray):
        source = SamplesAtRate(source, SAMPLE_RATE)
    if isinstance(source, SamplesAtRate):
        audio = _open_array(source.samples, source.rate, track, split_channels, warn)
    else:
        with ExitStack() as resources:
            parts = split(ByteSource(source, resources))
            audio = open_parts(parts, resources, track, split_channels, warn)
    if split_channels and audio.channels == 1:
        warn("the audio has only one channel, so split_channels cannot tell its speakers apart")
    return audio


def open_parts(
    parts: Iterator[FilePart],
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
    blocks = (part for block in decoded for part in _divided(arrange(block)))
    return Audio(
        media.name, media.seconds, arrange.channels, blocks, resources.pop_all(), media.may_stall
    )


def _divided(block: Floats) -> Iterator[Floats]:
    """One channel may be decoded and checked many blocks at a time."""
    length = 2 * arrays.BLOCK_SECONDS * SAMPLE_RATE
    return (block[:, start : start + length] for start in range(0, block.shape[1], length))


def _open_array(
    samples: NDArray[Any],
    rate: int,
    track: int | None,
    split_channels: bool,
    warn: Callable[[str], None],
) -> Audio:
    check_samples(samples)
    if track not in (None, 0):
        raise AudioError(f"an array of samples has no audio track {track}, only track 0")
    channels = arrays.channels_first(samples)
    arrange = Split(len(channels), warn) if split_channels else Downmix(warn)
    floats = arrays.float_blocks(channels, rate)
    if rate != SAMPLE_RATE:
        from wakeful.audio.resampling import float_frame, resample  # FFmpeg is slow to load

        floats = resample(((None, float_frame(block, rate)) for block in floats), SAMPLE_RATE)
    blocks = (arrange(block) for block in floats)
    return Audio("<samples>", channels.shape[1] / rate, arrange.channels, blocks)


def check_samples(samples: NDArray[Any]) -> None:
    """Refuse an array whose type or values are not those of audio."""
    arrays.check_type(samples)
    peak = _peak(samples)
    if not np.isfinite(peak):
        raise AudioError("the samples contain NaN or infinity")
    if peak > _LARGEST_SAMPLE:
        raise AudioError(f"the samples reach {peak:.3g}; scale them to lie from -1 to 1")


def _peak(samples: NDArray[Any]) -> float:
    """The largest magnitude, or NaN if any sample is; found without a copy."""
    return float(np.maximum(float(samples.max(initial=0)), -float(samples.min(initial=0))))


def _silence_bad_samples(
    blocks: Iterator[Floats], report_damage: Callable[[float, str], None]
) -> Iterator[Floats]:
    position = 0
    for block in blocks:
        if not _peak(block) <= _LARGEST_SAMPLE:
            good = np.abs(block) <= _LARGEST_SAMPLE
            first_bad = position + int(good.all(axis=0).argmin())
            report_damage(first_bad / SAMPLE_RATE, "NaN or infinite samples")
            block = np.where(good, block, np.float32(0))
        position += block.shape[1]
        yield block
