"""A spoken conversation in a simulated room and simulated time, with the real recogniser."""

import sys
from types import SimpleNamespace

import numpy as np
import pytest
from rapidfuzz import fuzz

from benchmarks.echo import simulate, spoken_line
from benchmarks.room import Acoustics, Line
from support.media import TEXTS, load_clip
from wakeful.api.loader import Loader
from wakeful.assistant.events import AnswerStarted, Interrupted
from wakeful.audio import echo_removers
from wakeful.speech.events import Notice

QUESTION = Line(spoken_line(load_clip("command")))
RECORDED = SimpleNamespace(
    rate=16_000, speak=lambda *_: [load_clip("sentence-02"), load_clip("sentence-01")]
)


@pytest.fixture(scope="module")
def talk():
    speech = Loader().speech("tiny")
    return lambda room, *lines: simulate(speech, RECORDED, room, lines, ["Well."])


def test_with_no_canceller_it_does_not_listen_while_it_speaks_and_says_so(talk, monkeypatch):
    monkeypatch.setitem(sys.modules, "livekit", None)
    outcome = talk(Acoustics(0, delay_seconds=0.25, rate=16_000), QUESTION, QUESTION)
    assert not outcome.stray_turns
    assert [outcome.transcript(line) for line in (0, 1)] == [TEXTS["command"]] * 2
    ((_, notice),) = outcome.of(Notice)
    assert "does not listen while it speaks" in notice.message


def test_the_room_makes_it_interrupt_itself_if_nothing_is_removed(talk, monkeypatch):
    monkeypatch.setitem(sys.modules, "livekit", None)
    monkeypatch.setattr(echo_removers, "_ECHO_FRAMES", 0)
    monkeypatch.setattr("benchmarks.echo._MAX_TURN_SECONDS", 4)
    assert talk(Acoustics(-20, rate=16_000), QUESTION).self_interruptions


@pytest.mark.voice
@pytest.mark.parametrize(("level", "delay"), [(-20, 0.25), (-10, 0.08), (0, 0.01)])
def test_it_neither_answers_nor_interrupts_itself(talk, level, delay):
    later = Line(QUESTION.samples, "end", 12)  # on a new stream
    outcome = talk(Acoustics(level, delay), QUESTION, later)
    assert len(outcome.of(AnswerStarted)) == 2
    assert not (outcome.stray_turns or outcome.of(Interrupted) or outcome.pauses)


@pytest.mark.voice
@pytest.mark.parametrize("level", [None, -20])
def test_a_person_silences_it_and_loses_no_word(level):
    """With base, since tiny mishears the words that are said over the echo."""
    over = Line(spoken_line(load_clip("sentence-00")), "start", 1.5)
    speech = Loader().speech("base")
    outcome = simulate(speech, RECORDED, Acoustics(level), (QUESTION, over), ["Well."])
    assert outcome.seconds_to_silence(1) < 0.3  # of simulated time
    heard, said = outcome.transcript(1), TEXTS["sentence-00"]
    assert len(heard.split()) == len(said.split()) and fuzz.ratio(heard, said) > 85
    assert len(outcome.of(AnswerStarted)) == 2


@pytest.mark.voice
def test_a_clap_does_not_pause_it_and_a_beep_only_does(talk):
    clap = 0.3 * np.random.default_rng(0).standard_normal(3200) * np.logspace(0, -3, 3200)
    beep = 0.1 * np.sin(np.arange(1600) / 3)
    lines = Line(clap, "start", 2), Line(beep, "line", 2)
    outcome = talk(Acoustics(-20), QUESTION, *lines)
    assert [outcome.line_at(seconds) for seconds in outcome.pauses] == [2]
    assert not outcome.of(Interrupted)
    ((start, end),) = outcome.room.log.sounds()
    ((plain_start, plain_end),) = talk(Acoustics(-20), QUESTION).room.log.sounds()
    assert end - start == pytest.approx(plain_end - plain_start + 0.6, abs=0.01)
