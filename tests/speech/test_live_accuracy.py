"""Live text beside a file's, on real recordings."""

from itertools import pairwise

import pytest

from benchmarks import corpus as recordings
from benchmarks.audio import SAMPLE_RATE, read_samples
from benchmarks.paced import final_text, live_events
from benchmarks.scoring import score
from support.speech import join, words
from wakeful.speech.live.events import UntranscribedAudio
from wakeful.speech.live.phrases import TurnRules

pytestmark = [pytest.mark.corpus, pytest.mark.timeout(900), pytest.mark.usefixtures("corpus")]


def doubled(text):
    return {first for first, second in pairwise(words(text)) if first == second}


def test_bases_text_is_within_a_point_of_the_files(base):
    recording = recordings.benchmark_recording()
    live = final_text(live_events(base, read_samples(recording.path), "en"))
    whole = base.transcribe(recording.path, "en").text
    assert score(recording.text, live).percent <= score(recording.text, whole).percent + 1
    assert doubled(live) <= doubled(recording.text) | doubled(whole)


def test_the_phrases_of_a_long_turn_join_as_a_files_sentences_do(parakeet, corpus):
    speech = read_samples(corpus / "longform/bush-columbia-address.wma")[: 120 * SAMPLE_RATE]
    live = final_text(live_events(parakeet, speech, rules=TurnRules(silence_seconds=5)))
    whole = parakeet.transcribe(speech).text
    assert score(whole, live).percent <= 1 and doubled(live) <= doubled(whole)
    assert not [pair for pair in pairwise(live.split()) if pair[0][-1] == "." and pair[1].islower()]


def test_a_question_is_heard_whole_wherever_its_frames_fall(base, corpus):
    question = read_samples(corpus.parent / "faults/question-from-a-browser.flac")
    leads = [step * 0.002 for step in range(16)]
    texts = {final_text(live_events(base, join(lead, question))).strip() for lead in leads}
    assert texts == {"What is the capital of Spain?"}


def test_a_sentence_that_is_said_again_and_again_is_written_each_time(tiny):
    events = live_events(tiny, join(*["sample"] * 30))
    assert final_text(events).count("along the river") == 30
    assert not [event for event in events if isinstance(event, UntranscribedAudio)]
