"""What `wakeful transcribe` does with its flags."""

import math
import os
from collections.abc import Generator, Iterator
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import BinaryIO, cast

from wakeful import defaults
from wakeful.audio.pipe import Pipe
from wakeful.cli.commands import TranscribeCommand
from wakeful.cli.console import FAILED, ProgressBar, tell
from wakeful.cli.destination import Destination
from wakeful.cli.inputs import STANDARD_INPUT, Input, find_inputs
from wakeful.cli.interrupts import handling_interrupts, tell_now
from wakeful.cli.opening import ModelOpener
from wakeful.errors import AudioError, OptionError, StorageError
from wakeful.recognizers import registry
from wakeful.recognizers.advice import advice
from wakeful.recognizers.options import parse_options
from wakeful.runtime.trace import tracing
from wakeful.speech.events import Event, Notice
from wakeful.speech.options import Options
from wakeful.speech.output.writers import FORMATS, FORMATS_OF_ALL
from wakeful.speech.transcript import Transcript

# A name with one of these is surely meant for a file, and so is refused, not made a folder.
_FORMATS_NOT_WRITTEN = "ass csv doc docx html lrc odt pdf rtf sbv ssa sub ttml xlsx xml"


def run(command: TranscribeCommand) -> int:
    """Transcribe every input, and return the exit status."""
    with tracing(command.trace):
        return _transcribe(command)


def _transcribe(command: TranscribeCommand) -> int:
    folder, file_name = _output_place(command.output_dir)
    formats = _formats(command, file_name)
    options = _options(command, formats)
    advise = partial(advice, options=options)
    if command.ray and (
        not folder or command.server is not None or STANDARD_INPUT in command.inputs
    ):
        raise OptionError("--ray needs files and an --output-dir, and cannot be used with --server")
    if command.fp16:
        from wakeful.backends.devices import is_torch  # which --server does without

        if not is_torch(command.placement.device):
            tell("warning: --fp16 has no effect on the CPU; --precision chooses int8 or f32")
    failures = []

    def complain(message: object) -> None:
        failures.append(message)
        tell(f"error: {message}")

    inputs = find_inputs(command.inputs, complain)
    if command.ray and (pipes := [item.source for item in inputs if item.pipe]):
        raise OptionError(f"--ray needs files, and {pipes[0]} is a pipe")
    if file_name and len(inputs) > 1:
        raise OptionError(f"{file_name} cannot hold {len(inputs)} transcripts; give -o a folder")
    settings = _job_settings(command, options) if folder else {}
    destination = Destination(
        folder, formats, command.style, command.verbose, advise, settings, file_name
    )
    destination.prepare()
    if command.skip_existing:
        inputs = destination.unfinished(inputs)
    if not inputs:
        return FAILED if failures else 0
    spread = _on_a_cluster if command.ray else _in_turn
    bar = ProgressBar(wanted=command.verbose is not False)
    with closing(bar), closing(spread(command, inputs, options, bar)) as results:
        for item, own in results:
            try:
                destination.receive(item, own, bar)
            except (AudioError, StorageError) as error:
                complain(error)
                for _ in own:
                    pass
    return FAILED if failures else 0


Results = Generator[tuple[Input, Iterator[Event]], None, None]


def _in_turn(
    command: TranscribeCommand, inputs: list[Input], options: Options, bar: ProgressBar
) -> Results:
    model = ModelOpener(command, command.placement).speech(
        command.model, command.batch_size, command.draft_model, command.speaker_model
    )
    pipes = [item.pipe for item in inputs if item.pipe]  # whose transcripts are still to come
    with (
        handling_interrupts(partial(_end_pipe, pipes)),
        closing(model.events(map(_source, inputs), options)) as events,
    ):
        for number, item in enumerate(inputs, 1):
            counted = f" ({number} of {len(inputs)})" if len(inputs) > 1 else ""
            if counted and not command.output_dir and command.verbose is not False:
                tell(f"{item.source}{counted}")
            bar.start(Path(item.source).name + counted)
            yield item, _until_result(events)
            if item.pipe:
                pipes.remove(item.pipe)
                if item.pipe.was_ended:
                    raise KeyboardInterrupt


def _end_pipe(pipes: list[Pipe]) -> None:
    """A pipe cannot be read again, so the first Ctrl-C lets what it has given be transcribed."""
    begun = [pipe for pipe in pipes if pipe.has_begun]
    if not begun or any(pipe.was_ended for pipe in begun):
        raise KeyboardInterrupt
    begun[-1].end()
    tell_now("finishing what has been heard; Ctrl-C again stops at once")


