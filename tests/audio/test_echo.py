"""Live sound is told from a recording, and lined up with what was played."""

from types import SimpleNamespace

import numpy as np
import pytest

from wakeful.audio import pace
from wakeful.audio.echo import EchoFilter
from wakeful.audio.pace import Pace


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=100.0, monotonic=lambda: clock.now)
    monkeypatch.setattr(pace, "time", clock)
    return clock


def liveness(clock, blocks, work=0.0):
    """Each block is the wait for it and its length, in seconds."""

    def sound():
        for wait, seconds in blocks:
            clock.now += wait
            yield np.zeros(round(seconds * 16_000), np.float32)

    followed, found = Pace(), []
    for _ in followed.follow(sound()):
        clock.now += work
        found.append(followed.is_live)
    return found


def test_a_recording_is_not_live_however_slowly_it_is_started_or_used(clock):
    assert not any(liveness(clock, [(5, 2)] + [(0.01, 2)] * 20, work=3))


@pytest.mark.parametrize("burst", [[(0.032, 0.032)], [(0.5, 0.1)] + [(0, 0.1)] * 4, [(2, 2)]])
def test_a_recorder_is_live_after_its_backlog_and_stays_so_through_a_stall(clock, burst):
    before = [(0, 2), *burst * 20]
    found = liveness(clock, [*before, (3, 0.1), *[(0, 0.1)] * 29, *burst * 20])
    assert not found[0] and all(found[len(before) - 1 :])


def test_a_recording_that_follows_live_sound_is_not_live(clock):
    found = liveness(clock, [(0.1, 0.1)] * 20 + [(0, 2)] * 3)
    assert found[19] and not any(found[20:])


@pytest.mark.parametrize("slip", [0, 8])
def test_what_was_played_keeps_its_place_through_jitter_and_is_moved_after_a_slip(clock, slip):
    random, lags, moves = np.random.default_rng(0), [], []

    def remove(heard, played):  # each frame holds the tick at which it was made
        if played is not None and played[0]:
            lags.append(round(1024 * float(heard[0] - played[0])))
        return [heard]

    followed = Pace()
    remover = SimpleNamespace(remove=remove, realign=lambda: moves.append(clock.now))
    echo = EchoFilter(remover, followed, 16_000)

    def sound():
        for tick in range(1, 600):
            frame = np.full(160, tick / 1024, np.float32)
            if 100 <= tick < 550 and not 300 <= tick < 300 + slip:
                echo.note_played(frame, 100 + tick / 100 + random.uniform(0, 0.02) * (tick > 100))
            clock.now = 100 + tick / 100
            yield frame

    cleaned = np.concatenate([echo.clean(samples) for samples in followed.follow(sound())])
    assert np.array_equal(cleaned[::160] * 1024, np.arange(1, 600))
    assert len(moves) == 1 + bool(slip)
    assert len(set(lags[:190])) == 1 and 0 <= lags[0] <= 1
    assert {lag - lags[0] for lag in lags[-100:]} <= {0, 1}  # a block may now span two frames
