"""`wakeful listen`: its flags and its input. Nothing heavy is imported before it is recording."""

import os
import stat
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from wakeful.arguments import number
from wakeful.audio.microphone import Microphone
from wakeful.cli.console import tell
from wakeful.cli.interrupts import importing
from wakeful.errors import OptionError

if TYPE_CHECKING:
    from wakeful.graph.structure import Floats


def run(**flags: Any) -> None:
    _check(flags)
    is_piped = flags["source"] or (flags["microphone"] is None and _has_piped_input())
    sound = _standard_input(flags["rate"]) if is_piped else _microphone(flags)
    with importing():
        from wakeful.cli import live_sessions

    live_sessions.run(flags, sound, is_microphone=not is_piped)


def _check(flags: dict[str, Any]) -> None:
    number("silence", flags["silence"], float, 0.1, 10)
    number("vad_threshold", flags["vad_threshold"], float, 0.01, 0.99)
    for name in ("wake_phrase", "llm", "system"):
        if flags[name] is not None and not flags["answer"]:
            raise OptionError(f"--{name.replace('_', '-')} needs --answer")
    if flags["speak"] and not flags["answer"]:
        raise OptionError("--speak needs --answer")
    if flags["voice"] is not None and not flags["speak"]:
        raise OptionError("--voice needs --speak")
    if flags["once"] and (flags["speak"] or flags["wake_phrase"] is not None):
        raise OptionError("--once cannot be used with --speak or --wake-phrase")
    if flags["source"] not in (None, "-"):
        raise OptionError("listen reads a microphone or standard input; for a file, use transcribe")


def _has_piped_input() -> bool:
    try:
        return not stat.S_ISCHR(os.fstat(0).st_mode)
    except OSError:
        return False


def _standard_input(rate: int | None) -> "Iterator[Floats]":
    with importing():
        from wakeful.audio import capture

    return capture.standard_input(rate)


def _microphone(flags: dict[str, Any]) -> "Iterator[Floats]":
    if flags["rate"]:
        raise OptionError("--rate is for raw samples on standard input")
    microphone = Microphone(flags["microphone"])  # so that its lack is known before a model loads
    if flags["once"]:
        tell("Listening.")
        return microphone.blocks()
    microphone.close()
    return _once_loaded(flags["microphone"])


def _once_loaded(name: str | None) -> "Iterator[Floats]":
    tell("Listening; Ctrl-C stops.")
    yield from Microphone(name).blocks()
