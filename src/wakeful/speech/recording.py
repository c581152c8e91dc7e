"""A recording's way from blocks of audio to jobs, and from their results to a transcript."""

import math
import time
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import Any

from wakeful.audio.source import AudioSource
from wakeful.errors import AudioError
from wakeful.graph.protocols import Scratch
from wakeful.speakers.turns import SpeakerTurn
from wakeful.speech.accounting import WindowResult, without_overlaps
from wakeful.speech.cuts import Cut, cutting_jobs
from wakeful.speech.engine import Jobs, SpeechEngine, SpeechTask, WindowJob, finished_job
from wakeful.speech.events import Event, Notice, Progress, Unlabelled
from wakeful.speech.languages import LanguageVotes, is_settled
from wakeful.speech.reader import Reader
from wakeful.speech.recognizer import T
from wakeful.speech.request import SpeechRequest
from wakeful.speech.results import Segment, Untranscribed
from wakeful.speech.speaker_words import with_speakers
from wakeful.speech.transcript import Transcript
from wakeful.speech.untimed_words import with_estimated_speakers
from wakeful.speech.window_work import language_votes, transcribe_window

_MIN_DETECTION_SECONDS, _MAX_DETECTION_SECONDS = 10.0, 80.0  # of voice
_SURE_WAIT_SECONDS, _MAX_WAIT_SECONDS = 5.0, 120.0  # that the first text may wait for more speech
_PATIENCE_SECONDS = 0.25  # for a short recording to be read, so that it joins the batch
_PROGRESS_SECONDS = 2.0  # of audio, between reports from windows that are under way
_WINDOWS_REVIEWED_PER_CALL = 16  # on average, so that a large batch does not make each step dearer


class Transcription(SpeechTask):
    """Transcribes recordings. Its outputs are all of the first one's events, then the second's."""

    may_move = True

    def __init__(
        self,
        sources: Iterable[AudioSource],
        request: SpeechRequest,
        inline: SpeechEngine | None = None,
        max_seconds: float = math.inf,
    ) -> None:
        """`inline` is the engine, if that runs on the caller's thread. Then the task shares its
        observer, and blocks for audio when the engine has nothing else to do."""
        self._request, self._inline, self._max_seconds = request, inline, max_seconds
        self._recordings = deque[Recording]()
        self._has_all = False
        self._all_jobs = self._jobs_of(sources)
        super().__init__(self._all_jobs)

    def _jobs_of(
        self, sources: Iterable[AudioSource]
    ) -> Generator[WindowJob[Any] | None, None, None]:
        inline = self._inline
        # The lambdas look `pause` and `wake` up at each call, since the task may change threads.
        for source in sources:
            scratch = Scratch(pause=None if inline else lambda: self.pause())
            scratch.observer = inline.session.scratch.observer if inline else None
            recording = Recording(
                source,
                self._request,
                scratch,
                may_block=lambda: inline is not None and not inline.is_busy,
                wake=lambda: self.wake(),
                max_seconds=self._max_seconds,
                patience_seconds=_PATIENCE_SECONDS if inline else 0.0,
            )
            self._recordings.append(recording)
            yield from recording.jobs()
            yield finished_job(None)  # so that it is reported before the next source is awaited
        self._has_all = True

    def outputs(self) -> Iterator[Event]:
        while self._recordings:
            yield from self._recordings[0].events()
            if not self._recordings[0].is_over:
                return
            self._recordings.popleft()
            if self._recordings:  # time that recordings share is counted once
                self._recordings[0].started = time.perf_counter()
        self.is_over = self._has_all

    def close(self) -> None:
        self._all_jobs.close()
        while self._recordings:
            self._recordings.pop().stop()


