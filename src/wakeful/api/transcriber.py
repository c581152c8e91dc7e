"""Speech to text."""

import os
from collections.abc import Callable, Generator, Iterable
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from wakeful import defaults
from wakeful.api.loader import Loader
from wakeful.arguments import number
from wakeful.audio.source import (
    MAX_RATE,
    MIN_RATE,
    SAMPLE_RATE,
    AudioSource,
    SamplesAtRate,
    open_audio,
)
from wakeful.errors import AudioError, OptionError, warn
from wakeful.graph.structure import Floats
from wakeful.loading import Placement
from wakeful.speech.events import Event, Notice, Progress
from wakeful.speech.live.events import ListenEvent
from wakeful.speech.term_lists import names_a_file, parse_terms, read_terms
from wakeful.speech.transcript import Segment, Transcript
from wakeful.weights.hub import Model

_OnProgress = Callable[[float, float | None], object]
_LIVE_OPTIONS = ("languages", "initial_prompt", "vocabulary", "vad_threshold")


class Transcriber:
    """A loaded speech model. Several threads may use one at the same time.

    `model` is a short name such as "base", a Hugging Face id, or a folder. `batch_size` is the
    number of windows decoded together, and `draft_model` a smaller model that proposes tokens.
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
        placement = Placement(
            device=device, decode_device=decode_device, precision=precision, threads=threads
        )
        self._loader = Loader(download_dir)
        self._model = self._loader.speech(
            model, placement, batch_size=batch_size, draft_model=draft_model
        )

    def transcribe(
        self,
        audio: AudioSource,
        language: str | None = None,
        word_timestamps: bool = False,
        *,
        sample_rate: int | None = None,
        progress: _OnProgress | None = None,
        **options: Any,
    ) -> Transcript:
        """Transcribe a path, a binary file, or float samples.

        `sample_rate` is that of samples, by default 16,000. `progress` is called now and then with
        the seconds that are done, and the recording's length or None.
        """
        options |= {"language": language, "word_timestamps": word_timestamps}
        (result,) = self.transcribe_many(
            [audio], sample_rate=sample_rate, progress=progress, **options
        )
        if isinstance(result, AudioError):
            raise result
        return result

    def stream(
        self,
        audio: AudioSource,
        language: str | None = None,
        word_timestamps: bool = False,
        *,
        sample_rate: int | None = None,
        progress: _OnProgress | None = None,
        **options: Any,
    ) -> Generator[Segment, None, None]:
        """The segments that `transcribe` would give, each as soon as it is final."""
        options |= {"language": language, "word_timestamps": word_timestamps}
        return _only_segments(self._events([audio], sample_rate, progress, options))

    def transcribe_many(
        self,
        audios: Iterable[AudioSource],
        *,
        sample_rate: int | None = None,
        progress: _OnProgress | None = None,
        **options: Any,
    ) -> Generator[Transcript | AudioError, None, None]:
        """Each recording's transcript in turn, or the error that kept it from being read.

        Their windows share batches, which makes many short recordings much quicker.
        """
        if isinstance(audios, str | bytes | os.PathLike) or not isinstance(audios, Iterable):
            raise OptionError("transcribe_many takes a list of recordings")
        return _only_results(self._events(audios, sample_rate, progress, options))

    def listen(
        self,
        blocks: Iterable[Floats],
        language: str | None = None,
        sample_rate: int = SAMPLE_RATE,
        **options: Any,
    ) -> Generator[ListenEvent, None, None]:
        """The events of `wakeful listen --json`, for sound that arrives as arrays of float samples.

        The blocks are taken on another thread. Leaving the loop ends that, and closes a generator.
        """
        from wakeful.api.listening import check_blocks, live_events

        check_blocks(blocks)
        if unknown := [name for name in options if name not in _LIVE_OPTIONS]:
            raise OptionError(f"listen takes only {', '.join(_LIVE_OPTIONS)}, not {unknown[0]!r}")
        request = self._model.request(_with_terms(options | {"language": language}))
        return live_events(self._model, request, blocks, _checked_rate(sample_rate))

    def _events(
        self,
        audios: Iterable[AudioSource],
        rate: int | None,
        progress: _OnProgress | None,
        options: dict[str, Any],
    ) -> Generator[Event, None, None]:
        if progress is not None and not callable(progress):
            raise OptionError(f"progress must be a function, not {progress!r}")
        if rate is not None:
            audios = map(partial(_at_rate, _checked_rate(rate)), audios)
        return _reported(self._model.events(audios, _with_terms(options)), progress)

    def encode(self, samples: Floats) -> Floats:
        """The encoder's output for one window, as float32 `[rows, width]`."""
        if not isinstance(samples, np.ndarray):
            raise AudioError(f"encode takes an array of samples, not {type(samples).__name__}")
        blocks = open_audio(samples, warn=warn).blocks()
        recognizer = self._model.recognizer
        if len(samples) > (limit := recognizer.traits.window_samples):
            raise AudioError(
                f"encode takes at most {limit / SAMPLE_RATE:g} s of samples, "
                f"not {len(samples) / SAMPLE_RATE:g} s"
            )
        return recognizer.encode(np.hstack([np.zeros((1, 0), np.float32), *blocks])[0])


def _with_terms(options: dict[str, Any]) -> dict[str, Any]:
    """Files are read here and not with the other options, which a daemon's clients also give."""
    given: Any = options.get("vocabulary")
    if names_a_file(given):
        return options | {"vocabulary": read_terms(Path(given))}
    if isinstance(given, str):
        return options | {"vocabulary": parse_terms(given, "the vocabulary")}
    return options


def _checked_rate(rate: object) -> int:
    return int(number("sample_rate", rate, int, MIN_RATE, MAX_RATE))


def _at_rate(rate: int, audio: AudioSource) -> SamplesAtRate:
    if not isinstance(audio, np.ndarray):
        raise OptionError("sample_rate is for arrays of samples; a file states its own")
    return SamplesAtRate(audio, rate)


def _reported(
    events: Generator[Event, None, None], progress: _OnProgress | None
) -> Generator[Event, None, None]:
    """Pass the events on, after giving their warnings and their progress."""
    with closing(events):
        for event in events:
            if isinstance(event, Notice):
                warn(event.message)
            elif progress is not None and isinstance(event, Progress):
                expected = event.expected_seconds  # a header may understate it
                progress(event.seconds, expected and max(expected, event.seconds))
            elif progress is not None and isinstance(event, Transcript):
                progress(event.duration, event.duration)
            yield event


def _only_results(
    events: Generator[Event, None, None],
) -> Generator[Transcript | AudioError, None, None]:
    with closing(events):
        yield from (event for event in events if isinstance(event, Transcript | AudioError))


def _only_segments(events: Generator[Event, None, None]) -> Generator[Segment, None, None]:
    with closing(events):
        for event in events:
            if isinstance(event, AudioError):
                raise event
            if isinstance(event, Segment):
                yield event
