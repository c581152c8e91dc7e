"""Realtime and Wyoming, through their own clients, against a real daemon."""

import base64
import json
import socket
from contextlib import closing

import numpy as np
import pytest
from wyoming.asr import Transcribe, Transcript
from wyoming.audio import AudioChunk, AudioStart, AudioStop
from wyoming.error import Error
from wyoming.event import Event
from wyoming.info import Describe, Info
from wyoming.ping import Ping, Pong

from benchmarks.serving import append, send
from support.daemons import converse, encoded, eventually
from support.media import TEXTS
from support.speech import errors, join
from wakeful.client.models import RemoteSpeechModel
from wakeful.speech.live.events import Paused, Resumed
from wakeful.speech.live.phrases import TurnRules
from wakeful.speech.options import Options

pytestmark = pytest.mark.whole


def pieces(data, size=1001):
    return [data[at : at + size] for at in range(0, len(data), size)]


def until(receive, kind):
    events = []
    while not events or not events[-1]["type"].endswith(kind):
        events.append(receive())
    return events


def reader(live):
    return lambda: json.loads(live.recv(60))


def test_turns_are_found_and_told_in_order(client):
    with client.realtime.connect(extra_query={"intent": "transcription"}) as live:
        created = live.recv()
        live.session.update(
            session={
                "type": "transcription",
                "audio": {"input": {"transcription": {"language": "en"}}},
            }
        )
        assert (created.type, live.recv().type) == ("session.created", "session.updated")
        assert created.session.audio.input.turn_detection.silence_duration_ms == 500
        turns = []
        for name in ("command", "sentence-00"):
            for piece in pieces(encoded(join(2.0, name, 1.0))):
                live.input_audio_buffer.append(audio=base64.b64encode(piece).decode())
            turns.append(events := [live.recv()])
            while not events[-1].type.endswith("completed"):
                events.append(live.recv())
            assert errors(events[-1].transcript, name) == 0
    for events in turns:
        kinds = [event.type.rpartition(".")[2] for event in events]
        assert kinds == [
            "speech_started",
            "speech_stopped",
            "committed",
            "added",
            "done",
            "delta",
            "completed",
        ]
        assert events[-2].delta == events[-1].transcript
        assert len({getattr(e, "item_id", None) or e.item.id for e in events}) == 1
        for event in events:
            type(event).model_validate(event.to_dict())
    first, second = turns
    assert (first[2].previous_item_id, second[2].previous_item_id) == (None, first[2].item_id)
    assert 1650 < first[0].audio_start_ms < 2150
    assert first[1].audio_end_ms == pytest.approx(2500 + len(join("command")) / 16, abs=400)


@pytest.mark.parametrize(
    ("kind", "session", "sound"),
    [
        (
            "session.update",
            {"audio": {"input": {"turn_detection": None, "format": {"type": "audio/pcma"}}}},
            (8000, "pcm_alaw"),
        ),
        (
            "transcription_session.update",
            {"turn_detection": None, "input_audio_format": "g711_ulaw"},
            (8000, "pcm_mulaw"),
        ),
    ],
)
def test_manual_commits_clearing_and_the_beta_shape(daemon, kind, session, sound):
    with daemon.realtime() as live:
        send(live, kind, session=session)
        assert until(reader(live), "updated")[-1]["type"] == f"{kind}d"
        append(live, encoded(join("thanks", 0.2), *sound))
        send(live, "input_audio_buffer.clear")
        append(live, encoded(join("command", 1.5, "sentence-00"), *sound))
        send(live, "input_audio_buffer.commit")
        events = until(reader(live), "completed")
        assert [event["type"].rpartition(".")[2] for event in events[:2]] == [
            "cleared",
            "committed",
        ]
        assert errors(events[-1]["transcript"], "command", "sentence-00") <= 1
        assert "".join(event.get("delta", "") for event in events) == events[-1]["transcript"]
        append(live, encoded(join(0.5), *sound))
        send(live, "input_audio_buffer.commit")
        assert until(reader(live), "completed")[-1]["transcript"] == ""


