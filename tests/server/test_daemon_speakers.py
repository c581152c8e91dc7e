"""Speaker labels from the daemon, for OpenAI's client and for `--server`."""

import base64
import json

import openai
import pytest
from openai.types.audio import TranscriptionDiarized, TranscriptionTextSegmentEvent

from benchmarks.serving import RunningDaemon
from support import scripted_diarizer
from support.commands import transcribe
from support.daemons import as_wav
from support.media import CLIPS, silence
from support.scripted_diarizer import DIALOGUE, in_turn

pytestmark = pytest.mark.whole

ANN = CLIPS / "sentence-00.flac"
TALK = as_wav(DIALOGUE)


def data_url(data):
    return f"data:audio/wav;base64,{base64.b64encode(data).decode()}"


REFERENCE = data_url(as_wav(DIALOGUE[:160_000]))


@pytest.fixture(scope="module")
def daemon():
    setup, limits = scripted_diarizer.daemon_setup(), {"REFERENCES_BYTES": 3 << 20}
    with RunningDaemon("--model", "tiny", setup=setup, limits=limits) as running:
        yield running
        assert "Error" not in running.log and "Ann" not in running.log


@pytest.fixture
def client(daemon):
    return openai.OpenAI(base_url=f"{daemon.url}/v1", api_key="ignored", max_retries=0)


def known(*names, reference=REFERENCE):
    return {"known_speaker_names": names, "known_speaker_references": [reference] * len(names)}


def diarized(client, **fields):
    usual = {"file": TALK, "response_format": "diarized_json", "chunking_strategy": "auto"}
    return client.audio.transcriptions.create(model="gpt-4o-transcribe-diarize", **usual | fields)


def test_strangers_are_letters_that_no_known_speaker_has(client):
    answer = diarized(client)
    TranscriptionDiarized.model_validate(answer.to_dict(), strict=True)
    assert in_turn(segment.speaker for segment in answer.segments) == ["A", "B", "A", "B"]
    assert answer.text == " ".join(segment.text for segment in answer.segments)
    assert len({segment.id for segment in answer.segments}) == len(answer.segments)
    named = diarized(client, **known("Ann <b>\n", "A"), extra_body={"speaker_count": 3})
    assert in_turn(s.speaker for s in named.segments) == ["Ann <b>\n", "A", "B", "Ann <b>\n"]
    assert diarized(client, file=as_wav(silence(1))).segments == []


def test_a_stream_has_each_segments_text_and_then_the_segment(client):
    whole = diarized(client, **known("Ann"))
    *events, done = diarized(client, **known("Ann"), stream=True)
    deltas, segments = events[::2], events[1::2]
    assert all(isinstance(segment, TranscriptionTextSegmentEvent) for segment in segments)
    assert [each.to_dict() for each in segments] == [each.to_dict() for each in whole.segments]
    assert [delta.segment_id for delta in deltas] == [segment.id for segment in segments]
    assert "".join(delta.delta for delta in deltas) == done.text == whole.text


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        (known("Ann", reference=str(ANN)), "data URL"),
        (known("Ann", reference=ANN.as_uri()), "data URL"),
        (known("Ann", reference="data:audio/wav;base64,é!"), "not base64"),
        (known("Ann", reference=data_url(b"")), "the voice of 'Ann'"),
        (known("Ann", reference=data_url(b"#EXTM3U\n#EXTINF:1,\n" + bytes(ANN))), "voice of 'Ann'"),
        (known("Ann", reference=data_url(as_wav(silence(61)))), "over 60 s"),
        (known("Ann", "Ann"), "two known speakers"),
        (known("A" * 101), "name must be"),
        (known(*"ABCDEFGH"), "is over 3,072 KiB"),
        ({"known_speaker_names": ["Ann"]}, "each name needs one"),
        ({"known_speaker_references": [REFERENCE]}, "each name needs one"),
        (known("Ann") | {"response_format": "json"}, "needs the response_format"),
        ({"extra_body": {"speaker_count": "two"}}, "whole number"),
        ({"extra_body": {"speaker_count": 0}}, "speaker_count"),
        ({"timestamp_granularities": ["word"]}, "verbose_json"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_request_is_refused_with_its_cause(client, fields, cause):
    with pytest.raises(openai.BadRequestError, match=cause):
        diarized(client, **fields)


def test_translations_have_no_diarized_format(daemon):
    form = {"model": "tiny", "response_format": "diarized_json"}
    answer = daemon.http.post("/v1/audio/translations", data=form, files={"file": TALK})
    assert answer.json()["error"]["param"] == "response_format"


@pytest.mark.parametrize(
    "options",
    [
        {"known_speakers": {"Ann": str(ANN)}},
        {"known_speakers": [{"name": "Ann", "reference": str(ANN)}]},
        {"known_speakers": f"Ann={ANN}"},
        {"speakers": True, "speaker_model": str(CLIPS)},
    ],
)
def test_no_option_names_a_path(daemon, options):
    form = {"model": "tiny", "options": json.dumps(options)}
    answer = daemon.http.post("/wakeful/transcribe", data=form, files={"file": TALK})
    assert answer.status_code == 400 and list(options)[-1] in answer.text


def test_the_command_gets_from_a_daemon_what_it_gets_alone(daemon, tmp_path, monkeypatch):
    (talk := tmp_path / "talk.wav").write_bytes(TALK)
    flags = talk, "--known-speaker", f"Ann Lée={ANN}", "--speaker-count", 3, "-f", "json"
    served = transcribe(*flags, "--server", daemon.url).stdout
    scripted_diarizer.install(monkeypatch.setattr)
    assert served == transcribe(*flags).stdout and served.count("Ann Lée") > 4
