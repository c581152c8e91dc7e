"""Turns in a conversation: their prompt start, their pauses and their ends."""

import numpy as np
import pytest

from benchmarks import corpus as recordings
from benchmarks import spoken_turns, turn_ends, wakes
from benchmarks.audio import read_samples
from benchmarks.paced import PacedSession
from benchmarks.scoring import score
from support.speech import SENTENCES, deafen, errors, join
from wakeful.api.loader import Loader
from wakeful.speech.live import endpointer
from wakeful.speech.live import session as live
from wakeful.speech.live.events import (
    FinalWithAudio,
    Paused,
    Resumed,
    SpeechStarted,
    SpeechStopped,
    Words,
)
from wakeful.speech.live.phrases import TurnRules
from wakeful.speech.vad import VoiceDetector

pytestmark = pytest.mark.whole
BLOCK = 320  # 20 ms


@pytest.fixture(scope="module")
def tiny():
    return Loader().speech("tiny")


@pytest.fixture(scope="module")
def base():
    return Loader().speech("base")


def converse(model, samples, is_conversation=True):
    """The events but for `Words`, and the seconds of sound that had been fed at each."""
    events, times, fed = [], [], 0

    def note(event):
        if not isinstance(event, Words):
            events.append(event)
            times.append(fed / 16_000)

    session = PacedSession(
        model, {"language": "en"}, TurnRules(is_conversation=is_conversation), note
    )
    for fed in range(BLOCK, len(samples), BLOCK):
        session.feed(samples[fed - BLOCK : fed])
    return events, times


def kinds(events):
    return [type(event) for event in events]


def trimmed(name):
    samples = join(name)
    loud = np.flatnonzero(np.abs(samples) > 0.02 * np.abs(samples).max())
    return samples[loud[0] : loud[-1]]


def in_a_room(samples):
    return samples + np.random.default_rng(0).normal(0, 1e-3, len(samples)).astype(np.float32)


def test_the_text_is_ready_in_the_pause_that_ends_the_turn(tiny, monkeypatch):
    passes, hear = [], live.decode_phrase
    monkeypatch.setattr(
        live, "decode_phrase", lambda *a, live: passes.append(live) or hear(*a, live)
    )
    command = trimmed("command")
    events, times = converse(tiny, in_a_room(join(1.0, command, 2.0)))
    assert kinds(events) == [SpeechStarted, Paused, SpeechStopped, FinalWithAudio]
    assert events[1].text == events[3].text and errors(events[3].text, "command") == 0
    last_word = 1 + len(command) / 16_000
    assert times[1] - last_word < 0.3 and 0.5 <= times[3] - last_word < 0.7
    assert sum(one.is_final for one in passes) == 1


def test_captions_announce_no_pause(tiny):
    events, _ = converse(tiny, join(1.0, "command", 1.0), is_conversation=False)
    assert kinds(events) == [SpeechStarted, SpeechStopped, FinalWithAudio]


@pytest.mark.parametrize("is_finished", [True, False])
def test_only_an_unfinished_sentence_outlasts_a_pause(tiny, monkeypatch, is_finished):
    monkeypatch.setattr(endpointer, "sounds_finished", lambda *_: is_finished)
    events, _ = converse(tiny, join(0.5, trimmed("command"), 1.0, trimmed("command"), 2.0))
    between = [SpeechStopped, FinalWithAudio, SpeechStarted] if is_finished else [Resumed]
    assert kinds(events) == [SpeechStarted, Paused, *between, Paused, SpeechStopped, FinalWithAudio]


def test_a_turn_of_several_phrases_finishes_with_its_last_pauses_text(tiny):
    parts = [part for name in SENTENCES[:4] for part in (trimmed(name), 0.4)]
    events, _ = converse(tiny, in_a_room(join(*parts, 2.0)))
    pauses = events[1:-2]
    assert len(pauses) >= 7 and kinds(pauses) == [Paused, Resumed] * (len(pauses) // 2) + [Paused]
    assert pauses[-1].text == events[-1].text and errors(events[-1].text, *SENTENCES[:4]) <= 3


@pytest.mark.parametrize("lead", [2.0, 2.1, 2.2])
def test_a_voice_starts_a_turn_at_once_wherever_the_idle_batch_ends(tiny, lead):
    events, times = converse(tiny, in_a_room(join(lead, trimmed("command")[:8000])))
    assert kinds(events)[0] is SpeechStarted and times[0] - lead < 0.2


def test_a_quiet_room_is_judged_in_batches_and_clicks_start_nothing(tiny, monkeypatch):
    calls, labels = [], VoiceDetector.labels
    monkeypatch.setattr(VoiceDetector, "labels", lambda *a: calls.append(1) or labels(*a))
    assert converse(tiny, in_a_room(join(20.0)))[0] == []
    assert len(calls) < 1.1 * 20 / 0.288
    knock = np.random.default_rng(1).normal(0, 0.3, 800) * np.exp(-np.arange(800) / 150)
    clicks = join(1.0, np.ones(1, np.float32), 1.0, np.float32(knock), 1.0)
    assert converse(tiny, in_a_room(clicks))[0] == []


def test_a_turn_that_the_detector_missed_is_finished(tiny, monkeypatch):
    deafen(monkeypatch)
    events, _ = converse(tiny, join(1.0, "command", 2.0))
    assert kinds(events) == [SpeechStarted, SpeechStopped, FinalWithAudio]


def test_a_short_pause_is_decoded_with_as_much_silence_as_a_long_one(tiny, monkeypatch):
    windows, hear = [], live.decode_phrase
    monkeypatch.setattr(
        live, "decode_phrase", lambda *a, live: windows.append(live.window) or hear(*a, live)
    )
    lengths = set()
    for is_conversation in (True, False):
        converse(tiny, join(1.0, "command", 1.0), is_conversation)
        lengths.add(len(windows[-1].samples))
    assert len(lengths) == 1


@pytest.mark.corpus
def test_read_speech_is_seldom_cut_off_and_wakes_nothing(base, corpus):
    files = [file for file in recordings.transcribed("english") if "274371-000" in file.name]
    early = [end for file in files for end in turn_ends.early_ends(base, file)]
    assert len(early) >= len(files) == 10 and not any(early)
    count, woken = wakes.false_wakes(base, "hey computer", wakes.entries_of("english")[::20])
    assert count >= 10 and woken == []


@pytest.mark.corpus
def test_a_wake_phrase_does_not_turn_another_language_into_english(base, corpus):
    for file in [f for f in recordings.transcribed("multilingual") if f.language == "it"][:3]:
        turns = spoken_turns.turns(base, read_samples(file.path), "it", "hey computer")
        assert score(file.text, " ".join(turn.text for turn in turns), "it").percent < 50


@pytest.mark.corpus
@pytest.mark.voice
def test_a_wake_phrase_that_is_no_common_word_is_caught(base):
    said = [text for phrase, text in wakes.utterances("tuning") if phrase == "okay Wakeful"]
    caught = [wakes.is_caught(base, "okay Wakeful", text, spoken_turns.VOICES[0]) for text in said]
    assert sum(caught) >= 6  # of 8, each read anew. Without the prompt about 1 is
