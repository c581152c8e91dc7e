"""Shows a live session: as captions on a terminal, as lines in a pipe, or as JSON events."""

import json
import shutil
import sys
from dataclasses import asdict
from typing import Any

from rich.cells import cell_len

from wakeful.cli.outputs import print_text, without_terminal_commands
from wakeful.speech.live.events import Finished, Started, Stopped, Words

_DIM, _PLAIN, _ERASE = "\x1b[2m", "\x1b[0m", "\r\x1b[K"
_NAMES = {Started: "speech_started", Stopped: "speech_stopped", Words: "words", Finished: "final"}

Shown = Started | Stopped | Words | Finished


class Lines:
    def show(self, event: Shown) -> None:
        if isinstance(event, Finished) and event.text:
            print_text(f"{event.text}\n")

    def add_to_answer(self, turn: int, piece: str, is_first: bool) -> None:
        print_text(
            f"> {without_terminal_commands(piece)}"
            if is_first
            else without_terminal_commands(piece)
        )

    def end_answer(self, turn: int, text: str, devices: list[str]) -> None:
        print_text("\n")


class Captions(Lines):
    """Only the last line is ever redrawn, so committed words scroll away untouched."""

    _line = ""

    def show(self, event: Shown) -> None:
        if isinstance(event, Finished):
            print_text(f"{_ERASE}{self._line}\n" if event.text else _ERASE)
            self._line = ""
        elif isinstance(event, Words):
            width = shutil.get_terminal_size().columns - 1
            self._line += without_terminal_commands(event.committed)
            while cell_len(self._line) > width:
                fits = _fitting(self._line, width)
                whole = fits.rpartition(" ")[0] or fits
                print_text(f"{_ERASE}{whole}\n")
                self._line = self._line[len(whole) :].lstrip()
            rest = _fitting(
                without_terminal_commands(event.tentative), width - cell_len(self._line)
            )
            print_text(f"{_ERASE}{self._line}{_DIM}{rest}{_PLAIN}")


def _fitting(text: str, width: int) -> str:
    while len(text) > 1 and cell_len(text) > width:
        text = text[:-1]
    return text


class JsonEvents(Lines):
    def show(self, event: Shown) -> None:
        self._write(_NAMES[type(event)], **asdict(event))

    def add_to_answer(self, turn: int, piece: str, is_first: bool) -> None:
        self._write("answer_text", turn=turn, text=piece)

    def end_answer(self, turn: int, text: str, devices: list[str]) -> None:
        self._write("answer", turn=turn, text=text, devices=devices)

    def _write(self, kind: str, **fields: Any) -> None:
        fields = {name: round(v, 3) if isinstance(v, float) else v for name, v in fields.items()}
        print_text(json.dumps({"type": kind, **fields}, ensure_ascii=False) + "\n")


def display(as_json: bool) -> Lines:
    return JsonEvents() if as_json else Captions() if sys.stdout.isatty() else Lines()
