"""Live events from a caller's blocks of samples."""

import queue
from collections.abc import Generator, Iterable, Iterator
from types import SimpleNamespace
from typing import Any

import numpy as np

from wakeful.api.local_speech import LocalSpeechModel
from wakeful.audio.source import check_samples, resampled
from wakeful.errors import AudioError
from wakeful.graph.structure import Floats
from wakeful.speech.live.events import LiveEvent, public_fields
from wakeful.speech.live.feeding import Feeder
from wakeful.speech.request import SpeechRequest
from wakeful.system.streams import next_of

_LEAVING_SECONDS = 0.5  # for the next block to come, after which its source is let go


def live_events(
    model: LocalSpeechModel, request: SpeechRequest, blocks: Iterable[Any], rate: int
) -> Generator[SimpleNamespace, None, None]:
    events = queue.SimpleQueue[dict[str, Any] | Exception | None]()

    def emit(event: LiveEvent) -> None:
        if found := event if isinstance(event, Exception) else public_fields(event):
            events.put(found)

    with model.listening(request, emit) as session:
        feeder = Feeder(session, _sound(blocks, rate), events.put)
        try:
            while (event := next_of(events)) is not None:
                if isinstance(event, Exception):
                    raise event
                yield SimpleNamespace(**event)
        finally:
            feeder.stop()
            session.close()
            feeder.join(_LEAVING_SECONDS)


def _sound(blocks: Iterable[Any], rate: int) -> Iterator[Floats]:
    try:
        yield from resampled(map(_checked, blocks), rate)
    finally:
        if isinstance(blocks, Generator):
            blocks.close()


def _checked(block: object) -> Floats:
    if not isinstance(block, np.ndarray):
        raise AudioError(f"a block must be an array of float samples, not {type(block).__name__}")
    samples = block[:, 0] if block.shape[1:] == (1,) else block  # as sounddevice gives one channel
    check_samples(samples)
    return samples
