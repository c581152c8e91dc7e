"""Properties of the window cutter, on sound whose level is its probability of speech."""

from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from wakeful.speech.cutter import ChannelCutter, WindowCutter
from wakeful.speech.ordering import alone
from wakeful.speech.pauses import Shortened, kept_frames
from wakeful.speech.results import Segment, Word
from wakeful.speech.vad import FRAME, FrameLabel

WINDOW = 480_000
# Stretches of speech and of pause, in frames.
stretches = st.lists(
    st.tuples(st.integers(5, 60) | st.integers(5, 2000), st.integers(0, 80) | st.integers(0, 1200)),
    max_size=16,
)


def sound(lead, pairs, short_by=0):
    levels = [0.01] * lead + [x for voice, pause in pairs for x in [0.9] * voice + [0.01] * pause]
    samples = np.repeat(np.float32(levels), FRAME)
    return samples[: len(samples) - short_by]


def cutter(first_sample=0):
    return WindowCutter(
        lambda frames, in_order: np.int8((frames.max(axis=1) > 0.5) * FrameLabel.VOICE),
        WINDOW,
        first_sample,
    )


def cut(samples, block, source=None):
    source, windows, settled = source or cutter(), [], 0
    for start in range(0, len(samples), block):
        found = source.add(samples[start : start + block], False, alone)
        assert all(window.start >= settled - 1e-4 for window in found.windows)
        windows, settled = windows + found.windows, found.settled_until
    return windows + source.add(samples[:0], True, alone).windows


def shortened(window):
    return Shortened(window, kept_frames(window.labels))


def spans(windows):
    return [(w.first_sample, w.first_sample + len(w.samples)) for w in windows]


def coverage(windows, size):
    counts = np.zeros(size, int)
    for start, end in spans(windows):
        counts[start:end] += 1
    return counts


@settings(max_examples=80)
@given(st.integers(0, 1000), stretches, st.integers(0, FRAME - 1), st.integers(20_000, 200_000))
def test_all_speech_lies_in_exactly_one_window(lead, pairs, short_by, block):
    samples = sound(lead, pairs, short_by)
    windows = cut(samples, block)
    assert np.all(coverage(windows, len(samples))[samples > 0.5] == 1)
    assert all(end <= start for (_, end), (start, _) in pairwise(spans(windows)))
    for window, (start, end) in zip(windows, spans(windows), strict=True):
        assert 0 < len(shortened(window).window.samples) <= WINDOW
        assert end - start <= 3 * WINDOW + 12 * FRAME
        assert window.voiced.any()
        assert len(window.voiced) == -(-(end - start) // FRAME)
        np.testing.assert_array_equal(window.samples, samples[start:end])
    assert spans(cut(samples, max(1, len(samples)))) == spans(windows)


@settings(max_examples=40)
@given(st.lists(st.tuples(st.integers(20, 300), st.integers(8, 50)), min_size=8, max_size=20))
def test_cuts_fall_in_pauses_when_there_are_any(pairs):
    samples = sound(20, pairs)
    for start, end in spans(cut(samples, 128_000)):
        assert samples[start] < 0.5
        assert samples[end - 1 : end + 1].min() < 0.5


def test_dictation_shares_a_window_and_a_very_long_pause_ends_it():
    first, second = cut(sound(100, [(50, 150)] * 8 + [(50, 600), (50, 100)]), 128_000)
    assert first.seconds > 50 and shortened(first).window.seconds < 18
    assert len(shortened(first).window.breaks) == 8
    assert second.start - first.end > 18


@settings(max_examples=60)
@given(st.integers(0, 1000), stretches)
def test_times_map_back_exactly_across_shortened_pauses(lead, pairs):
    samples = sound(lead, pairs)
    samples += np.arange(len(samples)) // FRAME * np.float32(1e-6)  # each frame names itself
    for window in cut(samples, 128_000):
        short = shortened(window)
        for frame in np.flatnonzero(short.window.voiced)[::7].tolist():
            start = short.time_of(short.window.time_of(frame))
            assert samples[round(start * 16_000) + 20] == short.window.samples[frame * FRAME + 20]


def test_no_word_stretches_over_a_shortened_pause():
    (window,) = cut(sound(0, [(50, 300), (50, 0)]), 128_000)
    short = shortened(window)
    words = Word(" a", 1.0, 1.9, 1), Word(" b", 1.6, 2.5, 1)
    first, second = short.restored(Segment(1, 2.5, " a b", words)).words
    assert (first.start, first.end) == (1, pytest.approx(1.76, abs=0.01))
    assert (second.start, second.end) == pytest.approx((11.04, 11.78), abs=0.01)


def test_silence_is_not_kept():
    source = cutter()
    for _ in range(50):
        found = source.add(np.zeros(128_000, np.float32), False, alone)
        assert found.windows == []
    assert found.settled_until > 399


@settings(max_examples=40)
@given(
    st.lists(st.integers(0, 99), min_size=2, max_size=6, unique=True), st.integers(9_000, 200_000)
)
def test_clip_ranges_are_kept_to_and_covered(bounds, block):
    bounds = sorted(bounds)
    clips = list(zip(bounds[::2], bounds[1::2], strict=False))
    samples = sound(0, [(3125, 0)])
    wanted = np.zeros(len(samples), int)
    for start, end in clips:
        wanted[start * 16_000 : end * 16_000] = 1
    windows = cut(samples, block, ChannelCutter(clips, cutter))
    np.testing.assert_array_equal(coverage(windows, len(samples)), wanted)


@pytest.mark.parametrize("between", [[FrameLabel.QUIET] * 31, [FrameLabel.SOUND] * 200])
def test_a_short_pause_and_other_sound_are_kept(between):
    assert kept_frames(np.int8([FrameLabel.VOICE, *between, FrameLabel.VOICE])).all()
