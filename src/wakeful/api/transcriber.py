"""Speech to text."""

import os
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from wakeful import defaults
from wakeful.api.placement import Placer
from wakeful.arguments import number
from wakeful.audio.source import SAMPLE_RATE, AudioSource, open_audio
from wakeful.errors import AudioError, ModelError, OptionError, warn
from wakeful.graph.protocols import Observer, Scratch
from wakeful.graph.structure import Floats, Graph
from wakeful.models import silero, whisper
from wakeful.recognizers.whisper.session import Compiler, Engine, Lane, WhisperSession
from wakeful.runtime.executable import Executable
from wakeful.runtime.memory import with_as_many_as_fit
from wakeful.runtime.planner import Plan
from wakeful.speech.events import Event, Notice
from wakeful.speech.options import Options
from wakeful.speech.pipeline import transcribe_all
from wakeful.speech.request import SpeechRequest
from wakeful.speech.transcript import Segment, Transcript
from wakeful.weights.checkpoint import Checkpoint, read_json
from wakeful.weights.hub import Model, locate

_MAX_BATCH_SIZE = 64


class Transcriber:
    """A loaded Whisper model. Several threads may use one at the same time.

    `model` is a short name such as "base", a Hugging Face id, or a folder. `batch_size` is the
    number of windows decoded together, and `draft_model` a smaller Whisper that proposes tokens.
    Neither changes a transcript, and nor does `threads`.
    """

    def __init__(
        self,
        model: Model = defaults.SPEECH_MODEL,
        device: str = "auto",
        precision: str | None = None,
        threads: int | None = None,
        *,
        decode_device: str | None = None,
        batch_size: int | None = None,
        draft_model: Model | None = None,
        download_dir: Model | None = None,
    ) -> None:
        asked = defaults.BATCH_SIZE if batch_size is None else batch_size
        self._batch_size = number("batch_size", asked, int, 1, _MAX_BATCH_SIZE)
        # On the CPU, the float precisions are there to be compared, and so take no shortcuts.
        is_float = precision in ("f32", "bf16", "bfp16") and device in ("auto", "cpu")
        self._exact = is_float or device == "reference"
        self._placer = placer = Placer(device, precision, threads, decode_device)
        planners = placer.for_encoding, placer.for_cache_filling, placer.for_decoding
        compilers = [_compiler(planner) for planner in planners]

        def load(name: Model) -> Engine:
            checkpoint = Checkpoint(locate(name, whisper.SHORT_NAMES, download_dir, _vet))
            return Engine(checkpoint, *compilers)

        self._engine = load(model)
        self._draft = None if draft_model is None else load(draft_model)
        if self._draft and not self._draft.can_draft_for(self._engine):
            raise ModelError(f"{draft_model} cannot draft for {model}: their tokens differ")
        self._voice = _compiler(placer.for_voice)(*silero.network())
        self._idle: list[list[Lane]] = []
        self._observer: Observer | None = None

    def transcribe(
        self,
        audio: AudioSource,
        language: str | None = None,
        word_timestamps: bool = False,
        **options: Any,
    ) -> Transcript:
        """Transcribe a path, a binary file, or 16 kHz float samples."""
        options |= {"language": language, "word_timestamps": word_timestamps}
        (result,) = self.transcribe_many([audio], **options)
        if isinstance(result, AudioError):
            raise result
        return result

    def stream(
        self,
        audio: AudioSource,
        language: str | None = None,
        word_timestamps: bool = False,
        **options: Any,
    ) -> Generator[Segment, None, None]:
        """The segments that `transcribe` would give, each as soon as it is final."""
        options |= {"language": language, "word_timestamps": word_timestamps}
        return _only_segments(self._events([audio], options))

    def transcribe_many(
        self, audios: Iterable[AudioSource], **options: Any
    ) -> Generator[Transcript | AudioError, None, None]:
        """Each recording's transcript in turn, or the error that kept it from being read.

        Their windows share batches, which makes many short recordings much quicker.
        """
        if isinstance(audios, str | bytes | os.PathLike) or not isinstance(audios, Iterable):
            raise OptionError("transcribe_many takes a list of recordings")
        return _only_results(self._events(audios, options))

    def encode(self, samples: Floats) -> Floats:
        """The encoder's output for one whole window: float32 `[1500, width]`."""
        if not isinstance(samples, np.ndarray):
            raise AudioError(f"encode takes an array of samples, not {type(samples).__name__}")
        blocks = open_audio(samples, warn=warn).blocks()
        if len(samples) > self._engine.window_samples:
            raise AudioError(
                f"encode takes at most {self._engine.window_samples / SAMPLE_RATE:g} s of "
                f"samples, not {len(samples) / SAMPLE_RATE:g} s"
            )
        samples = np.hstack([np.zeros((1, 0), np.float32), *blocks])[0]
        return self._engine.encode(samples, self._engine.layout(samples, None), Scratch())

    def _events(
        self, audios: Iterable[AudioSource], given: dict[str, Any]
    ) -> Generator[Event, None, None]:
        """Refuses bad options at once; the work starts with the first event."""
        request = self._request(given)

        def run() -> Generator[Event, None, None]:
            with self._lanes(request.options.sequences) as lanes:
                yield from transcribe_all(audios, request, lanes)

        return run()

    def _request(self, given: dict[str, Any]) -> SpeechRequest:
        options = Options.parse(given)
        if self._draft and (options.beams > 1 or 0 not in options.temperature):
            raise OptionError("a draft model serves greedy decoding only")
        return SpeechRequest(options, self._engine, self._voice, self._exact)

    def _new_lanes(self, width: int) -> list[Lane]:
        def make(count: int) -> list[Lane]:
            session = WhisperSession(self._engine, count, width)
            drafts = WhisperSession(self._draft, count, 1) if self._draft else None
            return [Lane(session, at, Lane(drafts, at) if drafts else None) for at in range(count)]

        return with_as_many_as_fit(make, self._batch_size, "windows decoded together")

    @contextmanager
    def _lanes(self, width: int) -> Iterator[list[Lane]]:
        """One set is kept between calls, so that a short clip finds its memory ready."""
        try:
            lanes = self._idle.pop()
        except IndexError:
            lanes = []
        if not lanes or lanes[0].session.width < width:
            lanes = self._new_lanes(width)
        lanes[0].session.scratch.observer = self._observer
        try:
            yield lanes
        finally:
            self._idle[:] = [lanes]


def events_of(
    transcriber: Transcriber, audios: Iterable[AudioSource], options: dict[str, Any]
) -> Generator[Event, None, None]:
    """Progress and notices too, for our own front ends."""
    return transcriber._events(audios, options)


def _vet(folder: Path) -> None:
    whisper.WhisperConfig.from_json(read_json(path := folder / "config.json"), str(path))


def _compiler(planner: Callable[[Graph], Plan]) -> Compiler:
    return lambda graph, weights: Executable(planner(graph), weights)


def _with_warnings(events: Generator[Event, None, None]) -> Iterator[Event]:
    with closing(events):
        for event in events:
            if isinstance(event, Notice):
                warn(event.message)
            yield event


def _only_results(
    events: Generator[Event, None, None],
) -> Generator[Transcript | AudioError, None, None]:
    return (event for event in _with_warnings(events) if isinstance(event, Transcript | AudioError))


def _only_segments(events: Generator[Event, None, None]) -> Generator[Segment, None, None]:
    for event in _with_warnings(events):
        if isinstance(event, AudioError):
            raise event
        if isinstance(event, Segment):
            yield event
