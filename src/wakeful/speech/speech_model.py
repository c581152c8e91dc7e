"""What a speech model offers, whether it is in this process or in a daemon."""

from collections.abc import Callable, Generator, Iterable
from typing import BinaryIO, Protocol

from wakeful.speech.events import Event
from wakeful.speech.live.events import LiveEvent
from wakeful.speech.live.listen_loop import LiveTranscription
from wakeful.speech.live.phrases import TurnRules
from wakeful.speech.options import Options


class SpeechModel(Protocol):
    def events(
        self, sources: Iterable[str | BinaryIO], options: Options
    ) -> Generator[Event, None, None]:
        """Transcribe recordings, and give each one's events in turn."""

    def listen(
        self, options: Options, rules: TurnRules, emit: Callable[[LiveEvent], None]
    ) -> LiveTranscription:
        """Start a live session. `emit` is called on any thread, and must not block."""
