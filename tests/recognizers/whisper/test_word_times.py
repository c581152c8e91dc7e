"""The warp, and which run of voice a word gets when the warp has given it a pause too."""

import numpy as np
import pytest

from wakeful.recognizers.whisper.word_times import on_voice, token_starts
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


@pytest.mark.parametrize("size", [1, 3])
def test_a_token_starts_at_the_first_position_of_the_rows_that_it_attends_to(size):
    owners = np.repeat(np.arange(4), [5, 9, 6, 7])  # of each row
    attention = np.random.default_rng(0).random((4, 2, len(owners)), np.float32) / 100
    attention[owners, :, np.arange(len(owners))] = 1
    rows = np.repeat(np.arange(len(owners)), size)
    assert token_starts(attention, rows).tolist() == [0, 5 * size, 14 * size, 20 * size]
