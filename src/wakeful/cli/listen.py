"""`wakeful listen`: its flags and its input. Nothing heavy is imported before it is recording."""

import os
import stat
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, BinaryIO, cast

from wakeful.arguments import number
from wakeful.audio.microphone import Microphone
from wakeful.audio.pipe import Pipe
from wakeful.cli.console import tell
from wakeful.cli.interrupts import handling_interrupts
from wakeful.cli.stop_request import StopRequest
from wakeful.errors import OptionError

if TYPE_CHECKING:
    from wakeful.graph.structure import Floats


def run(**flags: Any) -> None:
    _check(flags)
    is_piped = flags["source"] or (flags["microphone"] is None and _has_piped_input())
    stop = StopRequest()
    with handling_interrupts(stop.handle_interrupt):
        sound = _standard_input(flags, stop) if is_piped else _microphone(flags, stop)
        from wakeful.cli import live_sessions

        live_sessions.run(flags, sound, stop, is_microphone=not is_piped)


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


def _standard_input(flags: dict[str, Any], stop: StopRequest) -> "Iterator[Floats]":
    pipe = Pipe()
    stop.on_request(pipe.end)
    stop.is_listening = flags["once"]  # a dictation does not wait for the model to load
    from wakeful.audio.capture import from_pipe

    def blocks() -> "Iterator[Floats]":
        stop.is_listening = True
        yield from from_pipe(cast(BinaryIO, pipe), flags["rate"])

    return blocks()


def _microphone(flags: dict[str, Any], stop: StopRequest) -> "Iterator[Floats]":
    if flags["rate"]:
        raise OptionError("--rate is for raw samples on standard input")
    if flags["once"]:
        return _recording(flags["microphone"], stop, "Listening.")
    Microphone(flags["microphone"]).close()  # so that its lack is known before a model loads
    return _once_loaded(flags["microphone"], stop)


def _once_loaded(name: str | None, stop: StopRequest) -> "Iterator[Floats]":
    yield from _recording(name, stop, "Listening; Ctrl-C stops.")


def _recording(name: str | None, stop: StopRequest, message: str) -> "Iterator[Floats]":
    microphone = Microphone(name)
    stop.on_request(microphone.end)
    stop.is_listening = True
    tell(message)
    return microphone.blocks()
