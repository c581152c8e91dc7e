"""Cuts arriving sound into stretches of speech that are short enough to hear again quickly."""

from dataclasses import dataclass, field

import numpy as np

from wakeful.graph.structure import Floats
from wakeful.speech.voice import FRAME
from wakeful.speech.windows import FRAME_SECONDS, Window

# In frames.
_LEAST_VOICE = 4  # less is a click
SETTLING = 10  # of quiet, after which a stretch may be whole, and is heard as if it were
_ENOUGH = 310  # a stretch this long ends when it next settles
LAST_COMMIT = 530  # nothing is committed in a longer one, so that it can be cut anywhere after
_MOST = 690


@dataclass(frozen=True)
class TurnRules:
    threshold: float = 0.5
    padding_seconds: float = 0.3  # kept before speech
    silence_seconds: float = 0.5  # that ends a turn
    is_manual: bool = False  # then only the caller ends one


@dataclass(eq=False)
class Sound:
    """Frames, and how many of them are to be heard."""

    first_frame: int = 0
    frames: list[Floats] = field(default_factory=list)
    voiced: list[bool] = field(default_factory=list)
    quiet: int = 0  # at its end
    is_speech: bool = False

    @property
    def length(self) -> int:
        return len(self.frames) - max(0, self.quiet - SETTLING)

    @property
    def is_settled(self) -> bool:
        return self.quiet >= SETTLING

    def window(self) -> Window:
        samples, voiced = self.frames[: self.length], np.array(self.voiced[: self.length], bool)
        return Window(self.first_frame * FRAME, np.concatenate(samples), voiced)

    def add(self, frame: Floats, is_voiced: bool, rules: TurnRules) -> None:
        self.frames.append(frame)
        self.voiced.append(is_voiced)
        self.quiet = 0 if is_voiced else self.quiet + 1
        self.is_speech = self.is_speech or sum(self.voiced) >= _LEAST_VOICE
        if not self.is_speech and not is_voiced:
            extra = max(0, len(self.frames) - round(rules.padding_seconds / FRAME_SECONDS))
            self.first_frame += extra
            del self.frames[:extra], self.voiced[:extra]

    def place_to_cut(self) -> int | None:
        """For its length alone."""
        if self.is_speech and self.is_settled and len(self.frames) >= _ENOUGH:
            return self.length
        if len(self.frames) >= _MOST:
            return self.window().best_cut(LAST_COMMIT + 2 * SETTLING, _MOST - SETTLING)
        return None

    def cut(self, at: int) -> "Sound":
        """Keeps what comes before, and returns the rest."""
        rest = Sound(self.first_frame + at, self.frames[at:], self.voiced[at:])
        rest.quiet, rest.is_speech = min(self.quiet, len(rest.frames)), any(rest.voiced)
        self.frames, self.voiced, self.quiet = self.frames[:at], self.voiced[:at], 0
        return rest
