"""Finds a recording's language without transcribing it."""

from collections.abc import Iterator

from wakeful.audio.source import AudioSource
from wakeful.graph.protocols import Scratch
from wakeful.speech.engine import Jobs, SpeechEngine, SpeechTask
from wakeful.speech.recording import Recording
from wakeful.speech.request import SpeechRequest


class LanguageDetection(SpeechTask):
    """Its one output is the language's code and probability. It runs on the caller's thread."""

    def __init__(self, source: AudioSource, request: SpeechRequest, engine: SpeechEngine) -> None:
        self._recording = Recording(source, request, Scratch(), lambda: not engine.is_busy)
        self._found: tuple[str, float] | None = None
        super().__init__(self._jobs())

    def _jobs(self) -> Jobs:
        self._found = yield from self._recording.language_jobs()

    def outputs(self) -> Iterator[tuple[str, float]]:
        if self._found:
            self.is_over = True
            yield self._found

    def close(self) -> None:
        self._recording.stop()
