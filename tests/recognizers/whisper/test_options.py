"""Every decoding option has its effect, or is refused."""

from dataclasses import replace

import numpy as np
import pytest

import wakeful
from support.media import load_clip
from support.speech import SENTENCES, errors, join, words
from wakeful.recognizers.whisper import cutoffs
from wakeful.recognizers.whisper.rules import Rules
from wakeful.recognizers.whisper.search import Search

MODES = [
    {},
    {"beam_size": 3},
    {"temperature": 0.3},
    {"condition_on_previous_text": True},
    {"vad": False},
]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"language": "Klingon"}, "unknown language 'Klingon'"),
        ({"language": ""}, "unknown language"),
        ({"language": "Cantonese"}, "knows 99 languages"),
        ({"language": "en", "languages": "en,de"}, "together"),
        ({"task": "summarise"}, "task must be"),
        ({"beam_sise": 5}, "did you mean beam_size"),
        ({"beam_size": 17}, "from 1 to 16"),
        ({"beam_size": True}, "whole number"),
        ({"beam_size": 5, "temperature": 0.5}, "temperature 0"),
        ({"patience": 2}, "needs a beam_size"),
        ({"length_penalty": 0.5, "temperature": 0}, "ranks hypotheses"),
        ({"temperature": float("nan")}, "temperature must be"),
        ({"temperature": []}, "at least one"),
        ({"clip_timestamps": [5, 3]}, "rising order"),
        ({"clip_timestamps": "a,b"}, "numbers with commas"),
        ({"suppress_tokens": [60_000]}, "below this model's"),
        ({"word_timestamps": "yes"}, "True or False"),
        ({"vad": False, "vad_threshold": 0.3}, "needs voice activity"),
        ({"hallucination_silence_threshold": 2}, "needs word_timestamps"),
        ({"vocabulary": ["x" * 101]}, "100 characters"),
    ],
)
def test_refused_before_any_work(tiny, options, message):
    with pytest.raises(wakeful.OptionError, match=message):
        tiny.stream("never opened.wav", **options)


@pytest.mark.parametrize("name", ["en", "English", " EN ", "en-GB"])
def test_ways_to_name_a_language(tiny, name):
    result = tiny.transcribe(np.zeros(9, np.float32), name)
    assert (result.language, result.language_probability) == ("en", None)


def test_only_allowed_languages_are_detected(tiny):
    result = tiny.transcribe(load_clip("thanks"), languages=["de", "fr"], temperature=0)
    assert result.language in ("de", "fr")
    assert {segment.language for segment in result.segments} <= {"de", "fr"}


@pytest.mark.parametrize("mode", MODES, ids=str)
def test_suppression_and_word_times_work_in_every_mode(tiny, mode):
    (kitchen,) = tiny._model.recognizer.tokens.encode(" kitchen")
    plain = tiny.transcribe(load_clip("command"), "en", word_timestamps=True, **mode)
    assert errors(plain.text, "command") == 0
    assert len(plain.segments[0].words) == 8
    banned = tiny.transcribe(load_clip("command"), "en", suppress_tokens=[-1, kitchen], **mode)
    assert kitchen in plain.segments[0].tokens
    assert kitchen not in banned.segments[0].tokens


def test_sampling_follows_its_seed(tiny):
    def sampled(seed):
        return tiny.transcribe(
            load_clip("jargon"), "en", temperature=0.9, best_of=1, seed=seed
        ).segments

    assert sampled(1) == sampled(1)
    assert len({sampled(seed) for seed in range(3)}) > 1


def test_wider_searches_find_likelier_text(tiny):
    def likelihood(**options):
        return tiny.transcribe(load_clip("jargon"), "en", **options).segments[0].avg_logprob

    assert likelihood(beam_size=5, patience=2.0) >= likelihood()
    assert likelihood(temperature=0.8, best_of=12) > likelihood(temperature=0.8, best_of=1)


@pytest.mark.parametrize("options", [{"beam_size": 4}, {"temperature": 0.7, "best_of": 4}])
def test_a_hypothesis_that_changed_caches_has_its_own_likelihood(tiny, options, monkeypatch):
    """Replays the winner alone, which would differ if a copy between caches had gone wrong."""
    checked = []

    def logprob_of_probe(rules, answer):
        """Where only a timestamp may follow, it is among the timestamps."""
        is_forced = rules.best(answer)[0].token >= rules.tokens.first_timestamp
        return answer.probed - (answer.mass(1) if is_forced else 0)

    def replayed(method):
        def run(search, *arguments):
            found = yield from method(search, *arguments)
            rules, so_far, queries = search.rules, type(found)(), []
            for token in found.tokens:
                queries.append(replace(rules.query(so_far), probe=token))
                so_far = rules.extend(so_far, (0.0, token))
            answers = yield from search.prefill(queries, found.tokens[:-1])
            total = sum(logprob_of_probe(rules, answer) for answer, _ in answers)
            checked.append((total, found.logprob))
            return found

        return run

    for name in ("beam", "sample"):
        monkeypatch.setattr(Search, name, replayed(getattr(Search, name)))
    tiny.transcribe(load_clip("sample"), "en", **options)
    assert checked[0][0] == pytest.approx(checked[0][1], abs=0.05)


