"""Cuts a speaker's turn into phrases, which are short enough to decode again quickly."""

from dataclasses import dataclass, field

import numpy as np

from wakeful.graph.structure import Floats
from wakeful.speech.second_opinion import is_worth_hearing
from wakeful.speech.vad import FRAME, FRAME_SECONDS, MIN_VOICED_FRAMES, FrameLabel
from wakeful.speech.windows import Window

# After this much quiet a phrase has "settled": it may be whole, so it gets a final pass.
_SETTLING_FRAMES = 10
PAUSE_FRAMES = 3  # the same in a conversation, where the text is wanted sooner
_FULL_PHRASE_FRAMES = 310  # a phrase this long ends when it next settles
MAX_COMMIT_FRAMES = 530  # nothing is committed in a longer one, so it can be cut anywhere after
_MAX_PHRASE_FRAMES = 690
# Sound with no voice in it is held for a second opinion, until it stops or is this long.
_MAX_SOUND_FRAMES, _SOUND_ENDING_FRAMES = 180, 16
_MAX_LEAD_FRAMES = 48  # of such sound before a voice; a longer lead gets a phrase of its own


@dataclass(frozen=True)
class TurnRules:
    threshold: float = 0.5  # the VAD probability from which a frame is voice
    padding_seconds: float = 0.3  # kept before speech
    silence_seconds: float = 0.5  # that ends a turn
    is_manual: bool = False  # then only the caller ends one
    # For an assistant: pauses are announced, and an unfinished sentence is waited for longer.
    is_conversation: bool = False
    is_silence_fixed: bool = False  # in a conversation: it is the same whatever was said
    wake_phrase: str | None = None  # which the recogniser is biased towards
    # Whether a phrase is decoded while it is spoken. That is most of a session's work.
    gives_early_words: bool = True


def _trailing(labels: list[int], below: int) -> int:
    """How many frames at the end have a label below this one."""
    return next((at for at, label in enumerate(reversed(labels)) if label >= below), len(labels))


@dataclass(eq=False)
class PhraseAudio:
    first_frame: int = 0
    frames: list[Floats] = field(default_factory=list)
    labels: list[int] = field(default_factory=list)
    is_speech: bool = False  # by the VAD
    is_closed: bool = False
    settling_frames: int = _SETTLING_FRAMES

    @property
    def length(self) -> int:
        """The frames that are to be decoded: all but a long silence at the end."""
        return len(self.frames) - max(0, self._quiet_frames - self.settling_frames)

    @property
    def _quiet_frames(self) -> int:
        if self.is_closed:
            return 0
        return _trailing(self.labels, FrameLabel.VOICE if self.is_speech else FrameLabel.SOUND)

    @property
    def is_settled(self) -> bool:
        return self._quiet_frames >= self.settling_frames

    @property
    def is_doubtful(self) -> bool:
        """Whether it has no voice, but enough other sound for a second opinion."""
        return not self.is_speech and is_worth_hearing(np.array(self.labels, np.int8))

    @property
    def has_stopped(self) -> bool:
        return _trailing(self.labels, FrameLabel.SOUND) >= _SETTLING_FRAMES

    def window(self) -> Window:
        samples = np.concatenate(self.frames[: self.length])
        return Window(
            self.first_frame * FRAME, samples, np.array(self.labels[: self.length], np.int8)
        )

    def window_to_decode(self) -> Window:
        """Padded with silence after a short pause: Whisper may give no text for audio cut short."""
        window = self.window()
        quiet = _trailing(self.labels[: self.length], FrameLabel.VOICE)
        if not self.settling_frames <= quiet < _SETTLING_FRAMES:
            return window
        missing = _SETTLING_FRAMES - quiet
        samples = np.pad(window.samples, (0, missing * FRAME))
        return Window(window.first_sample, samples, np.pad(window.labels, (0, missing)))

    def add(self, frame: Floats, label: int, rules: TurnRules) -> None:
        self.frames.append(frame)
        self.labels.append(label)
        if self.is_speech:
            return
        self.is_speech = self.labels.count(FrameLabel.VOICE) >= MIN_VOICED_FRAMES
        if self.is_speech and rules.is_conversation:
            self.settling_frames = PAUSE_FRAMES
        # Until there is something to decode, only the padding is kept.
        quiet = _trailing(self.labels, FrameLabel.SOUND)
        if quiet == len(self.labels) or (quiet >= _SOUND_ENDING_FRAMES and not self.is_doubtful):
            extra = max(0, len(self.frames) - round(rules.padding_seconds / FRAME_SECONDS))
            self.first_frame += extra
            del self.frames[:extra], self.labels[:extra]

    def end_of_lead(self) -> int | None:
        """When a voice has just begun after a long sound of another kind, where to cut between."""
        onset = len(self.frames) - MIN_VOICED_FRAMES
        lead = self.window().part(0, onset)
        if onset <= _MAX_LEAD_FRAMES or lead.is_voice_like or not is_worth_hearing(lead.labels):
            return None
        return self.window().best_cut(onset - _MAX_LEAD_FRAMES // 2, onset - _SETTLING_FRAMES)

    def place_to_cut(self) -> int | None:
        """The frame at which the phrase must end, if it must."""
        if not self.is_speech:
            if self._quiet_frames >= _SOUND_ENDING_FRAMES and self.is_doubtful:
                return self.length
            if self.length >= _MAX_SOUND_FRAMES:
                return self.window().best_cut(_MAX_SOUND_FRAMES * 2 // 3, _MAX_SOUND_FRAMES - 1)
        elif self._quiet_frames >= _SETTLING_FRAMES and len(self.frames) >= _FULL_PHRASE_FRAMES:
            return self.length
        elif len(self.frames) >= _MAX_PHRASE_FRAMES:
            first = MAX_COMMIT_FRAMES + 2 * _SETTLING_FRAMES
            return self.window().best_cut(first, _MAX_PHRASE_FRAMES - _SETTLING_FRAMES)
        return None

    def cut(self, at: int) -> "PhraseAudio":
        """Keep the frames before `at`, and return the rest."""
        frames, labels = self.frames[at:], self.labels[at:]
        del self.frames[at:], self.labels[at:]
        rest = PhraseAudio(
            self.first_frame + at, frames, labels, self.is_speech and FrameLabel.VOICE in labels
        )
        if rest.is_speech:
            rest.settling_frames = self.settling_frames
        self.is_speech = self.is_speech and FrameLabel.VOICE in self.labels
        self.is_closed = True
        return rest
