"""Cuts a speaker's turn into phrases, which are short enough to decode again quickly."""

from dataclasses import dataclass, field

import numpy as np

from wakeful.graph.structure import Floats
from wakeful.speech.vad import FRAME
from wakeful.speech.windows import FRAME_SECONDS, Window

_MIN_VOICED_FRAMES = 4  # less is a click
_SETTLING_FRAMES = 10  # of quiet, after which a phrase may be whole, and is decoded as if it were
_FULL_PHRASE_FRAMES = 310  # a phrase this long ends when it next settles
MAX_COMMIT_FRAMES = 530  # nothing is committed in a longer one, so it can be cut anywhere after
_MAX_PHRASE_FRAMES = 690


@dataclass(frozen=True)
class TurnRules:
    threshold: float = 0.5
    padding_seconds: float = 0.3  # kept before speech
    silence_seconds: float = 0.5  # that ends a turn
    is_manual: bool = False  # then only the caller ends one


@dataclass(eq=False)
class PhraseAudio:
    first_frame: int = 0
    frames: list[Floats] = field(default_factory=list)
    voiced: list[bool] = field(default_factory=list)
    quiet_frames: int = 0  # at its end
    is_speech: bool = False

    @property
    def length(self) -> int:
        """The frames that are to be decoded: all but a long silence at the end."""
        return len(self.frames) - max(0, self.quiet_frames - _SETTLING_FRAMES)

    @property
    def is_settled(self) -> bool:
        return self.quiet_frames >= _SETTLING_FRAMES

    def window(self) -> Window:
        samples = np.concatenate(self.frames[: self.length])
        return Window(self.first_frame * FRAME, samples, np.array(self.voiced[: self.length], bool))

    def add(self, frame: Floats, is_voiced: bool, rules: TurnRules) -> None:
        self.frames.append(frame)
        self.voiced.append(is_voiced)
        self.quiet_frames = 0 if is_voiced else self.quiet_frames + 1
        self.is_speech = self.is_speech or sum(self.voiced) >= _MIN_VOICED_FRAMES
        if not self.is_speech and not is_voiced:
            extra = max(0, len(self.frames) - round(rules.padding_seconds / FRAME_SECONDS))
            self.first_frame += extra
            del self.frames[:extra], self.voiced[:extra]

    def place_to_cut(self) -> int | None:
        """The frame at which the phrase must end because of its length, if it must."""
        if self.is_speech and self.is_settled and len(self.frames) >= _FULL_PHRASE_FRAMES:
            return self.length
        if len(self.frames) >= _MAX_PHRASE_FRAMES:
            first = MAX_COMMIT_FRAMES + 2 * _SETTLING_FRAMES
            return self.window().best_cut(first, _MAX_PHRASE_FRAMES - _SETTLING_FRAMES)
        return None

    def cut(self, at: int) -> "PhraseAudio":
        """Keep the frames before `at`, and return the rest."""
        frames, voiced = self.frames[at:], self.voiced[at:]
        quiet_frames = min(self.quiet_frames, len(frames))
        del self.frames[at:], self.voiced[at:]
        self.quiet_frames = 0
        return PhraseAudio(self.first_frame + at, frames, voiced, quiet_frames, any(voiced))
