"""Speech to text."""

import os
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np

from wakeful import defaults
from wakeful.api.local_speech import LocalSpeechModel
from wakeful.audio.source import SAMPLE_RATE, AudioSource, open_audio
from wakeful.errors import AudioError, OptionError, warn
from wakeful.graph.structure import Floats
from wakeful.speech.events import Event, Notice
from wakeful.speech.term_lists import names_a_file, parse_terms, read_terms
from wakeful.speech.transcript import Segment, Transcript
from wakeful.weights.hub import Model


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
        self._model = LocalSpeechModel(
            model, device, precision, threads, decode_device, batch_size, draft_model, download_dir
        )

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
        return _only_segments(self._model.events([audio], _with_terms(options)))

    def transcribe_many(
        self, audios: Iterable[AudioSource], **options: Any
    ) -> Generator[Transcript | AudioError, None, None]:
        """Each recording's transcript in turn, or the error that kept it from being read.

        Their windows share batches, which makes many short recordings much quicker.
        """
        if isinstance(audios, str | bytes | os.PathLike) or not isinstance(audios, Iterable):
            raise OptionError("transcribe_many takes a list of recordings")
        return _only_results(self._model.events(audios, _with_terms(options)))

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
