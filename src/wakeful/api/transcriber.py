"""Speech to text."""

import os
from collections.abc import Callable, Generator, Iterable
from contextlib import closing
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wakeful import defaults
from wakeful.api.keywords import explains_faster_whisper, parse_keywords, takes_options
from wakeful.api.loader import Loader
from wakeful.api.local_speech import LocalSpeechModel
from wakeful.api.owner import ModelOwner
from wakeful.arguments import number
from wakeful.audio.arrays import channels_first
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
from wakeful.recognizers.options import declared_options
from wakeful.speech.events import Event, Notice, Progress
from wakeful.speech.live.events import ListenEvent
from wakeful.speech.options import Options
from wakeful.speech.results import Segment
from wakeful.speech.transcript import Transcript
from wakeful.weights.hub import Model

OnProgress = Callable[[float, float | None], object]


class Transcriber(ModelOwner[LocalSpeechModel]):
    """A loaded speech model. Several threads may use one at the same time.

    Args:
        model: A short name such as "base" or "parakeet", a Hugging Face id, or a folder.
        device: "auto", "cpu", or one that `wakeful devices` lists.
        precision: "int8" (the CPU's default), "f16" (a GPU's), "f32", "bf16" or "bfp16".
        threads: By default, the performance cores that may be used. It never changes the text.
        decode_device: Where to decode; by default, where it is cheapest.
        batch_size: The windows that are decoded together. On the CPU it never changes the text.
        draft_model: A smaller model that proposes tokens. It never changes the text.
        speaker_model: A folder with the two networks that tell speakers apart. By default it is
            `WAKEFUL_SPEAKER_MODEL`, or they are downloaded when they are first needed.
        download_dir: Where downloaded models are kept.
    """

    @explains_faster_whisper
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
        speaker_model: Model | None = None,
        download_dir: Model | None = None,
    ) -> None:
        placement = Placement(
            device=device, decode_device=decode_device, precision=precision, threads=threads
        )
        loader = Loader(download_dir)
        loaded = loader.speech(
            model,
            placement,
            batch_size=batch_size,
            draft_model=draft_model,
            speaker_model=speaker_model,
        )
        super().__init__(loader, loaded)

    @takes_options()
    def transcribe(
        self,
        audio: AudioSource,
        language: str | None = None,
        word_timestamps: bool = False,
        *,
        sample_rate: int | None = None,
        progress: OnProgress | None = None,
        **options: object,
    ) -> Transcript:
        """Transcribe a recording.

        Args:
            audio: A path, a binary file, a file's bytes, or an array of float or int16 samples,
                which may be 2-D with the channels first or last.
            sample_rate: That of an array, and of any in `known_speakers`; by default 16,000.
                A file states its own.
            progress: Called now and then with the seconds that are done, and the recording's
                length or None.
        """
        parsed = self._options(options, language=language, word_timestamps=word_timestamps)
        (result,) = _only_results(self._events([audio], sample_rate, progress, parsed))
        if isinstance(result, AudioError):
            raise result
        return result

    @takes_options()
    def stream(
        self,
        audio: AudioSource,
        language: str | None = None,
        word_timestamps: bool = False,
        *,
        sample_rate: int | None = None,
        progress: OnProgress | None = None,
        **options: object,
    ) -> Generator[Segment, None, None]:
        """The segments that `transcribe` would give, each as soon as it is final.

        With `speakers`, none is final until the whole recording has been heard.
        """
        parsed = self._options(options, language=language, word_timestamps=word_timestamps)
        return _only_segments(self._events([audio], sample_rate, progress, parsed))

    @takes_options()
    def transcribe_many(
        self,
        audios: Iterable[AudioSource],
        *,
        sample_rate: int | None = None,
        progress: OnProgress | None = None,
        **options: object,
    ) -> Generator[Transcript | AudioError, None, None]:
        """Each recording's transcript in turn, or the error that kept it from being read.

        Their windows share batches, which makes many short recordings much quicker. The keywords
        are those of `transcribe`.
        """
        if isinstance(audios, str | bytes | bytearray | memoryview | os.PathLike) or not isinstance(
            audios, Iterable
        ):
            raise OptionError("transcribe_many takes a list of recordings")
        return _only_results(self._events(audios, sample_rate, progress, self._options(options)))

    @takes_options(only_live=True)
    def listen(
        self,
        blocks: Iterable[NDArray[Any]],
        language: str | None = None,
        sample_rate: int = SAMPLE_RATE,
        *,
        only_final: bool = False,
        **options: object,
    ) -> Generator[ListenEvent, None, None]:
        """The events of `wakeful listen --json`, for audio that arrives a block at a time.

        The blocks are taken on another thread. Leaving the loop ends that, and closes a generator.

        Args:
            blocks: Arrays of float or int16 samples, of one channel.
            sample_rate: That of the blocks.
            only_final: Give no words until their phrase has ended, for a fraction of the work.
        """
        from wakeful.api.listening import check_blocks, live_events

        check_blocks(blocks)
        parsed = self._options(options, language=language)
        live = declared_options(only_live=True)
        if others := [name for name in options if name not in live]:
            raise OptionError(f"listen takes only {', '.join(live)}, not {others[0]!r}")
        request = self._model.request(parsed)
        return live_events(self._model, request, blocks, _checked_rate(sample_rate), only_final)

    def detect_language(
        self,
        audio: AudioSource,
        *,
        sample_rate: int | None = None,
        languages: str | Iterable[str] = (),
    ) -> tuple[str, float]:
        """The code of the language in which a recording begins, and its probability.

        It reads only until it is sure: usually one window, and at most 80 s of speech.

        Args:
            audio, sample_rate: As for `transcribe`.
            languages: Choose only among these.
        """
        if sample_rate is not None:
            audio = _at_rate(_checked_rate(sample_rate), audio)
        return self._model.detect_language(audio, self._options({"languages": languages}))

    def _options(self, keywords: dict[str, object], **named: object) -> Options:
        return parse_keywords(keywords | named, self._model.recognizer.traits.options)

    def _events(
        self,
        audios: Iterable[AudioSource],
        rate: int | None,
        progress: OnProgress | None,
        options: Options,
    ) -> Generator[Event, None, None]:
        if progress is not None and not callable(progress):
            raise OptionError(f"progress must be a function, not {progress!r}")
        if rate is not None:
            at_rate = partial(_at_rate, _checked_rate(rate))
            known = tuple(
                replace(k, reference=at_rate(k.reference))
                if isinstance(k.reference, np.ndarray)
                else k
                for k in options.known_speakers
            )
            audios, options = map(at_rate, audios), replace(options, known_speakers=known)
        return _reported(self._model.events(audios, options), progress)

    def encode(self, samples: Floats) -> Floats:
        """The encoder's output for one window, as float32 `[rows, width]`."""
        if not isinstance(samples, np.ndarray):
            raise AudioError(f"encode takes an array of samples, not {type(samples).__name__}")
        blocks = open_audio(samples, warn=warn).blocks()
        length = channels_first(samples).shape[1]
        recognizer = self._model.recognizer
        if length > (limit := recognizer.traits.window_samples):
            raise AudioError(
                f"encode takes at most {limit / SAMPLE_RATE:g} s of samples, "
                f"not {length / SAMPLE_RATE:g} s"
            )
        return recognizer.encode(np.hstack([np.zeros((1, 0), np.float32), *blocks])[0])


def _checked_rate(rate: object) -> int:
    return int(number("sample_rate", rate, int, MIN_RATE, MAX_RATE))


def _at_rate(rate: int, audio: AudioSource) -> SamplesAtRate:
    if not isinstance(audio, np.ndarray):
        raise OptionError("sample_rate is for arrays of samples; a file states its own")
    return SamplesAtRate(audio, rate)


def _reported(
    events: Generator[Event, None, None], progress: OnProgress | None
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
