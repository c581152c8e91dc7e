"""Runs the VAD on live audio: at once where a voice may be, and in cheaper batches elsewhere."""

from collections import deque
from statistics import median

import numpy as np

from wakeful.graph.structure import Floats
from wakeful.speech.live.phrases import TurnRules
from wakeful.speech.vad import FRAME, FRAME_SECONDS, FrameLabel, VoiceDetector

IDLE_SECONDS = 0.3  # of a batch
_REMEMBERED_FRAMES = 16
_MIN_RISE = 1.5  # of the level, over that of the room when it is quiet

LabelledFrames = list[tuple[Floats, int]]


class BatchedVad:
    def __init__(self, vad: VoiceDetector) -> None:
        self._vad = vad
        self._held = np.zeros(0, np.float32)  # samples that the VAD has not had
        self._quiet_levels = deque([0.0], maxlen=_REMEMBERED_FRAMES)
        self._is_voice_like = False  # the last frame that it had

    def add(self, samples: Floats, rules: TurnRules, is_in_turn: bool) -> LabelledFrames:
        self._held = np.concatenate([self._held, samples])
        if not (count := len(self._held) // FRAME):
            return []
        latest = self._held[-max(len(samples), FRAME) :]
        # In a conversation, the start of a voice may have to interrupt an answer.
        is_urgent = is_in_turn or (rules.is_conversation and self._may_be_voice(latest))
        return self._label(rules) if is_urgent or count >= IDLE_SECONDS // FRAME_SECONDS else []

    def flush(self, rules: TurnRules) -> LabelledFrames:
        """Label all that is held, with its last frame filled out."""
        self._held = np.pad(self._held, (0, -len(self._held) % FRAME), "edge")
        return self._label(rules) if len(self._held) else []

    def clear(self) -> int:
        """Drop what is held, and return its length in whole frames."""
        held, self._held = self._held, self._held[:0]
        return len(held) // FRAME

    def _may_be_voice(self, samples: Floats) -> bool:
        return self._is_voice_like or float(samples.std()) > _MIN_RISE * median(self._quiet_levels)

    def _label(self, rules: TurnRules) -> LabelledFrames:
        whole, self._held = np.split(self._held, [len(self._held) // FRAME * FRAME])
        frames = whole.reshape(-1, FRAME)
        labels = self._vad.labels(frames, rules.threshold)
        if rules.is_conversation:
            self._quiet_levels.extend(frames[labels == FrameLabel.QUIET].std(axis=1).tolist())
            self._is_voice_like = bool(labels[-1] >= FrameLabel.HINT)
        # Copies, so that a frame that is kept does not keep its whole batch.
        return [(frame.copy(), label) for frame, label in zip(frames, labels.tolist(), strict=True)]
