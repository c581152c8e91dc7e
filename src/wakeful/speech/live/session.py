"""Follows one stream of sound, and turns it into words that never change once they are committed.

The open phrase is decoded again as it grows, and words on which three passes agree are committed.
When the voice stops it is decoded at once, so its text is ready by the time that the silence has
ended the turn. If sound arrives faster than it can be decoded, a phrase gets only that last pass.

Sound in which the detector hears no voice makes phrases too. They get one pass when they close,
and start a turn only if that finds words, so music does not keep a turn from ending.

In a conversation that last pass begins sooner, and its text is announced and decides how long a
silence ends the turn. Until the text is known, the turn counts as unfinished.
"""

import threading
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from wakeful.graph.structure import Floats
from wakeful.speech.live.endings import EXTRA_SECONDS, sounds_finished
from wakeful.speech.live.events import (
    FinalWithAudio,
    LiveEvent,
    Paused,
    Resumed,
    SpeechStarted,
    SpeechStopped,
    UntranscribedAudio,
    Words,
)
from wakeful.speech.live.onsets import OnsetWatch
from wakeful.speech.live.passes import FinishedPhrase, LiveHypothesis, LivePass
from wakeful.speech.live.phrases import (
    MAX_COMMIT_FRAMES,
    PAUSE_FRAMES,
    PhraseAudio,
    TurnAudio,
    TurnRules,
)
from wakeful.speech.request import SpeechRequest
from wakeful.speech.service import JobRunner, Ticket
from wakeful.speech.vad import FRAME, FRAME_SECONDS, FrameLabel, VoiceDetector
from wakeful.speech.window_task import hear_phrase
from wakeful.speech.windows import Window

_FRAMES_BETWEEN_PASSES = 20
# The sound may cut through the last word, and what follows often mends the two before it.
_OPEN_WORDS = 3
IDLE_SECONDS = 0.3  # in silence, the detector is woken for this much at a time
_MAX_CONTEXT_FRAMES = 380  # of a phrase and those before it that are decoded with it
_MAX_CONTEXT_GAP_SECONDS = 2
_LEFT_OVER = " ,.;:?!，。"  # marks that belong to the turn before
_MAX_WAITING_FRAMES = 1875  # a minute


@dataclass(eq=False)
class _Phrase:
    audio: PhraseAudio
    turn: int = 0
    ends_turn: bool = False
    runs_on: bool = False  # whether it was cut in the middle of a sound
    committed: tuple[int, ...] = ()
    hypothesis: LiveHypothesis | None = None
    decoded_frames: int = 0  # by the pass that gave the hypothesis
    was_thorough: bool = False
    agreed: int = 0  # tokens, by the last two passes

    @property
    def is_closed(self) -> bool:
        return self.audio.is_closed

    @property
    def is_done(self) -> bool:
        """Whether nothing more can be learnt from the sound that it has."""
        is_decoded = self.was_thorough and self.decoded_frames == self.audio.length
        has_sound = self.audio.is_speech or (self.is_closed and self.audio.is_doubtful)
        return is_decoded or not has_sound


@dataclass(eq=False)
class _RunningPass:
    phrase: _Phrase
    frames: int
    is_thorough: bool
    ticket: Ticket = field(init=False)


