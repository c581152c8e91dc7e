"""What clients written for other servers send, and the daemon's own vocabulary."""

import json

import pytest
from wyoming.asr import Transcribe, Transcript
from wyoming.audio import AudioChunk, AudioStart, AudioStop

from benchmarks.serving import RunningDaemon, append, send
from support.daemons import ASK, COMMAND, as_wav, converse, encoded
from support.language_checkpoints import SMOL
from support.media import CLIPS, TEXTS
from support.speech import errors, join
from wakeful.errors import OptionError
from wakeful.server.settings import DaemonSettings

pytestmark = pytest.mark.whole
JARGON = (CLIPS / "jargon.flac").read_bytes()


def update(live, **given):
    send(live, "session.update", session={"type": "transcription", "audio": {"input": given}})
    return until(live, "updated")[-1]["session"]["audio"]["input"]


def until(live, kind):
    events = []
    while not events or not events[-1]["type"].endswith(kind):
        events.append(json.loads(live.recv(60)))
        assert events[-1]["type"] != "error", events[-1]
    return events


def over_wyoming(daemon, clip, language):
    chunk = AudioChunk(16_000, 2, 1, encoded(join(clip), 16_000))
    events = Transcribe(language=language), AudioStart(16_000, 2, 1), chunk, AudioStop()
    return Transcript.from_event(converse(daemon, *events)[0]).text


def test_default_names_reach_the_loaded_models(daemon, client):
    for name in ("", "openai/whisper-tiny"):
        assert daemon.transcribe(COMMAND, model=name).json()["text"] == TEXTS["command"]
    assert client.chat.completions.create(model="gpt-4.1", messages=ASK, max_tokens=1).model == SMOL
    assert client.models.retrieve("gpt-4.1").id == SMOL
    assert client.models.retrieve("openai/whisper-tiny").id == "tiny"


def test_the_language_auto_is_detected_on_every_route(daemon):
    answer = daemon.transcribe(COMMAND, language="auto", response_format="verbose_json")
    assert answer.json()["language"] == "english"
    assert over_wyoming(daemon, "command", "auto") == TEXTS["command"]
    with daemon.realtime() as live:
        update(live, transcription={"language": "auto"})


@pytest.mark.parametrize("hotwords", ["Zorvex", "Quillon Zorvex", "living room, Zorvex"])
def test_hotwords_are_a_vocabulary(daemon, hotwords):
    assert "Zorvex" not in daemon.transcribe(JARGON).json()["text"]
    assert "Zorvex" in daemon.transcribe(JARGON, hotwords=hotwords).json()["text"]


def test_vad_filter(daemon, tiny):
    samples = join("command", 3.0, "thanks")
    found = {}
    for is_on in (True, False):
        fields = {"vad_filter": str(is_on), "response_format": "verbose_json"}
        segments = daemon.transcribe(as_wav(samples), **fields).json()["segments"]
        found[is_on] = [segment["avg_logprob"] for segment in segments]
        expected = [segment.avg_logprob for segment in tiny.transcribe(samples, vad=is_on).segments]
        assert found[is_on] == pytest.approx(expected)
    assert found[True] != pytest.approx(found[False])
    refusal = daemon.transcribe(COMMAND, vad_filter="maybe")
    assert (refusal.status_code, refusal.json()["error"]["param"]) == (400, "vad_filter")


@pytest.mark.parametrize("model", ["gpt-realtime-whisper", "gpt-live-transcribe"])
def test_the_client_commits_for_models_that_openai_detects_no_turns_for(daemon, model):
    with daemon.realtime() as live:
        assert update(live, transcription={"model": model})["turn_detection"] is None
        append(live, encoded(join("command", 1.5, "sentence-00", 0.6)))
        send(live, "input_audio_buffer.commit")
        assert errors(until(live, "completed")[-1]["transcript"], "command", "sentence-00") <= 1
        assert update(live, transcription={"model": "whisper-1"})["turn_detection"]
        update(live, turn_detection={"type": "server_vad"})
        assert update(live, transcription={"model": model})["turn_detection"]


def test_the_daemons_vocabulary_serves_every_route(tmp_path):
    (names := tmp_path / "names.txt").write_text("Zorvex\n")
    with RunningDaemon("--model", "tiny", "--wyoming-port", 0, "--vocabulary", names) as daemon:
        assert "Zorvex" in daemon.transcribe(JARGON).json()["text"]
        assert "Zorvex" in daemon.transcribe(JARGON, keywords="Quillon").json()["text"]
        assert "Zorvex" in over_wyoming(daemon, "jargon", "en")
        with daemon.realtime() as live:
            append(live, encoded(join("jargon", 1.0)))
            assert "Zorvex" in until(live, "completed")[-1]["transcript"]
    with pytest.raises(OptionError, match="needs a speech model"):
        DaemonSettings(model=None, llm=SMOL, vocabulary=("Zorvex",))
