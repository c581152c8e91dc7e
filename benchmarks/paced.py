"""A live session whose events do not depend on the machine's speed."""

from collections import deque

import numpy as np
from numpy.typing import NDArray

import wakeful
from benchmarks.audio import SAMPLE_RATE
from wakeful.api.local_speech import LocalSpeechModel
from wakeful.graph.protocols import Scratch
from wakeful.recognizers.options import parse_options
from wakeful.speech.engine import SpeechEngine
from wakeful.speech.live.events import Final, LiveEvent
from wakeful.speech.live.phrases import TurnRules
from wakeful.speech.live.session import LiveSession
from wakeful.speech.vad import VoiceDetector


class PacedSession(LiveSession):
    """Its passes run inline, so a call returns only when none is due, as if they took no time."""

    def __init__(self, model: LocalSpeechModel, options: dict, rules: TurnRules, emit) -> None:
        request, vad = model.request(parse_options(options)), VoiceDetector(model.vad, Scratch())
        self._engine = SpeechEngine(model.new_session(request.options.sequences, max_lanes=1))
        self._due = due = deque()
        super().__init__(lambda *given: due.append(given), vad, request, rules, emit)

    def feed(self, samples) -> None:
        super().feed(samples)
        self._run_passes()

    def end_turn(self, even_if_silent: bool = False) -> None:
        super().end_turn(even_if_silent)
        self._run_passes()

    def _run_passes(self) -> None:
        while self._due:
            task, deliver = self._due.popleft()
            if task.is_cancelled:
                continue
            try:
                (result,) = self._engine.run(task)
            except Exception as error:
                result = error
            deliver(result)


def live_events(
    transcriber: wakeful.Transcriber,
    samples: NDArray[np.float32],
    language: str | None = None,
    rules: TurnRules = TurnRules(),  # noqa: B008
) -> list[LiveEvent]:
    """What a session emits when it is fed a tenth of a second at a time."""
    events = []
    session = PacedSession(transcriber._model, {"language": language}, rules, events.append)
    samples = np.pad(samples, (0, 3 * SAMPLE_RATE))
    for start in range(0, len(samples), SAMPLE_RATE // 10):
        session.feed(samples[start : start + SAMPLE_RATE // 10])
    session.end_turn()
    session.close()
    return events


def final_text(events: list[LiveEvent]) -> str:
    return " ".join(event.text for event in events if isinstance(event, Final))
