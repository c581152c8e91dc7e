"""Where each recording's transcript goes, and what the user is told of it."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from wakeful.audio.clock import format_time
from wakeful.cli.console import ProgressBar, tell
from wakeful.cli.inputs import Input
from wakeful.cli.outputs import FileOutput, StandardOutput, print_text
from wakeful.errors import AudioError, StorageError
from wakeful.speech.events import Event, Notice, Progress
from wakeful.speech.output.plain_text import one_line
from wakeful.speech.output.writers import SubtitleStyle
from wakeful.speech.transcript import Segment, Transcript

_MAX_NAMED_SPANS = 5


def _span(start: float, end: float, between: str) -> str:
    return format_time(start) + between + format_time(end)


@dataclass(frozen=True)
class Destination:
    folder: Path | None
    formats: tuple[str, ...]
    style: SubtitleStyle
    verbose: bool | None

    def prepare(self) -> None:
        try:
            if self.folder:
                self.folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise StorageError(f"cannot make the folder {self.folder}: {error.strerror}") from error

    def _paths(self, item: Input) -> list[Path]:
        names = (f"{item.output}.{format}" for format in self.formats)
        return [self.folder / name for name in names] if self.folder else []

    def unfinished(self, inputs: list[Input]) -> list[Input]:
        left = [item for item in inputs if not all(map(os.path.isfile, self._paths(item)))]
        if len(left) < len(inputs) and self.verbose is not False:
            tell(f"skipping {len(inputs) - len(left)} of {len(inputs)}, already transcribed")
        return left

    def _outputs(self, item: Input) -> list[FileOutput] | list[StandardOutput]:
        paths = self._paths(item)
        if os.path.realpath(item.source) in map(os.path.realpath, paths):
            raise StorageError(f"{item.source}: its transcript would overwrite it")
        files = [FileOutput(path, self.style) for path in paths]
        return files or [StandardOutput(self.formats[0], self.style)]

    def receive(self, item: Input, events: Iterator[Event], bar: ProgressBar) -> None:
        outputs = self._outputs(item)
        segments: list[Segment] = []
        try:
            for event in events:
                match event:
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
                    case Transcript():
                        for output in outputs:
                            output.finish(event)
                        self._summarise(item, event)
        except BaseException:
            last = segments[-1] if segments else Segment(0, 0, "")
            so_far = Transcript(
                tuple(segments), last.language, last.end, 0, [], warnings=("partial",)
            )
            partials = [output.abandon(so_far) for output in outputs]
            if kept := [str(path) for path in partials if path]:
                tell(f"the first {format_time(last.end)} is kept in {', '.join(kept)}")
            raise

    def _echo(self, segment: Segment) -> None:
        line = f"[{_span(segment.start, segment.end, ' --> ')}] {one_line(segment.text)}"
        if self.folder and (self.verbose or (self.verbose is None and os.isatty(1))):
            print_text(f"{line}\n")
        elif self.verbose:
            tell(line)

    def _summarise(self, item: Input, transcript: Transcript) -> None:
        if spans := transcript.untranscribed:
            named = ", ".join(_span(*span, "-") for span in spans[:_MAX_NAMED_SPANS])
            more = len(spans) - _MAX_NAMED_SPANS
            named += f" and {more} more places" if more > 0 else ""
            tell(f"warning: {item.source}: a voice gave no text at {named}")
        elif not transcript.segments:
            tell(f"warning: {item.source}: no speech was found")
        if self.verbose or (self.verbose is None and os.isatty(2)):
            language = transcript.language or "no language"
            if transcript.language_probability is not None:
                language += f" ({transcript.language_probability:.0%} sure)"
            tell(
                f"{item.source}: {format_time(transcript.duration)}, {language}, "
                f"{transcript.realtime_factor:.0f} times real time "
                f"on {', '.join(transcript.devices)}"
            )
