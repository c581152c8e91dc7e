"""Speaker labels through Python and the command. The diarizer is scripted, but for one test."""

import io
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import wakeful
from support import scripted_diarizer
from support.commands import COMMAND, names, transcribe
from support.daemons import as_wav
from support.media import CLIPS, silence
from support.scripted_diarizer import DIALOGUE, ScriptedDiarizer, in_turn
from support.speech import SENTENCES, errors, join
from wakeful import Segment, SpeakerTurn
from wakeful.audio.source import Audio, open_audio
from wakeful.models.campplus import WIDTH
from wakeful.speakers.names import name_voices
from wakeful.speech import diarization, known_speakers
from wakeful.speech.diarization import ClipDiarizer
from wakeful.speech.untimed_words import with_estimated_speakers

ANN = CLIPS / "sentence-00.flac"
IN_TURN = ["Speaker 1", "Speaker 2"] * 2


@pytest.fixture
def scripted(monkeypatch):
    scripted_diarizer.install(monkeypatch.setattr)


@pytest.fixture
def talk(scripted, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "talk.wav").write_bytes(as_wav(DIALOGUE))
    return "talk.wav", "--language", "en"


def speakers(said):
    return in_turn(each.speaker for each in said)


def test_segments_and_words_are_labelled_and_progress_comes_before_them(scripted, tiny):
    order = []
    result = tiny.transcribe(DIALOGUE, "en", speakers=True)
    assert speakers(result.segments) == speakers(result.speaker_turns) == IN_TURN
    assert all(speakers(s.words) == [s.speaker] for s in result.segments)
    assert errors(result.text, *SENTENCES[:4]) <= 1
    for segment in tiny.stream(DIALOGUE, "en", speakers=True, progress=lambda *p: order.append(p)):
        order.append(segment)
    assert isinstance(order[0], tuple)
    assert [each for each in order if not isinstance(each, tuple)] == list(result.segments)


def test_a_count_or_a_name_asks_for_labels(scripted, tiny):
    quiet, counted = tiny.transcribe_many([silence(1), DIALOGUE], language="en", speaker_count=3)
    assert (quiet.segments, quiet.speaker_turns, quiet.warnings) == ((), (), ())
    assert speakers(counted.segments) == ["Speaker 1", "Speaker 2", "Speaker 3", "Speaker 1"]
    named = tiny.transcribe(DIALOGUE, "en", known_speakers={"Ann": ANN})
    assert speakers(named.segments) == ["Ann", "Speaker 1"] * 2


def test_a_count_that_cannot_be_met_has_a_warning(scripted, tiny):
    with pytest.warns(wakeful.WakefulWarning, match="only 1 of the 3 speakers"):
        tiny.transcribe(ANN, "en", speaker_count=3)


def test_untimed_words_share_the_speech_and_not_the_pauses():
    said = [Segment(0, 20, " One two three four. Five six seven. Ten"), Segment(30, 31, " Ha.")]
    turns = [SpeakerTurn(0, 2, "Ann"), SpeakerTurn(1.9, 2, "Bo"), SpeakerTurn(18, 20, "Bo")]
    found = with_estimated_speakers(said, turns)
    texts = [" One two three four.", " Five six seven. Ten", " Ha."]
    assert [(s.text, s.speaker) for s in found] == list(
        zip(texts, ["Ann", "Bo", "Bo"], strict=True)
    )
    assert not any(segment.words for segment in found)
    assert with_estimated_speakers([*said, Segment(40, 40, "")], [])[:2] == said


def test_no_stranger_gets_a_known_speakers_name():
    voices = np.eye(3, WIDTH, dtype=np.float32)
    found = name_voices(voices, range(3), {"Speaker 1": voices[2]})
    assert found == {0: "Speaker 2", 1: "Speaker 3", 2: "Speaker 1"}


