"""Follows one stream of sound, and turns it into words that never change once they are committed.

The open stretch is heard again as it grows, and words on which three passes agree are committed.
When the voice stops it is heard at once, so its text is ready by the time that the silence has
ended the turn. If sound arrives faster than it can be heard, each stretch gets only that last pass.
"""

import threading
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from wakeful.graph.structure import Floats
from wakeful.recognizers.whisper.live import LiveHypothesis, Said, hear, whole_words
from wakeful.speech.live.events import Finished, LiveEvent, Started, Stopped, Words
from wakeful.speech.live.turns import LAST_COMMIT, Sound, TurnRules
from wakeful.speech.request import SpeechRequest
from wakeful.speech.service import SpeechService, Ticket
from wakeful.speech.voice import FRAME, VoiceDetector, decide
from wakeful.speech.windows import FRAME_SECONDS, Window

_FRAMES_BETWEEN_PASSES = 20
IDLE_SECONDS = 0.3  # in silence, the detector is woken for this much at a time
_MOST_CONTEXT_FRAMES = 380  # of a stretch and those before it that are heard with it
_MOST_CONTEXT_GAP_SECONDS = 2
_LEFT_OVER = " ,.;:?!，。"  # marks that belong to the turn before
_MOST_WAITING_FRAMES = 1875  # a minute


@dataclass(eq=False)
class _Stretch:
    sound: Sound
    turn: int = 0
    is_closed: bool = False
    ends_turn: bool = False
    committed: tuple[int, ...] = ()
    heard: LiveHypothesis | None = None
    agreed: int = 0  # tokens, by the last two passes

    @property
    def is_done(self) -> bool:
        """Whether nothing more can be learnt from the sound that it has."""
        heard = self.heard
        is_heard = heard is not None and heard.is_thorough and heard.frames == self.sound.length
        return is_heard or not self.sound.is_speech


@dataclass(eq=False)
class _Pass:
    stretch: _Stretch
    frames: int
    is_thorough: bool
    ticket: Ticket = field(init=False)


