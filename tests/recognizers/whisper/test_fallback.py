"""Skipped speech is found and retried, loops are capped, and the rest is reported."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from support.media import load_clip
from support.speech import SENTENCES, errors, join, said
from wakeful.graph.selection import Candidate
from wakeful.recognizers.whisper.drafts import EarlierHypothesis
from wakeful.recognizers.whisper.fallback import FallbackDecoder
from wakeful.recognizers.whisper.options import WhisperOptions
from wakeful.recognizers.whisper.rules import Rules
from wakeful.recognizers.whisper.search import Search, is_looping
from wakeful.recognizers.whisper.segments import without_hallucinations
from wakeful.recognizers.whisper.word_times import split_words, warp
from wakeful.speech.accounting import fit_between
from wakeful.speech.results import Segment, Word

THREE = ["sentence-00", "sentence-03", "sentence-05"]


@pytest.fixture
def sabotage(monkeypatch):
    """Passes each decoding through `change(hypothesis, window)`, and lists the windows."""

    def install(change):
        windows, decode = [], FallbackDecoder.decode

        def sabotaged(*arguments, **keywords):
            attempt = yield from decode(*arguments, **keywords)
            windows.append(attempt.window)
            return replace(attempt, hypothesis=change(attempt.hypothesis, attempt.window))

        monkeypatch.setattr(FallbackDecoder, "decode", sabotaged)
        return windows

    return install


def without(hypothesis, tokens, skipped):
    """As if the model had skipped some sentences, and stretched the others' times over them."""
    text = [
        pair
        for pair in zip(hypothesis.tokens, hypothesis.attention_peaks, strict=True)
        if pair[0] < tokens.end
    ]
    stops = np.cumsum([0, *(tokens.decode([token]) == "." for token, _ in text)])
    kept = [pair for pair, sentence in zip(text, stops, strict=False) if sentence not in skipped]
    kept = [(tokens.first_timestamp, 0), *kept, (tokens.end, 0)]
    return replace(
        hypothesis, tokens=tuple(t for t, _ in kept), attention_peaks=tuple(at for _, at in kept)
    )


@pytest.mark.parametrize("word_timestamps", [False, True])
@pytest.mark.parametrize("skipped", [0, 1, 2])
def test_a_sentence_skipped_under_stretched_timestamps_is_recovered(
    tiny, sabotage, skipped, word_timestamps
):
    tokens = tiny._model.recognizer.tokens
    windows = sabotage(
        lambda found, w: without(found, tokens, [skipped]) if w.seconds > 9 else found
    )
    result = tiny.transcribe(join(*THREE), "en", word_timestamps=word_timestamps)
    assert errors(result.text, *THREE) == 0
    assert result.untranscribed == ()
    assert windows[-1].seconds < 6
    times = [time for segment in result.segments for time in (segment.start, segment.end)]
    assert times == sorted(times)


def test_what_no_retry_recovers_is_reported(tiny, sabotage):
    tokens = tiny._model.recognizer.tokens
    start, end, _ = np.cumsum([len(load_clip(name)) / 16_000 for name in THREE])
    sabotage(lambda found, w: without(found, tokens, [1] if w.seconds > 9 else range(9)))
    result = tiny.transcribe(join(*THREE), "en")
    assert errors(result.text, THREE[0], THREE[2]) == 0
    assert list(map(tuple, result.untranscribed)) == [pytest.approx((start, end), abs=0.6)]


@pytest.mark.parametrize("copies", [1, 2])
def test_a_sentence_given_again_in_no_time_is_dropped_and_a_true_repeat_is_kept(
    tiny, sabotage, copies
):
    tokens, names = tiny._model.recognizer.tokens, [THREE[0]] * copies
    sentence = tokens.encode(" " + said(THREE[0]))

    def echoing(found, window):
        times = [*np.linspace(0, window.voice_end - 0.2, copies + 1), window.voice_end]
        written, peaks = [], []
        for start, end in pairwise(round(time * 50) for time in times):
            written += [tokens.first_timestamp + start, *sentence, tokens.first_timestamp + end]
            peaks += np.linspace(start, end, len(sentence) + 2, dtype=int).tolist()
        return replace(found, tokens=(*written, tokens.end), attention_peaks=(*peaks, 0))

    sabotage(echoing)
    result = tiny.transcribe(join(*names), "en", compression_ratio_threshold=None)
    assert errors(result.text, *names) == 0


def test_a_pause_is_never_retried(tiny, sabotage):
    windows = sabotage(lambda found, _: found)
    tiny.transcribe(join(THREE[0], 1.4, THREE[1]), "en")
    assert len(windows) == 1


