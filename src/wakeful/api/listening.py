"""Live events from a caller's blocks of samples."""

import os
import queue
from collections.abc import Generator, Iterable, Iterator
from typing import Any

import numpy as np

from wakeful.api.local_speech import LocalSpeechModel
from wakeful.audio.live_arrays import resampled
from wakeful.audio.source import check_samples
from wakeful.errors import AudioError, OptionError
from wakeful.graph.structure import Floats
from wakeful.speech.live.events import ListenEvent, LiveEvent, public_event
from wakeful.speech.live.feeding import Feeder
from wakeful.speech.request import SpeechRequest
from wakeful.system.streams import next_of

_LEAVING_SECONDS = 0.5  # for the next block to come, after which its source is let go
_MAX_CHANNELS = 8
_FRAMES_TO_BE_SURE = 100


def check_blocks(blocks: object) -> None:
    """Refuse a file, or one array of sound. The rows of any other array are blocks."""
    if isinstance(blocks, np.ndarray) and blocks.ndim == 2 and len(blocks) == 2:
        raise OptionError(
            f"an array of shape {blocks.shape} may be two channels; listen takes blocks of one, "
            "such as [samples.mean(axis=0)], or list(samples) if its rows are blocks"
        )
    is_samples = isinstance(blocks, np.ndarray) and blocks.ndim < 2
    if is_samples or isinstance(blocks, str | bytes) or not isinstance(blocks, Iterable):
        raise OptionError(
            "listen takes blocks of samples, such as [samples]; for a file, use stream"
        )


def live_events(
    model: LocalSpeechModel, request: SpeechRequest, blocks: Iterable[Any], rate: int
) -> Generator[ListenEvent, None, None]:
    events = queue.SimpleQueue[ListenEvent | Exception | None]()

    def emit(event: LiveEvent) -> None:
        if found := event if isinstance(event, Exception) else public_event(event):
            events.put(found)

    with model.listening(request, emit) as session:
        feeder, process = Feeder(session, _sound(blocks, rate), events.put), os.getpid()
        try:
            while (event := next_of(events)) is not None:
                if isinstance(event, Exception):
                    raise event
                yield event
                if os.getpid() != process:
                    raise AudioError(
                        "this sound was being listened to when the process forked; "
                        "go on in the parent, or call listen again in the child"
                    )
        finally:
            if os.getpid() == process:
                feeder.stop()
                session.close()
                feeder.join(_LEAVING_SECONDS)


def _sound(blocks: Iterable[Any], rate: int) -> Iterator[Floats]:
    try:
        yield from resampled(_unless_frames(map(_checked, blocks)), rate)
    finally:
        if isinstance(blocks, Generator):
            blocks.close()


def _unless_frames(blocks: Iterable[Floats]) -> Iterator[Floats]:
    """Iterating over sound of shape (n, channels) gives frames, which would pass for blocks."""
    channels = 0
    for count, block in enumerate(blocks, 1):
        if count == 1 and 1 < len(block) <= _MAX_CHANNELS:
            channels = len(block)
        elif len(block) != channels:
            channels = 0
        if channels and count == _FRAMES_TO_BE_SURE:
            raise AudioError(
                f"each block has just {channels} samples, as the rows of an array of {channels} "
                "channels do; pass blocks of one channel, such as [samples.mean(axis=1)]"
            )
        yield block


def _checked(block: object) -> Floats:
    if not isinstance(block, np.ndarray):
        raise AudioError(f"a block must be an array of samples, not {type(block).__name__}")
    samples = block[:, 0] if block.shape[1:] == (1,) else block  # as sounddevice gives one channel
    if samples.dtype == np.int16:
        samples = samples / np.float32(32768)
    check_samples(samples)
    return samples
