"""Which of a model's two threads does a caller's work."""

import queue
import threading

import pytest

from support.speech import SENTENCES, join
from wakeful.api.loader import Loader
from wakeful.recognizers.options import parse_options
from wakeful.speech.live.events import Final
from wakeful.speech.live.phrases import TurnRules
from wakeful.speech.options import Options
from wakeful.speech.transcript import Transcript


@pytest.fixture(scope="module")
def model():
    return Loader().speech("tiny")


def thread_and_event(events, kind):
    while not isinstance((found := events.get(timeout=60))[1], kind | Exception):
        pass
    return found


@pytest.mark.parametrize(
    ("steps", "thread"), [(0, "speech-BULK"), (5, "speech-BULK"), (9999, "speech-LIVE")]
)
def test_a_recording_that_outlasts_its_allowance_moves_and_keeps_its_text(
    model, monkeypatch, steps, thread
):
    urgent, events, taken = model.engine_threads().urgent, queue.SimpleQueue(), []
    step = urgent.engine.session.step

    def costly_step(needs):
        taken.append(needs)
        if len(taken) >= steps:
            urgent.allowance_seconds = 0
        return step(needs)

    monkeypatch.setattr(urgent, "allowance_seconds", 1e9 if steps else 0)
    monkeypatch.setattr(urgent.engine.session, "step", costly_step)
    samples, options = join(SENTENCES[0], 3.0, SENTENCES[1]), {"language": "en"}
    urgent.transcribe(
        samples,
        model.request(parse_options(options)),
        lambda event: events.put((threading.current_thread().name, event)),
    )
    name, transcript = thread_and_event(events, Transcript)
    assert (name, transcript.text) == (
        thread,
        list(model.events([samples], parse_options(options)))[-1].text,
    )
    assert not urgent.engine.is_busy


@pytest.mark.parametrize(("is_urgent", "thread"), [(True, "speech-LIVE"), (False, "speech-BULK")])
def test_a_live_session_that_is_not_urgent_runs_beside_the_long_files(model, is_urgent, thread):
    events = queue.SimpleQueue()
    live = model.listen(
        Options(language="en"),
        TurnRules(),
        lambda event: events.put((threading.current_thread().name, event)),
        lambda: is_urgent,
    )
    live.feed(join("thanks", 1.0))
    assert thread_and_event(events, Final)[0] == thread
