"""Both recognisers on damaged speech. `python -m benchmarks.robustness` has the full table."""

from itertools import groupby

import numpy as np
import pytest

from benchmarks import corpus as recordings
from benchmarks import degradations, robustness
from benchmarks.audio import read_samples
from benchmarks.degradations import with_peak
from benchmarks.scoring import score
from support.speech import aligned_words, join, words
from wakeful.recognizers import registry
from wakeful.recognizers.options import parse_options
from wakeful.speech.live.events import Final
from wakeful.speech.live.phrases import TurnRules

pytestmark = [pytest.mark.corpus, pytest.mark.timeout(600), pytest.mark.usefixtures("corpus")]


@pytest.fixture(scope="module", params=["base", "parakeet"])
def transcriber(request, load):
    return load(request.param)


@pytest.fixture
def read(corpus):
    return lambda name: read_samples(next(corpus.glob(f"*/{name}.*")))


def live_finals(transcriber, samples, **options):
    events = []
    session = transcriber._model.listen(parse_options(options), TurnRules(), events.append)
    for start in range(0, len(samples), 8000):
        session.feed(np.float32(samples[start : start + 8000]))
        session.catch_up(wholly=True)
    session.end_turn()
    session.catch_up(wholly=True)
    return [event for event in events if isinstance(event, Final)]


@pytest.mark.filterwarnings("ignore::wakeful.WakefulWarning")
@pytest.mark.parametrize("condition", degradations.CONDITIONS)
def test_the_detector_costs_few_words(transcriber, condition):
    # Whisper's errors turn on every rounding, so it needs more words for three points to show.
    count = 5 if transcriber._model.family is registry.FAMILIES["parakeet_tdt"] else 20
    found = robustness.measure(transcriber, robustness.recordings(condition, count))
    assert found.percent <= found.percent_without_detector + 3
    assert found.lost - found.listed <= count // 5  # our own bound: about one word in a hundred


@pytest.mark.filterwarnings("ignore::wakeful.WakefulWarning")
@pytest.mark.parametrize(
    ("damage", "most_percent"),
    [("clipped", 5), ("hum", 5), ("offset", 5), ("under music", 12), ("high voice", 25)],
)
def test_a_sentence_that_the_detector_alone_would_lose(transcriber, read, damage, most_percent):
    (recording,) = (r for r in recordings.transcribed("english") if "4088-158079-0001" in r.name)
    voice = read_samples(recording.path)
    music = read("music-manolo_camp-morning_coffee")[20 * 16_000 :][: len(voice)]
    higher = ("asetrate", 28_800), ("aresample", 16_000), ("atempo", 1 / 1.8)
    samples = {
        "clipped": np.clip(with_peak(voice, 30), -1, 1),
        "hum": with_peak(voice, 0.01) + 0.1 * np.sin(np.arange(len(voice)) * np.pi / 160),
        "offset": with_peak(voice, 0.02) + 0.25,
        "under music": with_peak(voice + music * 1.8 * voice.std() / music.std(), 0.8),
        "high voice": degradations.filtered(with_peak(voice, 0.5), *higher),
    }[damage]
    assert score(recording.text, transcriber.transcribe(samples).text).percent <= most_percent
    live = " ".join(final.text for final in live_finals(transcriber, samples, language="en"))
    assert len(words(live)) == pytest.approx(len(words(recording.text)), rel=0.2)
    assert score(recording.text, live).percent <= 3 * most_percent


def test_no_live_text_from_noise_or_music(transcriber, corpus):
    for entry in recordings.read_manifest("nonspeech"):
        samples = read_samples(corpus / "nonspeech" / entry["audio"])[: 25 * 16_000]
        assert not any(final.text for final in live_finals(transcriber, samples)), entry["audio"]


