"""Which run of voice a word gets, when the warp has given it a pause too."""

import numpy as np
import pytest

from wakeful.recognizers.whisper.word_times import on_voice
from wakeful.speech.vad import FRAME_SECONDS, FrameLabel
from wakeful.speech.windows import Window


@pytest.mark.parametrize(
    ("word", "frames", "expected"),
    [
        (" and", "#########.......####", (16, 20)),  # the word before rings on
        (" it,", "#########.......####", (0, 9)),  # the next word begins
        (" later", "###############....#", (0, 15)),  # too long for a tail
        (" riots.", "##....#########....#", (6, 15)),
        (" of", "###.................", (0, 3)),
        (" of", "....................", (0, 20)),
    ],
)
def test_a_pause_lies_before_a_bare_word_and_after_punctuation(word, frames, expected):
    labels = np.array([FrameLabel.VOICE if frame == "#" else 0 for frame in frames], np.uint8)
    window = Window(0, np.zeros(round(len(frames) * FRAME_SECONDS * 16_000), np.float32), labels)
    times = on_voice(window, word, 0.0, window.end)
    assert times == pytest.approx([frame * FRAME_SECONDS for frame in expected])
