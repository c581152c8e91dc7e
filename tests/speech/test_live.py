"""Live sessions, and the engine that their callers share."""

import itertools
import queue
import threading

import numpy as np
import pytest

import wakeful
from benchmarks.paced import PacedSession
from support.speech import SENTENCES, answering, deafen, errors, join, melody
from wakeful.api.loader import Loader
from wakeful.recognizers.options import parse_options
from wakeful.recognizers.whisper.window_decoder import WhisperWindowDecoder
from wakeful.runtime.precedence import Precedence, Rank
from wakeful.speech.engine import SingleJobTask
from wakeful.speech.live.events import (
    Final,
    FinalWithAudio,
    SpeechStarted,
    SpeechStopped,
    UntranscribedAudio,
    Words,
)
from wakeful.speech.live.phrases import PhraseAudio, TurnRules
from wakeful.speech.live.session import LiveSession
from wakeful.speech.options import Options
from wakeful.speech.transcript import Transcript
from wakeful.speech.vad import FrameLabel

pytestmark = pytest.mark.whole


@pytest.fixture(scope="module")
def transcriber():
    return Loader().speech("tiny")


def listen(transcriber, samples, is_paced, **options):
    """Paced, each pass ends before more sound comes, however slow the machine is."""
    events = []
    if is_paced:
        session = PacedSession(transcriber, options, TurnRules(), events.append)
    else:
        session = transcriber.listen(parse_options(options), TurnRules(), events.append)
    for start in range(0, len(samples), 1600):
        session.feed(samples[start : start + 1600])
    session.end_turn()
    session.catch_up(wholly=True)
    return events


def test_words_are_committed_early_and_never_change(transcriber):
    events = listen(transcriber, join(0.5, "sentence-00", 1.0, "command"), is_paced=True)
    finals = [event for event in events if isinstance(event, Final)]
    for final, name in zip(finals, ("sentence-00", "command"), strict=True):
        words = [e for e in events if isinstance(e, Words) and e.turn == final.turn]
        assert "".join(event.committed for event in words) == final.text
        assert name == "command" or sum(bool(e.committed) for e in words) > 1  # that is too brief
        assert any(event.tentative for event in words) and not words[-1].tentative
        assert (errors(final.text, name), final.language) == (0, "en")


@pytest.mark.parametrize("only_final", [False, True])
def test_a_caller_who_wants_only_final_text_gets_no_early_pass(monkeypatch, only_final):
    passes, start = [], LiveSession._start_pass
    monkeypatch.setattr(LiveSession, "_start_pass", lambda *a: passes.append(a[2]) or start(*a))
    blocks = np.array_split(join("sentence-00"), 40)
    events = list(wakeful.Transcriber("tiny").listen(blocks, "en", only_final=only_final))
    assert errors(events[-1].text, "sentence-00") == 0
    assert all(passes) == only_final


def test_a_burst_of_speech_with_no_long_pause_is_heard_whole(transcriber):
    names = SENTENCES[:4] * 3
    samples = join(*(part[np.abs(part) > 1e-4] for part in map(join, names)))
    events = listen(transcriber, samples, is_paced=False, language="en")
    assert len(samples) > 35 * 16_000
    assert errors(" ".join(e.text for e in events if isinstance(e, Final)), *names) <= 6


def test_silence_and_clicks_start_nothing_and_are_not_kept(transcriber):
    click = np.zeros(8000, np.float32)
    click[100] = 1
    events = listen(transcriber, join(20.0, click, 5.0, "thanks"), is_paced=False)
    assert [round(event.seconds) for event in events if isinstance(event, SpeechStarted)] == [25]
    sound = PhraseAudio()
    for index in range(5000):
        sound.add(np.zeros(512, np.float32), FrameLabel.VOICE * (index % 100 == 0), TurnRules())
    assert (len(sound.frames), sound.first_frame, sound.is_speech) == (9, 4991, False)


