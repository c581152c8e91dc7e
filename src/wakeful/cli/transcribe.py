"""What `wakeful transcribe` does with its flags."""

import math
import os
from collections.abc import Generator, Iterator
from contextlib import closing
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, BinaryIO

from wakeful import defaults
from wakeful.cli.console import FAILED, ProgressBar, tell
from wakeful.cli.inputs import STANDARD_INPUT, Input, find_inputs, read_terms
from wakeful.cli.outputs import FileOutput, Output, StandardOutput, output_paths, print_text
from wakeful.cli.remote import connection_for
from wakeful.errors import AudioError, OptionError, StorageError
from wakeful.speech.options import Options
from wakeful.speech.output.plain_text import one_line
from wakeful.speech.output.writers import FORMATS, SubtitleStyle
from wakeful.speech.recording import Event, Notice, Progress
from wakeful.speech.sound.clock import format_time
from wakeful.speech.transcript import Segment, Transcript

_OPENAI_BEAM_SIZE = 5  # what its scripts have in mind when they give only a patience
_MOST_SPANS_NAMED = 5


def run(flags: dict[str, Any]) -> int:
    """Returns the exit status."""
    style = SubtitleStyle(**{field.name: flags[field.name] for field in fields(SubtitleStyle)})
    destination = Destination(flags["output_dir"], _formats(flags, style), style, flags["verbose"])
    options = _options(flags, style)
    Options.parse(options)  # before a model is downloaded for nothing
    if flags["fp16"]:
        tell("warning: --fp16 has no effect on the CPU; --precision chooses int8 or f32")
    failures = []

    def complain(message: object) -> None:
        failures.append(message)
        tell(f"error: {message}")

    inputs = find_inputs(flags["inputs"], complain)
    destination.prepare()
    if flags["skip_existing"]:
        inputs = destination.unfinished(inputs)
    if not inputs:
        return FAILED if failures else 0
    events = _events(flags, map(_source, inputs), options)
    with closing(events), ProgressBar(flags["verbose"] is not False) as bar:
        for number, item in enumerate(inputs, 1):
            counted = f" ({number} of {len(inputs)})" if len(inputs) > 1 else ""
            if counted and not destination.folder and flags["verbose"] is not False:
                tell(f"{item.source}{counted}")
            bar.start(Path(item.source).name + counted)
            own = _until_result(events)
            try:
                destination.receive(item, own, bar)
            except (AudioError, StorageError) as error:
                complain(error)
                for _ in own:
                    pass
    return FAILED if failures else 0


def _events(
    flags: dict[str, Any], sources: Iterator[str | BinaryIO], options: dict[str, Any]
) -> Generator[Event, None, None]:
    if connection := connection_for(flags):
        from wakeful.client.models import RemoteTranscriber

        return RemoteTranscriber(connection, flags["model"]).events(sources, options)
    from wakeful.api.transcriber import Transcriber, events_of

    return events_of(Transcriber(**_loading(flags)), sources, options)


def _loading(flags: dict[str, Any]) -> dict[str, Any]:
    names = "device", "precision", "threads", "decode_device", "batch_size", "draft_model"
    given = {name: flags[name] for name in names}
    return given | {
        "model": flags["model"] or defaults.SPEECH_MODEL,
        "download_dir": flags["model_dir"],
    }


def _source(item: Input) -> str | BinaryIO:
    # Not sys.stdin, whose lock a blocked reader would still hold when Python shuts down.
    return os.fdopen(0, "rb", closefd=False) if item.source == STANDARD_INPUT else item.source


def _until_result(events: Iterator[Event]) -> Iterator[Event]:
    for event in events:
        yield event
        if isinstance(event, Transcript | AudioError):
            return


def _formats(flags: dict[str, Any], style: SubtitleStyle) -> tuple[str, ...]:
    folder = flags["output_dir"]
    asked = flags["output_format"] or ("all" if style.needs_words and folder else "txt")
    if asked not in (*FORMATS, "all"):
        raise OptionError(f"unknown output format {asked!r}; choose from {', '.join(FORMATS)}, all")
    if not folder and (asked == "all" or flags["skip_existing"]):
        needy = "--output-format all" if asked == "all" else "--skip-existing"
        raise OptionError(f"{needy} needs an --output-dir")
    if style.needs_words and asked not in ("srt", "vtt", "all"):
        raise OptionError("the subtitle options need --output-format srt, vtt or all")
    return FORMATS if asked == "all" else (asked,)


def _options(flags: dict[str, Any], style: SubtitleStyle) -> dict[str, Any]:
    options = {field.name: flags[field.name] for field in fields(Options)}
    for name in ("compression_ratio_threshold", "logprob_threshold", "no_speech_threshold"):
        try:
            options[name] = None if flags[name].lower() == "none" else float(flags[name])
        except ValueError:
            raise OptionError(f"{name} must be a number or None, not {flags[name]!r}") from None
    first, step = flags["temperature"], flags["temperature_increment_on_fallback"]
    if step and not 0.01 <= step < math.inf:
        raise OptionError("temperature_increment_on_fallback must be 0, or at least 0.01")
    more = int((1 - first) / step + 1e-6) if step and 0 <= first < 1 else 0
    options["temperature"] = [first, *(round(first + step * (i + 1), 6) for i in range(more))]
    listed = read_terms(flags["vocabulary"]) if flags["vocabulary"] else []
    options["vocabulary"] = listed + (flags["term"] or [])
    if style.needs_words or flags["hallucination_silence_threshold"] is not None:
        options["word_timestamps"] = True
    if flags["patience"] is not None and flags["beam_size"] is None:
        options["beam_size"] = _OPENAI_BEAM_SIZE
    return options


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
        return output_paths(self.folder / item.output, self.formats) if self.folder else []

    def unfinished(self, inputs: list[Input]) -> list[Input]:
        left = [item for item in inputs if not all(map(os.path.isfile, self._paths(item)))]
        if len(left) < len(inputs) and self.verbose is not False:
            tell(f"skipping {len(inputs) - len(left)} of {len(inputs)}, already transcribed")
        return left

    def _outputs(self, item: Input) -> list[Output]:
        paths = self._paths(item)
        if os.path.realpath(item.source) in map(os.path.realpath, paths):
            raise StorageError(f"{item.source}: its transcript would overwrite it")
        files: list[Output] = [FileOutput(path, self.style) for path in paths]
        return files or [StandardOutput(self.formats[0], self.style)]

    def receive(self, item: Input, events: Iterator[Event], bar: ProgressBar) -> None:
        outputs, segments = self._outputs(item), list[Segment]()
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
            if kept := [str(path) for output in outputs if (path := output.abandon(so_far))]:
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
            named = ", ".join(_span(*span, "-") for span in spans[:_MOST_SPANS_NAMED])
            more = len(spans) - _MOST_SPANS_NAMED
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
