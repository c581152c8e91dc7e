"""NumPy arrays of samples, converted exactly as a WAV file of the same samples would be."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wakeful.errors import AudioError
from wakeful.graph.structure import Floats

BLOCK_SECONDS = 4
_MAX_BLOCK_SAMPLES = 1 << 21  # over all channels, before resampling
_MAX_CHANNELS = 32  # an array with more is likelier to be a spectrogram or a batch


def block_length(rate: int, channels: int) -> int:
    """Samples per channel in a block. Files and arrays share it, as a downmix depends on it."""
    return min(BLOCK_SECONDS * rate, _MAX_BLOCK_SAMPLES // channels)


def check_type(samples: NDArray[Any]) -> None:
    if samples.dtype.kind == "f" or (samples.dtype.kind, samples.itemsize) == ("i", 2):
        return
    raise AudioError(
        f"the samples are {samples.dtype}; pass floats from -1 to 1, or 16-bit PCM as int16"
    )


def channels_first(samples: NDArray[Any]) -> NDArray[Any]:
    """A [channels, n] view. Of two axes, the one that is short enough holds the channels."""
    if samples.ndim == 1:
        return samples[None]
    if samples.ndim != 2 or not any(1 <= size <= _MAX_CHANNELS for size in samples.shape):
        raise AudioError(
            f"the samples have shape {samples.shape}; pass (n,), (channels, n) or (n, channels), "
            f"with 1 to {_MAX_CHANNELS} channels"
        )
    if all(2 <= size <= _MAX_CHANNELS for size in samples.shape):
        raise AudioError(
            f"the samples have shape {samples.shape}, in which either axis could be the channels"
        )
    rows, columns = samples.shape
    return samples if columns == 0 or 0 < rows <= columns else samples.T


def scaled(samples: NDArray[Any]) -> Floats:
    """A contiguous float32 copy, with full scale at 1."""
    if samples.dtype.kind == "f":
        return np.array(samples, np.float32, order="C")
    floats: Floats = np.multiply(samples, np.float32(1 / 32768), order="C")
    return floats


def float_blocks(channels: NDArray[Any], rate: int) -> Iterator[Floats]:
    """[channels, n] as floats, a block at a time, so that the whole is never copied."""
    length = block_length(rate, len(channels))
    starts = range(0, channels.shape[1], length)
    return (scaled(channels[:, start : start + length]) for start in starts)
