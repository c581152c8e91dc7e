"""Unscripted speech. The table beside faster-whisper comes from `python -m benchmarks.accuracy`."""

import re

import pytest

from benchmarks import corpus as recordings
from benchmarks.scoring import score, total

pytestmark = [pytest.mark.corpus, pytest.mark.usefixtures("corpus")]


@pytest.mark.parametrize(("model", "bound"), [("base", 19.32 + 0.5), ("auto", 13.5)])
def test_word_errors(load, model, bound):
    """Unbatched faster-whisper scores 19.32 with base."""
    talks = recordings.conversations()
    results = load(model).transcribe_many(talk.path for talk in talks)
    found = total(score(t.text, r.text) for t, r in zip(talks, results, strict=True))
    assert found.percent <= bound, found


@pytest.mark.parametrize("language", [None, "en"])
def test_a_sentence_that_was_said_once_is_written_once(base, corpus, language):
    text = base.transcribe(corpus / "conversation/ami-EN2002a.flac", language).text
    sentences = [own for own in re.split(r"[.?!] *", text.lower()) if len(own.split()) >= 4]
    assert len(sentences) == len(set(sentences)) > 3
