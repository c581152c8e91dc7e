"""Follows one stream of audio, and turns it into words that never change once they are committed.

The endpointer finds the turns, and each turn is cut into phrases. A pass decodes the open phrase
again as it grows, and the agreement rule says which of its words to commit. When the voice stops,
the phrase gets its final pass at once, so its text is ready by the time that the silence has ended
the turn. If audio arrives faster than it can be decoded, a phrase gets only that pass.

Audio in which the VAD finds no voice makes phrases too. They get one pass when they close, and
start a turn only if that finds words.
"""

import threading
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

from wakeful.graph.structure import Floats
from wakeful.sentences import ends_sentence
from wakeful.speech.engine import SingleJobTask, SpeechTask
from wakeful.speech.engine_thread import Deliver
from wakeful.speech.live.agreement import Agreement, Tokens
from wakeful.speech.live.endpointer import Endpointer
from wakeful.speech.live.events import FinalWithAudio, LiveEvent, Paused, UntranscribedAudio, Words
from wakeful.speech.live.history import PhraseContext, TurnSoFar
from wakeful.speech.live.phrases import MAX_COMMIT_FRAMES, PhraseAudio, TurnRules
from wakeful.speech.live.vad_batches import BatchedVad, LabelledFrames
from wakeful.speech.live_pass import FinishedPhrase, LiveHypothesis, LivePass
from wakeful.speech.request import SpeechRequest
from wakeful.speech.vad import FRAME_SECONDS, VoiceDetector
from wakeful.speech.window_work import decode_phrase

_FRAMES_BETWEEN_PASSES = 20
_MAX_WAITING_FRAMES = 1875  # a minute


@dataclass(eq=False)
class _Phrase:
    audio: PhraseAudio
    turn: int = 0
    agreement: Agreement = field(default_factory=Agreement)
    ends_turn: bool = False
    runs_on: bool = False  # whether it was cut in the middle of a sound
    decoded_frames: int = 0  # by the last pass
    was_final: bool = False  # that pass

    @property
    def is_done(self) -> bool:
        """Whether nothing more can be learnt from the audio that it has."""
        audio = self.audio
        has_sound = audio.is_speech or (audio.is_closed and audio.is_doubtful)
        return (self.was_final and self.decoded_frames == audio.length) or not has_sound

    @property
    def has_grown(self) -> bool:
        """Whether an early pass is due. The first words wait for no rest."""
        last, wanted = self.agreement.hypothesis, _FRAMES_BETWEEN_PASSES
        if self.agreement.committed:
            wanted = max(wanted, round(last.rest_seconds / FRAME_SECONDS))
        elif not last.tokens and 0 < self.decoded_frames < 2 * wanted:
            wanted //= 2  # the first word was still being said
        return self.audio.length - self.decoded_frames >= wanted


@dataclass(eq=False)
class _RunningPass:
    phrase: _Phrase
    frames: int
    live: LivePass
    task: SpeechTask


