"""A speech model in this process, as `Transcriber`, the commands and the daemon all use it."""

import os
import time
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cache, cached_property, partial
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

import numpy as np

from wakeful import defaults
from wakeful.api.placement import assign_roles
from wakeful.arguments import number
from wakeful.audio.source import SAMPLE_RATE, AudioSource
from wakeful.backends.cpu.threads import thread_count
from wakeful.backends.devices import open_host
from wakeful.errors import ModelError, OptionError
from wakeful.graph.protocols import Observer, Scratch
from wakeful.models import silero
from wakeful.recognizers import registry
from wakeful.recognizers.family import Family
from wakeful.runtime.executable import Executable, devices_of
from wakeful.runtime.memory import with_as_many_as_fit
from wakeful.runtime.planner import plan
from wakeful.runtime.precedence import Precedence, Rank
from wakeful.speech.events import Event
from wakeful.speech.languages import LanguageError
from wakeful.speech.live.events import LiveEvent
from wakeful.speech.live.phrases import TurnRules
from wakeful.speech.live.session import LiveSession
from wakeful.speech.pipeline import transcribe_all
from wakeful.speech.recognizer import Recognizer, Session
from wakeful.speech.request import SpeechRequest
from wakeful.speech.service import Services, SpeechService
from wakeful.speech.vad import VoiceDetector
from wakeful.speech_lm import is_speech_lm
from wakeful.weights.checkpoint import Checkpoint, read_json
from wakeful.weights.hub import Model, locate

if TYPE_CHECKING:
    from wakeful.api.local_chat import LocalChatModel

_MAX_BATCH_SIZE = 64
# A command's time on the urgent thread: so long, or with a slow model so many of its passes.
_COMMAND_ALLOWANCE_SECONDS = 2.0
_COMMAND_ALLOWANCE_PASSES = 10


class LocalSpeechModel:
    """`Transcriber` describes the arguments. `precedence` is shared with a language model,
    and so are the weights of `loaded`, if it is the same model."""

    def __init__(
        self,
        model: Model = defaults.SPEECH_MODEL,
        device: str = "auto",
        precision: str | None = None,
        threads: int | None = None,
        decode_device: str | None = None,
        batch_size: int | None = None,
        draft_model: Model | None = None,
        download_dir: Model | None = None,
        precedence: Precedence | None = None,
        loaded: "LocalChatModel | None" = None,
    ) -> None:
        asked = defaults.BATCH_SIZE if batch_size is None else batch_size
        self._batch_size = number("batch_size", asked, int, 1, _MAX_BATCH_SIZE)
        self._precedence = precedence or Precedence()
        roles = cache(partial(assign_roles, device, precision, threads, decode_device))
        self.language_model: LocalChatModel | None = None

        def vet(folder: Path) -> None:
            if not is_speech_lm(_checked_config(folder)):
                roles()  # a device that cannot be had is refused before a download

        def load(name: Model) -> tuple[Family, Recognizer]:
            folder = locate(name, registry.short_names(), download_dir, vet)
            checkpoint = Checkpoint(folder)
            family = registry.family_of(checkpoint.config, str(folder / "config.json"))
            if not is_speech_lm(checkpoint.config):
                return family, family.recognizer_class(checkpoint, roles())
            from wakeful.api.speech_lm import load_for_role

            _checked_config(folder)
            placing = {"device": device, "precision": precision, "decode_device": decode_device}
            self.language_model = load_for_role(folder, loaded, threads=threads, **placing)
            return family, resolve_name(family.recognizer)(self.language_model.speech_lm)

        self.family, self.recognizer = load(model)
        self.roles = self.language_model.roles if self.language_model else roles()
        if (
            batch_size is None
            and self.devices == ["cpu"]
            and thread_count(threads) <= defaults.FEW_THREADS
        ):
            self._batch_size = defaults.BATCH_SIZE_ON_FEW_THREADS
        self._draft = None
        if draft_model is not None:
            self._draft = load(draft_model)[1]
            if not self.recognizer.accepts_draft(self._draft):
                reason = "a draft needs the same tokens, and a model that decodes one at a time"
                raise ModelError(f"{draft_model} cannot draft for {model}: {reason}")
        graph, weights = silero.network()
        self.vad = Executable(self.roles.for_vad(graph), weights)
        self.standing_terms: tuple[str, ...] = ()  # added to every request's vocabulary
        self._services: Services | None = None
        self._idle_sessions: list[Session] = []  # one, so that a short clip finds its memory ready

    @property
    def devices(self) -> list[str]:
        return devices_of(self.recognizer.programs)

    def request(self, given: Mapping[str, Any]) -> SpeechRequest:
        options = registry.parse_options(self.recognizer.traits.options, given)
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
        options: Mapping[str, Any],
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
            list(self.events([hum], {"vad": False, **options.ONE_PASS}))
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
        options: Mapping[str, Any],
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


def _checked_config(folder: Path) -> dict[str, Any]:
    path = folder / "config.json"
    config = read_json(path)
    registry.family_of(config, str(path)).recognizer_class.check_config(config, str(path))
    return config