def test_callers_share_steps_and_one_that_fails_takes_no_other_with_it(transcriber, monkeypatch):
    session, sizes, gate = transcriber.engine_threads().urgent.engine.session, [], threading.Event()
    alone = {
        list(transcriber.events([join(name)], Options(language="en")))[-1].text
        for name in SENTENCES[:3]
    }
    step, results = session.step, queue.SimpleQueue()
    monkeypatch.setattr(session, "step", lambda feeds: sizes.append(len(feeds)) or step(feeds))

    def fail(_):
        gate.wait()
        yield 1 / 0

    transcriber.engine_threads().urgent.submit(SingleJobTask(fail), results.put)
    for name in SENTENCES[:3]:
        deliver = lambda event: isinstance(event, Transcript) and results.put(event)  # noqa: E731
        transcriber.engine_threads().urgent.transcribe(
            join(name), transcriber.request(Options(language="en")), deliver
        )
    gate.set()
    assert isinstance(results.get(timeout=60), ZeroDivisionError)
    assert {results.get(timeout=60).text for _ in range(3)} == alone
    assert max(sizes) == 3


def test_a_long_window_gives_way_between_its_layers(transcriber, monkeypatch):
    ranks, results = [], queue.SimpleQueue()
    monkeypatch.setattr(Precedence, "give_way", lambda _, rank: ranks.append(rank))

    def encode(lane):
        lane.hold(samples := join("command"), lane.session.network.layout(samples, None))
        yield from ()

    transcriber.engine_threads().bulk.submit(SingleJobTask(encode), results.put)
    assert results.get(timeout=60) is None
    assert ranks.count(Rank.BULK) > 3 + 4  # once for each graph, and at least once a layer


def test_speech_that_the_detector_misses_makes_whole_turns(transcriber, monkeypatch):
    deafen(monkeypatch)
    for is_paced in (True, False):
        events = listen(transcriber, join(1.0, "command", 2.0, "sample"), is_paced, language="en")
        kinds = [(type(e), e.turn) for e in events if not isinstance(e, Words)]
        order = (SpeechStarted, SpeechStopped, FinalWithAudio)
        assert kinds == [(kind, turn) for turn in (0, 1) for kind in order]
        first, second = (event.text for event in events if isinstance(event, Final))
        assert errors(first, "command") == 0 and errors(second, "sample") <= 2


def test_music_starts_no_turn_and_keeps_none_from_ending(transcriber):
    samples = melody(24) / 4
    command = join("command")
    samples[8 * 16_000 :][: len(command)] += command
    started, stopped, final = (
        e for e in listen(transcriber, samples, True) if not isinstance(e, Words)
    )
    assert 6.4 < started.seconds < 8.2 and stopped.seconds < 9 + len(command) / 16_000
    assert errors(final.text, "command") == 0


def test_what_stays_in_doubt_is_reported(transcriber, monkeypatch):
    deafen(monkeypatch)
    monkeypatch.setattr(WhisperWindowDecoder, "speech_probability", answering(0.5))
    (missed,) = listen(transcriber, join(1.0, "command", 1.0), False)
    assert isinstance(missed, UntranscribedAudio) and missed.reason == "unclear"
    assert missed.start == pytest.approx(1, abs=0.3) and missed.end > 2


def test_a_change_of_languages_takes_effect(transcriber):
    events = []
    session = transcriber.listen(Options(), TurnRules(), events.append)
    for options in ({}, {"languages": ["de", "fr"]}, {"language": "es"}):
        session.set_request(transcriber.request(parse_options(options)))
        session.feed(join("sentence-00", 1.0))
        session.catch_up(wholly=True)
    first, second, third = (event.language for event in events if isinstance(event, Final))
    assert (first, second in ("de", "fr"), third) == ("en", True, "es")


@pytest.mark.parametrize("failing", [0, 5])
def test_a_pass_that_fails_does_not_break_the_next(transcriber, monkeypatch, failing):
    extend, count = WhisperWindowDecoder.extend, itertools.count()

    def flaky(decoder, lane, live):
        if next(count) == failing:
            raise OSError("once")
        return (yield from extend(decoder, lane, live))

    monkeypatch.setattr(WhisperWindowDecoder, "extend", flaky)
    events = listen(transcriber, join("sample", 1.0), is_paced=True)
    assert [str(event) for event in events if isinstance(event, Exception)] == ["once"]
    assert errors(" ".join(e.text for e in events if isinstance(e, Final)), "sample") <= 1