class LiveSession:
    """One thread at a time may give it audio. `emit` is called on any, and must not block."""

    def __init__(
        self,
        submit: Callable[[SpeechTask, Deliver], None],
        vad: VoiceDetector,
        request: SpeechRequest,
        rules: TurnRules,
        emit: Callable[[LiveEvent], None],
    ) -> None:
        """`submit` hands a pass to an engine, and returns without delivering its result."""
        self._submit, self._request, self._emit = submit, request, emit
        self.endpointer = Endpointer(rules, emit)
        self._vad = BatchedVad(vad)
        self._changed = threading.Condition()
        self._is_closed = False
        self._phrases = deque([_Phrase(PhraseAudio())])  # only the last is open
        self._pass: _RunningPass | None = None  # over the first
        self._context = PhraseContext()
        self._so_far = TurnSoFar()  # of the oldest unfinished turn
        self._text_language = request.language  # of the last finished phrase

    @property
    def gives_early_words(self) -> bool:
        return self.endpointer.rules.gives_early_words

    def set_request(self, request: SpeechRequest) -> None:
        with self._changed:
            if request.languages != self._request.languages:
                self._context, self._text_language = PhraseContext(), request.language
            self._request = request

    def feed(self, samples: Floats) -> None:
        self._add(self._vad.add(samples, self.endpointer.rules, self.endpointer.is_in_turn))

    def end_turn(self, even_if_silent: bool = False) -> None:
        self._add(self._vad.flush(self.endpointer.rules))
        with self._changed:
            if self._is_closed:
                return
            audio, ends_turn = self._phrases[-1].audio, self.endpointer.is_in_turn or even_if_silent
            if ends_turn or audio.is_doubtful:
                self._close_phrase(audio.length, ends_turn)
            if len(self._phrases) > 1:
                self._phrases[-2].runs_on = False
            self._schedule()

    def clear(self) -> None:
        """Forget the turn that is under way."""
        with self._changed:
            endpointer = self.endpointer
            endpointer.frames_seen += self._vad.clear()
            kept = [phrase for phrase in self._phrases if phrase.turn != endpointer.turn]
            if not kept:
                self._so_far = TurnSoFar()
            if endpointer.is_in_turn:
                endpointer.drop_turn()
            fresh = _Phrase(PhraseAudio(endpointer.frames_seen), endpointer.turn)
            self._phrases = deque([*kept, fresh])
            self._schedule()

    def close(self) -> None:
        with self._changed:
            self._phrases = deque([_Phrase(PhraseAudio())])
            self._is_closed = True
            self.endpointer.drop_turn()
            self._schedule()

    @property
    def is_behind(self) -> bool:
        """Whether the caller should hold its audio back, so that memory stays bounded."""
        with self._changed:
            waiting = sum(len(phrase.audio.frames) + 1 for phrase in self._phrases)
            return waiting > _MAX_WAITING_FRAMES

    def catch_up(self, wholly: bool = False) -> None:
        """Wait until it is no longer behind, or until every closed phrase has its text."""
        with self._changed:
            self._changed.wait_for(
                lambda: len(self._phrases) == 1 if wholly else not self.is_behind
            )

    def _add(self, frames: LabelledFrames) -> None:
        if not frames:
            return
        with self._changed:
            if not self._is_closed:
                for frame, label in frames:
                    self._add_frame(frame, label)
                self._schedule()

    def _add_frame(self, frame: Floats, label: int) -> None:
        audio, endpointer = self._phrases[-1].audio, self.endpointer
        was_speech, voice_start = audio.is_speech, None
        audio.add(frame, label, endpointer.rules)
        if audio.is_speech and not was_speech:
            if at := audio.end_of_lead():
                self._close_phrase(at, ends_turn=False)
                audio = self._phrases[-1].audio
            voice_start = audio.first_frame
        endpointer.add(label, voice_start)
        if endpointer.is_turn_over:
            self._close_phrase(audio.length, ends_turn=True)
        elif endpointer.rules.is_manual and endpointer.is_silent and audio.is_speech:
            self._close_phrase(audio.length, ends_turn=False)
        elif at := audio.place_to_cut():
            self._close_phrase(at, ends_turn=False)

    def _close_phrase(self, at: int, ends_turn: bool) -> None:
        phrase, endpointer = self._phrases[-1], self.endpointer
        if endpointer.pause and ends_turn and not phrase.audio.is_speech:
            at = 0  # audio with no voice in it is left for the next turn
        elif not (phrase.audio.is_speech and at == phrase.audio.length):
            endpointer.withdraw_pause()  # the pass that this needs may change the text
        phrase.ends_turn, phrase.runs_on = ends_turn, not phrase.audio.has_stopped
        if ends_turn:
            endpointer.end_turn(endpointer.frames_seen)
        self._phrases.append(_Phrase(phrase.audio.cut(max(at, 0)), endpointer.turn))

    def _schedule(self) -> None:
        """Finish the phrases that are done, and start a pass over the next if one is due."""
        while self._phrases[0].audio.is_closed and self._phrases[0].is_done:
            self._finish(self._phrases.popleft())
        self._changed.notify_all()
        phrase = self._phrases[0]
        is_final = phrase.audio.is_closed or phrase.audio.is_settled
        if running := self._pass:
            is_last = running.live.is_final and running.frames == phrase.audio.length
            if running.phrase is phrase and (is_last or not is_final):
                return
            running.task.cancel()
            self._pass = None
        if not phrase.is_done and (is_final or (self.gives_early_words and phrase.has_grown)):
            self._start_pass(phrase, is_final)
        if self.endpointer.is_at_pause and phrase.is_done:  # so it is the open one
            self._announce_pause(phrase)

    def _announce_pause(self, phrase: _Phrase) -> None:
        so_far, found = self._so_far, phrase.agreement.hypothesis
        text = so_far.text + self._text_of(phrase.agreement.uncommitted)
        audio = so_far.audio(phrase.audio.window().samples) if found.tokens else so_far.audio()
        pause = Paused(self.endpointer.turn, text, audio)
        self.endpointer.announce_pause(pause, found.language or self._text_language)
        if self.endpointer.is_turn_over:
            self._close_phrase(phrase.audio.length, ends_turn=True)
            self._schedule()

    def _start_pass(self, phrase: _Phrase, is_final: bool) -> None:
        window, agreement = phrase.audio.window_to_decode(), phrase.agreement
        language = self._request.language or self._context.language
        # A tail settles the join, so it is not needed once the first words are committed.
        context = self._context.before(window, not agreement.committed) if language else []
        if agreement.committed and not self._request.language:
            language = agreement.hypothesis.language or language
        live = LivePass(
            window,
            context,
            language,
            agreement.committed,
            draft=agreement.hypothesis.tokens,
            is_final=is_final,
            wake_phrase=self.endpointer.rules.wake_phrase,
            committed_until=agreement.committed_until,
        )
        task = SingleJobTask(partial(decode_phrase, self._request.decoder, live=live))
        self._pass = _RunningPass(phrase, phrase.audio.length, live, task)
        self._submit(task, partial(self._end_pass, self._pass))

    def _end_pass(self, ended: _RunningPass, result: LiveHypothesis | Exception) -> None:
        with self._changed:
            if ended is not self._pass:
                return
            self._pass = None
            request, phrase, agreement = self._request, ended.phrase, ended.phrase.agreement
            phrase.decoded_frames, phrase.was_final = ended.frames, ended.live.is_final
            if isinstance(result, Exception):
                self._emit(result)
                phrase.was_final = True  # so that it is not tried again
                result = LiveHypothesis(agreement.committed, agreement.hypothesis.language)
            agreement.add(ended.live, result, request.decoder)
            is_kept = result.is_language_sure and not request.options.detects_per_utterance
            if is_kept and result.language in request.languages:
                self._context.language = result.language
            # An early pass that is mute leaves the tentative words of the one before on show.
            has_news = bool(agreement.uncommitted) or ended.live.is_final
            is_over = phrase.audio.is_closed and phrase.is_done
            if self.gives_early_words and has_news and not is_over:
                may_commit = result.is_language_sure and ended.frames <= MAX_COMMIT_FRAMES
                self._commit(phrase, agreement.agreed if may_commit else 0)
            self._schedule()

    def _text_of(self, tokens: Tokens) -> str:
        return self._so_far.continuation(self._request.decoder.text_of(tokens))

    def _commit(self, phrase: _Phrase, count: int, may_go_on: bool = False) -> None:
        text = self._request.decoder.text_of(phrase.agreement.commit(count))
        committed = self._so_far.commit(text, may_go_on)
        self._emit(Words(phrase.turn, committed, self._text_of(phrase.agreement.uncommitted)))

    def _finish(self, phrase: _Phrase) -> None:
        endpointer, agreement, audio = self.endpointer, phrase.agreement, phrase.audio
        found, is_current = agreement.hypothesis, phrase.turn == endpointer.turn
        if is_current and found.tokens:
            endpointer.start_turn(audio.first_frame)
        is_over = (
            is_current and endpointer.ends_with_words and not (found.tokens and phrase.runs_on)
        )
        if found.tokens or (agreement.has_pass and audio.is_speech):
            self._commit(phrase, len(found.tokens), may_go_on=not (phrase.ends_turn or is_over))
            self._text_language = found.language or self._text_language
        if agreement.committed:
            finished = FinishedPhrase(audio.window(), agreement.committed)
            self._context.add(finished, agreement.times, self._request.decoder)
            self._so_far.add_audio(finished.window.samples)
        for span in found.untranscribed:
            self._emit(UntranscribedAudio(phrase.turn, span.start, span.end, span.reason))
        if is_over:
            phrase.ends_turn = True
            endpointer.end_turn(audio.first_frame + audio.length)
            for later in self._phrases:
                later.turn = endpointer.turn
        if phrase.ends_turn:
            if mark := self._so_far.close_mark():
                self._emit(Words(phrase.turn, mark, ""))
            # In a conversation, a small first letter tells the endpointer that more may come.
            opens_sentence = (
                ends_sentence(self._so_far.text) and not endpointer.rules.is_conversation
            )
            turn, self._so_far = self._so_far, TurnSoFar(opens_sentence)
            self._emit(FinalWithAudio(phrase.turn, turn.text, self._text_language, turn.audio()))
