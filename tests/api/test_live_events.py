"""`Transcriber.listen`, `sample_rate` and `progress`."""

import json
import os
import signal
import subprocess
import threading
import time
from itertools import count, pairwise

import numpy as np
import pytest

import wakeful
from support.commands import COMMAND
from support.daemons import encoded
from support.media import CLIPS, TEXTS
from support.speech import SENTENCES, join
from wakeful.speech.live.events import Final, SpeechStarted, SpeechStopped, Words

SOUND = join(0.5, "command", 1.0, "thanks", 1.0, "sentence-00")


def blocks_of(samples, size):
    return (samples[at : at + size] for at in range(0, len(samples), size))


def at_rate(samples, rate):
    return np.frombuffer(encoded(samples, rate), "<i2").astype(np.float32) / 32768


def finals(events):
    return [event.text for event in events if event.type == "final"]


def settled(events):
    """By turn, with the words joined: how many passes fit into a turn depends on the machine."""
    turns = {}
    for event in events:
        turn = turns.setdefault(event["turn"], {"committed": ""})
        if event["type"] == "words":
            assert set(event) == {"type", "turn", "committed", "tentative"}
            turn["committed"] += event["committed"]
        else:
            turn[event["type"]] = event
    return turns


@pytest.mark.whole
@pytest.mark.parametrize(("rate", "size"), [(16_000, 512), (16_000, 7001), (48_000, 1440)])
def test_the_events_are_those_of_the_command(tiny, rate, size):
    command = [*COMMAND, "listen", "--json", "--model", "tiny", f"--rate={rate}"]
    lines = subprocess.run(command, input=encoded(SOUND, rate), capture_output=True, check=True)
    expected = settled(map(json.loads, lines.stdout.splitlines()))
    events = tiny.listen(blocks_of(at_rate(SOUND, rate), size), sample_rate=rate)
    assert len(expected) == 3 and settled(map(vars, events)) == expected


def test_a_turn_s_text_comes_while_the_source_has_nothing_more(tiny):
    heard = threading.Event()

    def source():
        yield join("command", 1.0)[:, None]
        assert heard.wait(60)

    for event in tiny.listen(source(), "en"):
        if event.type == "final":
            heard.set()
            assert (event.text, event.language) == (TEXTS["command"], "en")


def test_leaving_early_releases_the_source_and_the_threads(tiny):
    closed = []

    def endless():
        try:
            for _ in count():
                yield SOUND
                time.sleep(0.01)
        finally:
            closed.append(True)

    before, sources = set(threading.enumerate()), [endless() for _ in range(3)]
    for source, kind in zip(sources, ("speech_started", "words", "final"), strict=True):
        for event in tiny.listen(source):
            if event.type == kind:
                break
        assert set(threading.enumerate()) <= before
    assert len(closed) == 3 and tiny.transcribe(join("thanks")).text == TEXTS["thanks"]


def test_the_words_before_a_failure_are_given_and_then_it_is_raised(tiny):
    def failing():
        yield join("command")
        raise OSError("unplugged")

    events = []
    with pytest.raises(OSError, match="unplugged"):
        events.extend(tiny.listen(failing()))
    assert finals(events) == [TEXTS["command"]]


@pytest.mark.parametrize(
    ("blocks", "options", "message"),
    [
        (SOUND, {}, r"\[samples\]"),
        (np.stack([SOUND] * 2, axis=1), {}, "2 channels"),
        (list(np.stack([SOUND[:999]] * 6, axis=1)), {}, "6 channels"),
        (np.stack([SOUND] * 2), {}, "two channels"),
        ("a.wav", {}, "use stream"),
        ([b"ab"], {}, "not bytes"),
        ([np.zeros(9, np.int32)], {}, "int32"),
        ([np.zeros((9, 2))], {}, "one channel"),
        ([np.full(9, np.nan)], {}, "NaN"),
        ([], {"sample_rate": 16}, "sample_rate must be"),
        ([], {"beam_size": 2}, "not 'beam_size'"),
        ([], {"language": "klingon"}, "unknown language"),
    ],
)
def test_bad_input_is_named(tiny, blocks, options, message):
    with pytest.raises(wakeful.WakefulError, match=message):
        list(tiny.listen(blocks, **options))


@pytest.mark.parametrize("rate", [8000, 44_100, 48_000])
def test_samples_at_another_rate(tiny, rate):
    samples = at_rate(join(9.0, "command"), rate)
    result = tiny.transcribe(samples, sample_rate=rate)
    assert result.text == TEXTS["command"]
    assert result.duration == pytest.approx(len(samples) / rate, abs=0.001)
    assert result.segments[0].start == pytest.approx(9, abs=0.5)
    with pytest.raises(wakeful.OptionError, match="states its own"):
        tiny.transcribe(CLIPS / "command.flac", sample_rate=rate)


def test_progress_rises_in_small_steps_to_the_end_and_may_cancel(tiny):
    samples, calls = join(*[part for name in SENTENCES for part in (name, 0.4)] * 4), []
    result = tiny.transcribe(samples, progress=lambda *given: calls.append(given))
    done, totals = zip(*calls, strict=True)
    assert set(totals) == {result.duration} and done[-1] == result.duration
    assert all(0 <= b - a < result.duration / 4 for a, b in pairwise([0, *done]))
    with pytest.raises(ZeroDivisionError):
        tiny.transcribe(samples, progress=lambda *_: 1 / 0)
    with pytest.raises(wakeful.OptionError, match="function"):
        tiny.transcribe(samples, progress=True)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*use of fork:DeprecationWarning")
def test_listening_begun_before_a_fork_is_refused_in_the_child_and_goes_on_in_the_parent(tiny):
    forked = threading.Event()

    def source():
        yield join("command", 1.0)
        forked.wait(60)
        yield join("thanks")

    events = tiny.listen(source(), "en")
    next(events)
    if not (child := os.fork()):
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        signal.alarm(20)
        try:
            with pytest.raises(wakeful.AudioError, match="forked"):
                list(events)
            assert finals(tiny.listen([join("thanks")], "en")) == [TEXTS["thanks"]]
            os._exit(0)
        finally:
            os._exit(1)
    forked.set()
    assert finals(events) == [TEXTS["command"], TEXTS["thanks"]]
    assert os.waitpid(child, 0)[1] == 0


def test_the_rows_of_an_array_may_be_blocks(tiny):
    samples = join("thanks", 0.1)
    blocks = samples[: len(samples) // 800 * 800].reshape(-1, 800)
    assert finals(tiny.listen(blocks, "en")) == [TEXTS["thanks"]]


def test_int16_blocks_give_the_same_typed_events_as_floats(tiny):
    levels = np.rint(join(0.5, "thanks", 1.0) * 32767).astype(np.int16)
    of_levels, of_floats = (
        [event for event in tiny.listen([block], "en") if not isinstance(event, Words)]
        for block in (levels, levels / 32768)
    )
    started, stopped, final = of_levels
    assert of_levels == of_floats and final == Final(0, TEXTS["thanks"], "en")
    assert vars(final) == {"type": "final", "turn": 0, "text": TEXTS["thanks"], "language": "en"}
    assert started == SpeechStarted(0, round(started.seconds, 3))
    assert stopped == SpeechStopped(0, round(stopped.seconds, 3))
