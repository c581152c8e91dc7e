"""Several threads read a recording to the same cuts as one, and end as one does."""

import threading
from contextlib import closing
from dataclasses import replace
from functools import partial

import numpy as np
import pytest

from support.speech import SENTENCES, join, melody
from wakeful.api.loader import Loader
from wakeful.errors import AudioError
from wakeful.graph.protocols import Scratch
from wakeful.speech import cuts
from wakeful.speech.options import Options
from wakeful.speech.reader import Reach, Reader, ReadingJob
from wakeful.speech.windows import energy_of, frames_of


def read(jobs, threads, ahead_seconds=100):
    reader = Reader(jobs, Reach(threads, ahead_seconds), lambda: None)
    try:
        yield from iter(reader.take, None)
    finally:
        reader.stop()


@pytest.fixture(scope="module")
def model():
    return Loader().speech("tiny")


@pytest.mark.parametrize(
    "options", [{}, {"split_channels": True, "clip_timestamps": "1.01,47,50,51,52"}, {"vad": False}]
)
def test_windows_depend_on_neither_the_threads_nor_the_jobs(model, monkeypatch, options):
    voice = join(*SENTENCES, 3, *SENTENCES, 17, *SENTENCES, 0.013)
    sound, request = np.stack([voice, np.roll(voice, 99_999)]), model.request(Options(**options))

    def windows(threads, job_seconds):
        monkeypatch.setattr(cuts, "_job_seconds", lambda *_: job_seconds)
        jobs = cuts.cutting_jobs(sound, request, Scratch(), print, np.inf)
        found = [(c.channel, c.window) for made in read(jobs, threads) for c in made if c.window]
        for _, window in found:
            np.testing.assert_array_equal(window.energy, energy_of(frames_of(window.samples)))
        return sorted(
            (at, w.first_sample, w.labels.tobytes(), w.samples.tobytes()) for at, w in found
        )

    whole = windows(1, np.inf)
    assert len(whole) > 2 and windows(5, 1) == whole


def test_jobs_overlap_but_pass_a_section_and_arrive_in_order():
    passed, last_has_begun = [], threading.Event()

    def make(number, in_order):
        if number == 3:
            last_has_begun.set()
        assert last_has_begun.wait(60)
        if number != 1:
            with in_order(passed.append, "section"):
                passed.append(number)
        return number

    assert list(read((ReadingJob(1, partial(make, n)) for n in range(9)), 4)) == list(range(9))
    assert passed == [0, *range(2, 9)]


@pytest.mark.parametrize("failing", ["source", "job"])
def test_an_error_comes_after_all_before_it_and_the_source_is_closed(failing):
    closed = threading.Event()

    def make(number, in_order):
        if number == 5:
            raise AudioError("broken")
        with in_order(closed, "section"):
            return number

    def jobs():
        try:
            yield from (
                ReadingJob(1, partial(make, n)) for n in range(5 if failing == "source" else 999)
            )
            raise AudioError("broken")
        finally:
            closed.set()

    items = read(jobs(), 4)
    assert [next(items) for _ in range(5)] == list(range(5))
    with pytest.raises(AudioError, match="broken"):
        next(items)
    assert closed.wait(60)


def test_it_reads_only_so_far_ahead_and_its_threads_end_when_it_is_stopped():
    before, begun = set(threading.enumerate()), []
    jobs = (begun.append(n) or ReadingJob(10, lambda _: "item") for n in range(999))
    with closing(read(jobs, 4, ahead_seconds=50)) as items:
        next(items)
    while threads := set(threading.enumerate()) - before:
        assert all(not t.is_alive() or t.join(60) or not t.is_alive() for t in threads)
    assert len(begun) <= 6


def test_a_stalled_source_holds_back_nothing_that_came_before():
    goes_on = threading.Event()

    def jobs():
        yield from (ReadingJob(1, lambda _: "item") for _ in range(3))
        assert goes_on.wait(60)

    items = read(jobs(), 4)
    assert [next(items) for _ in range(3)] == ["item"] * 3
    goes_on.set()
    assert list(items) == []


@pytest.mark.parametrize("name", ["tiny", pytest.param("parakeet", marks=pytest.mark.slow)])
def test_spare_cores_do_not_change_a_transcript(name, monkeypatch):
    sound, options = join(*SENTENCES, 3, *SENTENCES, melody(4), "command"), Options(language="en")

    def transcript():
        *_, last = Loader().speech(name).events([sound], options)
        return replace(last, processing_time=0)

    alone, roomy = transcript(), Reach.beside(lanes=128, spare_cores=15)
    monkeypatch.setattr(Reach, "beside", lambda *_: roomy)
    assert roomy.threads > 1 and transcript() == alone
