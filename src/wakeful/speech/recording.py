"""One recording's way from blocks of sound to jobs, and from their results to a transcript."""

import math
import time
from collections import deque
from collections.abc import Callable, Generator, Iterator
from dataclasses import dataclass, replace
from enum import Enum
from functools import partial
from itertools import chain
from typing import Any

from wakeful.audio.reader import Reader
from wakeful.audio.source import SAMPLE_RATE, Audio, AudioSource, open_audio
from wakeful.errors import AudioError
from wakeful.graph.protocols import Scratch
from wakeful.graph.structure import Floats
from wakeful.speech.accounting import WindowResult, without_overlaps
from wakeful.speech.batch import WindowJob
from wakeful.speech.cutter import WindowCutter
from wakeful.speech.events import Event, Notice, Progress
from wakeful.speech.languages import LanguageVotes, is_settled
from wakeful.speech.recognizer import T
from wakeful.speech.request import SpeechRequest
from wakeful.speech.transcript import Segment, Transcript, Untranscribed
from wakeful.speech.window_task import WindowTask
from wakeful.speech.windows import Window

_MIN_DETECTION_SECONDS, _MAX_DETECTION_SECONDS = 10.0, 80.0  # of voice
_SURE_WAIT_SECONDS, _MAX_WAIT_SECONDS = 5.0, 120.0  # that the first text may wait for more speech
_PROGRESS_SECONDS = 2.0  # of sound, between reports from windows that are under way


class Signal(Enum):
    """What a recording hands over when it has no job."""

    WAITING = "for a job to finish, or for sound while there is other work"
    PROGRESSED = "through sound that has not completed a window"


@dataclass(frozen=True)
class Cut:
    """A window, or with None just the news that the cutting has got this far."""

    task: WindowTask | None
    channel: int
    settled_until: float  # no later window starts before this


class Channel:
    """Cuts the parts of one channel that lie within the clip ranges."""

    def __init__(
        self, clips: list[tuple[float, float]], make_cutter: Callable[[int], WindowCutter]
    ) -> None:
        self._clips, self._make_cutter = deque(clips), make_cutter
        self._cutter: WindowCutter | None = None
        self._position = 0

    @property
    def settled_until(self) -> float:
        if self._cutter:
            return self._cutter.settled_until
        return self._clips[0][0] if self._clips else math.inf

    def add(self, samples: Floats) -> Iterator[Window]:
        offset, self._position = self._position, self._position + len(samples)
        while self._clips and (first := round(self._clips[0][0] * SAMPLE_RATE)) < self._position:
            end = round(min(self._clips[0][1] * SAMPLE_RATE, self._position + 1))
            self._cutter = self._cutter or self._make_cutter(first)
            yield from self._cutter.add(samples[max(0, first - offset) : end - offset])
            if end > self._position:
                return
            yield from self.finish()
            self._clips.popleft()

    def finish(self) -> Iterator[Window]:
        if self._cutter:
            yield from self._cutter.finish()
        self._cutter = None