def test_dictation_has_no_false_full_stops(transcriber, corpus):
    path, aligned = next(pair for pair in aligned_words(corpus) if "-0001" in pair[0].name)
    cuts = [int((aligned[at - 1][2] + aligned[at][1]) * 8000) for at in range(4, len(aligned), 4)]
    parts = np.split(read_samples(path), cuts)
    text = transcriber.transcribe(join(*(x for part in parts for x in (part, 2.5)))).text
    assert score(" ".join(word for word, _, _ in aligned), text).errors <= 1
    assert text.count(".") <= transcriber.transcribe(path).text.count(".") + 1


@pytest.mark.parametrize(
    ("name", "start", "end", "word"),
    [("0004", 13.79, 14.23, "him"), ("0008", 6.54, 6.80, "out"), ("0005", 0.20, 0.50, "20")],
)
def test_a_clip_that_is_all_one_word(base, read, name, start, end, word):
    samples = read(f"4088-158079-{name}")[int(start * 16_000) : int(end * 16_000)]
    assert words(base.transcribe(samples).text) == [word]


@pytest.mark.parametrize("pause", [0.5, 2.5])
@pytest.mark.parametrize("language", ["de", "es", "fr"])
def test_a_greeting_in_english_does_not_decide_the_language(base, read, language, pause):
    rest = [r for r in recordings.transcribed("multilingual") if r.language == language][:4]
    parts = [with_peak(read_samples(r.path), 0.5) for r in rest]
    samples = join(with_peak(read("1688-142285-0002"), 0.5), pause, *parts)
    result = base.transcribe(samples)
    own = "".join(segment.text for segment in result.segments if segment.language == language)
    said = " ".join(r.text for r in rest)
    alone = base.transcribe(join(*parts), language).text
    assert result.language == language
    assert score(said, own, language).percent <= score(said, alone, language).percent + 12


@pytest.mark.filterwarnings("ignore::wakeful.WakefulWarning")
def test_a_later_change_of_language_is_followed_and_reported(base, read):
    english = [read(f"4088-158079-000{at}") for at in range(1, 4)]
    german = [with_peak(read(f"fleurs-de-00{at}"), 0.5) for at in range(2)]
    samples = join(*english, 1.0, *german, 1.0, read("4088-158079-0004"))
    result = base.transcribe(samples)
    assert result.language == "en" and "the language changes" in result.warnings[0]
    for found in (result.segments, live_finals(base, samples)):
        assert [code for code, _ in groupby(part.language for part in found)] == ["en", "de", "en"]


@pytest.mark.parametrize(
    ("options", "conversion"),
    [
        ({"initial_prompt": "以下是普通话的句子，请使用简体中文。"}, "t2s"),
        ({"language": "zh-CN"}, "t2s"),
        ({"language": "zh-Hans"}, "t2s"),
        ({"language": "zh-TW"}, "s2tw"),
    ],
)
def test_chinese_keeps_to_one_script(base, read, options, conversion):
    from opencc import OpenCC  # of the dev extra, which the quick tests do without

    names = [f"aishell3-SSB00{number}" for number in ("050112", "570140", "730374")]
    text = base.transcribe(join(*(x for n in names for x in (read(n), 16.0))), **options).text
    assert len(text) > 40 and OpenCC(conversion).convert(text) == text


def test_a_prompts_name_is_kept_after_a_pause(base, read):
    samples = join(read("1688-142285-0002"), 16.0, read("4088-158079-0006")[: 6 * 16_000])
    assert "Myer" in base.transcribe(samples, initial_prompt="A visit to Fort Myer.").text


def test_words_at_a_windows_edge_are_kept(base, corpus):
    text = base.transcribe(corpus / "longform/bush-columbia-address.wma").text
    assert "we mourn today" in text


def test_a_few_words_that_were_passed_over_are_listed(base, corpus):
    result = base.transcribe(corpus / "longform/telephone-two-speakers.flac")
    assert "can I say" in result.text or any(s < 28.2 < e for s, e in result.untranscribed)
