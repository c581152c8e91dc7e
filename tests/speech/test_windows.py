"""Properties of the window cutter, on sound whose level is its probability of speech."""

from itertools import pairwise

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from wakeful.speech.recording import Channel
from wakeful.speech.vad import FRAME
from wakeful.speech.windows import WindowCutter

WINDOW = 480_000
# Stretches of speech and of pause, in frames.
stretches = st.lists(
    st.tuples(st.integers(5, 60) | st.integers(5, 2000), st.integers(0, 30) | st.integers(0, 1200)),
    max_size=12,
)


def sound(lead, pairs, short_by=0):
    levels = [0.01] * lead + [x for voice, pause in pairs for x in [0.9] * voice + [0.01] * pause]
    samples = np.repeat(np.float32(levels), FRAME)
    return samples[: len(samples) - short_by]


def cutter(first_sample=0):
    return WindowCutter(lambda frames: frames.max(axis=1), 0.5, WINDOW, first_sample)


def cut(samples, block, source=None):
    source, windows = source or cutter(), []
    for start in range(0, len(samples), block):
        settled = source.settled_until
        found = list(source.add(samples[start : start + block]))
        assert all(window.start >= settled - 1e-4 for window in found)
        windows += found
    return windows + list(source.finish())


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
        assert 0 < end - start <= WINDOW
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


def test_a_long_pause_is_in_no_window():
    first, second = cut(sound(100, [(50, 300), (50, 100)]), 128_000)
    assert second.start - first.end > 8


def test_a_click_makes_no_window():
    assert cut(sound(100, [(2, 100)]), 128_000) == []


def test_silence_is_not_kept():
    source = cutter()
    for _ in range(50):
        assert list(source.add(np.zeros(128_000, np.float32))) == []
    assert source.settled_until > 399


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
    windows = cut(samples, block, Channel(clips, cutter))
    np.testing.assert_array_equal(coverage(windows, len(samples)), wanted)
