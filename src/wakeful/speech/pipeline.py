"""Runs any number of recordings through one batch, and reports on them in order."""

import time
from collections import deque
from collections.abc import Iterable, Iterator
from typing import Any

from wakeful.audio.source import AudioSource
from wakeful.speech.batch import Batch, WindowJob
from wakeful.speech.events import Event
from wakeful.speech.recognizer import Session
from wakeful.speech.recording import Recording, Signal
from wakeful.speech.request import SpeechRequest


def transcribe_all(
    sources: Iterable[AudioSource], request: SpeechRequest, session: Session
) -> Iterator[Event]:
    """All of the first recording's events, then all of the second's, and so on."""
    batch = Batch(session)
    recordings: deque[Recording] = deque()

    def all_jobs() -> Iterator[WindowJob[Any] | Signal]:
        for source in sources:
            recordings.append(Recording(source, request, session.scratch, lambda: batch.busy))
            yield from recordings[-1].jobs()
            yield Signal.PROGRESSED

    jobs = all_jobs()
    try:
        while True:
            item = next(jobs, None) if batch.has_room else Signal.WAITING
            if isinstance(item, WindowJob):
                batch.admit(item)
            elif item is not Signal.PROGRESSED and batch.busy:
                batch.step()
            while recordings:
                yield from recordings[0].events()
                if not recordings[0].is_over:
                    break
                recordings.popleft()
                if recordings:  # time that recordings share is counted once
                    recordings[0].started = time.perf_counter()
            if item is None and not recordings:
                return
    finally:
        for recording in recordings:
            recording.stop()
