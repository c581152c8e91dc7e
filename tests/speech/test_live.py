"""Live sessions, and the service that their callers share."""

import queue
import threading

import numpy as np
import pytest

from support.speech import SENTENCES, errors, join
from wakeful.api.local_speech import LocalSpeechModel
from wakeful.runtime.precedence import Rank
from wakeful.speech.live.events import Finished, Started, Words
from wakeful.speech.live.phrases import PhraseAudio, TurnRules
from wakeful.speech.transcript import Transcript

pytestmark = pytest.mark.whole


@pytest.fixture(scope="module")
def transcriber():
    return LocalSpeechModel("tiny")


def listen(transcriber, samples, is_paced, **options):
    """Paced, each pass ends before more sound comes, however slow the machine is."""
    events = []
    session = transcriber.listen(options, TurnRules(), events.append)
    for start in range(0, len(samples), 1600):
        session.feed(samples[start : start + 1600])
        with session._changed:
            session._changed.wait_for(lambda: not (is_paced and session._pass))
    session.end_turn()
    session.catch_up(wholly=True)
    return events


def test_words_are_committed_early_and_never_change(transcriber):
    events = listen(transcriber, join(0.5, "sentence-00", 1.0, "command"), is_paced=True)
    finals = [event for event in events if isinstance(event, Finished)]
    for final, name in zip(finals, ("sentence-00", "command"), strict=True):
        words = [e for e in events if isinstance(e, Words) and e.turn == final.turn]
        assert "".join(event.committed for event in words) == final.text
        assert name == "command" or sum(bool(e.committed) for e in words) > 1  # that is too brief
        assert any(event.tentative for event in words) and not words[-1].tentative
        assert (errors(final.text, name), final.language) == (0, "en")


def test_a_burst_of_speech_with_no_long_pause_is_heard_whole(transcriber):
    names = SENTENCES[:4] * 3
    samples = join(*(part[np.abs(part) > 1e-4] for part in map(join, names)))
    events = listen(transcriber, samples, is_paced=False, language="en")
    assert len(samples) > 35 * 16_000
    assert errors(" ".join(e.text for e in events if isinstance(e, Finished)), *names) <= 6


def test_silence_and_clicks_start_nothing_and_are_not_kept(transcriber):
    click = np.zeros(8000, np.float32)
    click[100] = 1
    events = listen(transcriber, join(20.0, click, 5.0, "thanks"), is_paced=False)
    assert [round(event.seconds) for event in events if isinstance(event, Started)] == [25]
    sound = PhraseAudio()
    for index in range(5000):
        sound.add(np.zeros(512, np.float32), index % 100 == 0, TurnRules())
    assert (len(sound.frames), sound.first_frame, sound.is_speech) == (9, 4991, False)


def test_callers_share_steps_and_one_that_fails_takes_no_other_with_it(transcriber, monkeypatch):
    session, sizes, gate = transcriber.services().urgent._batch.session, [], threading.Event()
    alone = {
        list(transcriber.events([join(name)], {"language": "en"}))[-1].text
        for name in SENTENCES[:3]
    }
    step, results = session.step, queue.SimpleQueue()
    monkeypatch.setattr(session, "step", lambda feeds: sizes.append(len(feeds)) or step(feeds))

    def fail(_):
        gate.wait()
        yield 1 / 0

    transcriber.services().urgent.perform(fail, results.put)
    for name in SENTENCES[:3]:
        deliver = lambda event: isinstance(event, Transcript) and results.put(event)  # noqa: E731
        transcriber.services().urgent.transcribe(
            join(name), transcriber.request({"language": "en"}), deliver
        )
    gate.set()
    assert isinstance(results.get(timeout=60), ZeroDivisionError)
    assert {results.get(timeout=60).text for _ in range(3)} == alone
    assert max(sizes) == 3


def test_a_long_window_gives_way_between_its_layers(transcriber, monkeypatch):
    ranks, results = [], queue.SimpleQueue()
    monkeypatch.setattr(transcriber.services().bulk._precedence, "give_way", ranks.append)

    def encode(lane):
        lane.hold(samples := join("command"), lane.session.network.layout(samples, None))
        yield from ()

    transcriber.services().bulk.perform(encode, results.put)
    assert results.get(timeout=60) is None
    assert ranks.count(Rank.BULK) > 3 + 4  # once for each graph, and at least once a layer
