"""Says cheaply which sound may be a voice, and so cannot wait for the detector's next batch."""

from collections import deque
from statistics import median

from wakeful.graph.structure import Floats
from wakeful.speech.vad import FrameLabel, FrameLabels

_REMEMBERED_FRAMES = 16
_MIN_RISE = 1.5  # of the level, over that of the room when it is quiet


class OnsetWatch:
    def __init__(self) -> None:
        self._quiet_levels = deque([0.0], maxlen=_REMEMBERED_FRAMES)
        self._is_voice_like = False

    def learn(self, frames: Floats, labels: FrameLabels) -> None:
        self._quiet_levels.extend(frames[labels == FrameLabel.QUIET].std(axis=1).tolist())
        self._is_voice_like = bool(labels[-1] >= FrameLabel.HINT)

    def may_be_voice(self, samples: Floats) -> bool:
        return self._is_voice_like or float(samples.std()) > _MIN_RISE * median(self._quiet_levels)