def test_each_fault_gets_an_error_and_the_session_goes_on(daemon):
    def update(**given):
        return {"type": "session.update", "session": {"audio": {"input": given}}}

    faults = [
        ({"type": "input_audio_buffer.commit"}, "input_audio_buffer_commit_empty"),
        ({"type": "input_audio_buffer.append", "audio": "é"}, "invalid_value"),
        ({"type": "input_audio_buffer.append"}, "invalid_value"),
        ({"type": "response.create"}, "invalid_value"),
        ({"type": "session.update", "session": {"type": "translation"}}, "invalid_value"),
        (update(transcription={"model": "large"}), "model_not_found"),
        (update(transcription={"language": 7}), "invalid_value"),
        (update(transcription={"prompt": "x" * 70_000}), "invalid_value"),
        (update(format={"rate": 1}), "invalid_audio"),
        (update(turn_detection={"threshold": 2}), "invalid_value"),
    ]
    with daemon.realtime() as live:
        live.recv()
        for number, (event, code) in enumerate(faults):
            live.send(json.dumps(event | {"event_id": str(number)}))
            error = reader(live)()["error"]
            assert (error["code"], error["event_id"]) == (code, str(number))
        for frame in (b"binary", "[", "[]"):
            live.send(frame)
            assert reader(live)()["type"] == "error"
        append(live, encoded(join("command", 1.0)))
        assert until(reader(live), "completed")[-1]["transcript"] == TEXTS["command"]


def utterance(data, *format):
    return AudioStart(*format), *(AudioChunk(*format, piece) for piece in pieces(data)), AudioStop()


def test_wyoming_describes_itself_and_answers_pings(daemon):
    info, pong = converse(daemon, Describe(), Event("unknown"), Ping("hello"), answers=2)
    (program,) = Info.from_event(info).asr
    assert (program.installed, program.models[0].name, Pong.from_event(pong).text) == (
        True,
        "tiny",
        "hello",
    )
    assert {"en", "de"} < set(program.models[0].languages)


def test_wyoming_gives_the_same_text_for_any_format_on_one_connection(daemon, tiny):
    samples = join("command")
    events = [
        Transcribe(language="en-GB", context={"id": 1}),
        *utterance(encoded(samples, 16_000), 16_000, 2, 1),
    ]
    events += utterance(encoded(samples, 44_100, "pcm_s24le", "stereo"), 44_100, 3, 2)
    events += utterance(encoded(samples, 48_000, "pcm_s32le"), 48_000, 4, 1)
    answers = list(map(Transcript.from_event, converse(daemon, *events, AudioStop(), answers=4)))
    assert [answer.text for answer in answers] == [tiny.transcribe(samples).text] * 3 + [""]
    assert [answer.context for answer in answers[:2]] == [{"id": 1}, None]


@pytest.mark.parametrize(
    ("events", "code"),
    [
        ([Transcribe(language="klingon"), AudioStop()], "invalid_value"),
        ([AudioChunk(16_000, 7, 1, b"1234567")], "invalid_audio"),
        ([Event("audio-chunk", {"width": [], "rate": None}, b"12")], "invalid_audio"),
        ([AudioChunk(8000, 1, 1, np.full(601 * 8000, 128, "u1").tobytes())], "too_large"),
    ],
)
def test_a_wyoming_error_closes_the_connection(daemon, events, code):
    error, nothing = converse(daemon, *events, answers=2)
    assert (Error.from_event(error).code, nothing) == (code, None)


@pytest.mark.parametrize(
    ("line", "answer"),
    [
        (b'{"type": "audio-chunk", "payload_length": 99999999999}\n', b"too_large"),
        (b"[1]\n", b"malformed"),
        (b'POST / HTTP/1.1\r\n\r\n{"type": "describe"}\n', b""),
    ],
)
def test_wyoming_refuses_bad_frames_at_once(daemon, line, answer):
    with socket.create_connection(("127.0.0.1", daemon.wyoming_port), 20) as client:
        client.sendall(line)
        reply = b"".join(iter(lambda: client.recv(4096), b""))
    assert answer in reply and b"asr" not in reply


@pytest.mark.parametrize("is_conversation", [False, True])
def test_a_remote_conversation_is_told_of_its_pauses(daemon, is_conversation):
    events, rules = [], TurnRules(silence_seconds=5, is_conversation=is_conversation)
    model = RemoteSpeechModel(str(daemon.socket), None)
    with closing(model.listen(Options(language="en"), rules, events.append)) as live:
        live.feed(join("command", 0.6))
        if is_conversation:
            eventually(lambda: Paused(0, TEXTS["command"]) in events)
        live.feed(join("sentence-00"))
        live.end_turn()
        live.catch_up(wholly=True)
    assert (Resumed(0) in events) == is_conversation
