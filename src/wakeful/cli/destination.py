"""Where each recording's transcript goes, and what the user is told of it."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import takewhile
from pathlib import Path

from wakeful.audio.clock import format_time
from wakeful.cli.console import ProgressBar, some_of, tell
from wakeful.cli.inputs import Input
from wakeful.cli.missed import describe_missed
from wakeful.cli.outputs import StandardOutput, check_standard_output, print_text
from wakeful.errors import AudioError, StorageError
from wakeful.speech.events import Event, Notice, Progress, Unlabelled
from wakeful.speech.output.files import FileOutput, displaced_names, with_ending
from wakeful.speech.output.plain_text import one_line
from wakeful.speech.output.provenance import Job
from wakeful.speech.output.writers import SubtitleStyle
from wakeful.speech.results import Segment
from wakeful.speech.transcript import Transcript


@dataclass(frozen=True)
class Destination:
    """A folder, a file within it if `file_name` is given, or with no folder, standard output."""

    folder: Path | None
    formats: tuple[str, ...]
    style: SubtitleStyle
    verbose: bool | None
    advise: Callable[[Transcript], str | None] = lambda _: None
    settings: Mapping[str, object] = field(default_factory=dict)  # those that make another job
    file_name: str | None = None

    def prepare(self) -> None:
        if self.folder is None:
            check_standard_output()
            return
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise StorageError(f"cannot make the folder {self.folder}: {error.strerror}") from error

    def _jobs(self, item: Input) -> dict[Path, Job]:
        """The files that are still to be written."""
        if self.folder is None:
            return {}
        jobs = {}
        for format in self.formats:
            if format not in item.done_formats:
                name = self.file_name or with_ending(item.output, f".{format}")
                jobs[self.folder / name] = Job(item.fingerprint, format, self.settings)
        return jobs

    def unfinished(self, inputs: list[Input]) -> list[Input]:
        """The inputs that lack a format, each with those that it has."""
        left = []
        for item in inputs:
            done = {job.format for path, job in self._jobs(item).items() if _is_done(job, path)}
            if len(done) < len(self.formats):
                left.append(replace(item, done_formats=frozenset(done)))
        if len(left) < len(inputs) and self.verbose is not False:
            tell(f"skipping {len(inputs) - len(left)} of {len(inputs)}, already transcribed")
        return left

    def receive(self, item: Input, events: Iterator[Event], bar: ProgressBar) -> None:
        jobs = self._jobs(item)
        if os.path.realpath(item.source) in map(os.path.realpath, jobs):
            raise StorageError(f"{item.source}: its transcript would overwrite it")
        shortened = [str(path) for path in jobs if path.stem != item.output.name]
        if shortened and not self.file_name:
            tell(f"warning: {item.source}: its name is too long, so it gives {some_of(shortened)}")
        files = [FileOutput(path, self.style, job, item.output.name) for path, job in jobs.items()]
        outputs: Sequence[FileOutput | StandardOutput]
        outputs = files or [StandardOutput(self.formats[0], self.style, item.output.name)]
        segments: list[Segment] = []
        labelled: list[Segment] | None = None  # they replace unlabelled ones, once all are here
        heard: Transcript | None = None  # of a pipe that Ctrl-C ended
        try:
            for event in events:
                if labelled and isinstance(event, Transcript | AudioError):
                    segments = labelled
                    for output in outputs:
                        output.label(labelled)
                match event:
                    case Unlabelled(segment):
                        labelled = []
                        segments.append(segment)
                        for output in outputs:
                            output.add_unlabelled(segment)
                        self._echo(segment)
                    case Segment() if labelled is not None:
                        labelled.append(event)
                    case Segment():
                        segments.append(event)
                        for output in outputs:
                            output.add(event)
                        self._echo(event)
                    case Progress():
                        bar.update(event.seconds, event.expected_seconds)
                    case Notice():
                        tell(f"warning: {item.source}: {event.message}")
                    case AudioError():
                        raise event
                    case Transcript() if item.pipe and item.pipe.was_ended:
                        self._summarise(item, heard := event)
                        raise KeyboardInterrupt
                    case Transcript():
                        self._summarise(item, event)
                        _finish(outputs, event)
        except BaseException:
            last = segments[-1] if segments else Segment(0, 0, "")
            heard = heard or Transcript(tuple(segments), last.language, last.end, 0, [])
            so_far = replace(heard, warnings=(*heard.warnings, "partial"))
            for output in outputs:
                output.abandon(so_far)
            if segments and any(file.text for file in files):
                _tell_what_is_kept(item, files, segments)
            raise

    def _echo(self, segment: Segment) -> None:
        times = f"{format_time(segment.start)} --> {format_time(segment.end)}"
        line = f"[{times}] {one_line(segment.text)}"
        if self.folder and (self.verbose or (self.verbose is None and os.isatty(1))):
            with suppress(StorageError):  # the files are what was asked for
                print_text(f"{line}\n")
        elif self.verbose:
            tell(line)

    def _summarise(self, item: Input, transcript: Transcript) -> None:
        for reason in dict.fromkeys(span.reason for span in transcript.untranscribed):
            spans = [span for span in transcript.untranscribed if span.reason == reason]
            tell(f"warning: {item.source}: {describe_missed(reason, spans)}")
        if not transcript.segments and not transcript.untranscribed:
            tell(f"warning: {item.source}: no speech was found")
        if self.verbose is not False and (hint := self.advise(transcript)):
            tell(f"hint: {item.source}: {hint}")
        if self.verbose or (self.verbose is None and os.isatty(2)):
            language = transcript.language or "no language"
            if transcript.language_probability is not None:
                language += f" ({transcript.language_probability:.0%} sure)"
            if count := len({turn.speaker for turn in transcript.speaker_turns}):
                language += f", {count} speaker{'s' * (count > 1)}"
            tell(
                f"{item.source}: {format_time(transcript.duration)}, {language}, "
                f"{transcript.realtime_factor:.0f} times real time "
                f"on {', '.join(transcript.devices)}"
            )


def _is_done(job: Job, path: Path) -> bool:
    """Recordings that share a name take turns at it, so there a displaced transcript counts."""
    if job.is_of_another_recording(path):
        return any(map(job.is_done_by, takewhile(os.path.lexists, displaced_names(path))))
    return job.is_done_by(path)


def _finish(outputs: Sequence[FileOutput | StandardOutput], transcript: Transcript) -> None:
    """One that fails does not keep the others from being written."""
    failures = []
    for output in outputs:
        try:
            output.finish(transcript)
        except StorageError as error:
            failures.append(str(error))
    if failures:
        raise StorageError("; ".join(failures))


def _tell_what_is_kept(item: Input, files: list[FileOutput], segments: list[Segment]) -> None:
    """And print the text if no file holds all of it."""
    places = defaultdict[int, list[str]](list)  # by the number of segments
    for file in files:
        if file.partial:
            places[file.kept_segments].append(str(file.partial))
    for kept, names in places.items():
        tell(f"the first {format_time(segments[kept - 1].end)} is kept in {', '.join(names)}")
    if len(segments) in places or any(file.is_published for file in files):
        return
    with suppress(StorageError, BrokenPipeError):
        print_text(files[0].text)
        tell(f"{item.source}: no file could hold all its text, so that went to standard output")
