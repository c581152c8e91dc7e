"""A speech model in this process, as `Transcriber`, the commands and the daemon all use it."""

import os
import time
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cached_property

import numpy as np

from wakeful.api.placement import DeviceRoles
from wakeful.audio.source import SAMPLE_RATE, AudioSource
from wakeful.backends.devices import open_host
from wakeful.errors import OptionError
from wakeful.graph.protocols import Observer, Scratch
from wakeful.models import silero
from wakeful.recognizers import registry
from wakeful.recognizers.family import Family
from wakeful.recognizers.options import options_as
from wakeful.runtime.executable import Executable, devices_of
from wakeful.runtime.memory import with_as_many_as_fit
from wakeful.runtime.planner import plan
from wakeful.runtime.precedence import Precedence, Rank
from wakeful.speech.events import Event
from wakeful.speech.languages import LanguageError
from wakeful.speech.live.events import LiveEvent
from wakeful.speech.live.phrases import TurnRules
from wakeful.speech.live.session import LiveSession
from wakeful.speech.options import Options
from wakeful.speech.pipeline import transcribe_all
from wakeful.speech.recognizer import Recognizer, Session
from wakeful.speech.request import SpeechRequest
from wakeful.speech.service import Services, SpeechService
from wakeful.speech.vad import VoiceDetector

# A command's time on the urgent thread: so long, or with a slow model so many of its passes.
_COMMAND_ALLOWANCE_SECONDS = 2.0
_COMMAND_ALLOWANCE_PASSES = 10


class LocalSpeechModel:
    """`Loader.speech` makes one. `precedence` is shared with the loader's other models."""

    def __init__(
        self,
        family: Family,
        recognizer: Recognizer,
        draft: Recognizer | None,
        vad: Executable,
        roles: DeviceRoles,
        batch_size: int,
        precedence: Precedence,
    ) -> None:
        self.family, self.recognizer, self.vad, self.roles = family, recognizer, vad, roles
        self._draft, self._batch_size, self._precedence = draft, batch_size, precedence
        self.standing_terms: tuple[str, ...] = ()  # added to every request's vocabulary
        self._services: Services | None = None
        self._idle_sessions: list[Session] = []  # one, so that a short clip finds its memory ready

    @property
    def devices(self) -> list[str]:
        return devices_of(self.recognizer.programs)

    def close(self) -> None:
        """End the threads, and drop the caches."""
        if services := self._services:
            self._services = None
            services.urgent.close()
            services.bulk.close()
        self._idle_sessions.clear()

    def request(self, options: Options) -> SpeechRequest:
        options = options_as(self.recognizer.traits.options, options)
        if self.standing_terms:
            options = replace(options, vocabulary=options.vocabulary + self.standing_terms)
        if self._draft and not options.is_greedy:
            raise OptionError("a draft model serves greedy decoding only")
        try:
            return SpeechRequest(options, self.recognizer, self.vad)
        except LanguageError as error:
            other = registry.who_knows(error.code)
            raise OptionError(f"{error}; {other} does" if other else str(error)) from None

    def events(
        self,
        sources: Iterable[AudioSource],
        options: Options,
        observer: Observer | None = None,
    ) -> Generator[Event, None, None]:
        """Each recording's events in turn. Bad options are refused before the first."""
        request = self.request(options)

        def run() -> Generator[Event, None, None]:
            session = self._take_session(request.options.sequences)
            session.scratch.observer = observer
            try:
                yield from transcribe_all(sources, request, session)
            finally:
                self._idle_sessions[:] = [session]

        return run()

    def services(self) -> Services:
        """The threads that serve many callers at once, started on first use with a warm model."""
        if not self._services:
            options = self.recognizer.traits.options
            hum = np.full(SAMPLE_RATE, 1e-3, np.float32)
            began = time.perf_counter()
            list(self.events([hum], options.single_pass()))
            pass_seconds = time.perf_counter() - began
            self._idle_sessions.clear()
            allowance = max(_COMMAND_ALLOWANCE_SECONDS, _COMMAND_ALLOWANCE_PASSES * pass_seconds)
            first, second = (self.new_session(options().sequences) for _ in range(2))
            bulk = SpeechService(second, self._precedence, Rank.BULK)
            urgent = SpeechService(first, self._precedence, Rank.LIVE, bulk, allowance)
            self._services = Services(urgent, bulk)
        return self._services

    def listen(
        self,
        options: Options,
        rules: TurnRules,
        emit: Callable[[LiveEvent], None],
        is_urgent: Callable[[], bool] = lambda: True,
    ) -> LiveSession:
        vad = VoiceDetector(self._live_vad, Scratch())
        runner = replace(self.services(), is_urgent=is_urgent)
        return LiveSession(runner, vad, self.request(options), rules, emit)

    @contextmanager
    def listening(
        self, request: SpeechRequest, emit: Callable[[LiveEvent], None]
    ) -> Iterator[LiveSession]:
        """A live session with a thread and caches of its own, which end with it."""
        session = self.recognizer.new_session(1, request.options.sequences, self._draft)
        vad = VoiceDetector(self._live_vad, Scratch())
        rules = TurnRules(request.options.vad_threshold)
        service, process = SpeechService(session, self._precedence, Rank.LIVE), os.getpid()
        live = LiveSession(service, vad, request, rules, emit)
        try:
            yield live
        finally:
            # A forked child has none of the threads, and their locks may stay held for ever.
            if os.getpid() == process:
                live.close()
                service.close()

    @cached_property
    def _live_vad(self) -> Executable:
        """Runs on the caller's thread alone, so that it neither wakes the pool nor waits for it."""
        graph, weights = silero.network()
        return Executable(plan(graph, [open_host("cpu", None, 1)]), weights)

    def new_session(self, width: int) -> Session:
        return with_as_many_as_fit(
            lambda lanes: self.recognizer.new_session(lanes, width, self._draft),
            self._batch_size,
            "windows decoded together",
        )

    def _take_session(self, width: int) -> Session:
        with suppress(IndexError):
            if (idle := self._idle_sessions.pop()).width >= width:
                return idle
        return self.new_session(width)
