"""`wakeful listen`: its flags and its input. Nothing heavy is imported before it is recording."""

import os
import stat
from collections.abc import Iterator
from typing import TYPE_CHECKING, BinaryIO, cast

from wakeful.audio.microphone import Microphone
from wakeful.audio.pipe import Pipe
from wakeful.cli.commands import ListenCommand
from wakeful.cli.console import tell
from wakeful.cli.interrupts import handling_interrupts
from wakeful.cli.stop_request import StopRequest
from wakeful.errors import OptionError

if TYPE_CHECKING:
    from wakeful.graph.structure import Floats


def run(command: ListenCommand) -> None:
    is_piped = command.source or (command.microphone is None and _has_piped_input())
    stop = StopRequest()
    with handling_interrupts(stop.handle_interrupt):
        sound = _standard_input(command, stop) if is_piped else _microphone(command, stop)
        from wakeful.cli import live_sessions

        live_sessions.run(command, sound, stop, is_microphone=not is_piped)
    os._exit(0)  # a thread may be blocked in reading, and all output is flushed


def _has_piped_input() -> bool:
    try:
        return not stat.S_ISCHR(os.fstat(0).st_mode)
    except OSError:
        return False


def _standard_input(command: ListenCommand, stop: StopRequest) -> "Iterator[Floats]":
    pipe = Pipe()
    stop.on_request(pipe.end)
    stop.is_listening = command.once  # a dictation does not wait for the model to load
    from wakeful.audio.capture import from_pipe

    def blocks() -> "Iterator[Floats]":
        stop.is_listening = True
        yield from from_pipe(cast(BinaryIO, pipe), command.rate)

    return blocks()


def _microphone(command: ListenCommand, stop: StopRequest) -> "Iterator[Floats]":
    if command.rate:
        raise OptionError("--rate is for raw samples on standard input")
    if command.once:
        return _recording(command.microphone, stop, "Listening.")
    Microphone(command.microphone).close()  # so that its lack is known before a model loads
    return _once_loaded(command.microphone, stop)


def _once_loaded(name: str | None, stop: StopRequest) -> "Iterator[Floats]":
    yield from _recording(name, stop, "Listening; Ctrl-C stops.")


def _recording(name: str | None, stop: StopRequest, message: str) -> "Iterator[Floats]":
    microphone = Microphone(name)
    stop.on_request(microphone.end)
    stop.is_listening = True
    tell(message)
    return microphone.blocks()
