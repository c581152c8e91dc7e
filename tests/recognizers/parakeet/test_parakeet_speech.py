"""Parakeet's real weights. The full tables come from `python -m benchmarks.accuracy`."""

import json
import re
import subprocess

import numpy as np
import pytest
from wyoming.asr import Transcribe, Transcript
from wyoming.audio import AudioChunk, AudioStop
from wyoming.info import Describe, Info

import wakeful
from benchmarks import corpus as recordings
from benchmarks.audio import read_samples
from benchmarks.scoring import score, total
from benchmarks.serving import RunningDaemon, append, send
from support.commands import COMMAND
from support.daemons import as_wav, converse, encoded
from support.media import TEXTS, clip_path, load_clip
from support.speech import aligned_words, errors, join, word_start_offsets, words
from wakeful.recognizers.parakeet import LANGUAGES
from wakeful.recognizers.parakeet.network import Guide, ParakeetNetwork
from wakeful.speech.live.events import Final
from wakeful.speech.live.phrases import TurnRules
from wakeful.speech.options import Options

pytestmark = [pytest.mark.corpus, pytest.mark.timeout(900), pytest.mark.usefixtures("corpus")]


def percent(clips, results):
    pairs = zip(clips, results, strict=True)
    return total(score(clip.text, result.text, clip.language) for clip, result in pairs).percent


def multilingual(language, count):
    return [r for r in recordings.transcribed("multilingual") if r.language == language][:count]


def test_the_benchmark_recording(parakeet):
    recording = recordings.benchmark_recording()
    result = parakeet.transcribe(recording.path)
    assert (result.language, result.untranscribed, result.warnings) == ("en", (), ())
    assert score(recording.text, result.text).percent <= 4.3


def test_int8_is_as_accurate_as_f32_on_short_clips(parakeet):
    clips = recordings.short_clips()
    exact = wakeful.Transcriber("parakeet", precision="f32")
    quick, slow = (list(m.transcribe_many(c.path for c in clips)) for m in (parakeet, exact))
    assert percent(clips, quick) <= percent(clips, slow) + 1
    assert sum(result.language == "en" for result in quick) >= len(clips) - 1


def test_word_times(parakeet, corpus):
    offsets = word_start_offsets(parakeet, corpus)
    share = np.mean(np.abs(offsets) <= 0.2)
    print(f"{share:.1%} of {len(offsets)} words within 0.2 s")
    assert len(offsets) > 700
    assert share >= 0.95


def test_no_text_from_noise_or_music(parakeet, corpus):
    paths = [corpus / "nonspeech" / e["audio"] for e in recordings.read_manifest("nonspeech")]
    assert [result.text for result in parakeet.transcribe_many(paths)] == [""] * len(paths)


def test_neither_the_batch_nor_the_threads_change_a_result(parakeet):
    paths = [clip.path for clip in recordings.short_clips()[:10]]
    alone = wakeful.Transcriber("parakeet", threads=3, batch_size=1)
    ours, theirs = (m.transcribe_many(paths, word_timestamps=True) for m in (parakeet, alone))
    assert [result.segments for result in ours] == [result.segments for result in theirs]


def test_its_languages_are_heard_and_named(parakeet):
    clips = [clip for code in LANGUAGES for clip in multilingual(code, 2)]
    results = list(parakeet.transcribe_many(clip.path for clip in clips))
    assert [result.language for result in results] == [clip.language for clip in clips]
    assert not any(result.warnings for result in results)
    assert percent(clips, results) < 10


@pytest.mark.filterwarnings("ignore::wakeful.WakefulWarning")
def test_other_languages_come_with_a_warning(parakeet):
    clips = [clip for code in ("zh", "hi", "ar", "ja") for clip in multilingual(code, 6)]
    for result in parakeet.transcribe_many(clip.path for clip in clips):
        assert any("Parakeet's languages" in warning for warning in result.warnings), result.text
    english = read_samples(str(recordings.short_clips()[0].path))
    mixed = parakeet.transcribe(join(english, *(read_samples(str(c.path)) for c in clips[:2])))
    assert mixed.warnings or mixed.untranscribed


