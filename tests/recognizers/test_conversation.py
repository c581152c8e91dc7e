"""Unscripted speech. The table beside faster-whisper comes from `python -m benchmarks.accuracy`."""

import pytest

from benchmarks import corpus as recordings
from benchmarks.scoring import score, total

pytestmark = [pytest.mark.corpus, pytest.mark.usefixtures("corpus")]


@pytest.mark.parametrize(("model", "bound"), [("base", 0), ("auto", 0)])
def test_word_errors(load, model, bound):
    talks = recordings.conversations()
    results = load(model).transcribe_many(talk.path for talk in talks)
    found = total(score(t.text, r.text) for t, r in zip(talks, results, strict=True))
    assert found.percent <= bound, found


@pytest.mark.parametrize("language", [None, "en"])
def test_a_sentence_that_was_said_once_is_written_once(base, corpus, language):
    text = base.transcribe(corpus / "conversation/ami-EN2002a.flac", language).text
    assert text.lower().count("a bit weird") == 1
