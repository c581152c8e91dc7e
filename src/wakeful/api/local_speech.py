"""A speech model in this process, as `Transcriber`, the commands and the daemon all use it."""

import time
from collections.abc import Callable, Generator, Iterable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from wakeful.api.placement import DeviceRoles
from wakeful.audio.source import SAMPLE_RATE, AudioSource
from wakeful.errors import OptionError
from wakeful.graph.protocols import Observer, Scratch
from wakeful.recognizers import registry
from wakeful.recognizers.family import Family
from wakeful.recognizers.options import options_as
from wakeful.runtime.executable import Executable, devices_of
from wakeful.runtime.memory import with_as_many_as_fit
from wakeful.runtime.precedence import Precedence, Rank
from wakeful.speech.engine import SpeechEngine, SpeechTask
from wakeful.speech.engine_thread import Deliver, EngineThread, EngineThreads
from wakeful.speech.events import Event
from wakeful.speech.language_detection import LanguageDetection
from wakeful.speech.languages import LanguageError
from wakeful.speech.live.events import LiveEvent
from wakeful.speech.live.phrases import TurnRules
from wakeful.speech.live.session import LiveSession
from wakeful.speech.options import Options
from wakeful.speech.reader import Reach
from wakeful.speech.recognizer import Recognizer, Session
from wakeful.speech.recording import Transcription
from wakeful.speech.request import SpeechRequest
from wakeful.speech.vad import VoiceDetector

if TYPE_CHECKING:
    from wakeful.speech.diarization import SpeakerRequest

# A command's time on the urgent thread: so long, or with a slow model so many of its passes.
_COMMAND_ALLOWANCE_SECONDS = 2.0
_COMMAND_ALLOWANCE_PASSES = 10


class LocalSpeechModel:
    """`Loader.speech` makes one. `precedence` is shared with the loader's other models."""

    def __init__(
        self,
        id: str | None,
        family: Family,
        recognizer: Recognizer,
        draft: Recognizer | None,
        vad: Executable,
        roles: DeviceRoles,
        batch_size: int,
        precedence: Precedence,
        speakers_for: Callable[[Options], "SpeakerRequest"],
    ) -> None:
        """`id` is None for `auto`, whose `family` is that of the model that it uses most."""
        self._id, self._speakers_for = id, speakers_for
        self.family, self.recognizer, self.vad, self.roles = family, recognizer, vad, roles
        self._draft, self._batch_size, self._precedence = draft, batch_size, precedence
        self._reach = Reach.beside(batch_size, roles.spare_cores)
        self.standing_terms: tuple[str, ...] = ()  # added to every request's vocabulary
        self._threads: EngineThreads | None = None
        self._idle_sessions: list[Session] = []  # one, so that a short clip finds its memory ready

    @property
    def devices(self) -> list[str]:
        return devices_of(self.recognizer.programs)

    @property
    def prefers_prompts(self) -> bool:
        """Whether a live session's keywords are better given as a prompt than as a vocabulary."""
        return "initial_prompt" in self.family.options.declarations()

    def close(self) -> None:
        """End the threads, and drop the caches."""
        threads, self._threads = self._threads, None
        for thread in threads or ():
            thread.close()
        self._idle_sessions.clear()

    def request(self, options: Options) -> SpeechRequest:
        options = options_as(self.recognizer.traits.options, options)
        if self.standing_terms:
            options = replace(options, vocabulary=options.vocabulary + self.standing_terms)
        if self._draft and not options.is_greedy:
            raise OptionError("a draft model serves greedy decoding only")
        try:
            return SpeechRequest(
                options, self.recognizer, self.vad, self._id, self._reach, self._speakers_for
            )
        except LanguageError as error:
            other = registry.who_knows(error.code)
            raise OptionError(f"{error}; {other} does" if other else str(error)) from None

    def honours(self, options: Options) -> bool:
        """`auto` has a model for any options, and so loads none to find out."""
        with suppress(OptionError):
            return self._id is None or bool(self.request(options))
        return False

    def events(
        self,
        sources: Iterable[AudioSource],
        options: Options,
        observer: Observer | None = None,
    ) -> Generator[Event, None, None]:
        """Each recording's events in turn. Bad options are refused before the first."""
        request = self.request(options)
        return self._run(request, partial(Transcription, sources, request), observer)

    def detect_language(self, source: AudioSource, options: Options) -> tuple[str, float]:
        request = self.request(options)
        if request.language:  # the only one that the model knows, or that the options allow
            return request.language, 1.0
        ((code, probability),) = self._run(request, partial(LanguageDetection, source, request))
        return code, probability

    def _run(
        self,
        request: SpeechRequest,
        make_task: Callable[[SpeechEngine], SpeechTask],
        observer: Observer | None = None,
    ) -> Generator[Any, None, None]:
        """A task's outputs. Its work is done on the thread that reads them."""
        session = self._take_session(request.options.sequences)
        session.scratch.observer = observer
        engine = SpeechEngine(session)
        try:
            yield from engine.run(make_task(engine))
        finally:
            self._idle_sessions[:] = [session]

    def engine_threads(self, language: str | None = None) -> EngineThreads:
        """The threads that serve many callers at once, started on first use with a warm model.

        For `auto` that is the model of `language`, or of English.
        """
        if not self._threads:
            options = self.recognizer.traits.options
            hum = np.full(SAMPLE_RATE, 1e-3, np.float32)
            warming = replace(
                options.single_pass(), language=None if self._id else language or "en"
            )
            self.request(warming)  # which may load a model
            began = time.perf_counter()
            list(self.events([hum], warming))
            pass_seconds = time.perf_counter() - began
            self._idle_sessions.clear()
            allowance = max(_COMMAND_ALLOWANCE_SECONDS, _COMMAND_ALLOWANCE_PASSES * pass_seconds)
            first, second = (self.new_session(options().sequences) for _ in range(2))
            bulk = EngineThread(second, self._precedence, Rank.BULK)
            urgent = EngineThread(first, self._precedence, Rank.LIVE, bulk, allowance)
            self._threads = EngineThreads(urgent, bulk)
        return self._threads

    def listen(
        self,
        options: Options,
        rules: TurnRules,
        emit: Callable[[LiveEvent], None],
        is_urgent: Callable[[], bool] = lambda: True,
    ) -> LiveSession:
        """A live session whose passes share the engine threads with other callers' work."""
        request = self.request(options)
        urgent, bulk = self.engine_threads(request.language)

        def submit(task: SpeechTask, deliver: Deliver) -> None:
            (urgent if is_urgent() else bulk).submit(task, deliver)

        return LiveSession(submit, self.new_live_vad(), request, rules, emit)

    def new_live_thread(self, width: int) -> EngineThread:
        """A thread and caches for one live session, which the caller closes."""
        return EngineThread(self.new_session(width, max_lanes=1), self._precedence, Rank.LIVE)

    def new_live_vad(self) -> VoiceDetector:
        return VoiceDetector(self.vad, Scratch())

    def new_session(self, width: int, max_lanes: int | None = None) -> Session:
        return with_as_many_as_fit(
            lambda lanes: self.recognizer.new_session(lanes, width, self._draft),
            max_lanes or self._batch_size,
            "windows decoded together",
        )

    def _take_session(self, width: int) -> Session:
        with suppress(IndexError):
            if (idle := self._idle_sessions.pop()).width >= width:
                return idle
        return self.new_session(width)