def test_a_reference_is_any_kind_of_audio(scripted, tiny, monkeypatch):
    given = {}

    def note(networks, scratch, count, known):
        given.update(known)
        return ScriptedDiarizer(networks, scratch, count, known)

    monkeypatch.setattr(diarization, "Diarizer", note)
    data, samples = ANN.read_bytes(), join("sentence-00")
    kinds = ANN, str(ANN), data, bytearray(data), io.BytesIO(data), np.repeat(samples, 2)
    known = {f"Person {at}": kind for at, kind in enumerate(kinds)}
    tiny.transcribe(silence(1), "en", sample_rate=32_000, known_speakers=known)
    assert [len(given[name]) for name in known] == [len(samples)] * len(kinds)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"speaker_count": 0}, "speaker_count"),
        ({"speaker_count": 101}, "speaker_count"),
        ({"speakers": 2}, "True or False"),
        ({"speakers": True, "split_channels": True}, "split_channels"),
        ({"known_speakers": [ANN]}, "map names"),
        ({"known_speakers": {" \n": ANN}}, "name must be"),
        ({"known_speakers": {1: ANN}}, "name must be"),
        ({"known_speakers": {"n" * 101: ANN}}, "name must be"),
        ({"known_speakers": {"Ann": ANN, "Ann ": ANN}}, "two known speakers"),
        ({"known_speakers": {f"{n}": ANN for n in range(33)}}, "at most 32"),
        ({"known_speakers": {"Ann": "missing.wav"}}, "missing.wav, the voice of 'Ann'"),
        ({"known_speakers": {"Ann": b"no audio" * 99}}, "the voice of 'Ann'"),
        ({"known_speakers": {"Ann": 3}}, "the voice of 'Ann'"),
        ({"known_speakers": {"Ann": io.StringIO("text")}}, "the voice of 'Ann'"),
        ({"known_speakers": {"Ann": silence(61)}}, "'Ann': it is over 60 s"),
    ],
)
def test_bad_options_are_refused_before_any_work(scripted, tiny, options, cause):
    with pytest.raises(wakeful.WakefulError, match=cause):
        tiny.stream(DIALOGUE, **options)


def test_references_have_a_limit_in_all(tiny, monkeypatch):
    monkeypatch.setattr(known_speakers, "MAX_REFERENCES_BYTES", ANN.stat().st_size + 1)
    with pytest.raises(wakeful.OptionError, match="in all"):
        tiny.transcribe(DIALOGUE, known_speakers={"Ann": ANN, "Bo": ANN})


def test_live_sound_takes_no_speakers(tiny):
    with pytest.raises(wakeful.OptionError, match="not 'speakers'"):
        tiny.listen([], speakers=True)


def test_text_in_which_nobody_was_heard_has_a_warning(scripted, tiny, monkeypatch):
    monkeypatch.setattr(ScriptedDiarizer, "finish", lambda _: [])
    with pytest.warns(wakeful.WakefulWarning, match="no speaker was heard"):
        result = tiny.transcribe(ANN, "en", speakers=True)
    assert speakers(result.segments) == [None]


@pytest.mark.parametrize("block", [999, 16_000, 10**6])
def test_clips_are_heard_end_to_end_and_turns_keep_the_recordings_clock(block):
    sound = np.ones(10 * 16_000, np.float32)
    sound[5 * 16_000 : 7 * 16_000] = 0
    clips = [(1, 2), (2, 2.5), (4, 8), (9, 30), (40, np.inf)]
    diarizer = ClipDiarizer(ScriptedDiarizer(None, None, None, {}), clips)
    for start in range(0, len(sound), block):
        diarizer.add(sound[start : start + block])
    found = [(turn.start, turn.end, turn.speaker[-1]) for turn in diarizer.finish()]
    assert found == [(1, 2, "1"), (2, 2.5, "1"), (4, 5, "1"), (7, 8, "2"), (9, 10, "2")]


def test_the_command_names_speakers_and_rttm_asks_for_them(talk, tiny, tmp_path):
    (tmp_path / "a=b.flac").write_bytes(ANN.read_bytes())
    lines = transcribe(*talk, "--known-speaker", "=x=y=a=b.flac").stdout.splitlines()
    assert in_turn(line.partition(":")[0] for line in lines) == ["=x=y", "Speaker 1"] * 2
    tiny.transcribe("talk.wav", "en", speakers=True).save("talk.rttm")
    printed = transcribe(*talk, "-f", "rttm").stdout
    assert printed == Path("talk.rttm").read_text()
    rows = [line.split() for line in printed.splitlines()]
    assert [(row[1], row[7]) for row in rows] == [("talk", "Speaker_1"), ("talk", "Speaker_2")] * 2


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--known-speaker", "ann.wav"], "NAME=FILE"),
        (["--known-speaker", f"Ann={ANN}"] * 2, "two known speakers"),
        (["--known-speaker", "Ann=missing.wav"], "missing.wav"),
        (["-f", "rttm", "--split-channels"], "split_channels"),
        (["--speaker-model", "."], "needs --speakers"),
        (["--speakers", "--speaker-model", ".", "--server"], "--server"),
    ],
)
def test_the_command_refuses_bad_flags(talk, flags, cause):
    result = transcribe(*talk, *flags)
    assert result.exit_code and cause in result.stderr


