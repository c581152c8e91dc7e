"""Arrays of samples that arrive one after another, as from a microphone."""

from collections.abc import Iterable, Iterator
from typing import Any

from numpy.typing import NDArray

from wakeful.audio import arrays
from wakeful.audio.source import SAMPLE_RATE
from wakeful.errors import AudioError
from wakeful.graph.structure import Floats


def resampled(stream: Iterable[NDArray[Any]], rate: int) -> Iterator[Floats]:
    """A live stream of mono arrays, as 16 kHz floats. Each is converted as soon as it arrives."""
    blocks = (
        block[0] for samples in stream for block in arrays.float_blocks(_one_channel(samples), rate)
    )
    if rate == SAMPLE_RATE:
        yield from blocks
        return
    from wakeful.audio.pcm import Pcm  # FFmpeg is slow to load

    pcm = Pcm("f32le", rate)
    yield from filter(len, (pcm.convert(block.tobytes()) for block in blocks))
    yield from filter(len, [pcm.flush()])


def _one_channel(samples: NDArray[Any]) -> NDArray[Any]:
    if samples.ndim != 1:
        raise AudioError(f"the samples have shape {samples.shape}; pass one channel, of shape (n,)")
    return samples[None]
