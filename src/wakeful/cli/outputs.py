"""Standard output."""

import re
import sys
from collections.abc import Sequence
from contextlib import suppress

from wakeful.errors import StorageError
from wakeful.speech.output.writers import SubtitleStyle, make_writer
from wakeful.speech.results import Segment
from wakeful.speech.transcript import Transcript
from wakeful.system.streams import is_closed_pipe

_TERMINAL_COMMANDS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def without_terminal_commands(text: str) -> str:
    return _TERMINAL_COMMANDS.sub("", text) if sys.stdout.isatty() else text


def check_standard_output() -> None:
    if sys.__stdout__ is None:
        raise StorageError("cannot write to standard output: it is closed")


def print_text(text: str) -> None:
    """Print as UTF-8 whatever the locale, except to a terminal, which gets what it can show."""
    check_standard_output()
    try:
        if sys.stdout.isatty():
            encoding = sys.stdout.encoding
            sys.stdout.write(text.encode(encoding, "replace").decode(encoding))
        else:
            sys.stdout.buffer.write(text.encode(errors="replace"))
        sys.stdout.flush()
    except OSError as error:
        if is_closed_pipe(error):
            raise BrokenPipeError from error
        raise StorageError(f"cannot write to standard output: {error.strerror}") from error


class StandardOutput:
    def __init__(self, format: str, style: SubtitleStyle, recording: str) -> None:
        self._writer = make_writer(format, style, recording)
        self._unlabelled: list[Segment] = []  # what is printed cannot be labelled afterwards

    def add(self, segment: Segment) -> None:
        print_text(self._writer.add(segment))

    def add_unlabelled(self, segment: Segment) -> None:
        self._unlabelled.append(segment)

    def label(self, segments: Sequence[Segment]) -> None:
        self._unlabelled = []
        print_text("".join(map(self._writer.add, segments)))

    def finish(self, transcript: Transcript) -> None:
        held, self._unlabelled = self._unlabelled, []
        print_text("".join(map(self._writer.add, held)) + self._writer.finish(transcript))

    def abandon(self, so_far: Transcript) -> None:
        if so_far.segments:
            with suppress(StorageError):
                self.finish(so_far)