def test_fallback_follows_the_thresholds(tiny, monkeypatch):
    tried, sample = [], Search.sample
    monkeypatch.setattr(Search, "sample", lambda *call: tried.append(call[1]) or sample(*call))
    clip, ladder = load_clip("thanks"), {"temperature": [0, 0.3, 0.6]}
    tiny.transcribe(clip, "en", **ladder)
    assert tried == []
    assert tiny.transcribe(clip, "en", logprob_threshold=0, **ladder).text == "Thank you."
    tiny.transcribe(clip, "en", compression_ratio_threshold=0.1, **ladder)
    assert tried == [0.3, 0.6] * 2
    silenced = tiny.transcribe(clip, "en", no_speech_threshold=0, logprob_threshold=None)
    assert silenced.text == ""
    assert len(silenced.untranscribed) == 1


def test_no_repeated_ngrams(tiny):
    (segment, *_) = tiny.transcribe(load_clip("digits"), "en", no_repeat_ngram_size=2).segments
    pairs = list(zip(segment.tokens, segment.tokens[1:], strict=False))
    assert len(pairs) == len(set(pairs))


def test_without_timestamps_a_window_is_one_segment(tiny):
    (segment,) = tiny.transcribe(load_clip("sample"), without_timestamps=True).segments
    assert errors(segment.text, "sample") == 0


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, ["Zorvex.", "Zorvex."]),
        ({"carry_initial_prompt": True}, ["Zorvex.", "Zorvex."]),
        ({"condition_on_previous_text": True}, ["Zorvex.", "Zorvex. Thank you."]),
        (
            {"condition_on_previous_text": True, "carry_initial_prompt": True},
            ["Zorvex.", "Zorvex. Thank you."],
        ),
    ],
)
def test_what_each_window_is_prompted_with(tiny, options, expected, monkeypatch):
    prompts, greedy = [], Search.greedy
    monkeypatch.setattr(
        Search, "greedy", lambda *call: prompts.append(call[0].prompt) or greedy(*call)
    )
    audio, whole = join("thanks", 16, "command"), {"pooled_padding": False}
    tiny.transcribe(audio, "en", initial_prompt="Zorvex.", **whole, **options)
    assert [tiny._model.recognizer.tokens.decode(prompt).strip() for prompt in prompts] == expected


@pytest.mark.parametrize("carries", [False, True])
def test_a_carried_prompt_outlasts_the_text_that_would_push_it_out(tiny, carries, monkeypatch):
    prompts, greedy = [], Search.greedy
    monkeypatch.setattr(
        Search, "greedy", lambda *call: prompts.append(call[0].prompt) or greedy(*call)
    )
    tokens = tiny._model.recognizer.tokens
    nearly_full = "Zorvex." + " Well, so it goes." * 36  # 220 tokens of 223
    options = {"condition_on_previous_text": True, "carry_initial_prompt": carries}
    audio = join("command", 16, "thanks")
    tiny.transcribe(audio, "en", initial_prompt=nearly_full, pooled_padding=False, **options)
    first, last = (tokens.decode(prompt).strip() for prompt in (prompts[0], prompts[-1]))
    assert first == nearly_full != last
    assert last.startswith("Zorvex.") == carries


def test_a_prompt_that_overflows_is_reported(tiny):
    with pytest.warns(wakeful.WakefulWarning, match="only the last 223 fit"):
        result = tiny.transcribe(load_clip("command"), initial_prompt="Well, so it goes. " * 99)
    assert errors(result.text, "command") == 0


def test_a_long_vocabulary_mends_its_terms_and_harms_nothing_else(base):
    rng = np.random.default_rng(0)
    syllables = ["ka", "lor", "ven", "di", "mar", "tes", "un", "bro", "sha", "pil", "ton", "ger"]
    terms = ["".join(rng.choice(syllables, 3)).capitalize() for _ in range(500)]
    terms += ["Zorvex", "Kwilly", "Fenwyck", "Marquette", "Gordon", "Kitchener"]
    names = {"zorvex", "kwilly", "fenwyck"}
    assert not names <= set(words(base.transcribe(load_clip("jargon")).text))
    mended = base.transcribe(load_clip("jargon"), vocabulary=terms, word_timestamps=True)
    assert names <= set(words(mended.text))
    assert "".join(word.word for word in mended.segments[0].words) == mended.segments[0].text
    other = join(*SENTENCES[:3], "command", 5)
    assert base.transcribe(other, vocabulary=terms).text == base.transcribe(other).text


@pytest.mark.parametrize(
    ("options", "expected"),
    [({}, {5}), ({"best_of": 1}, {5}), ({"best_of": 8}, {5}), ({"temperature": 0}, set())],
)
def test_the_beam_for_hard_speech_does_not_follow_best_of(tiny, options, expected, monkeypatch):
    widths, beam = set(), Search.beam
    monkeypatch.setattr(Search, "beam", lambda *call: widths.add(call[1]) or beam(*call))
    monkeypatch.setattr(cutoffs, "HARD_LOGPROB", 0)
    tiny.transcribe(load_clip("sentence-00"), "en", **options)
    assert widths == expected


@pytest.mark.parametrize(("precision", "stops_early"), [("int8", True), ("f32", False)])
@pytest.mark.parametrize("pooled_padding", [False, True])
def test_early_stopping_follows_the_precision_and_not_the_padding(
    load, precision, stops_early, pooled_padding, monkeypatch
):
    verdicts, is_complete = [], Rules.is_complete
    monkeypatch.setattr(
        Rules, "is_complete", lambda *call: verdicts.append(is_complete(*call)) or verdicts[-1]
    )
    tiny = load("tiny", precision=precision)
    tiny.transcribe(load_clip("sentence-00"), "en", pooled_padding=pooled_padding)
    assert any(verdicts) is stops_early