def _on_a_cluster(
    command: TranscribeCommand, inputs: list[Input], options: Options, bar: ProgressBar
) -> Results:
    from wakeful.api.cluster import WorkerModel, expected_seconds, transcribe_on_cluster

    address = command.ray or ""
    items = {item.source: item for item in inputs}
    seconds = {path: expected_seconds(path) for path in items}
    longest_first = sorted(items, key=lambda path: -seconds[path])
    done, total = 0.0, sum(seconds.values())
    name = command.model or defaults.SPEECH_MODEL
    model = WorkerModel(
        name,
        command.placement,
        command.batch_size,
        command.draft_model,
        command.model_dir,
        command.speaker_model,
    )
    bar.start(f"{len(items)} recordings")
    with closing(transcribe_on_cluster(address, longest_first, model, options)) as results:
        for path, result in results:
            events: list[Event] = [result]
            if isinstance(result, Transcript):
                events = [*map(Notice, result.warnings), *result.segments, result]
            yield items[path], iter(events)
            done += seconds[path]
            bar.update(done, total)


def _source(item: Input) -> str | BinaryIO:
    if item.pipe:
        return cast(BinaryIO, item.pipe)
    # Not sys.stdin, whose lock a blocked reader would still hold when Python shuts down.
    return os.fdopen(0, "rb", closefd=False) if item.source == STANDARD_INPUT else item.source


def _until_result(events: Iterator[Event]) -> Iterator[Event]:
    for event in events:
        yield event
        if isinstance(event, Transcript | AudioError):
            return


def _suffix_of(name: str) -> str:
    return Path(name).suffix.lower().removeprefix(".")


def _output_place(output: str | None) -> tuple[Path | None, str | None]:
    """The folder, and the file in it if `-o` names one by a format's suffix."""
    if output is None:
        return None, None
    path = Path(output)
    if output.endswith(("/", os.sep)) or os.path.isdir(output):  # noqa: PTH112 (never raises)
        return path, None
    if (suffix := _suffix_of(output)) in _FORMATS_NOT_WRITTEN.split():
        raise OptionError(
            f"cannot write .{suffix} files; choose from {', '.join(FORMATS)}, "
            f"or for a folder give {output}{os.sep}"
        )
    return (path.parent, path.name) if suffix in FORMATS else (path, None)


def _job_settings(command: TranscribeCommand, options: Options) -> dict[str, object]:
    """Which sound is transcribed, into what, and by which model."""
    model = command.model or defaults.SPEECH_MODEL
    if command.server is not None and not command.model:
        from wakeful.client.connection import Connection

        held = Connection(command.server).check("/health").json()["models"]
        model = next((entry["id"] for entry in held if entry["role"] == "speech"), model)
    if model in registry.short_names():
        model = registry.short_names()[model]
    elif os.path.isdir(folder := os.path.expanduser(model)):  # noqa: PTH111, PTH112 (never raise)
        model = os.path.realpath(folder)
    sound = {name: getattr(options, name) for name in ("track", "split_channels", "clips")}
    settings = sound | {"task": "translate" if options.translates else "transcribe", "model": model}
    if options.speakers:
        names = sorted(known.name for known in options.known_speakers)
        settings["speakers"] = [options.speaker_count, names]
    return settings


def _formats(command: TranscribeCommand, file_name: str | None) -> tuple[str, ...]:
    style, folder = command.style, command.output_dir
    named = file_name and _suffix_of(file_name)
    asked = command.output_format or named or ("all" if style.needs_words and folder else "txt")
    if named and asked != named:
        raise OptionError(f"--output-format {asked} disagrees with the suffix of {file_name}")
    if asked not in (*FORMATS, "all"):
        raise OptionError(f"unknown output format {asked!r}; choose from {', '.join(FORMATS)}, all")
    if not folder and (asked == "all" or command.skip_existing):
        needy = "--output-format all" if asked == "all" else "--skip-existing"
        raise OptionError(f"{needy} needs an --output-dir")
    if style.needs_words and asked not in ("srt", "vtt", "all"):
        raise OptionError("the subtitle options need --output-format srt, vtt or all")
    if asked != "all":
        return (asked,)
    return (*FORMATS_OF_ALL, "rttm") if command.options.speakers else FORMATS_OF_ALL


def _options(command: TranscribeCommand, formats: tuple[str, ...]) -> Options:
    """The command's options, with what its other flags add to them."""
    first, step = command.temperature, command.temperature_increment_on_fallback
    if step and not 0.01 <= step < math.inf:
        raise OptionError("temperature_increment_on_fallback must be 0, or at least 0.01")
    more = int((1 - first) / step + 1e-6) if step and 0 <= first < 1 else 0
    added = {
        "temperature": [first, *(round(first + step * (i + 1), 6) for i in range(more))],
        "vocabulary": command.options.vocabulary + command.term,
        "word_timestamps": command.options.word_timestamps or command.style.needs_words,
        "speakers": command.options.speakers or "rttm" in formats,
    }
    if command.speaker_model and not added["speakers"]:
        raise OptionError("--speaker-model needs --speakers")
    # What the model will refuse is refused now, before it is downloaded for nothing.
    family = registry.family_named(command.model or "")
    return parse_options(command.options.to_json() | added, family.options if family else None)
