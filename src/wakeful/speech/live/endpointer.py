"""Decides when a speaker's turn starts, pauses and ends, and emits those events.

A turn ends after a silence. In a conversation, the text at a pause decides how long that silence
must be; until the text is known, the turn counts as unfinished.
"""

from collections.abc import Callable

from wakeful.speech.live.endings import EXTRA_SECONDS, sounds_finished
from wakeful.speech.live.events import LiveEvent, Paused, Resumed, SpeechStarted, SpeechStopped
from wakeful.speech.live.phrases import PAUSE_FRAMES, TurnRules
from wakeful.speech.vad import FRAME_SECONDS, FrameLabel


class Endpointer:
    def __init__(self, rules: TurnRules, emit: Callable[[LiveEvent], None]) -> None:
        self.rules, self._emit = rules, emit
        self.turn = 0  # the one under way, or else the next
        self.is_in_turn = False
        self.frames_seen = 0
        self.pause: Paused | None = None  # the one announced, while it lasts
        self._sounds_finished = False  # the turn's text, at that pause
        self._has_voice = False  # by the VAD; a second opinion can start a turn that has none
        self._onset_frame = self._quiet_frames = 0

    def add(self, label: int, voice_start: int | None) -> None:
        """Take the next frame. If it shows a phrase to be speech, that starts at `voice_start`."""
        self.frames_seen += 1
        if voice_start is not None:
            self._has_voice = True
            self.start_turn(voice_start)
        # Once there is a voice, other sound counts as quiet, so music cannot prolong a turn.
        if label >= (FrameLabel.VOICE if self._has_voice else FrameLabel.SOUND):
            self._quiet_frames = 0
            self.withdraw_pause()
        else:
            self._quiet_frames += 1

    @property
    def is_silent(self) -> bool:
        return self._is_quiet_for(self.rules.silence_seconds)

    @property
    def is_turn_over(self) -> bool:
        rules, seconds = self.rules, self.rules.silence_seconds
        if rules.is_conversation and self._has_voice and not rules.is_silence_fixed:
            seconds += 0 if self.pause and self._sounds_finished else EXTRA_SECONDS
        return self.is_in_turn and not rules.is_manual and self._is_quiet_for(seconds)

    @property
    def is_at_pause(self) -> bool:
        """Whether a pause is to be announced, once the text before it is known."""
        is_wanted = self.rules.is_conversation and not self.rules.is_manual
        return is_wanted and self._has_voice and self._quiet_frames >= PAUSE_FRAMES

    @property
    def ends_with_words(self) -> bool:
        """Whether the turn ends where its words do, having no voice whose silence would end it."""
        return self.is_in_turn and not self._has_voice and not self.rules.is_manual

    def start_turn(self, frame: int) -> None:
        if not self.is_in_turn:
            self.is_in_turn, self._onset_frame = True, self.frames_seen
            self._emit(SpeechStarted(self.turn, frame * FRAME_SECONDS))

    def announce_pause(self, pause: Paused, language: str | None) -> None:
        seconds = (self.frames_seen - self._quiet_frames - self._onset_frame) * FRAME_SECONDS
        self._sounds_finished = sounds_finished(pause.text, language, seconds)
        if pause != self.pause:
            self.withdraw_pause()
            self._emit(pause)
            self.pause = pause

    def withdraw_pause(self) -> None:
        if self.pause:
            self._emit(Resumed(self.turn))
            self.pause = None

    def end_turn(self, frame: int) -> None:
        self._emit(SpeechStopped(self.turn, frame * FRAME_SECONDS))
        self.drop_turn()

    def drop_turn(self) -> None:
        """Go on to the next turn, with no event."""
        self.turn += 1
        self.is_in_turn = self._has_voice = False
        self.pause = None

    def _is_quiet_for(self, seconds: float) -> bool:
        return self._quiet_frames > 0 and self._quiet_frames * FRAME_SECONDS >= seconds
