"""A live session whose events do not depend on the machine's speed."""

import threading

from wakeful.api.local_speech import LocalSpeechModel
from wakeful.graph.protocols import Scratch
from wakeful.recognizers.options import parse_options
from wakeful.speech.live.phrases import TurnRules
from wakeful.speech.live.session import LiveSession
from wakeful.speech.service import JobRunner, Ticket
from wakeful.speech.vad import VoiceDetector


class PacedSession(LiveSession):
    """`feed` returns only when no pass is due, as if decoding took no time."""

    def __init__(self, model: LocalSpeechModel, options: dict, rules: TurnRules, emit) -> None:
        self._runner = _WatchedRunner(model.services())
        vad = VoiceDetector(model.vad, Scratch())
        super().__init__(self._runner, vad, model.request(parse_options(options)), rules, emit)

    def feed(self, samples) -> None:
        super().feed(samples)
        self._runner.wait_until_idle()


class _WatchedRunner:
    """A session has one pass at a time, and starts the next while it takes a result."""

    def __init__(self, runner: JobRunner) -> None:
        self._runner, self._changed = runner, threading.Condition()
        self._latest: Ticket | None = None  # until it is delivered or cancelled
        self._deliveries = 0  # that are under way

    def perform(self, start, deliver) -> Ticket:
        def deliver_and_note(result) -> None:
            with self._changed:
                self._deliveries += 1
                self._forget(ticket)
            try:
                deliver(result)
            finally:
                with self._changed:
                    self._deliveries -= 1
                    self._changed.notify_all()

        with self._changed:
            self._latest = ticket = self._runner.perform(start, deliver_and_note)
        return ticket

    def cancel(self, ticket: Ticket) -> None:
        self._runner.cancel(ticket)
        with self._changed:
            self._forget(ticket)

    def wait_until_idle(self) -> None:
        with self._changed:
            self._changed.wait_for(lambda: not (self._latest or self._deliveries))

    def _forget(self, ticket: Ticket) -> None:
        if self._latest is ticket:
            self._latest = None
