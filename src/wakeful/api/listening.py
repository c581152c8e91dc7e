"""Live events from a caller's blocks of samples."""

import queue
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing
from typing import Any

import numpy as np

from wakeful.api.local_speech import LocalSpeechModel
from wakeful.audio.live_arrays import resampled
from wakeful.audio.source import check_samples
from wakeful.errors import AudioError, OptionError
from wakeful.graph.structure import Floats
from wakeful.speech.live.events import ListenEvent, LiveEvent, public_event
from wakeful.speech.live.listen_loop import listen_loop
from wakeful.speech.live.phrases import TurnRules
from wakeful.speech.live.session import LiveSession
from wakeful.speech.request import SpeechRequest

_LEAVING_SECONDS = 0.5  # for the next block to come, after which its source is let go
_MAX_CHANNELS = 8
_FRAMES_TO_BE_SURE = 100


def check_blocks(blocks: object) -> None:
    """Refuse a file, or one array of audio. The rows of any other array are blocks."""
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
    model: LocalSpeechModel,
    request: SpeechRequest,
    blocks: Iterable[Any],
    rate: int,
    only_final: bool,
) -> Generator[ListenEvent, None, None]:
    events = queue.SimpleQueue[LiveEvent | None]()
    rules = TurnRules(request.options.vad_threshold, gives_early_words=not only_final)
    with closing(model.new_live_thread(request.options.sequences)) as thread:
        session = LiveSession(thread.submit, model.new_live_vad(), request, rules, events.put)
        loop = listen_loop(
            session, _samples(blocks, rate), events, leaving_seconds=_LEAVING_SECONDS
        )
        with closing(loop):
            yield from filter(None, map(public_event, loop))


def _samples(blocks: Iterable[Any], rate: int) -> Iterator[Floats]:
    try:
        yield from resampled(_unless_frames(map(_checked, blocks)), rate)
    finally:
        if isinstance(blocks, Generator):
            blocks.close()


def _unless_frames(blocks: Iterable[Floats]) -> Iterator[Floats]:
    """Iterating over audio of shape (n, channels) gives frames, which would pass for blocks."""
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
    check_samples(samples)
    return samples