class LiveSession:
    """One thread at a time may give it sound. `emit` is called on any, and must not block."""

    def __init__(
        self,
        service: JobRunner,
        vad: VoiceDetector,
        request: SpeechRequest,
        rules: TurnRules,
        emit: Callable[[LiveEvent], None],
    ) -> None:
        self._request, self._service, self._vad, self._emit = request, service, vad, emit
        self.rules = rules
        self.gives_early_words = True
        self.turn = 0
        self.is_in_turn = False
        self._changed = threading.Condition()
        self._unjudged = np.zeros(0, np.float32)  # samples that the detector has not had
        self._is_closed = False
        self._has_voice = False  # whether the detector has heard any in this turn
        self._frames_seen = self._quiet_frames = 0
        self._phrases = deque([_Phrase(PhraseAudio())])  # only the last is open
        self._finished = deque[FinishedPhrase](maxlen=8)
        self._pause: Paused | None = None  # the one announced, while it lasts
        self._sounds_finished = False  # the turn, at that pause
        self._onset_frame, self._onsets = 0, OnsetWatch()
        self._pass: _RunningPass | None = None
        self._detected_language: str | None = None
        self._text, self._text_language = "", request.language  # of the oldest unfinished turn
        self._turn_sound = TurnAudio()

    @property
    def request(self) -> SpeechRequest:
        return self._request

    @request.setter
    def request(self, request: SpeechRequest) -> None:
        with self._changed:
            if request.languages != self._request.languages:
                self._detected_language, self._text_language = None, request.language
                self._finished.clear()
            self._request = request

    def feed(self, samples: Floats) -> None:
        self._unjudged = np.concatenate([self._unjudged, samples])
        count = len(self._unjudged) // FRAME
        if count >= IDLE_SECONDS // FRAME_SECONDS or (count and self._cannot_wait(len(samples))):
            self._judge(count)

    def end_turn(self, even_if_silent: bool = False) -> None:
        self._unjudged = np.pad(self._unjudged, (0, -len(self._unjudged) % FRAME), "edge")
        if count := len(self._unjudged) // FRAME:
            self._judge(count)
        with self._changed:
            if self._is_closed:
                return
            if self.is_in_turn or even_if_silent:
                self._close(self._phrases[-1].audio.length, ends_turn=True)
            elif self._phrases[-1].audio.is_doubtful:
                self._close(self._phrases[-1].audio.length, ends_turn=False)
            if len(self._phrases) > 1:
                self._phrases[-2].runs_on = False
            self._schedule()

    def clear(self) -> None:
        """Forget the turn that is under way."""
        with self._changed:
            self._frames_seen += len(self._unjudged) // FRAME
            self._unjudged = self._unjudged[:0]
            kept = [phrase for phrase in self._phrases if phrase.turn != self.turn]
            if not kept:
                self._text, self._turn_sound = "", TurnAudio()
            if self.is_in_turn:
                self._start_next_turn()
            self._phrases = deque([*kept, _Phrase(PhraseAudio(self._frames_seen), self.turn)])
            self._schedule()

    def close(self) -> None:
        with self._changed:
            self._phrases = deque([_Phrase(PhraseAudio())])
            self._is_closed, self.is_in_turn = True, False
            self._schedule()

    @property
    def is_behind(self) -> bool:
        """Whether the caller should hold its sound back, so that memory stays bounded."""
        with self._changed:
            waiting = sum(len(phrase.audio.frames) + 1 for phrase in self._phrases)
            return waiting > _MAX_WAITING_FRAMES

    def catch_up(self, wholly: bool = False) -> None:
        """Wait until it is no longer behind, or until every closed phrase has its text."""
        with self._changed:
            self._changed.wait_for(
                lambda: len(self._phrases) == 1 if wholly else not self.is_behind
            )

    def _cannot_wait(self, new_samples: int) -> bool:
        if self.is_in_turn or not self.rules.is_conversation:
            return self.is_in_turn
        return self._onsets.may_be_voice(self._unjudged[-max(new_samples, FRAME) :])

    def _judge(self, count: int) -> None:
        frames, self._unjudged = np.split(self._unjudged, [count * FRAME])
        frames = frames.reshape(count, FRAME)
        labels = self._vad.labels(frames, self.rules.threshold)
        if self.rules.is_conversation:
            self._onsets.learn(frames, labels)
        with self._changed:
            if self._is_closed:
                return
            for frame, label in zip(frames, labels.tolist(), strict=True):
                self._add(frame.copy(), label)
            self._schedule()

    def _add(self, frame: Floats, label: int) -> None:
        audio, rules = self._phrases[-1].audio, self.rules
        was_speech = audio.is_speech
        audio.add(frame, label, rules)
        self._frames_seen += 1
        if audio.is_speech and not was_speech:
            self._has_voice = True
            if at := audio.end_of_lead():
                self._close(at, ends_turn=False)
                audio = self._phrases[-1].audio
            self._start_turn(audio.first_frame)
        is_heard = label >= (FrameLabel.VOICE if self._has_voice else FrameLabel.SOUND)
        self._quiet_frames = 0 if is_heard else self._quiet_frames + 1
        is_silent = not is_heard and self._quiet_frames * FRAME_SECONDS >= rules.silence_seconds
        if is_heard:
            self._set_pause(None)
        if self._is_turn_over():
            self._close(audio.length, ends_turn=True)
        elif is_silent and audio.is_speech and rules.is_manual:
            self._close(audio.length, ends_turn=False)
        elif at := audio.place_to_cut():
            self._close(at, ends_turn=False)

    def _is_turn_over(self) -> bool:
        if not (self.is_in_turn and self._quiet_frames) or self.rules.is_manual:
            return False
        wait = self.rules.silence_seconds
        if self.rules.is_conversation and self._has_voice and not self.rules.is_silence_fixed:
            wait += 0 if self._pause and self._sounds_finished else EXTRA_SECONDS
        return self._quiet_frames * FRAME_SECONDS >= wait

    def _follow_pause(self) -> None:
        """Announce a pause once all of its turn has been decoded, and end the turn if it is due."""
        if not (self.rules.is_conversation and self._has_voice) or self.rules.is_manual:
            return
        phrase = self._phrases[0]
        if self._quiet_frames < PAUSE_FRAMES or phrase.is_closed or not phrase.is_done:
            return
        found = phrase.hypothesis or LiveHypothesis()
        text = self._text + self._text_of(found.tokens[len(phrase.committed) :])
        seconds = (self._frames_seen - self._quiet_frames - self._onset_frame) * FRAME_SECONDS
        language = found.language or self._text_language
        self._sounds_finished = sounds_finished(text, language, seconds)
        last = [phrase.audio.window().samples] if found.tokens else []
        self._set_pause(Paused(self.turn, text, self._turn_sound.with_last(last)))
        if self._is_turn_over():
            self._close(phrase.audio.length, ends_turn=True)
            self._schedule()

    def _set_pause(self, pause: Paused | None) -> None:
        if pause != self._pause:
            if self._pause:
                self._emit(Resumed(self.turn))
            if pause:
                self._emit(pause)
            self._pause = pause

    def _start_turn(self, frame: int) -> None:
        if not self.is_in_turn:
            self.is_in_turn, self._onset_frame = True, self._frames_seen
            self._emit(SpeechStarted(self.turn, frame * FRAME_SECONDS))

    def _start_next_turn(self) -> None:
        self.turn += 1
        self.is_in_turn = self._has_voice = False
        self._pause = None

    def _close(self, at: int, ends_turn: bool) -> None:
        phrase = self._phrases[-1]
        if self._pause and ends_turn and not phrase.audio.is_speech:
            at = 0  # sound with no voice in it is left for the next turn
        elif not (phrase.audio.is_speech and at == phrase.audio.length):
            self._set_pause(None)  # the pass that this needs may change the text
        phrase.ends_turn, phrase.runs_on = ends_turn, not phrase.audio.has_stopped
        if ends_turn:
            self._emit(SpeechStopped(self.turn, self._frames_seen * FRAME_SECONDS))
            self._start_next_turn()
        self._phrases.append(_Phrase(phrase.audio.cut(max(at, 0)), self.turn))

    def _schedule(self) -> None:
        """Finish the phrases that are done, and start a pass over the next if one is due."""
        while self._phrases[0].is_closed and self._phrases[0].is_done:
            self._finish(self._phrases.popleft())
        self._changed.notify_all()
        phrase = self._phrases[0]
        is_thorough = phrase.is_closed or phrase.audio.is_settled
        if running := self._pass:
            is_last = running.is_thorough and running.frames == phrase.audio.length
            if running.phrase is phrase and (is_last or not is_thorough):
                return
            self._service.cancel(running.ticket)
            self._pass = None
        has_grown = phrase.audio.length - phrase.decoded_frames >= _FRAMES_BETWEEN_PASSES
        if not phrase.is_done and (is_thorough or (self.gives_early_words and has_grown)):
            self._start_pass(phrase, is_thorough)
        self._follow_pause()

    def _start_pass(self, phrase: _Phrase, is_thorough: bool) -> None:
        window, last = phrase.audio.window_to_decode(), phrase.hypothesis or LiveHypothesis()
        language = self.request.language or self._detected_language
        context = self._context(window) if language else []
        if phrase.committed and not self.request.language:
            language = last.language or language
        live = LivePass(
            window,
            context,
            language,
            phrase.committed,
            last.tokens,
            is_thorough,
            self.rules.wake_phrase,
        )
        self._pass = running = _RunningPass(phrase, phrase.audio.length, is_thorough)
        running.ticket = self._service.perform(
            partial(hear_phrase, self.request.decoder, live=live), partial(self._take, running)
        )

    def _context(self, window: Window) -> list[FinishedPhrase]:
        context, frames, start = list[FinishedPhrase](), len(window.voiced), window.start
        for phrase in reversed(self._finished):
            frames += len(phrase.window.voiced)
            if frames > _MAX_CONTEXT_FRAMES or start - phrase.window.end > _MAX_CONTEXT_GAP_SECONDS:
                break
            context.insert(0, phrase)
            start = phrase.window.start
        return context

    def _take(self, done: _RunningPass, result: LiveHypothesis | Exception) -> None:
        with self._changed:
            if done is not self._pass:
                return
            self._pass = None
            phrase, before = done.phrase, done.phrase.hypothesis
            phrase.decoded_frames, phrase.was_thorough = done.frames, done.is_thorough
            if isinstance(result, Exception):
                self._emit(result)
                phrase.was_thorough = True  # so that it is not tried again
                result = LiveHypothesis(phrase.committed, before.language if before else "")
            phrase.hypothesis = result
            is_kept = result.is_language_sure and not self.request.options.detects_per_utterance
            if is_kept and result.language in self.request.languages:
                self._detected_language = result.language
            if self.gives_early_words and not (phrase.is_closed and phrase.is_done):
                agreed_before = phrase.agreed
                phrase.agreed = self._agreed(before.tokens, result.tokens) if before else 0
                may_commit = result.is_language_sure and done.frames <= MAX_COMMIT_FRAMES
                count = min(agreed_before, phrase.agreed) if may_commit else 0
                self._commit(phrase, result.tokens, count)
            self._schedule()

    def _agreed(self, before: tuple[int, ...], now: tuple[int, ...]) -> int:
        """How many tokens two passes share, less the last words."""
        pairs = zip(before, now, strict=False)
        same = next((at for at, (a, b) in enumerate(pairs) if a != b), len(before))
        whole_words = self.request.decoder.whole_words
        count = whole_words(now, min(same, len(before) - 1))
        for _ in range(_OPEN_WORDS - 1):
            count = whole_words(now, max(0, count - 1))
        return count

    def _text_of(self, tokens: tuple[int, ...]) -> str:
        """The text of tokens that follow the turn's committed text."""
        text = self.request.decoder.text_of(tokens)
        return text if self._text else text.lstrip(_LEFT_OVER)

    def _commit(self, phrase: _Phrase, tokens: tuple[int, ...], count: int) -> None:
        count = max(count, len(phrase.committed))
        committed = self._text_of(tokens[len(phrase.committed) : count])
        phrase.committed = tokens[:count]
        self._text += committed
        self._emit(Words(phrase.turn, committed, self._text_of(tokens[count:])))

    def _finish(self, phrase: _Phrase) -> None:
        hypothesis = phrase.hypothesis or LiveHypothesis()
        if phrase.turn == self.turn and hypothesis.tokens:
            self._start_turn(phrase.audio.first_frame)
        if hypothesis.tokens or (phrase.hypothesis and phrase.audio.is_speech):
            self._commit(phrase, hypothesis.tokens, len(hypothesis.tokens))
            self._text_language = hypothesis.language or self._text_language
        if phrase.committed:
            self._finished.append(FinishedPhrase(phrase.audio.window(), phrase.committed))
            self._turn_sound.add(self._finished[-1].window.samples)
        for span in hypothesis.untranscribed:
            self._emit(UntranscribedAudio(phrase.turn, span.start, span.end, span.reason))
        if phrase.turn == self.turn and not (hypothesis.tokens and phrase.runs_on):
            self._end_turn_without_voice(phrase)
        if phrase.ends_turn:
            sound = self._turn_sound.with_last([])
            self._emit(FinalWithAudio(phrase.turn, self._text, self._text_language, sound))
            self._text, self._turn_sound = "", TurnAudio()

    def _end_turn_without_voice(self, last: _Phrase) -> None:
        """A turn that a second opinion began has no voice whose silence would end it."""
        if self.is_in_turn and not self._has_voice and not self.rules.is_manual:
            last.ends_turn = True
            end = last.audio.first_frame + last.audio.length
            self._emit(SpeechStopped(self.turn, end * FRAME_SECONDS))
            self._start_next_turn()
            for later in self._phrases:
                later.turn = self.turn
