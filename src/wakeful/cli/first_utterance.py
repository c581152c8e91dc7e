"""Cuts a live session short for `listen --once`."""

from collections.abc import Iterable, Iterator

from wakeful.audio.source import SAMPLE_RATE
from wakeful.errors import AudioError
from wakeful.graph.structure import Floats
from wakeful.speech.live.events import Final, LiveEvent, SpeechStarted, SpeechStopped

# A key that was pressed by mistake must not type what is said an hour later.
_PATIENCE_SECONDS = 15


class FirstUtterance:
    def __init__(self, is_microphone: bool) -> None:
        self._is_microphone = is_microphone
        self._turn: int | None = None  # the one that is being shown
        self._later: list[LiveEvent] = []  # of turns that began before its text was ready

    def sound(self, blocks: Iterable[Floats]) -> Iterator[Floats]:
        """The blocks. Those of a microphone end if no turn is under way after some seconds."""
        samples = 0
        for block in blocks:
            yield block
            samples += len(block)
            is_late = self._is_microphone and samples > _PATIENCE_SECONDS * SAMPLE_RATE
            if is_late and self._turn is None:
                return

    def events(self, events: Iterable[LiveEvent]) -> Iterator[LiveEvent]:
        """Up to the end of the first turn that has words."""
        for event in events:
            yield from self._in_turn(event)
            if isinstance(event, Final):
                if event.text:
                    return
                self._turn, held, self._later = None, self._later, []
                for earlier in held:
                    yield from self._in_turn(earlier)
        raise AudioError("no speech was heard")

    def _in_turn(self, event: LiveEvent) -> Iterator[LiveEvent]:
        if isinstance(event, SpeechStarted) and self._turn is None:
            self._turn = event.turn
        if isinstance(event, SpeechStarted | SpeechStopped) and event.turn != self._turn:
            self._later.append(event)
        else:
            yield event
