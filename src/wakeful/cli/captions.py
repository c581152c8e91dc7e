"""Shows a live session: as captions on a terminal, as lines in a pipe, or as JSON events."""

import json
import shutil
from collections.abc import Iterable, Iterator

from rich.cells import cell_len

from wakeful.assistant.events import (
    AnswerDone,
    AnswerStarted,
    AnswerText,
    AssistantEvent,
    Interrupted,
)
from wakeful.cli.console import tell
from wakeful.cli.missed import describe_missed
from wakeful.cli.outputs import print_text, without_terminal_commands
from wakeful.speech.events import Notice
from wakeful.speech.live.events import (
    Final,
    LiveEvent,
    UntranscribedAudio,
    Words,
    public_event,
)
from wakeful.system.streams import enable_escape_codes

_DIM, _PLAIN, _ERASE = "\x1b[2m", "\x1b[0m", "\r\x1b[K"

Shown = LiveEvent | AssistantEvent


class Lines:
    shows_early_words = False
    _marker = "> "  # is printed before an answer's first text

    def show(self, event: Shown) -> None:
        match event:
            case Final() if event.text:
                print_text(f"{event.text}\n")
            case AnswerText():
                print_text(self._marker + without_terminal_commands(event.text))
                if event.text:
                    self._marker = ""
            case AnswerDone():
                print_text("\n")
                self._marker = Lines._marker
            case UntranscribedAudio():
                tell(f"warning: {describe_missed(event.reason, [(event.start, event.end)])}")
            case Notice():
                tell(f"warning: {event.message}")


class Captions(Lines):
    """Only the last line is ever redrawn, so committed words scroll away untouched."""

    shows_early_words = True
    _line = ""

    def show(self, event: Shown) -> None:
        if isinstance(event, Final):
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
            tentative = without_terminal_commands(event.tentative)
            rest = _fitting(tentative, width - cell_len(self._line))
            print_text(f"{_ERASE}{self._line}{_DIM}{rest}{_PLAIN}")
        else:
            super().show(event)


def _fitting(text: str, width: int) -> str:
    while len(text) > 1 and cell_len(text) > width:
        text = text[:-1]
    return text


class JsonEvents(Lines):
    shows_early_words = True

    def show(self, event: Shown) -> None:
        match event:
            case AnswerText():
                fields = {"type": "answer_text", **vars(event)}
            case Interrupted():
                fields = {"type": "interrupted", **vars(event)}
            case AnswerDone():
                fields = {"type": "answer", "turn": event.turn, "text": event.text}
                fields["devices"] = event.summary.devices
            case _:
                fields = vars(public) if (public := public_event(event)) else {}
        if fields:
            print_text(json.dumps(fields, ensure_ascii=False) + "\n")
        else:
            super().show(event)


def with_whole_answers(events: Iterable[Shown]) -> Iterator[Shown]:
    """Hold back the words that are heard while an answer is written, which would break its line."""
    held: list[Shown] | None = None
    try:
        for event in events:
            if held is not None and isinstance(event, Words | Final):
                held.append(event)
                continue
            yield event
            if isinstance(event, AnswerStarted):
                held = []
            elif isinstance(event, AnswerDone):
                yield from held or ()
                held = None
    except Exception:  # it ends the session
        yield from held or ()
        raise
    yield from held or ()


def open_display(as_json: bool) -> Lines:
    return JsonEvents() if as_json else Captions() if enable_escape_codes() else Lines()