def test_a_model_that_only_loops_is_stopped_and_reported(tiny, monkeypatch):
    asked = []
    monkeypatch.setattr(Rules, "best", lambda *_: asked.append(1) or [Candidate(-0.1, 500)])
    result = tiny.transcribe(join(*THREE), "en", temperature=0, pooled_padding=False)
    assert result.text == ""
    assert sum(end - start for start, end in result.untranscribed) > 10
    assert len(asked) < 448  # less than one uncapped pass


@pytest.mark.parametrize(
    ("tokens", "expected"),
    [
        ([1, 2, *[7, 8] * 4], False),
        ([1, 2, *[7, 8] * 12], True),
        ([*range(20)] * 3, False),
        ([*range(20)] * 4, True),
        ([x for time in range(9) for x in (100 + time, 1, 2, 3, 101 + time)], False),
    ],
)
def test_what_counts_as_a_loop(tokens, expected):
    assert is_looping(tokens) is expected


def test_an_unpunctuated_window_is_decoded_again(tiny, sabotage):
    tokens, count = tiny._model.recognizer.tokens, iter(range(9))
    marks = {token for mark in ".," for token in tokens.encode(mark)}

    def stripped(found, _):
        kept = [
            pair
            for pair in zip(found.tokens, found.attention_peaks, strict=True)
            if pair[0] not in marks
        ]
        plain = replace(
            found, tokens=tuple(t for t, _ in kept), attention_peaks=tuple(at for _, at in kept)
        )
        return found if next(count) else plain

    sabotage(stripped)
    result = tiny.transcribe(join(*SENTENCES[:4]), "en")
    assert result.text.count(".") >= 3
    assert errors(result.text, *SENTENCES[:4]) <= 1


@pytest.mark.parametrize(
    "corrupt", [lambda t: t, lambda t: t[:5] + t[9:], lambda t: t[::-1], lambda t: (51864,) * 9]
)
def test_any_earlier_hypothesis_as_a_draft_gives_the_greedy_result(tiny, monkeypatch, corrupt):
    greedy, pairs = Search.greedy, []

    def twice(search, _):
        plain = yield from greedy(search)
        pairs.append(
            (
                plain,
                (yield from greedy(search, EarlierHypothesis(search.rules, corrupt(plain.tokens)))),
            )
        )
        return plain

    monkeypatch.setattr(Search, "greedy", twice)
    tiny.transcribe(load_clip("sample"), "en")
    assert pairs and all(plain == drafted for plain, drafted in pairs)


def test_a_retry_that_finds_only_a_neighbours_words_adds_nothing():
    known = [Segment(0, 2.2, " We went home."), Segment(5, 7, " Then it rained.")]
    assert fit_between(known, [Segment(2, 3, " home")]) == known
    merged = fit_between(known, [Segment(2, 5, " It was late.")])
    assert [(segment.start, segment.end) for segment in merged] == [(0, 2), (2, 5), (5, 7)]


def test_only_implausible_segments_between_silences_are_dropped():
    def segment(start, probability):
        return Segment(start, start + 1, " a", (Word(" a", start, start + 1, probability),))

    segments = [segment(0, 0.9), segment(1.2, 0.01), segment(4, 0.01), segment(7, 0.9)]
    assert without_hallucinations(segments, 1.5) == [*segments[:2], segments[3]]


@pytest.mark.parametrize(
    ("language", "expected"),
    [
        ("en", [" He", " said,", " \"it's", " a", " well-known", " (3.5)", ' fact."']),
        ("lv", [" Ķekavā", " šņāc", " čūska."]),
        ("es", [" ¿Qué", " tal?"]),
        ("ja", ["鬱", "蒼、", "森。"]),
        ("zh", ["饕", "餮", " Wakeful", "好。"]),
    ],
)
def test_words_hold_whole_characters_and_their_punctuation(tiny, language, expected):
    tokens = tiny._model.recognizer.tokens
    text = tokens.encode("".join(expected))
    found = split_words(tokens, text, language, WhisperOptions())
    assert [tokens.to_bytes(text[word.start : word.stop]).decode() for word in found] == expected


@given(st.integers(0, 2**32 - 1), st.integers(1, 6), st.integers(1, 9))
def test_the_warp_is_the_best_monotonic_path(seed, rows, columns):
    affinity = np.random.default_rng(seed).standard_normal((rows, columns)).astype(np.float32)
    paths = {(-1, -1): (0.0, ())}
    for row in range(rows):
        for column in range(columns):
            ways = [(row - 1, column - 1), (row - 1, column), (row, column - 1)]
            total, starts = max(paths[way] for way in ways if way in paths)
            paths[row, column] = total + float(affinity[row, column]), (*starts, column)[: row + 1]
    assert tuple(warp(affinity)) == paths[rows - 1, columns - 1][1]