class Recording:
    def __init__(
        self,
        source: AudioSource,
        request: SpeechRequest,
        scratch: Scratch,
        may_block: Callable[[], bool],
        wake: Callable[[], None] = lambda: None,
        max_seconds: float = math.inf,
        patience_seconds: float = 0.0,
    ) -> None:
        self._patience_seconds = patience_seconds
        self._request, self._options, self._may_block = request, request.options, may_block
        self.started = time.perf_counter()
        self._warnings = request.warnings  # the reader's thread appends to it
        self._warnings_told = 0
        jobs = cutting_jobs(source, request, scratch, self._warnings.append, max_seconds)
        self._reader = Reader(jobs, request.reach, wake)
        self._expected: float | None = None
        self._duration = 0.0
        self._language, self._votes = request.language, LanguageVotes()
        self._pending: deque[tuple[Cut, WindowJob[WindowResult]]] = deque()
        self._held: list[Segment] = []  # until no other channel can have an earlier one
        self._segments: list[Segment] = []
        self._turns: Sequence[SpeakerTurn] = ()
        self._untranscribed: list[Untranscribed] = []
        self._models = dict.fromkeys(filter(None, [request.model]))
        self._error: AudioError | None = None
        self._settled_seconds = self._told_seconds = 0.0
        self._unreviewed_calls = 0  # of `events`, since it looked at the windows under way
        self._is_cut = False
        self.is_over = False

    def stop(self) -> None:
        self._reader.stop()

    def jobs(self) -> Jobs:
        decoder, cuts = self._request.decoder, self._cuts()
        read_ahead: list[Cut] = []
        if self._language is None and decoder.detects_language_first:
            yield from self._detect_language(cuts, read_ahead)
        previous: dict[int, WindowResult] = {}  # by channel
        for cut in chain(read_ahead, cuts):
            job = self._start(cut, previous.get(cut.channel)) if cut else None
            yield job
            if decoder.is_sequential and job and cut and cut.window:
                previous[cut.channel] = yield from _result_of(job)
        self._is_cut = True

    def language_jobs(self) -> Generator[WindowJob[Any] | None, None, tuple[str, float]]:
        """In place of `jobs`: only those that find the language. Returns it and its probability."""
        found = yield from self._detect_language(self._cuts(), [])
        if self._error or not found:
            raise self._error or AudioError(
                "no speech was found, so there is no language to detect"
            )
        return found

    def _start(self, cut: Cut, previous: WindowResult | None) -> WindowJob[WindowResult]:
        job = finished_job(WindowResult())
        if window := cut.window:
            decoder, language = self._request.decoder, self._language
            job = WindowJob(
                lambda lane: transcribe_window(decoder, lane, window, language, previous)
            )
        self._pending.append((cut._replace(window=None), job))
        return job

    def _detect_language(
        self, cuts: Iterator[Cut | None], ahead: list[Cut]
    ) -> Generator[WindowJob[Any] | None, None, tuple[str, float] | None]:
        """Read on until the language is sure. The cuts from the first window on go in `ahead`."""
        votes = LanguageVotes()
        for cut in cuts:
            if cut is None:
                yield None
                continue
            if cut.window:
                job = WindowJob(partial(language_votes, self._request.decoder, window=cut.window))
                yield job
                own_votes, prepared = yield from _result_of(job)
                votes.include(own_votes)
                cut = cut._replace(window=prepared)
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
                break
        return votes.winner()

    def _cuts(self) -> Iterator[Cut | None]:
        """None while it waits for the reader. Past its patience, it blocks only if it may."""
        until = time.monotonic() + self._patience_seconds
        try:
            while True:
                while not self._reader.is_ready(until - time.monotonic()) and not self._may_block():
                    yield None
                if (cuts := self._reader.take()) is None:
                    return
                while cuts:  # so that a window's samples go when its job is done
                    cut = cuts.pop(0)
                    self._duration, self._expected = cut.duration, cut.expected
                    if cut.window and cut.settled_until < math.inf:  # a long one is read meanwhile
                        until = 0
                    yield cut
        except AudioError as error:
            self._error = error
        finally:
            self.stop()

    def events(self) -> Iterator[Event]:
        """What has become final since the last call."""
        yield from self._notices()
        while self._pending and self._pending[0][1].is_done:
            cut, job = self._pending.popleft()
            self._include(job.result, cut.channel)
            self._turns = cut.speaker_turns
            yield from self._notices()
            while self._held and self._held[0].start <= cut.settled_until:
                self._segments.append(segment := self._held.pop(0))
                yield Unlabelled(segment) if self._options.speakers else segment
            self._settled_seconds = min(cut.settled_until, self._duration)
            if not (self._pending and self._pending[0][1].is_done):
                yield self._progress(self._seconds_done())
        self._unreviewed_calls += 1
        if self._unreviewed_calls * _WINDOWS_REVIEWED_PER_CALL >= len(self._pending):
            self._unreviewed_calls = 0
            if (seconds := self._seconds_done()) >= self._told_seconds + _PROGRESS_SECONDS:
                yield self._progress(seconds)
        if self._is_cut and not self._pending:
            if self._options.speakers:
                yield from self._labelled()
            self.is_over = True
            yield self._error or self._transcript()

    def _labelled(self) -> Iterator[Event]:
        heard, asked = len({turn.speaker for turn in self._turns}), self._options.speaker_count
        if self._segments and not heard:
            self._warnings.append("no speaker was heard, so the text has no labels")
        elif asked and 0 < heard < asked:
            self._warnings.append(f"only {heard} of the {asked} speakers could be told apart")
        label = with_speakers if self._options.word_timestamps else with_estimated_speakers
        self._segments = label(self._segments, self._turns)
        yield from self._notices()
        yield from self._segments

    def _include(self, result: WindowResult, channel: int) -> None:
        if self._options.split_channels:
            result.segments = [replace(segment, channel=channel) for segment in result.segments]
        self._held += result.segments
        self._held.sort(key=lambda segment: segment.start)
        self._untranscribed += result.untranscribed
        self._votes.include(result.votes)
        self._models |= dict.fromkeys(result.models)
        self._warnings += [w for w in dict.fromkeys(result.warnings) if w not in self._warnings]

    def _seconds_done(self) -> float:
        """A batch's windows end nearly together, so those under way count for a share."""
        done, start, duration = self._settled_seconds, self._settled_seconds, self._duration
        for cut, job in self._pending:
            end = cut.settled_until if cut.settled_until < duration else duration
            done, start = done + job.share_done * (end - start), end
        return done

    def _progress(self, seconds: float) -> Progress:
        self._told_seconds = max(self._told_seconds, min(seconds, self._duration))
        return Progress(self._told_seconds, self._expected)

    def _notices(self) -> Iterator[Notice]:
        while self._warnings_told < len(self._warnings):
            self._warnings_told += 1
            yield Notice(self._warnings[self._warnings_told - 1])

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
            models=list(self._models),
            speaker_turns=tuple(self._turns),
        )


def _result_of(job: WindowJob[T]) -> Generator[None, None, T]:
    while not job.is_done:
        yield None
    return job.result
