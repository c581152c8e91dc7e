"""What a live session remembers of the phrases that it has finished."""

from collections import deque
from collections.abc import Sequence

from wakeful.graph.structure import Floats
from wakeful.sentences import MARKS, SENTENCE_MARKS
from wakeful.speech.live_pass import FinishedPhrase
from wakeful.speech.recognizer import WindowDecoder
from wakeful.speech.vad import FRAME
from wakeful.speech.windows import Window

_MAX_CONTEXT_PHRASES = 8
_MAX_CONTEXT_FRAMES = 380  # of a phrase and those before it that are decoded with it
_MAX_CONTEXT_GAP_SECONDS = 2
_MIN_TAIL_FRAMES, _MAX_TAIL_FRAMES = 50, 110  # of a phrase that is too long to decode again whole
_MAX_TURN_FRAMES = 3750  # whose audio is kept: two minutes
_LEFT_OVER = " ,.;:?!，。"  # punctuation that belongs to the turn before


class PhraseContext:
    """What the last phrases tell a pass over the next: their audio and text, and the language."""

    def __init__(self) -> None:
        self.language: str | None = None  # once it has been detected for sure
        self._phrases = deque[FinishedPhrase](maxlen=_MAX_CONTEXT_PHRASES)
        self._tail: FinishedPhrase | None = None  # the last words of the last phrase

    def add(self, phrase: FinishedPhrase, times: Sequence[float], decoder: WindowDecoder) -> None:
        """`times` are those of its tokens. Without them, it has no tail."""
        self._phrases.append(phrase)
        window, frames, self._tail = phrase.window, len(phrase.window.voiced), phrase
        if len(times) != len(phrase.tokens):
            self._tail = None
        elif frames > _MAX_TAIL_FRAMES:
            cut = window.best_cut(frames - _MAX_TAIL_FRAMES, frames - _MIN_TAIL_FRAMES)
            earlier = sum(time <= window.time_of(cut) for time in times)
            tokens = phrase.tokens[decoder.whole_words(phrase.tokens, earlier) :]
            self._tail = FinishedPhrase(window.part(cut, frames), tokens)

    def before(self, window: Window, needs_tail: bool) -> list[FinishedPhrase]:
        """The whole phrases that there is room for, or failing those the tail, if it is needed."""
        found, frames, start = list[FinishedPhrase](), len(window.voiced), window.start
        for phrase in reversed(self._phrases):
            frames += len(phrase.window.voiced)
            if frames > _MAX_CONTEXT_FRAMES or start - phrase.window.end > _MAX_CONTEXT_GAP_SECONDS:
                break
            found.insert(0, phrase)
            start = phrase.window.start
        if needs_tail and self._tail and not found:
            return [self._tail] if start - self._tail.window.end <= _MAX_CONTEXT_GAP_SECONDS else []
        return found


class TurnSoFar:
    """A turn's committed text, and its finished phrases' audio unless that has grown too long."""

    def __init__(self, opens_sentence: bool = False) -> None:
        self.text, self._opens_sentence = "", opens_sentence
        # The mark that ended the last phrase. It was chosen before the next words were heard.
        self._open_mark = ""
        self._audio: list[Floats] = []
        self._room = _MAX_TURN_FRAMES * FRAME

    def continuation(self, text: str) -> str:
        """Decoded text, as it would follow what has been committed."""
        if not self.text:
            text = text.lstrip(_LEFT_OVER)
            needs_capital = self._opens_sentence and text.partition(" ")[0].islower()
            return text[0].title() + text[1:] if needs_capital else text
        if self._open_mark and {self._open_mark, text[:1]} <= set(SENTENCE_MARKS):
            text = text[1:]  # only the earlier pass has heard whether it began as a question
        has_mark = text.startswith(tuple(MARKS))
        runs_on = self._open_mark == "." and text.lstrip()[:1].islower()
        return text if has_mark or runs_on else self._open_mark + text

    def commit(self, text: str, may_go_on: bool = False) -> str:
        """Add decoded text, and return what was added. If a phrase ends with it and the turn
        may go on, its last mark is left open."""
        if not text:
            return ""
        whole = self.continuation(text)
        added = whole.rstrip(MARKS) if may_go_on else whole
        self.text, self._open_mark = self.text + added, whole[len(added) :]
        return added

    def close_mark(self) -> str:
        """Commit the open mark, and return it."""
        mark, self._open_mark = self._open_mark, ""
        self.text += mark
        return mark

    def add_audio(self, samples: Floats) -> None:
        self._room -= len(samples)
        self._audio = [*self._audio, samples] if self._room >= 0 else []

    def audio(self, *open_phrase: Floats) -> tuple[Floats, ...]:
        return (*self._audio, *open_phrase) if self._room >= 0 else ()