@pytest.mark.filterwarnings("ignore::wakeful.WakefulWarning")
def test_a_word_by_itself(parakeet, corpus):
    """Words cut from running speech, which is harder than a word that was said alone."""
    cuts = [
        (word, read_samples(str(path))[round(start * 16_000) : round(end * 16_000)])
        for path, aligned in aligned_words(corpus)
        for word, start, end in aligned
        if end - start >= 0.55
    ][:40]
    results = list(parakeet.transcribe_many((join(0.5, s, 0.5) for _, s in cuts), language="en"))
    heard = [words(result.text) for result in results]
    # Given the windows as they are, the model gets under half, and says nothing for a third.
    assert sum(found == words(word) for (word, _), found in zip(cuts, heard, strict=True)) >= 26
    assert sum(not found for found in heard) <= 4
    assert max(map(len, heard)) <= 3


def test_a_vocabulary_mends_its_terms_and_nothing_else(parakeet):
    terms = ["Zorvex", "Kwilly", "Fenwyck", "Brotherton", "Markit", "Cheshire", "Marning"]
    sound = join("jargon", "sentence-00")
    plain = parakeet.transcribe(sound).text
    boosted = parakeet.transcribe(sound, vocabulary=terms)
    assert "Kwilly" not in plain
    assert [word for word in words(boosted.text) if word.title() in terms] == words(
        " ".join(terms[:3])
    )
    assert boosted.text.endswith(TEXTS["sentence-00"])
    assert not boosted.warnings


def test_a_decoder_that_strays_into_capitals_is_brought_back(parakeet, corpus, monkeypatch):
    clip = read_samples(corpus / "english/2609-156975-0004.flac")
    usual, decode_all = parakeet.transcribe(clip).text, ParakeetNetwork.decode_all
    tokens, decodings = parakeet._model.recognizer.tokens, []

    def straying(network, windows, guides, bias, scratch):
        opening = tokens.encode(" ".join(usual.upper().split()[:6]))
        pushed = [[Guide(0, 60, token, 100.0) for token in opening]]
        decodings.append(
            decode_all(network, windows, guides if decodings else pushed, bias, scratch)
        )
        return decodings[-1]

    monkeypatch.setattr(ParakeetNetwork, "decode_all", straying)
    assert parakeet.transcribe(clip).text == usual
    assert tokens.text_of([emission.token for emission in decodings[0][0]])[:20].isupper()


def test_live_text_is_within_a_point_of_the_files(parakeet):
    clips = [r for r in recordings.transcribed("english") if r.subset == "test-other"][:12]
    sound, text = join(*(read_samples(str(c.path)) for c in clips)), " ".join(c.text for c in clips)
    events = []
    session = parakeet._model.listen(Options(), TurnRules(), events.append)
    for block in np.array_split(sound, len(sound) // 16_000):
        session.feed(block)
        session.catch_up(wholly=True)
    session.end_turn()
    session.catch_up(wholly=True)
    finals = [event for event in events if isinstance(event, Final) and event.text]
    assert {event.language for event in finals} == {"en"}
    live = score(text, " ".join(event.text for event in finals)).percent
    assert live <= score(text, parakeet.transcribe(sound).text).percent + 1


@pytest.mark.usefixtures("parakeet")
def test_the_daemons_three_protocols():
    sound, said = load_clip("command"), TEXTS["command"]
    with RunningDaemon("--model", "parakeet", "--wyoming-port", 0) as daemon:
        assert daemon.transcribe(as_wav(sound)).json()["text"] == said

        chunk = AudioChunk(16_000, 2, 1, encoded(sound, 16_000))
        events = Describe(), Transcribe(language="en"), chunk, AudioStop()
        info, heard = converse(daemon, *events, answers=2)
        (model,) = Info.from_event(info).asr[0].models
        assert (len(model.languages), model.attribution.name) == (25, "NVIDIA")
        assert Transcript.from_event(heard).text == said

        with daemon.realtime() as live:
            asked = {"transcription": {"keywords": ["Kwilly"]}, "turn_detection": None}
            send(live, "session.update", session={"audio": {"input": asked}})
            append(live, encoded(load_clip("jargon")))
            send(live, "input_audio_buffer.commit")
            events = (json.loads(live.recv(60)) for _ in range(99))
            assert "Kwilly" in next(e["transcript"] for e in events if "transcript" in e)


@pytest.mark.usefixtures("parakeet")
@pytest.mark.cluster
def test_the_command_writes_subtitles_on_a_cluster(tmp_path):
    given = (
        clip_path("sample"),
        "--model",
        "parakeet",
        "--ray",
        "local",
        "-f",
        "srt",
        "-o",
        tmp_path,
    )
    subprocess.run([*COMMAND, "transcribe", *map(str, given)], check=True)
    cues = re.findall(r"--> .*\n(.*)", (tmp_path / "sample.srt").read_text())
    assert len(cues) == 2
    assert errors(" ".join(cues), "sample") == 0