def test_a_transcript_with_labels_is_another_job(talk, tmp_path):
    flags = *talk, "-o", "out", "--skip-existing"
    transcribe(*flags)
    assert "other speaker labels" in transcribe(*flags, "--speakers", "-f", "all").stderr
    assert "skipping 1" in transcribe(*flags, "--speakers").stderr
    assert {"talk.rttm", "talk.~1~.txt"} < set(names("out")) and len(names("out")) == 7
    assert (tmp_path / "out/talk.txt").read_text() == transcribe(*talk, "--speakers").stdout
    assert "skipping" not in transcribe(*flags, "--known-speaker", f"Ann={ANN}").stderr


def test_an_interruption_keeps_the_text_without_its_labels(talk, tmp_path, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr("wakeful.speech.recording.with_speakers", interrupt)
    monkeypatch.setattr("wakeful.cli.console.exit_interrupted", lambda: sys.exit(130))
    printed = transcribe(*talk, "--speakers")
    assert printed.exit_code == 130 and errors(printed.stdout, *SENTENCES[:4]) <= 1
    told = transcribe(*talk, "--speakers", "-f", "all", "-o", "out").stderr
    assert (tmp_path / "out/talk.txt.partial").read_text() == printed.stdout
    assert "talk.txt.partial" in told and "rttm" not in told + "".join(names("out"))


def test_audio_that_fails_keeps_the_text_with_its_labels(talk, tmp_path, monkeypatch):
    blocks = Audio.blocks

    def failing(audio):
        yield from blocks(audio)
        raise wakeful.AudioError("the disk has failed")

    monkeypatch.setattr(Audio, "blocks", failing)
    assert transcribe(*talk, "--speakers", "-o", "talk.json").exit_code == 1
    kept = json.loads((tmp_path / "talk.json.partial").read_text())["segments"]
    assert in_turn(each["speaker"] for each in kept) == IN_TURN


def test_a_folder_without_the_networks_fails_only_a_job_that_needs_them(tmp_path, monkeypatch):
    monkeypatch.setenv("WAKEFUL_SPEAKER_MODEL", str(tmp_path))
    with wakeful.Transcriber("tiny") as ears:
        with pytest.raises(wakeful.ModelError, match=tmp_path.name):
            ears.transcribe(ANN, speakers=True)
        assert speakers(ears.transcribe(ANN, "en").segments) == [None]


@pytest.mark.whole
def test_without_speakers_their_code_is_not_even_imported():
    program = f"""import sys, wakeful
wakeful.Transcriber("tiny").transcribe({str(ANN)!r})
print(*(name for name in sys.modules if name.startswith("wakeful.speakers.")))"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.stdout.split() == ["wakeful.speakers.turns"]


@pytest.mark.corpus
def test_a_real_call_from_a_pipe_with_one_known_voice(corpus, speaker_model, tmp_path):
    call = corpus / "longform/telephone-two-speakers.flac"
    with wakeful.Transcriber("tiny", speaker_model=speaker_model) as ears:
        result = ears.transcribe(call, "en", speakers=True)
    assert set(speakers(result.segments)) == {"Speaker 1", "Speaker 2"}
    turn = max(result.speaker_turns, key=lambda turn: turn.end - turn.start)
    with open_audio(call, warn=print) as audio:
        samples = np.hstack(list(audio.blocks()))[0]
    (tmp_path / "ann.wav").write_bytes(
        as_wav(samples[int(turn.start * 16e3) : int(turn.end * 16e3)])
    )
    flags = "--model", "tiny", "--language", "en", "-f", "json", "--speaker-model", speaker_model
    command = [*COMMAND, "transcribe", "-", *flags, f"--known-speaker=Ann={tmp_path / 'ann.wav'}"]
    done = subprocess.run(command, input=call.read_bytes(), capture_output=True, check=True)
    piped = [each["speaker"] for each in json.loads(done.stdout)["segments"]]
    assert piped == ["Ann" if s.speaker == turn.speaker else "Speaker 1" for s in result.segments]
