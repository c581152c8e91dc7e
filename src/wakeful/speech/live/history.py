"""What a live session remembers of the phrases that it has finished."""

from collections import deque

from wakeful.graph.structure import Floats
from wakeful.speech.live_pass import FinishedPhrase
from wakeful.speech.vad import FRAME
from wakeful.speech.windows import Window

_MAX_CONTEXT_PHRASES = 8
_MAX_CONTEXT_FRAMES = 380  # of a phrase and those before it that are decoded with it
_MAX_CONTEXT_GAP_SECONDS = 2
_MAX_TURN_FRAMES = 3750  # whose audio is kept: two minutes
_LEFT_OVER = " ,.;:?!，。"  # punctuation that belongs to the turn before


class PhraseContext:
    """What the last phrases tell a pass over the next: their audio and text, and the language."""

    def __init__(self) -> None:
        self.language: str | None = None  # once it has been detected for sure
        self.phrases = deque[FinishedPhrase](maxlen=_MAX_CONTEXT_PHRASES)

    def before(self, window: Window) -> list[FinishedPhrase]:
        found, frames, start = list[FinishedPhrase](), len(window.voiced), window.start
        for phrase in reversed(self.phrases):
            frames += len(phrase.window.voiced)
            if frames > _MAX_CONTEXT_FRAMES or start - phrase.window.end > _MAX_CONTEXT_GAP_SECONDS:
                break
            found.insert(0, phrase)
            start = phrase.window.start
        return found


class TurnSoFar:
    """A turn's committed text, and its finished phrases' audio unless that has grown too long."""

    def __init__(self) -> None:
        self.text = ""
        self._audio: list[Floats] = []
        self._room = _MAX_TURN_FRAMES * FRAME

    def continuation(self, text: str) -> str:
        """Decoded text, as it would follow what has been committed."""
        return text if self.text else text.lstrip(_LEFT_OVER)

    def add_audio(self, samples: Floats) -> None:
        self._room -= len(samples)
        self._audio = [*self._audio, samples] if self._room >= 0 else []

    def audio(self, *open_phrase: Floats) -> tuple[Floats, ...]:
        return (*self._audio, *open_phrase) if self._room >= 0 else ()