class Recording:
    def __init__(
        self,
        source: AudioSource,
        request: SpeechRequest,
        scratch: Scratch,
        is_busy: Callable[[], bool],
        wake: Callable[[], None] = lambda: None,
        max_seconds: float = math.inf,
    ) -> None:
        self._max_seconds = max_seconds
        self._make_cutter = partial(request.cutter, scratch)
        self._request, self._options, self._is_busy = request, request.options, is_busy
        self.started = time.perf_counter()
        self._warnings = list(request.decoder.warnings)  # the reader's thread appends to it
        self._told = 0
        self._reader = Reader(
            partial(
                open_audio,
                source,
                track=self._options.track,
                split_channels=self._options.split_channels,
                warn=self._warnings.append,
            ),
            wake,
        )
        self._expected: float | None = None
        self._duration = 0.0
        self._language, self._votes = request.language, LanguageVotes()
        self._pending: deque[tuple[Cut, WindowJob[WindowResult] | None]] = deque()
        self._held: list[Segment] = []  # until no other channel can have an earlier one
        self._segments: list[Segment] = []
        self._untranscribed: list[Untranscribed] = []
        self._error: AudioError | None = None
        self._settled_seconds = self._told_seconds = 0.0
        self._is_cut = False
        self.is_over = False

    def stop(self) -> None:
        self._reader.stop()

    def jobs(self) -> Iterator[WindowJob[Any] | Signal]:
        decoder, cuts = self._request.decoder, self._cuts()
        read_ahead: list[Cut] = []
        if self._language is None and decoder.detects_language_first:
            yield from self._detect_language(cuts, read_ahead)
        previous: dict[int, WindowResult] = {}  # by channel
        for cut in chain(read_ahead, cuts):
            if isinstance(cut, Signal):
                yield cut
                continue
            job = self._start(cut, previous.get(cut.channel))
            yield job
            if decoder.is_sequential and isinstance(job, WindowJob):
                previous[cut.channel] = yield from _result_of(job)
        self._is_cut = True

    def _start(self, cut: Cut, previous: WindowResult | None) -> WindowJob[WindowResult] | Signal:
        job = None
        if cut.task:
            work = partial(cut.task.transcribe, language=self._language, previous=previous)
            job = WindowJob(work)
        self._pending.append((replace(cut, task=None), job))
        return job or Signal.PROGRESSED

    def _detect_language(
        self, cuts: Iterator[Cut | Signal], ahead: list[Cut]
    ) -> Iterator[WindowJob[Any] | Signal]:
        """Read on until the language is sure. The cuts from the first window on go in `ahead`."""
        votes = LanguageVotes()
        for cut in cuts:
            if isinstance(cut, Signal):
                yield cut
                continue
            if cut.task:
                job = WindowJob(cut.task.language_votes)
                yield job
                votes.include((yield from _result_of(job)))
            if not votes.seconds:  # with no voice so far, nothing needs the language
                yield self._start(cut, None)
                continue
            ahead.append(cut)
            self._language, probability = votes.winner() or (None, 0.0)
            is_sure = is_settled(probability, votes.seconds)
            enough = _MIN_DETECTION_SECONDS if is_sure else _MAX_DETECTION_SECONDS
            waited = cut.settled_until - ahead[0].settled_until
            if votes.seconds >= enough or waited > (
                _SURE_WAIT_SECONDS if is_sure else _MAX_WAIT_SECONDS
            ):
                return

    def _take(self) -> Generator[Signal, None, Any]:
        """The reader's next item. It blocks only when there is no other work."""
        while not self._reader.ready and self._is_busy():
            yield Signal.WAITING
        return self._reader.take()

    def _cuts(self) -> Iterator[Cut | Signal]:
        channels: list[Channel] = []
        try:
            audio: Audio = yield from self._take()
            self._expected = audio.expected_seconds
            clips = self._options.clips
            channels = [Channel(clips, self._make_cutter) for _ in range(audio.channels)]
            samples = 0
            while (block := (yield from self._take())) is not None:
                samples += block.shape[1]
                self._duration = samples / SAMPLE_RATE
                if max(self._duration, self._expected or 0) > self._max_seconds:
                    raise AudioError(f"the audio is longer than {self._max_seconds / 3600:g} hours")
                found = [list(c.add(sound)) for c, sound in zip(channels, block, strict=True)]
                yield from self._in_order(found, min(channel.settled_until for channel in channels))
                if self._duration > clips[-1][1] and self._expected:
                    self._duration = max(self._duration, self._expected)
                    break
            if clips[-1][0] >= self._duration > 0:
                self._warnings.append(
                    f"a clip starts after the audio's end, at {self._duration:.1f} s"
                )
        except AudioError as error:
            self._error = error
        finally:
            self.stop()
        yield from self._in_order([list(channel.finish()) for channel in channels], math.inf)

    def _in_order(self, by_channel: list[list[Window]], settled_until: float) -> Iterator[Cut]:
        found = [(window, at) for at, windows in enumerate(by_channel) for window in windows]
        found.sort(key=lambda item: item[0].start)
        for index, (window, channel) in enumerate(found, 1):
            following = found[index][0].start if index < len(found) else math.inf
            task = WindowTask(self._request.decoder, window)
            yield Cut(task, channel, min(following, settled_until))
        if not found:
            yield Cut(None, 0, settled_until)

    def events(self) -> Iterator[Event]:
        """What has become final since the last call."""
        yield from self._notices()
        while self._pending and ((job := self._pending[0][1]) is None or job.done):
            cut, _ = self._pending.popleft()
            if job:
                result = job.result
                label = cut.channel if self._options.split_channels else None
                self._held += [replace(segment, channel=label) for segment in result.segments]
                self._held.sort(key=lambda segment: segment.start)
                self._untranscribed += result.untranscribed
                self._votes.include(result.votes)
                self._warnings += [
                    w for w in dict.fromkeys(result.warnings) if w not in self._warnings
                ]
                yield from self._notices()
            while self._held and self._held[0].start <= cut.settled_until:
                self._segments.append(self._held.pop(0))
                yield self._segments[-1]
            self._settled_seconds = min(cut.settled_until, self._duration)
            yield self._progress(self._seconds_done())
        if (seconds := self._seconds_done()) >= self._told_seconds + _PROGRESS_SECONDS:
            yield self._progress(seconds)
        if self._is_cut and not self._pending:
            self.is_over = True
            yield self._error or self._transcript()

    def _seconds_done(self) -> float:
        """A batch's windows end nearly together, so those under way count for a share."""
        done = start = self._settled_seconds
        for cut, job in self._pending:
            if job:
                end = min(cut.settled_until, self._duration)
                done, start = done + job.share_done * (end - start), end
        return done

    def _progress(self, seconds: float) -> Progress:
        self._told_seconds = max(self._told_seconds, min(seconds, self._duration))
        return Progress(self._told_seconds, self._expected)

    def _notices(self) -> Iterator[Notice]:
        while self._told < len(self._warnings):
            self._told += 1
            yield Notice(self._warnings[self._told - 1])

    def _transcript(self) -> Transcript:
        written = {segment.language for segment in self._segments}
        language, probability = self._votes.winner(written) or (self._language, None)
        return Transcript(
            segments=tuple(self._segments),
            language=language,
            duration=self._duration,
            processing_time=time.perf_counter() - self.started,
            devices=self._request.devices,
            language_probability=probability,
            untranscribed=without_overlaps(self._untranscribed),
            warnings=tuple(self._warnings),
        )


def _result_of(job: WindowJob[T]) -> Generator[Signal, None, T]:
    while not job.done:
        yield Signal.WAITING
    return job.result
