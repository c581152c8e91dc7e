"""Decoded frames, of any rate and sample format, to float32 blocks at one rate."""

from collections.abc import Iterable, Iterator
from typing import Any

import av
import numpy as np
from numpy.typing import NDArray

from wakeful.audio.arrays import BLOCK_SECONDS, block_length, scaled
from wakeful.graph.structure import Floats


def float_frame(samples: Floats, rate: int) -> av.AudioFrame:
    """An interleaved frame of mono samples, or of [channels, n]."""
    layout = "mono" if samples.ndim == 1 else f"{len(samples)} channels"
    interleaved = np.ascontiguousarray(samples.T, np.float32).reshape(1, -1)
    frame = av.AudioFrame.from_ndarray(interleaved, format="flt", layout=layout)
    frame.sample_rate = rate
    return frame


def resample(frames: Iterable[tuple[float | None, av.AudioFrame]], rate: int) -> Iterator[Floats]:
    """Yield [channels, n]. A frame that comes with a time is put there, after silence."""
    run: _FrameQueue | None = None
    position = 0
    for start, frame in frames:
        frame.pts = None  # the queue would insist on unbroken timestamps
        if run is None or start is not None or not run.add(frame):
            for block in run.finish() if run else ():
                position += block.shape[1]
                yield block
            run = _FrameQueue(frame, rate)
            while (missing := round((start or 0) * rate) - position) > 0:
                length = min(missing, BLOCK_SECONDS * rate)
                position += length
                yield np.zeros((run.channels, length), np.float32)
        while run.queue.samples >= run.batch:
            for block in run.convert(run.read()):
                position += block.shape[1]
                yield block
    if run:
        yield from run.finish()


class _FrameQueue:
    """Adjoining frames of one rate, layout and format.

    Frames last some 20 ms, so they queue in C and are converted seconds at a time.
    """

    def __init__(self, first: av.AudioFrame, rate: int) -> None:
        self.channels = first.layout.nb_channels
        self.batch = block_length(first.sample_rate, self.channels)
        self.queue = av.AudioFifo()
        self.queue.write(first)
        # The commonest case skips FFmpeg's filter graph, which costs 6 to 15% of the reading.
        self._only_scale = (first.sample_rate, first.format.name) == (rate, "s16")
        # Interleaved, because PyAV miscounts the planes of frames with eight or more.
        self._resampler = av.AudioResampler(format="flt", rate=rate)

    def add(self, frame: av.AudioFrame) -> bool:
        """False if the frame is of another kind."""
        try:
            self.queue.write(frame)
        except ValueError:
            return False
        return True

    def read(self) -> av.AudioFrame | None:
        """One batch, or of a single channel, which needs no downmix, all that there are."""
        batches = self.queue.samples // self.batch if self.channels == 1 else 1
        return self.queue.read(batches * self.batch)

    def convert(self, frame: av.AudioFrame | None) -> Iterator[Floats]:
        if frame is not None and self._only_scale:
            yield scaled(self._view(frame, np.int16))
            return
        for converted in self._resampler.resample(frame):
            if converted is not None and converted.samples:
                yield self._view(converted, np.float32).copy()

    def finish(self) -> Iterator[Floats]:
        if self.queue.samples:
            yield from self.convert(self.queue.read())
        yield from self.convert(None)

    def _view(self, interleaved: av.AudioFrame, dtype: type[np.generic]) -> NDArray[Any]:
        count = interleaved.samples * self.channels
        samples = np.frombuffer(memoryview(interleaved.planes[0]), dtype, count)
        return samples.reshape(-1, self.channels).T