class LiveSession:
    """One thread at a time may give it sound. `emit` is called on any, and must not block."""

    def __init__(
        self,
        service: SpeechService,
        voice: VoiceDetector,
        request: SpeechRequest,
        emit: Callable[[LiveEvent], None],
    ) -> None:
        self.request, self.rules = request, TurnRules()
        self.gives_early_words = True
        self._service, self._voice, self._emit = service, voice, emit
        self._changed = threading.Condition()
        self._unjudged, self._is_voiced, self._frames_seen = np.zeros(0, np.float32), False, 0
        self._stretches = deque([_Stretch(Sound())])  # only the last is open
        self.turn, self.is_in_turn, self._quiet = 0, False, 0
        self._pass: _Pass | None = None
        self._language: str | None = None
        self._said = deque[Said](maxlen=8)
        self._text, self._text_language = "", request.language  # of the oldest unfinished turn

    def feed(self, samples: Floats) -> None:
        self._unjudged = np.concatenate([self._unjudged, samples])
        count = len(self._unjudged) // FRAME
        if count >= (1 if self.is_in_turn else IDLE_SECONDS // FRAME_SECONDS):
            self._judge(count)

    def end_turn(self, even_if_silent: bool = False) -> None:
        self._unjudged = np.pad(self._unjudged, (0, -len(self._unjudged) % FRAME))
        if count := len(self._unjudged) // FRAME:
            self._judge(count)
        with self._changed:
            if self.is_in_turn or even_if_silent:
                self._close(self._stretches[-1].sound.length, ends_turn=True)
                self._schedule()

    def clear(self) -> None:
        """Forget the turn that is under way."""
        with self._changed:
            self._frames_seen += len(self._unjudged) // FRAME
            self._unjudged = self._unjudged[:0]
            kept = [stretch for stretch in self._stretches if stretch.turn != self.turn]
            self._text = self._text if kept else ""
            self.turn, self.is_in_turn = self.turn + self.is_in_turn, False
            self._stretches = deque([*kept, _Stretch(Sound(self._frames_seen), self.turn)])
            self._schedule()

    def close(self) -> None:
        with self._changed:
            self._stretches = deque([_Stretch(Sound())])
            self._schedule()

    @property
    def is_behind(self) -> bool:
        """Then the caller should hold its sound back, so that memory stays bounded."""
        with self._changed:
            waiting = sum(len(stretch.sound.frames) + 1 for stretch in self._stretches)
            return waiting > _MOST_WAITING_FRAMES

    def catch_up(self, wholly: bool = False) -> None:
        with self._changed:
            self._changed.wait_for(
                lambda: len(self._stretches) == 1 if wholly else not self.is_behind
            )

    def _judge(self, count: int) -> None:
        frames, self._unjudged = np.split(self._unjudged, [count * FRAME])
        frames = frames.reshape(count, FRAME)
        voiced = decide(self._voice.probabilities(frames), self.rules.threshold, self._is_voiced)
        self._is_voiced = bool(voiced[-1])
        with self._changed:
            for frame, is_voiced in zip(frames, voiced.tolist(), strict=True):
                self._add(frame.copy(), is_voiced)
            self._schedule()

    def _add(self, frame: Floats, is_voiced: bool) -> None:
        sound, rules = self._stretches[-1].sound, self.rules
        sound.add(frame, is_voiced, rules)
        self._frames_seen += 1
        self._quiet = 0 if is_voiced else self._quiet + 1
        if sound.is_speech and not self.is_in_turn:
            self.is_in_turn = True
            self._emit(Started(self.turn, sound.first_frame * FRAME_SECONDS))
        is_silent = not is_voiced and self._quiet * FRAME_SECONDS >= rules.silence_seconds
        if is_silent and self.is_in_turn and not rules.is_manual:
            self._close(sound.length, ends_turn=True)
        elif at := (sound.length if is_silent and sound.is_speech else sound.place_to_cut()):
            self._close(at, ends_turn=False)

    def _close(self, at: int, ends_turn: bool) -> None:
        stretch = self._stretches[-1]
        stretch.is_closed, stretch.ends_turn = True, ends_turn
        if ends_turn:
            self._emit(Stopped(self.turn, self._frames_seen * FRAME_SECONDS))
            self.turn, self.is_in_turn = self.turn + 1, False
        self._stretches.append(_Stretch(stretch.sound.cut(max(at, 0)), self.turn))

    def _schedule(self) -> None:
        while self._stretches[0].is_closed and self._stretches[0].is_done:
            self._finish(self._stretches.popleft())
        self._changed.notify_all()
        stretch, running = self._stretches[0], self._pass
        sound, heard = stretch.sound, stretch.heard
        is_thorough = stretch.is_closed or sound.is_settled
        if running:
            is_last = running.is_thorough and running.frames == sound.length
            if running.stretch is stretch and (is_last or not is_thorough):
                return
            self._service.cancel(running.ticket)
            self._pass = None
        growth = sound.length - (heard.frames if heard else 0)
        is_due = self.gives_early_words and growth >= _FRAMES_BETWEEN_PASSES
        if stretch.is_done or not (is_thorough or is_due):
            return
        language = heard.language if heard and stretch.committed else self._language
        known = self.request.language or language, stretch.committed, heard.tokens if heard else ()
        window, request = sound.window(), self.request
        before = self._context(window) if self.request.language or self._language else []
        self._pass = new = _Pass(stretch, sound.length, is_thorough)
        new.ticket = self._service.perform(
            lambda lane: hear(lane, request, window, before, *known, is_thorough),
            partial(self._take, new),
        )

    def _context(self, window: Window) -> list[Said]:
        found, frames, start = list[Said](), len(window.voiced), window.start
        for said in reversed(self._said):
            frames += len(said.window.voiced)
            if frames > _MOST_CONTEXT_FRAMES or start - said.window.end > _MOST_CONTEXT_GAP_SECONDS:
                break
            found, start = [said, *found], said.window.start
        return found

    def _take(self, done: _Pass, result: LiveHypothesis | Exception) -> None:
        with self._changed:
            if done is not self._pass:
                return
            self._pass, stretch = None, done.stretch
            if isinstance(result, Exception):
                self._emit(result)
                result = LiveHypothesis(done.frames, True, stretch.committed, "", False)
            before, stretch.heard = stretch.heard, result
            if result.is_sure and not self.request.options.detects_per_utterance:
                self._language = result.language
            if self.gives_early_words and not (stretch.is_closed and stretch.is_done):
                agreed, stretch.agreed = (
                    stretch.agreed,
                    self._agreed(before, result) if before else 0,
                )
                may_commit = result.is_sure and result.frames <= LAST_COMMIT
                self._commit(stretch, min(agreed, stretch.agreed) if may_commit else 0)
            self._schedule()

    def _agreed(self, before: LiveHypothesis, now: LiveHypothesis) -> int:
        """The last word is left out of it, since the end of the sound may have cut through it."""
        tokens, pairs = self.request.tokens, zip(before.tokens, now.tokens, strict=False)
        same = next((at for at, (a, b) in enumerate(pairs) if a != b), len(before.tokens))
        return whole_words(now.tokens, min(same, len(before.tokens) - 1), tokens)

    def _commit(self, stretch: _Stretch, count: int) -> None:
        heard, decode = stretch.heard.tokens if stretch.heard else (), self.request.tokens.decode
        count = max(count, len(stretch.committed))
        text = decode(heard[len(stretch.committed) : count])
        text = text if self._text else text.lstrip(_LEFT_OVER)
        stretch.committed, self._text = heard[:count], self._text + text
        tentative = decode(heard[count:])
        self._emit(
            Words(stretch.turn, text, tentative if self._text else tentative.lstrip(_LEFT_OVER))
        )

    def _finish(self, stretch: _Stretch) -> None:
        if stretch.heard:
            self._commit(stretch, len(stretch.heard.tokens))
            self._text_language = stretch.heard.language or None
            if stretch.committed:
                self._said.append(Said(stretch.sound.window(), stretch.committed))
        if stretch.ends_turn:
            self._emit(Finished(stretch.turn, self._text, self._text_language))
            self._text = ""
