"""A live session whose events do not depend on the machine's speed."""

from collections import deque

from wakeful.api.local_speech import LocalSpeechModel
from wakeful.graph.protocols import Scratch
from wakeful.recognizers.options import parse_options
from wakeful.speech.engine import SpeechEngine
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
