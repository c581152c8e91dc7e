import sys
import threading

import numpy as np
import pytest

from benchmarks.room import Room
from wakeful.audio import playback
from wakeful.audio.playback import Loudspeaker
from wakeful.errors import AudioError

RATE = 22_050
TONE = (0.5 * np.cos(2 * np.pi * 300 * np.arange(RATE) / RATE)).astype(np.float32)


@pytest.fixture
def room(monkeypatch):
    monkeypatch.setitem(sys.modules, "sounddevice", room := Room())
    return room


def pass_time(room, seconds):
    for _ in range(round(seconds * 100)):
        room.tick()


def test_blocks_are_joined_with_no_gap_at_the_devices_rate(room):
    loudspeaker, reported = Loudspeaker(), []
    loudspeaker.on_played = lambda samples, _: reported.append(samples)
    for block in np.split(TONE, [1, 1, 700, 9001]):
        loudspeaker.play(block, RATE)
    pass_time(room, 1.2)
    played = room.log.played[1920:]  # the stream's latency
    wanted = 0.5 * np.cos(2 * np.pi * 300 * np.arange(48_000) / 48_000)
    assert np.abs(played[:47_900] - wanted[:47_900]).max() < 1e-3
    assert np.array_equal(np.concatenate(reported)[: len(played)], played)


def test_it_stops_within_its_latency_and_plays_again(room):
    loudspeaker = Loudspeaker()
    loudspeaker.play(TONE, RATE)
    pass_time(room, 0.3)
    loudspeaker.stop()
    pass_time(room, 0.7)
    loudspeaker.play(TONE, RATE)
    pass_time(room, 2)
    assert np.allclose(room.log.sounds(0.1), [(0.04, 0.34), (1.04, 2.04)], atol=0.002)


def test_no_stream_runs_in_a_long_silence(room):
    loudspeaker = Loudspeaker()
    for _ in range(2):
        assert not room.streams
        loudspeaker.play(TONE, RATE)
        pass_time(room, 12)
    assert len(room.log.sounds()) == 2


def test_waiting_plays_it_to_its_end(room):
    is_done = threading.Event()
    clock = threading.Thread(target=room.keep_time, args=[is_done.is_set])
    with Loudspeaker() as loudspeaker:
        loudspeaker.play(TONE[: RATE // 5], RATE)
        clock.start()
        loudspeaker.wait()
        is_done.set()
        clock.join()
        pass_time(room, 0.05)
    assert not room.streams
    assert np.count_nonzero(room.log.played) == pytest.approx(9600, abs=10)


def test_a_missing_loudspeaker_is_known_at_once(room, monkeypatch):
    room.unplug("output")
    with pytest.raises(AudioError, match="cannot open the loudspeaker"):
        Loudspeaker()
    monkeypatch.setitem(sys.modules, "sounddevice", None)
    with pytest.raises(AudioError, match=r"wakeful\[voice\]"):
        Loudspeaker()


def test_an_unplugged_loudspeaker_is_an_error(room):
    playing, idle, failures = Loudspeaker(), Loudspeaker(), []
    playing.on_failure = failures.append
    playing.play(TONE, RATE)
    room.unplug("output")
    assert "unplugged" in str(*failures)
    with pytest.raises(AudioError, match="unplugged"):
        playing.wait()
    with pytest.raises(AudioError, match="cannot open the loudspeaker"):
        idle.play(TONE, RATE)


def test_a_loudspeaker_that_takes_no_sound_is_not_waited_for(room, monkeypatch):
    monkeypatch.setattr(playback, "STALL_SECONDS", 0.01)
    loudspeaker = Loudspeaker()
    loudspeaker.play(TONE, RATE)
    with pytest.raises(AudioError, match="unplugged"):
        loudspeaker.wait()
